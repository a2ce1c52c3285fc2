"""The section on the one-way sensitivity analysis of the decision."""

from ite_core._util.text import count_decimal_places, join_names
from ite_core.decision.population.economics import Economics
from ite_core.decision.population.sensitivity import (
    PRICE_FACTOR,
    TRIMMING_THRESHOLDS,
    Scenario,
    Sensitivity,
)
from ite_core.model import Model
from ite_core.reporting.charts.forest import plot_tornado
from ite_core.reporting.charts.population import format_health_title, format_money_title
from ite_core.reporting.sections.section import Chart, Section, build_table
from ite_core.reporting.text.horizon import describe_horizon, describe_horizon_limit
from ite_core.reporting.text.rounding import compute_supported_decimals, format_number
from ite_core.reporting.text.units import UnitFormatter, format_arm_names

TITLE, ITEMS = "What would change the decision?", ("CHEERS 20", "CHEERS 24")
_SCENARIO_LABELS = {
    "sampling": "Chance",
    "confounding": "Hidden confounding",
    "trimming": "Trimming",
    "price": "The price of health",
    "estimator": "The estimator",
    "seed": "The seed",
}


def build_sensitivity_section(model: Model, economics: Economics, result: Sensitivity) -> Section:
    arm_names, units = format_arm_names(model), UnitFormatter(model)
    format_amount, format_estimate, scale = (
        (units.format_money, units.format_money_interval, 1)
        if economics.has_cost
        else (units.format_outcome, units.format_outcome_interval, units.outcome_scale)
    )
    decimals = compute_supported_decimals(result.worth.rescale(scale))
    measure = "Net benefit" if economics.has_cost else "Health gained"
    rows = [
        {
            "Assumption": _get_scenario_label(model, scenario),
            "Varied how": _describe_variation(model, scenario),
            measure: (
                f"{format_amount(scenario.low, decimals)} to "
                f"{format_amount(scenario.high, decimals)}"
            ),
            "Changes the choice?": "It could" if scenario.includes_zero else "No",
            "Tipping point": _describe_tipping_point(model, scenario, arm_names[result.leader]),
        }
        for scenario in result.scenarios
    ]
    horizon = describe_horizon(model)
    rows.append(
        {
            "Assumption": "The time horizon",
            "Varied how": f"Not varied: nothing beyond {horizon} is counted",
            measure: "Unknown",
            "Changes the choice?": "It could",
            "Tipping point": _describe_later_gain(model, economics, result),
        }
    )
    criterion = f"At {units.format_wtp(economics.wtp)}" if economics.has_cost else "On health"
    decisive_scenarios = [
        _get_scenario_label(model, scenario).lower()
        for scenario in result.scenarios
        if scenario.includes_zero
    ]
    findings = [
        (
            f"{criterion}, {arm_names[result.leader]} for everyone leads "
            f"{arm_names[result.rival]} by {format_estimate(result.worth)}"
            f"{' per patient' * economics.has_cost} within {horizon}."
        ),
        f"That lead could be lost through {join_names(decisive_scenarios, 'or')}."
        if decisive_scenarios
        else "Within that period, none of the changes below takes that lead away.",
        describe_horizon_limit(model),
    ]
    bars = [
        (_get_scenario_label(model, scenario), scenario.low * scale, scenario.high * scale)
        for scenario in result.scenarios
    ]
    title = (
        format_money_title("Net benefit per patient", units)
        if economics.has_cost
        else format_health_title(units)
    )
    chart = Chart(
        f"The lead of {arm_names[result.leader]} under each change",
        "The dotted line is the estimate. A striped bar reaches zero, where the choice changes.",
        plot_tornado(bars, result.worth.estimate * scale, title),
    )
    return Section(
        TITLE,
        findings,
        build_table(rows),
        [chart],
        [_describe_omitted_scenarios(model, result)],
        ITEMS,
    )


def _describe_later_gain(model: Model, economics: Economics, result: Sensitivity) -> str:
    """Return the health that the rival must gain after the horizon to cancel the lead."""
    if economics.has_cost and not economics.wtp:
        return ""
    units, gain = UnitFormatter(model), result.worth.estimate / (economics.wtp or 1)
    if (bounds := units.target.family.fixed_range) and gain > bounds[1] - bounds[0]:
        return ""
    amount = units.format_outcome(gain, count_decimal_places(gain * units.outcome_scale, 2))
    cost = ", at no further cost" * economics.has_cost
    return f"A later gain of {amount} with {format_arm_names(model)[result.rival]}{cost}"


def _get_scenario_label(model: Model, scenario: Scenario) -> str:
    if scenario.kind == "missing":
        return f"Missing {model.targets[scenario.subject[0]].label}"
    return _SCENARIO_LABELS[scenario.kind]


def _describe_variation(model: Model, scenario: Scenario) -> str:
    match scenario.kind:
        case "sampling":
            return "The 95% interval"
        case "confounding":
            return (
                "A confounder as strong as the strongest input, "
                f"{model.setup.get_label(scenario.subject[0])}"
            )
        case "missing":
            return (
                "On either arm, worse than predicted by "
                f"{_format_scenario_amount(model, scenario, scenario.amount)}"
            )
        case "trimming":
            return (
                f"Leaving out those with under {TRIMMING_THRESHOLDS[0]:.0%} to "
                f"{TRIMMING_THRESHOLDS[-1]:.0%} of the usual chance of an arm"
            )
        case "price":
            return f"Divided and multiplied by {PRICE_FACTOR:g}"
    return f"Fitted again with {join_names(scenario.subject)}"


def _describe_tipping_point(model: Model, scenario: Scenario, leader: str) -> str:
    point = scenario.tipping_point
    if point is None:
        return "None" if scenario.kind in ("confounding", "missing", "price") else ""
    if scenario.kind == "confounding":
        return f"{format_number(point, count_decimal_places(point, 2))} times as strong"
    if scenario.kind == "missing":
        return f"Worse by {_format_scenario_amount(model, scenario, point)} on {leader}"
    return UnitFormatter(model).format_wtp(round(point, count_decimal_places(point, 3)))


def _format_scenario_amount(model: Model, scenario: Scenario, value: float) -> str:
    units = UnitFormatter(model, scenario.subject[0])
    return units.format_value(value, count_decimal_places(value * units.outcome_scale, 2))


def _describe_omitted_scenarios(model: Model, result: Sensitivity) -> str:
    kinds = {scenario.kind for scenario in result.scenarios}
    reasons = {
        "confounding": "Arms were randomised, so there is no hidden confounding."
        if model.setup.randomised
        else "",
        "missing": "No result that counts is missing.",
        "trimming": "Stricter trimming would change nobody, or leave too few.",
        "estimator": "No other estimator was fitted.",
        "seed": "No other seed was fitted.",
    }
    notes = [reason for kind, reason in reasons.items() if reason and kind not in kinds]
    weak_benchmark_note = (
        "Where every input is weak, a real confounder may be many times as strong as any."
    )
    notes += [weak_benchmark_note] * ("confounding" in kinds)
    return " ".join(["One assumption is varied at a time.", *notes])
