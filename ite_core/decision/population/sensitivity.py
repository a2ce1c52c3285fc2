"""One-way sensitivity analysis of a decision, with tipping points."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ite_core._util.arrays import Floats
from ite_core._util.sampling import subsample_rows
from ite_core.analysis import StudyAnalysis
from ite_core.decision.population.economics import Economics
from ite_core.effects.average_effects import Averages, estimate_average_effects
from ite_core.effects.omitted_variable import find_strongest_covariate
from ite_core.model import Model
from ite_core.outcomes.target import Target
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.sampling.estimate import Estimate
from ite_core.study.study import Study

ScenarioKind = Literal[
    "sampling", "confounding", "missing", "trimming", "price", "estimator", "seed"
]

# Conventional amounts to vary by, none of them tuned.
MISSING_DELTA_SD = 0.5  # standard deviations, for those whose result is missing
TRIMMING_THRESHOLDS = (
    0.1,
    0.2,
    0.4,
)  # times an arm's proportion: propensities of 0.05 to 0.2 if equal
PRICE_FACTOR = 2.0
_MAX_CONFOUNDING_ROWS = 100_000


@dataclass(frozen=True)
class Scenario:
    """The range of the best arm's advantage as one assumption varies."""

    kind: ScenarioKind
    low: float
    high: float
    subject: tuple[str, ...] = ()  # the covariate, target, estimators or seeds concerned
    amount: float = 0.0  # by how much a missing result is taken to be worse, in its own unit
    # Where the choice tips: times the covariate's strength, the amount, or a willingness to pay.
    tipping_point: float | None = None

    @property
    def includes_zero(self) -> bool:
        return self.low <= 0 <= self.high


@dataclass(frozen=True)
class Sensitivity:
    """`worth` is the net benefit of `leader` over the runner-up `rival`, or health if no cost."""

    leader: int
    rival: int
    worth: Estimate
    scenarios: list[Scenario]  # widest first


def sensitivity(
    model: Model,
    study: Study,
    economics: Economics,
    rivals: Sequence[Model] = (),
) -> Sensitivity:
    """Vary each assumption behind the choice of the best arm, one at a time.

    Parameters
    ----------
    model
        The fitted model.
    study
        The study that `model` was fitted on.
    economics
        The prices and weights, from `appraise`.
    rivals
        Models of the same study with other estimators or seeds.

    Returns
    -------
    Sensitivity
        The best arm, the runner-up and the scenarios, widest range first.

    Raises
    ------
    InputError
        If `model` was not fitted on `study`.
    """
    return analyse_sensitivity(StudyAnalysis(model, study), economics, rivals)


def analyse_sensitivity(
    analysis: StudyAnalysis, economics: Economics, rivals: Sequence[Model] = ()
) -> Sensitivity:
    """Return the result of `sensitivity`, from the scores that `analysis` caches."""
    model = analysis.model
    utilities = economics.averages.means @ economics.utility.objective
    leader, rival = np.argsort(-utilities, kind="stable")[:2].tolist()
    decision = _ScenarioGenerator(analysis, economics, leader, rival)
    advantage = decision.estimate_advantage(model.averages)
    scenarios = [
        Scenario("sampling", advantage.low, advantage.high),
        *decision.vary_confounding(advantage.estimate),
        *(
            scenario
            for target in model.targets
            for scenario in decision.vary_missing_values(target, advantage.estimate)
        ),
        # Trimming and the rivals give averages for the study, and not for a caseload.
        *(() if model.caseload else decision.vary_trimming(advantage.estimate)),
        *decision.vary_price(),
        *decision.vary_model(() if model.caseload else rivals),
    ]
    return Sensitivity(
        leader,
        rival,
        advantage,
        sorted(scenarios, key=lambda scenario: scenario.low - scenario.high),
    )


