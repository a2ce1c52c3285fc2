"""Sections on a model's stored effect estimates and diagnostics. They need no study."""

from itertools import product

import pandas as pd

from ite_core._util.text import append_unit
from ite_core.effects.confounding import MAX_BALANCED_SMD
from ite_core.evidence.summary import describe_heterogeneity
from ite_core.model import Model
from ite_core.outcomes.target import Target
from ite_core.reporting.charts import evidence as charts
from ite_core.reporting.sections.caseload import build_caseload_section
from ite_core.reporting.sections.curves import build_curves_section
from ite_core.reporting.sections.description import build_data_check_section
from ite_core.reporting.sections.ratios import build_ratios_section
from ite_core.reporting.sections.section import Chart, Section
from ite_core.reporting.sections.target_trial import build_target_trial_section
from ite_core.reporting.sections.trials import build_trial_sections
from ite_core.reporting.text.rounding import compute_supported_decimals, format_number
from ite_core.reporting.text.units import UnitFormatter, format_arm_names


def build_evidence_sections(model: Model) -> list[Section]:
    return [
        build_caseload_section(model) if model.caseload else _build_average_effects_section(model),
        *([] if model.setup.randomised else [build_target_trial_section(model)]),
        build_data_check_section(model),
        build_ratios_section(model),
        *build_trial_sections(model),
        *(build_curves_section(model, curves) for curves in model.evidence.curves),
        _build_heterogeneity_section(model),
        _build_balance_section(model),
        *([_build_e_value_section(model)] if model.evidence.sensitivities else []),
        *(
            _build_effect_validation_section(model, target)
            for target in model.targets
            if model.evidence.heterogeneity[target.index].rankings
        ),
        _build_risk_quartile_section(model),
    ]


def _build_average_effects_section(model: Model) -> Section:
    averages, crude = model.evidence.averages, model.evidence.flow.crude_means
    arm_names, setup = format_arm_names(model), model.setup
    rows = []
    for target, arm in product(model.targets, range(1, len(arm_names))):
        effect, units = averages.estimate_effect(arm, target), UnitFormatter(model, target.name)
        decimals = compute_supported_decimals(effect.rescale(units.outcome_scale))
        rows.append(
            {
                "Measure": target.label,
                "Arm": arm_names[arm],
                "Crude difference": units.format_value(
                    (crude[arm] - crude[0])[target.index], decimals
                ),
                "Adjusted difference (95% interval)": units.format_interval(effect),
            }
        )
    finding = f"Each arm minus {arm_names[0]}, for {averages.population}. " + " ".join(
        f"For “{target.label}”, {target.better} is better." for target in model.targets.health
    )
    note = (
        "Crude differences compare everyone as they were treated. Adjusted ones are doubly robust "
        "and cross-fitted"
        + ("." if setup.randomised else ", and allow only for the covariates that were measured.")
    )
    return Section("The average effect", [finding], pd.DataFrame(rows), notes=[note])


def _build_heterogeneity_section(model: Model) -> Section:
    findings = [
        describe_heterogeneity(model.evidence.heterogeneity[target.index], f"“{target.label}”")
        for target in model.targets
    ]
    note = (
        "This is a test at 5%. Failing it does not show that the effect is the same for everyone. "
        "The charts only describe."
    )
    return Section("Does it differ between patients?", findings, notes=[note])


