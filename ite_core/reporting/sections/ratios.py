"""Sections on relative effect measures and subgroup effects."""

from collections.abc import Sequence
from itertools import groupby, product

from ite_core._util.text import append_unit, format_p_value
from ite_core.effects.subgroups import SubgroupAnalysis
from ite_core.model import Model
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.reporting.charts.forest import plot_forest
from ite_core.reporting.sections.section import Chart, Section, build_table
from ite_core.reporting.text.family_display import get_family_display
from ite_core.reporting.text.rounding import format_unitless_interval
from ite_core.reporting.text.units import UnitFormatter, format_arm_names
from ite_core.sampling.estimate import Estimate

_RATIO_LABELS = {
    "risk_ratio": "Risk ratio",
    "odds_ratio": "Odds ratio",
    "adjusted_odds_ratio": "Odds ratio at equal risk",
    "ratio_of_means": "Ratio of means",
    "rate_ratio": "Rate ratio",
}
_RATIO_DESCRIPTIONS = {
    "adjusted_odds_ratio": (
        "The odds ratio at equal risk is what an adjusted logistic regression gives, and lies "
        "further from 1 than the whole population's."
    ),
    "ratio_of_means": (
        "For a count of events in a fixed time, the ratio of means is the rate ratio."
    ),
    "rate_ratio": "The rate ratio compares events per unit of time at risk, up to the horizon.",
}
_MAX_FOREST_ROWS = 40


def build_ratios_section(model: Model) -> Section:
    arm_names, evidence, rows = format_arm_names(model), model.reported_evidence, []
    kinds: set[str] = set()
    for target, arm in product(model.targets, range(1, len(arm_names))):
        effect = evidence.averages.estimate_effect(arm, target)
        ratios = evidence.estimate_ratios(arm, target)
        kinds |= ratios.keys()
        rows.append(
            {
                "Measure": target.label,
                "Arm": arm_names[arm],
                "Difference": UnitFormatter(model, target.name).format_interval(effect),
            }
            | {
                text: format_unitless_interval(ratios.get(kind))
                for kind, text in _RATIO_LABELS.items()
            }
            | {
                "Number needed to treat": _format_number_needed_to_treat(
                    effect.rescale(target.sign)
                )
                if get_family_display(target).shows_number_needed_to_treat
                else ""
            }
        )
    notes = [
        " ".join(
            [
                "All are adjusted, with 95% intervals.",
                *(text for kind, text in _RATIO_DESCRIPTIONS.items() if kind in kinds),
            ]
        )
    ]
    return Section(
        "As a paper would print it",
        [f"Each arm against {arm_names[0]}, for {evidence.averages.population}."],
        build_table(rows),
        notes=notes,
    )


def _format_number_needed_to_treat(gain: Estimate) -> str:
    """Format the number needed to treat, as in Altman (1998) if the interval includes zero."""
    if not gain.estimate:
        return ""
    point, low, high = (
        f"{1 / max(abs(value), 1e-9):,.0f}" for value in (gain.estimate, gain.low, gain.high)
    )
    point_text = f"{point} to {'help' if gain.estimate > 0 else 'harm'} one"
    if gain.low > 0 or gain.high < 0:
        return (
            f"{point_text} ({high} to {low})" if gain.low > 0 else f"{point_text} ({low} to {high})"
        )
    return f"{point_text} (from {high} to help, through no effect, to {low} to harm)"


def build_subgroup_sections(
    model: Model, subgroupings: Sequence[SubgroupAnalysis]
) -> list[Section]:
    by_effect = groupby(subgroupings, lambda grouping: (grouping.target, grouping.arm))
    return [
        _build_subgroup_section(model, name, arm, list(groupings))
        for (name, arm), groupings in by_effect
    ]


def _build_subgroup_section(
    model: Model, target_name: str, arm: int, groupings: list[SubgroupAnalysis]
) -> Section:
    units, arm_names = UnitFormatter(model, target_name), format_arm_names(model)
    overall, rows, findings = model.evidence.averages.estimate_effect(arm, units.target), [], []
    forest_rows = [("All patients", overall)]
    for grouping in groupings:
        label = model.setup.get_label(grouping.column)
        findings.append(f"By {label}: {_describe_interaction(grouping)}")
        for group in grouping.groups:
            title = f"{label}: {group.name}"
            difference = (
                units.format_interval(group.effect) if group.effect else "Too few in an arm"
            )
            rows.append(
                {
                    "Subgroup": title,
                    "Patients": f"{group.patients:,}",
                    "Difference": difference,
                    "Risk ratio": format_unitless_interval(group.risk_ratio),
                }
            )
            forest_rows += [(title, group.effect)] if group.effect else []
    scale = units.outcome_scale
    chart = Chart(
        "Forest plot",
        (
            "Bars are 95% intervals. Read each against the dotted line, the effect in all "
            "patients, and not against zero."
        ),
        plot_forest(
            [(title, effect.rescale(scale)) for title, effect in forest_rows[:_MAX_FOREST_ROWS]],
            overall.estimate * scale,
            append_unit("Difference", units.outcome_unit),
        ),
    )
    note = (
        f"The groups divide {model.evidence.averages.population}. "
        "Effects are doubly robust, and mean something only for columns known before treatment. "
        "With no real interaction, one test in twenty still falls below 0.05, so name the "
        f"subgroups before you look. Groups of under {MIN_CELL_SIZE} patients are left out."
    )
    title = f"{units.outcome_label} in subgroups: {arm_names[arm]} minus {arm_names[0]}"
    return Section(title, findings, build_table(rows), [chart], [note], ["CHEERS 18"])


def _describe_interaction(grouping: SubgroupAnalysis) -> str:
    if grouping.p_difference is None:
        return "too few groups have enough patients for a test of interaction."
    ratio = (
        ""
        if grouping.p_ratio is None
        else f", and {format_p_value(grouping.p_ratio)} for the risk ratio"
    )
    return (
        f"the test of interaction gives {format_p_value(grouping.p_difference)} for the "
        f"difference{ratio}."
    )