@dataclass(frozen=True)
class _ScenarioGenerator:
    analysis: StudyAnalysis
    economics: Economics
    leader: int
    rival: int

    @property
    def contrast(self) -> Floats:
        arms = np.eye(len(self.analysis.model.arms))
        return arms[self.leader] - arms[self.rival]

    def estimate_advantage(self, averages: Averages, factor: float = 1.0) -> Estimate:
        """Return the best arm's advantage, with the willingness to pay scaled by `factor`."""
        utility = self.economics.utility
        utility = replace(utility, wtp=utility.wtp and utility.wtp * factor)
        economics = replace(self.economics, unpriced_averages=averages, utility=utility)
        return economics.value(self.leader, self.rival).objective

    def vary_confounding(self, advantage: float) -> Iterator[Scenario]:
        scores, schema = self.analysis.scores, self.analysis.model.schema
        if self.analysis.model.setup.randomised:
            return
        weights = self.economics.utility.objective[: len(scores.targets)]
        is_usable = np.isin(scores.arm, (self.leader, self.rival)) & (
            scores.observation_weights[:, weights != 0] > 0
        ).all(axis=1)
        subset = scores.take(
            subsample_rows(
                np.flatnonzero(is_usable), _MAX_CONFOUNDING_ROWS, self.analysis.model.seed
            )
        )
        if len(subset) <= len(schema.feature_to_covariate) + MIN_CELL_SIZE:
            return
        features = schema.build_features(self.analysis.study.codes[subset.rows])
        benchmark = find_strongest_covariate(
            features,
            schema.feature_to_covariate,
            1.0 * (subset.arm == self.leader),
            subset.values @ weights,
            subset.sample_weights,
        )
        bias, strength_multiple = (
            benchmark.compute_max_bias(1),
            benchmark.solve_strength_multiple(advantage),
        )
        subject = (schema.names[benchmark.covariate],)
        yield Scenario(
            "confounding",
            advantage - bias,
            advantage + bias,
            subject,
            tipping_point=_nullify_non_finite(strength_multiple),
        )

    def vary_missing_values(self, target: Target, advantage: float) -> Iterator[Scenario]:
        """Yield a delta adjustment (Leurent et al. 2018): one arm's missing values are worse than
        predicted by delta, which shifts its mean by delta times the proportion missing."""
        scores = self.analysis.population_scores
        values = self.analysis.study.values[scores.rows, target.index]
        is_missing = np.isnan(values)
        sampling_weights = scores.sampling_design.relative_weights[:, None]
        weights = sampling_weights * scores.arm_weights
        missing_proportions = is_missing @ weights / weights.sum(axis=0)
        slopes = missing_proportions[[self.leader, self.rival]] * abs(
            self.economics.utility.objective[target.index]
        )
        if not slopes.any():
            return
        # A risk cannot pass 0 or 1, however bad the missing results were.
        worst = target.family.low if target.sign > 0 else target.family.high
        max_shifts = [
            abs(
                worst
                - np.average(
                    scores.predictions[is_missing_in_arm, arm, target.index],
                    weights=weights[is_missing_in_arm, arm],
                )
            )
            if is_missing_in_arm.any()
            else 0.0
            for arm in (self.leader, self.rival)
            for is_missing_in_arm in [is_missing & (scores.arm == arm)]
        ]
        amount = MISSING_DELTA_SD * float(np.nanstd(values))
        decrease, increase = slopes * np.minimum(amount, max_shifts)
        tipping_point = (
            advantage / slopes[0] if slopes[0] and advantage / slopes[0] <= max_shifts[0] else None
        )
        yield Scenario(
            "missing",
            advantage - decrease,
            advantage + increase,
            (target.name,),
            amount,
            tipping_point,
        )

    def vary_trimming(self, advantage: float) -> Iterator[Scenario]:
        scores, study = self.analysis.population_scores, self.analysis.study
        by_arm = scores.propensity / study.arm_proportions
        overlap = by_arm[:, 0] if study.setup.population == "treated" else by_arm.min(axis=1)
        subsets = (scores.take(overlap >= threshold) for threshold in TRIMMING_THRESHOLDS)
        estimates = [
            self.estimate_advantage(
                estimate_average_effects(subset, len(self.analysis.study))
            ).estimate
            for subset in subsets
            if len(subset) < len(scores) and subset.observed_counts.min() >= MIN_CELL_SIZE
        ]
        if estimates:
            yield Scenario("trimming", min(advantage, *estimates), max(advantage, *estimates))

    def vary_price(self) -> Iterator[Scenario]:
        if self.economics.has_cost:
            averages = self.analysis.model.averages
            ends = [
                self.estimate_advantage(averages, factor).estimate
                for factor in (1 / PRICE_FACTOR, PRICE_FACTOR)
            ]
            gain, extra_cost = self.contrast @ self.economics.mean_increments
            tipping_point = float(extra_cost / gain) if extra_cost * gain > 0 else None
            yield Scenario("price", min(ends), max(ends), tipping_point=tipping_point)

    def vary_model(self, rivals: Sequence[Model]) -> Iterator[Scenario]:
        model = self.analysis.model
        groups: dict[ScenarioKind, dict[str, Model]] = {
            "estimator": {
                rival.estimator: rival for rival in rivals if rival.estimator != model.estimator
            },
            "seed": {
                str(rival.seed): rival
                for rival in rivals
                if rival.estimator == model.estimator and rival.seed != model.seed
            },
        }
        for kind, models_by_name in groups.items():
            if models_by_name:
                estimates = [
                    self.estimate_advantage(other.evidence.averages).estimate
                    for other in (model, *models_by_name.values())
                ]
                yield Scenario(kind, min(estimates), max(estimates), tuple(sorted(models_by_name)))


def _nullify_non_finite(value: float) -> float | None:
    return value if np.isfinite(value) else None