def _build_balance_section(model: Model) -> Section:
    covariate_balance, arm_names = model.evidence.balance, format_arm_names(model)
    labels = [covariate.label for covariate in model.schema.covariates]
    count_before, count_after = (
        int((differences > MAX_BALANCED_SMD).sum())
        for differences in (covariate_balance.before, covariate_balance.after)
    )
    finding = (
        f"Covariates that differ between arms by over {MAX_BALANCED_SMD} standard "
        f"deviations: {count_before} of {len(labels)} before weighting, and {count_after} after."
    )
    if model.setup.randomised:
        finding += " In a trial such differences are chance."
    overlaps = [
        Chart(
            f"Overlap: {arm_names[arm]}",
            "The chance of this arm, given the covariates. Arms can be compared only where each "
            "has patients.",
            charts.plot_overlap(covariate_balance.overlap, arm_names, arm),
        )
        for arm in range(1 if len(arm_names) == 2 else 0, len(arm_names))
    ]
    max_plotted = charts.MAX_COVARIATES_PLOTTED
    subset_note = (
        f", for the {max_plotted} least alike covariates" if len(labels) > max_plotted else ""
    )
    caption = (
        f"The largest gap between two arms{subset_note}. Left of the dotted line is well balanced."
    )
    balance_chart = Chart("Balance", caption, charts.plot_balance(covariate_balance, labels))
    return Section("Are the arms comparable?", [finding], charts=[*overlaps, balance_chart])


def _build_e_value_section(model: Model) -> Section:
    table = pd.DataFrame(
        {
            "Measure": model.targets.members[e_value.target].label,
            "Arm": format_arm_names(model)[e_value.arm],
            "To explain the effect away": f"{e_value.estimate:.2f} times",
            "To let its interval reach zero": (
                f"{e_value.interval:.2f} times" if e_value.interval > 1 else "It already does"
            ),
        }
        for e_value in model.evidence.sensitivities
    )
    finding = (
        "Arms were not randomised. Something unmeasured would have to be this strongly tied, as a "
        "risk ratio, to both the arm and the result. Anything stronger could reverse the effect."
    )
    note = (
        "These are E-values (VanderWeele and Ding 2017), approximate for a measure that is not "
        "binary. Near 1, a weak confounder is enough. They apply to the average effect."
    )
    return Section("What could hidden confounding do?", [finding], table, notes=[note])


def _build_effect_validation_section(model: Model, target: Target) -> Section:
    units = UnitFormatter(model, target.name)
    test, arm_names = model.evidence.heterogeneity[target.index], format_arm_names(model)
    rates = "; ".join(
        f"{name}, {units.format_interval(ranking.rate)}"
        for name, ranking in zip(arm_names[1:], test.rankings, strict=True)
    )
    scale, unit = units.outcome_scale, units.outcome_unit
    gain = "cost saved" if target.is_cost else "health gained"
    calibration = Chart(
        f"Calibration of the {target.name}",
        "Patients in equal groups by predicted effect. Points near the dotted line mean that "
        f"predictions came true. The slope is {format_number(test.slope, 2)}: 1 is calibrated, "
        "0 is noise.",
        charts.plot_effect_calibration(test.rankings, arm_names, scale, unit),
    )
    toc = Chart(
        f"Targeting the {target.name} (TOC)",
        f"The {gain} in those ranked first, beyond the average patient's. Above zero, the "
        f"ranking helps. The area under the curve (RATE): {rates}.",
        charts.plot_toc(test.rankings, arm_names, scale, append_unit(f"Extra {gain}", unit)),
    )
    title = f"{target.label}: predicted against observed"
    findings = [f"On {test.patients:,} held-out patients, with 95% intervals."]
    return Section(title, findings, charts=[calibration, toc], items=["TRIPOD+AI 23a"])


def _build_risk_quartile_section(model: Model) -> Section:
    arm_names, units = format_arm_names(model), UnitFormatter(model)
    x_title = f"Quartile of {units.family_display.mean_noun} with {arm_names[0]}"
    chart = Chart(
        f"{units.outcome_label}, each arm minus {arm_names[0]}",
        "Doubly robust effects with 95% intervals, in four equal groups of the patients who "
        "had a real chance of every arm. These describe; they are not a test.",
        charts.plot_effects_by_risk(
            model.evidence.by_risk, arm_names, units.outcome_scale, x_title, units.outcome_unit
        ),
    )
    return Section("Effect by baseline risk", charts=[chart], items=["CHEERS 18"])
