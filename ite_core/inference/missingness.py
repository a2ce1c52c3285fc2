"""Missing targets: inverse probability weights, and augmentation from the other targets."""

from dataclasses import dataclass
from functools import cache, partial
from itertools import permutations

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.aipw import MIN_OBSERVATION_PROBABILITY, compute_aipw
from ite_core.inference.censoring import CensoringFits, compute_ipcw_weights
from ite_core.inference.folds import FOLD_COUNT, build_splits
from ite_core.inference.propensity import fit_propensity
from ite_core.study.blueprint import Cohort

# Set by judgement. A missingness model needs two missing values per fold. Conditioning on another
# target discards the rows that lack it, so above `_NEGLIGIBLE_FRACTION` it must be significant.
_MIN_MISSING_COUNT = 2 * FOLD_COUNT
_NEGLIGIBLE_FRACTION = 0.02
_SIGNIFICANCE_LEVEL = 0.01


@dataclass(frozen=True)
class MissingnessWeights:
    """Weights for targets whose missingness depends on covariates, arm and incomplete targets.

    A target's weight is a product over those targets and itself, each given its predecessors:

        R_1 / P(R_1 = 1 | X, A) * R_2 / P(R_2 = 1 | R_1 = 1, X, A, Y_1) * ...

    R marks an observed value, and each probability is cross-fitted. This removes bias unless
    missingness depends on the missing value itself, or two targets' missingness each depends on the
    other's value (the block-conditional model of Zhou, Little and Kalbfleisch 2010).
    """

    predecessors: Flags  # (targets, targets): each target's predecessors
    predecessor_weights: (
        Floats  # (patients, targets): the product over those, times the censoring weight
    )
    conditional_weights: Floats  # (patients, targets): the target's own factor

    @property
    def observation_weights(self) -> Floats:
        return _normalise_nonzero(self.predecessor_weights * self.conditional_weights)

    def augment(self, target: int, residuals: Floats, arm: Integers) -> tuple[Floats, Floats]:
        """Return a target's residuals and weights, imputed where its predecessors are observed.

        Each arm's residuals are regressed on the predecessors', and the target's own factor weights
        only the remainder (Bang and Robins 2005). Either model may then be misspecified.
        """
        weights, target_residuals = self.observation_weights[:, target], residuals[:, target]
        design = np.column_stack([np.ones(len(arm)), residuals[:, self.predecessors[target]]])
        imputed = np.zeros(len(arm))
        for rows in (arm == arm_index for arm_index in np.unique(arm[weights > 0])):
            root_weights, observed_design = np.sqrt(weights[rows]), design[rows & (weights > 0)]
            slopes = np.linalg.lstsq(
                design[rows] * root_weights[:, None], target_residuals[rows] * root_weights
            )[0]
            # Clip the inputs, so that the regression does not extrapolate.
            imputed[rows] = (
                design[rows].clip(observed_design.min(axis=0), observed_design.max(axis=0)) @ slopes
            )
        return compute_aipw(
            imputed, target_residuals, self.conditional_weights[:, target]
        ), _normalise_nonzero(self.predecessor_weights[:, target])


def _normalise_nonzero(weights: Floats) -> Floats:
    """Return `weights` scaled so that each column's nonzero entries average one."""
    return weights * np.count_nonzero(weights, axis=0) / weights.sum(axis=0).clip(1e-12)


def fit_missingness(
    cohort: Cohort, features: Floats, censoring: CensoringFits, fold: Integers, seed: int
) -> MissingnessWeights:
    # A censored value was never due, so it does not count as missing.
    is_due = np.column_stack([~cohort.find_censored(target) for target in cohort.targets])
    frame = pd.DataFrame(cohort.values)
    values = ((frame - frame.mean()) / frame.std().clip(1e-300)).to_numpy(np.float32)
    arm_indicators = np.eye(len(cohort.arms), dtype=np.float32)[cohort.arm]
    model = _MissingnessData(features, arm_indicators, values, is_due, cohort.sample_weights)
    predecessors, get_inverse_probability = (
        model.find_predecessors(),
        cache(partial(model.compute_inverse_probability, fold, seed)),
    )
    predecessor_weights, conditional_weights = (
        compute_ipcw_weights(cohort, censoring),
        np.empty(values.shape),
    )
    for target, others in enumerate(predecessors):
        # A predecessor has fewer predecessors than its successor, so this is a topological sort.
        chain = tuple(sorted(np.flatnonzero(others), key=lambda other: predecessors[other].sum()))
        for position, other in enumerate(chain):
            predecessor_weights[:, target] *= get_inverse_probability(other, chain[:position])
        conditional_weights[:, target] = get_inverse_probability(target, chain)
    return MissingnessWeights(predecessors, predecessor_weights, conditional_weights)


