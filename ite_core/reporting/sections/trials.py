"""Sections on several pooled trials: the meta-analysis, and leave-one-trial-out validation."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import pandas as pd

from ite_core._util.text import append_unit, format_p_value
from ite_core.effects.trials.pooling import DIFFERENCE, PooledEffect, TrialResults
from ite_core.evidence.trial_summary import describe_moderator
from ite_core.model import Model
from ite_core.outcomes.target import Target
from ite_core.reporting.charts.forest import plot_forest, plot_ratio_forest
from ite_core.reporting.sections.section import Chart, Section
from ite_core.reporting.text.rounding import format_unitless_interval
from ite_core.reporting.text.units import UnitFormatter, format_arm_names
from ite_core.sampling.estimate import Estimate

_POOLED_LABEL, _PREDICTION_LABEL = "Mean over trials", "A new setting"
_RATIO_LABELS = {"risk_ratio": "Risk ratio", "ratio_of_means": "Ratio of means"}


def build_trial_sections(model: Model) -> list[Section]:
    """Return a section for each target and non-comparator arm, or none without trials."""
    if not (results := model.evidence.trials):
        return []
    pairs = product(model.targets, range(1, len(model.arms)))
    return [_build_trial_section(model, results, target, arm) for target, arm in pairs]


def build_trial_validation_section(model: Model, rows: Sequence[Mapping[str, Any]]) -> Section:
    """Return the section for `rows`, the result of `validate_by_trial`."""
    arm_names, table_rows = dict(zip(model.arms, format_arm_names(model), strict=True)), []
    for row in rows:
        units = UnitFormatter(model, row["target"])
        table_rows.append(
            {
                "Trial left out": row["trial"],
                "Measure": units.outcome_label,
                "Arm": arm_names[row["arm"]],
                "Patients answered": f"{row['patients_answered']:,} of {row['patients']:,}",
                "Predicted from the others": units.format_interval(Estimate(**row["predicted"])),
                "Observed": units.format_interval(Estimate(**row["observed"])),
                "Agrees": "Yes" if row["agrees"] else "No",
            }
        )
    finding = (
        f"{sum(row['agrees'] for row in rows)} of {len(rows)} average effects agree with what a "
        "model of the other trials predicted. By chance, one in twenty would not."
    )
    note = (
        "Predictions have the 95% interval for a new setting, and cover all the trial's patients, "
        "even those too unlike the others to get an answer. Wide intervals agree easily."
    )
    return Section("Each trial left out in turn", [finding], pd.DataFrame(table_rows), notes=[note])


def _build_trial_section(model: Model, results: TrialResults, target: Target, arm: int) -> Section:
    units, arm_names = UnitFormatter(model, target.name), format_arm_names(model)
    difference = results.get_effect(arm, target, DIFFERENCE)
    assert difference
    ratios = (results.get_effect(arm, target, measure) for measure in _RATIO_LABELS)
    ratio = next(filter(None, ratios), None) if target.family.has_nonlinear_link else None
    labels = [*results.names, _POOLED_LABEL, _PREDICTION_LABEL]
    counts = [*results.patient_counts, results.patient_counts.sum()]
    columns = {
        "Trial": labels,
        "Patients": [*(f"{count:,}" for count in counts), ""],
        "Difference": [*map(units.format_interval, _list_estimates(difference))],
    }
    scale = units.outcome_scale
    if ratio:
        measure_label = _RATIO_LABELS[ratio.measure]
        columns[measure_label] = [*map(format_unitless_interval, _list_estimates(ratio))]
        rows = list(zip(labels, _list_estimates(ratio), strict=True))
        figure = plot_ratio_forest(rows, ratio.pooled.estimate, measure_label)
        tau_text = f"{ratio.meta_analysis.tau_squared:.3g} on the log scale"
    else:
        measure_label = "Difference"
        estimates = [estimate.rescale(scale) for estimate in _list_estimates(difference)]
        figure = plot_forest(
            list(zip(labels, estimates, strict=True)),
            difference.pooled.estimate * scale,
            append_unit(measure_label, units.outcome_unit),
        )
        tau_text = f"{difference.meta_analysis.tau_squared * scale**2:,.3g}"
    effect = ratio or difference
    meta_analysis, (pooled_text, prediction_text) = (
        effect.meta_analysis,
        columns[measure_label][-2:],
    )
    findings = [
        f"The {measure_label.lower()} over {len(results.names)} trials is {pooled_text}. In a new "
        f"setting, expect {prediction_text}.",
        f"Between trials, τ² is {tau_text} and I² is {meta_analysis.i_squared:.0%} "
        f"({format_p_value(meta_analysis.p_value)} for one common effect).",
        *(
            describe_moderator(test, model.setup.get_label(test.covariate))
            for test in (*difference.moderators, *(ratio.moderators if ratio else ()))
        ),
    ]
    caption = (
        "Bars are 95% intervals, and the dotted line is the mean over trials. The last bar is the "
        "prediction interval for a new setting."
    )
    note = (
        "Patients are compared within their trial, and the trials are pooled by random effects. "
        "I² is the part of the trials' disagreement that is beyond chance. A new patient's "
        "interval includes the variation between trials, and differences between patients are "
        "tested within trials only."
    )
    return Section(
        f"{target.label} by trial: {arm_names[arm]} against {arm_names[0]}",
        findings,
        pd.DataFrame(columns),
        [Chart("Forest plot of the trials", caption, figure)],
        [note],
    )


def _list_estimates(effect: PooledEffect) -> list[Estimate]:
    return [*effect.by_trial, effect.pooled, effect.prediction]
