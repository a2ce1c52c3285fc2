"""A meta-analysis of several trials as JSON-compatible data and as text."""

from dataclasses import asdict
from typing import Any

from ite_core._util.text import format_p_value
from ite_core.effects.trials.moderators import ModeratorTest
from ite_core.effects.trials.pooling import PooledEffect, TrialResults
from ite_core.study.blueprint import Blueprint


def summarise_trials(blueprint: Blueprint, results: TrialResults) -> dict[str, Any]:
    return {
        "column": blueprint.setup.trial,
        "count": len(results.names),
        "effects": [_summarise_effect(blueprint, results, effect) for effect in results.effects],
    }


def describe_moderator(test: ModeratorTest, label: str) -> str:
    """Return the test's conclusion as text. `label` names the covariate."""
    extent = "only" if test.between_fraction > 0.999 else "mostly"
    subject = f"“{label}” differs {extent} between trials"
    if test.p_value is None:
        return f"{subject}, and {test.trial_count} trials are too few to test it."
    basis = f"(meta-regression on {test.trial_count} trials, {format_p_value(test.p_value)})"
    if not test.is_established:
        return f"{subject}. That the effect changes with it is not established {basis}."
    return (
        f"{subject}, and their effects change with it {basis}. That compares trials and not "
        "patients, so another difference between the trials could explain it."
    )


def _summarise_effect(
    blueprint: Blueprint, results: TrialResults, effect: PooledEffect
) -> dict[str, Any]:
    by_trial = zip(results.names, results.patient_counts.tolist(), effect.by_trial, strict=True)
    return {
        "arm": blueprint.arms[effect.arm],
        "target": effect.target,
        "measure": effect.measure,
        **asdict(effect.pooled),
        "tau_squared": effect.meta_analysis.tau_squared,
        "i_squared": effect.meta_analysis.i_squared,
        "heterogeneity_p_value": effect.meta_analysis.p_value,
        "prediction_interval": [effect.prediction.low, effect.prediction.high],
        "by_trial": [
            {"trial": name, "patients": patient_count, **asdict(estimate)}
            for name, patient_count, estimate in by_trial
        ],
        "meta_regression": [
            asdict(test) | {"verdict": describe_moderator(test, test.covariate)}
            for test in effect.moderators
        ],
    }