@dataclass(frozen=True)
class _MissingnessData:
    features: Floats
    arm_indicators: Floats
    values: Floats
    is_due: Flags
    sample_weights: Floats

    def compute_inverse_probability(
        self, fold: Integers, seed: int, target: int, predecessors: tuple[int, ...]
    ) -> Floats:
        """Return R / P(R = 1), among the rows in which all `predecessors` are observed."""
        rows, is_observed = self._select_at_risk(target, predecessors)
        weights = 1.0 * ~np.isnan(self.values[:, target])
        if min(is_observed.sum(), (~is_observed).sum()) >= _MIN_MISSING_COUNT:
            conditioning_columns = (
                self._interact_with_arm(rows, predecessors),
                self.values[rows][:, predecessors],
            )
            inputs = np.hstack(
                [self.features[rows], self.arm_indicators[rows], *conditioning_columns]
            )
            folds = build_splits(fold[rows])
            probabilities = fit_propensity(
                inputs,
                is_observed.astype(int),
                folds,
                seed,
                sample_weights=self.sample_weights[rows],
            ).predict_held_out(inputs, folds)
            weights[rows] /= probabilities[:, 1].clip(MIN_OBSERVATION_PROBABILITY)
        return weights

    def find_predecessors(self) -> Flags:
        """Return the transitive closure of which targets' values predict each one's missingness.

        Edges are added in order of p-value, and any that would create a cycle is skipped.
        """
        identity = np.eye(self.values.shape[1], dtype=bool)
        p_values = {
            pair: self._compute_missingness_p_value(*pair)
            for pair in permutations(range(len(identity)), 2)
        }
        predecessors = np.zeros_like(identity)
        for target, other in sorted(p_values, key=p_values.__getitem__):
            if p_values[target, other] <= _SIGNIFICANCE_LEVEL and not predecessors[other, target]:
                successors = predecessors[:, target] | identity[target]
                predecessors |= np.outer(successors, predecessors[other] | identity[other])
        return predecessors

    def _compute_missingness_p_value(self, target: int, other: int) -> float:
        """Return the robust score test's p-value for `other` predicting missingness in any arm."""
        rows, is_observed = self._select_at_risk(target, (other,))
        is_censored = (self.is_due[:, target] & ~self.is_due[:, other]).any()
        if is_censored or min(is_observed.sum(), (~is_observed).sum()) < _MIN_MISSING_COUNT:
            return 1.0
        design = np.hstack([self.features[rows], self.arm_indicators[rows]]).astype(float)
        tested = np.column_stack([is_observed, self._interact_with_arm(rows, (other,))])
        residuals = tested - design @ np.linalg.lstsq(design.T @ design, design.T @ tested)[0]
        terms = residuals[:, :1] * residuals[:, 1:]
        statistic = terms.sum(axis=0) @ np.linalg.pinv(terms.T @ terms) @ terms.sum(axis=0)
        p_value = float(chdtrc(terms.shape[1], statistic))
        discards_few = (
            is_observed.sum()
            >= (1 - _NEGLIGIBLE_FRACTION) * (~np.isnan(self.values[:, target])).sum()
        )
        return min(p_value, _SIGNIFICANCE_LEVEL) if discards_few else p_value

    def _select_at_risk(self, target: int, predecessors: tuple[int, ...]) -> tuple[Flags, Flags]:
        """Return the rows with `target` due and `predecessors` observed, and which observe it."""
        rows = self.is_due[:, target] & ~np.isnan(self.values[:, predecessors]).any(axis=1)
        return rows, ~np.isnan(self.values[rows, target])

    def _interact_with_arm(self, rows: Flags, others: tuple[int, ...]) -> Floats:
        products = self.arm_indicators[rows, :, None] * self.values[rows][:, None, others]
        return products.reshape(len(products), -1)
