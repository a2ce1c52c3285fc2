"""Relative effect measures: risk, odds and rate ratios, and ratios of means."""

from collections.abc import Sequence

import numpy as np

from ite_core._util.arrays import Floats
from ite_core.effects.average_effects import Averages
from ite_core.inference.regression import fit_glm
from ite_core.inference.scores import Scores
from ite_core.outcomes.survival.follow_up import EVENT
from ite_core.outcomes.target import Target
from ite_core.sampling.estimate import Estimate
from ite_core.storage.records import record
from ite_core.study.blueprint import Cohort


@record("fitted-ratio")
class FittedRatio:
    """A ratio that needs patient-level data, and not just the arms' means."""

    kind: str
    arm: int
    target: str
    ratio: Estimate


def collect_ratios(
    averages: Averages, fitted: Sequence[FittedRatio], arm: int, target: Target, lowest: float
) -> dict[str, Estimate]:
    """Return the ratios that apply to `target`, by kind. A ratio of means needs `lowest` >= 0."""
    links = target.family.get_ratio_links(averages.means[:, target.index], lowest)
    results = {kind: averages.estimate_ratio(arm, target, link) for kind, link in links.items()}
    return results | {
        entry.kind: entry.ratio
        for entry in fitted
        if (entry.arm, entry.target) == (arm, target.name)
    }


def fit_ratios(cohort: Cohort, scores: Scores) -> tuple[FittedRatio, ...]:
    results = {}
    for target in cohort.targets:
        if measure := target.time_to_event:
            follow_up = measure.read_follow_up(cohort.table).take(scores.rows)
            if follow_up.entry is not None:
                # Arms that entered at different times have different rates under the same hazard.
                continue
            events = (follow_up.cause == EVENT) & (follow_up.time <= measure.horizon)
            times = np.nan_to_num(follow_up.time).clip(max=measure.horizon)
            weights = scores.observation_weights[:, target.index]  # 0 in a single-arm stratum
            results["rate_ratio", target.name] = estimate_rate_ratios(
                scores, weights * events, weights * times
            )
        elif kind := target.family.conditional_ratio:
            results[kind, target.name] = estimate_conditional_ratios(scores, target)
    return tuple(
        FittedRatio(kind, arm, name, ratio)
        for (kind, name), by_arm in results.items()
        for arm, ratio in enumerate(by_arm, start=1)
        if ratio
    )


def estimate_conditional_ratios(scores: Scores, target: Target) -> list[Estimate | None]:
    """Return each non-comparator arm's ratio on the link scale, conditional on baseline risk.

    It is a GLM on the arm and the held-out prognostic score (Hansen 2008), weighted
    by the inverse propensity. An odds ratio lies further from 1 than the marginal one, even in a
    trial, because odds ratios are not collapsible (Greenland, Robins and Pearl 1999).
    """
    arm_indicators, family = scores.arm_indicators, target.family
    prognosis = family.apply_link(scores.predictions[..., target.index]) @ arm_indicators.mean(
        axis=0
    )
    prognosis -= prognosis.mean()
    adjustments = (
        [np.ones(len(scores)), prognosis] if prognosis.std() > 1e-6 else [np.ones(len(scores))]
    )
    weights = (scores.inverse_weights[..., target.index] * arm_indicators.mean(axis=0)).sum(axis=1)
    design = np.column_stack([arm_indicators[:, 1:], *adjustments])
    fit = fit_glm(design, scores.values[:, target.index], weights, scores.sampling_design, family)
    return [
        fit.get_estimate(column).exp() if fit else None
        for column in range(arm_indicators.shape[1] - 1)
    ]


def estimate_rate_ratios(scores: Scores, events: Floats, times: Floats) -> list[Estimate | None]:
    """Return each non-comparator arm's ratio of events per unit of time at risk.

    Both totals are weighted by the inverse propensity. It is the hazard ratio where hazards are
    constant; otherwise it also depends on how long patients were followed.
    """
    totals = scores.arm_weights[..., None] * np.column_stack([events, times])[:, None]
    means = scores.sampling_design.compute_mean(totals)
    results: list[Estimate | None] = []
    for arm in range(1, len(means)):
        if not means[[0, arm]].all():
            results.append(None)
            continue
        signs = np.array([[1, -1], [-1, 1]])
        influence = (totals[:, [arm, 0]] / means[[arm, 0]] * signs).sum(axis=(1, 2))
        standard_error = np.sqrt(scores.sampling_design.estimate_variance(influence))
        log_ratio = (np.log(means[[arm, 0]]) * signs).sum()
        results.append(
            Estimate.from_standard_error(
                log_ratio, standard_error, scores.sampling_design.degrees_of_freedom
            ).exp()
        )
    return results
