"""The verdict of an external validation, as a code and as sentences."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import ndtri

from ite_core.outcomes.target import Target
from ite_core.prediction.performance import Performance
from ite_core.sampling.estimate import Z_95, Estimate
from ite_core.study.blueprint import BlueprintMixin
from ite_core.validation.external_validation import Validation

VerdictCode = Literal[
    "holds", "inconclusive", "miscalibrated", "effect-differs", "does-not-apply", "own-study"
]

# Thresholds of practical importance. These are judgements, not tuned: 0.2 standard deviations is
# the customary small effect, and 0.2 in log odds takes a risk of 20% to 23%.
_MAX_CALIBRATION_GAP = 0.2
_SLOPE_BOUNDS = 0.7, 1 / 0.7
# The minimum number of patients both with and without the event (Collins et al. 2016).
_MIN_EVENTS = 100


@dataclass(frozen=True)
class Verdict:
    code: VerdictCode
    sentences: list[str]


def decide_verdict(
    model: BlueprintMixin, validation: Validation, is_training_data: bool = False
) -> Verdict:
    """Return the verdict. A fault counts if it is both statistically significant and material."""
    main_metrics = validation.performances.get(model.targets.main.name)
    refusal = (
        f"The model gives no figures for {validation.refused_count:,} of these "
        f"{validation.patient_count:,} patients."
    )
    if main_metrics is None or validation.refused_count > validation.patient_count / 2:
        sample_size_notes = (
            [] if main_metrics else ["Too few patients have both figures and an outcome."]
        )
        refusal_notes = (
            [refusal, validation.refusal_reasons[0][0]] if validation.refusal_reasons else []
        )
        return Verdict(
            "does-not-apply",
            ["The model cannot be checked on this cohort.", *refusal_notes, *sample_size_notes],
        )
    faults = [
        text
        for name, metrics in validation.performances.items()
        for text in describe_miscalibration(
            model.targets[name], metrics, len(validation.performances)
        )
    ]
    effect_mismatches = [
        f"The effect of {model.arms[check.arm]} on “{model.targets[check.target].label}” is not "
        "the one predicted."
        for check in validation.effects
        if not check.agrees
    ]
    effect_notes = (
        ["The average effects agree with those predicted."]
        if validation.effects
        else ["Its arms cannot be compared here, so the effects were not checked."]
    )
    notes = (effect_mismatches or effect_notes) + ([refusal] if validation.refused_count else [])
    if validation.excluded_count:
        notes.append(
            f"The study's steps first left out {validation.excluded_count:,} of this cohort."
        )
    if count := validation.landmark_excluded_count:
        notes.append(f"The check leaves out {count:,} who were not at risk at the landmark.")
    if validation.unfollowed_count:
        notes.append(
            f"The check leaves out {validation.unfollowed_count:,} patients, because almost no one "
            "like them was followed to the horizon."
        )
    notes += [
        f"The table lacks the column of this eligibility rule, so it was not applied: {rule}."
        for rule in validation.unchecked_rules
    ]
    if is_training_data:
        return Verdict(
            "own-study",
            ["These are the patients that the model was fitted to, so this is no check of it."],
        )
    if faults:
        return Verdict(
            "miscalibrated",
            [
                "The model is miscalibrated in this cohort: do not use it here as it stands.",
                *faults,
                *notes,
            ],
        )
    mean_comparison = _describe_means(model.targets.main, main_metrics)
    if effect_mismatches:
        return Verdict(
            "effect-differs",
            ["The model's effects do not hold in this cohort.", *notes, mean_comparison],
        )
    if not _is_calibration_confirmed(model.targets.main, main_metrics):
        return Verdict(
            "inconclusive",
            [
                "No fault was shown, but this cohort is too small to confirm the model.",
                mean_comparison,
                *notes,
            ],
        )
    return Verdict(
        "holds", ["The model's predictions hold in this cohort.", mean_comparison, *notes]
    )


def _compute_calibration_gap(target: Target, metrics: Performance) -> float:
    pair = np.array([metrics.observed.estimate, metrics.expected])
    return float(np.ptp(target.family.standardise_means(pair, metrics.standard_deviation)))


def _is_slope_material(metrics: Performance) -> bool:
    """Return whether the slope is out of tolerance and predictions vary enough for it to matter."""
    if not (slope := metrics.slope) or _SLOPE_BOUNDS[0] <= slope.estimate <= _SLOPE_BOUNDS[1]:
        return False
    error = abs(1 - slope.estimate) * np.std([group.expected for group in metrics.bins])
    return bool(error > _MAX_CALIBRATION_GAP / 2 * metrics.standard_deviation)


def _excludes_value(estimate: Estimate, value: float, target_count: int) -> bool:
    """Return whether the 95% interval, Bonferroni-adjusted for `target_count`, excludes `value`."""
    margin = (estimate.high if value > estimate.estimate else estimate.low) - estimate.estimate
    return bool(
        abs(value - estimate.estimate) > abs(margin) * ndtri(1 - 0.025 / target_count) / Z_95
    )


def describe_miscalibration(
    target: Target, metrics: Performance, target_count: int = 1
) -> list[str]:
    """Return a sentence for each calibration fault. `target_count` targets are tested at once."""
    faults, slope = [], metrics.slope
    if _compute_calibration_gap(target, metrics) > _MAX_CALIBRATION_GAP and _excludes_value(
        metrics.observed, metrics.expected, target_count
    ):
        faults.append(_describe_means(target, metrics))
    if slope and _is_slope_material(metrics) and _excludes_value(slope, 1, target_count):
        direction = "more" if slope.estimate < 1 else "less"
        faults.append(
            f"Its predictions of “{target.label}” differ between patients {direction} than the "
            f"results do (calibration slope {slope.estimate:.2f})."
        )
    return faults


def _is_calibration_confirmed(target: Target, metrics: Performance) -> bool:
    minority_fraction = target.family.compute_minority_fraction(metrics.observed.estimate)
    has_enough_events = metrics.patients * minority_fraction >= _MIN_EVENTS
    return (
        has_enough_events
        and _compute_calibration_gap(target, metrics) <= _MAX_CALIBRATION_GAP
        and not _is_slope_material(metrics)
    )


def _describe_means(target: Target, metrics: Performance) -> str:
    return (
        f"For “{target.label}” it predicted {target.family.format_mean(metrics.expected)} where "
        f"{target.family.format_mean(metrics.observed.estimate)} was observed."
    )


def serialise_validation(
    model: BlueprintMixin, validation: Validation, cohort_verdict: Verdict
) -> dict[str, Any]:
    """Return JSON data with the main outcome's metrics at the top level, None if unavailable."""
    arms, policy = model.arms, validation.policy
    targets = {name: metrics.to_dict() for name, metrics in validation.performances.items()}
    null_metrics = dict.fromkeys(("observed", "expected", "calibration_slope", "c_statistic"))
    return {
        **targets.get(model.targets.main.name, null_metrics),
        "patients": validation.patient_count,
        "refused": validation.refused_count,
        "excluded": validation.excluded_count,
        "unfollowed": validation.unfollowed_count,
        "unchecked_rules": validation.unchecked_rules,
        "refusals": [
            {"reason": text, "patients": count} for text, count in validation.refusal_reasons
        ],
        "differences": [asdict(difference) for difference in validation.differences],
        "targets": targets,
        "average_effects": [
            {"arm": arms[check.arm], "target": check.target, **asdict(check.observed)}
            | {"predicted": check.predicted, "agrees": check.agrees}
            for check in validation.effects
        ],
        "following_the_model": [
            {"against": arms[arm], "chosen_for": policy.arm_proportions[arm], **asdict(gain)}
            for arm, gain in policy.gains.items()
        ]
        if policy
        else [],
        "by": validation.by,
        "sites": [
            {"site": name, **metrics.to_dict()} for name, metrics in validation.sites.items()
        ],
        "result": cohort_verdict.code,
        "verdict": " ".join(cohort_verdict.sentences),
    }
