"""Sections on the cost-effectiveness of giving one arm to all patients. They need no study."""

from itertools import product

import numpy as np
import pandas as pd

from ite_core._util.text import count_decimal_places
from ite_core.decision.population.economics import DRAW_COUNT, Economics, Value
from ite_core.decision.prices import get_default_price, get_stated_price
from ite_core.model import Model
from ite_core.reporting.charts import population as charts
from ite_core.reporting.sections.section import Chart, Section
from ite_core.reporting.text.horizon import describe_horizon
from ite_core.reporting.text.rounding import format_probability
from ite_core.reporting.text.units import (
    BETTER_AND_CHEAPER,
    BETTER_BUT_COSTLIER,
    SAVES_BUT_HARMS,
    UnitFormatter,
    classify_quadrant,
    format_arm_names,
)


def format_value_cells(value: Value, units: UnitFormatter) -> dict[str, str]:
    money = {"Extra cost": value.cost, "Net benefit": value.net_benefit}
    cells = {
        name: units.format_money_interval(estimate) for name, estimate in money.items() if estimate
    }
    return {"Health gained": units.format_outcome_interval(value.health), **cells}


def describe_value_table(model: Model, economics: Economics) -> str:
    """Return the explanatory note for a table of policy values."""
    units = UnitFormatter(model)
    direction = "rise" if units.target.sign > 0 else "fall"
    subject = units.family_display.neutral_prefix + units.outcome_label
    subject += ", with the other outcomes weighed in" if model.targets.secondary_outcomes else ""
    price = f" Net benefit is at {units.format_wtp(economics.wtp)}." if economics.has_cost else ""
    return (
        f"Figures are per patient within {describe_horizon(model)}, against "
        f"{format_arm_names(model)[0]} for everyone, with 95% intervals. "
        f"Health gained is a {direction} in {subject}.{price}"
    )


def format_icer(value: Value, units: UnitFormatter) -> str:
    """Format the ICER. A negative ratio is ambiguous, so it is reported as dominance."""
    assert value.cost
    gain, extra_cost = value.health.estimate, value.cost.estimate
    quadrant_name = classify_quadrant(gain, extra_cost)
    if quadrant_name == BETTER_BUT_COSTLIER and gain:
        return units.format_wtp(_round_price(extra_cost / gain))
    if quadrant_name == SAVES_BUT_HARMS:
        saving = units.format_money(extra_cost / gain)
        return f"{quadrant_name.capitalize()}: {saving} saved per unit of health lost"
    return (
        f"Dominant: {quadrant_name}"
        if quadrant_name == BETTER_AND_CHEAPER
        else "Dominated: no better, costs more"
    )


def _round_price(price: float) -> float:
    return round(price, count_decimal_places(price, 3))


def build_increments_section(model: Model, economics: Economics) -> Section:
    units, arm_names = UnitFormatter(model), model.arm_names
    values = {name: economics.value(arm) for arm, name in enumerate(arm_names) if arm}
    rows = [
        {"Arm": name, **format_value_cells(value, units)}
        | ({"ICER": format_icer(value, units)} if value.cost else {})
        for name, value in values.items()
    ]
    notes = [
        f"{describe_value_table(model, economics)} Estimates are doubly robust, for "
        f"{economics.averages.population}."
    ]
    notes += [
        f"{name} may help or harm on average"
        + (", so its ICER or dominance is not settled." if value.cost else ".")
        for name, value in zip(format_arm_names(model)[1:], values.values(), strict=True)
        if value.health.includes(0)
    ]
    if not model.setup.randomised:
        notes.append("The study is observational: an unmeasured confounder would bias all of this.")
    findings = (
        _describe_decision(model, economics, units)
        if economics.has_cost
        else ["This study has no cost, so arms and policies are compared on health alone."]
    )
    return Section("One arm for everyone", findings, pd.DataFrame(rows), (), notes, ["CHEERS 23"])


def _describe_decision(model: Model, economics: Economics, units: UnitFormatter) -> list[str]:
    wtp, arm_names = economics.wtp, format_arm_names(model)
    best_arm, frontier = economics.find_best_arm(wtp), economics.compute_efficiency_frontier()
    probability = format_probability(economics.acceptability(np.array([wtp]))[0, best_arm])
    findings = [
        f"At {units.format_wtp(wtp)}, {arm_names[best_arm]} has the highest expected net benefit "
        f"within {describe_horizon(model)}. It is the best arm for that period in {probability} "
        "of draws."
    ]
    if economics.value(best_arm).health.estimate < 0:
        findings.append(f"Against {arm_names[0]}, it {SAVES_BUT_HARMS}.")
    if get_stated_price(model) is None and wtp == get_default_price(model):
        findings.append("That price is a starting value, not a valuation: set your own.")
    if added_prices := [
        f"{units.format_money(price, 0 if price.is_integer() else 2)} for {name}"
        for name, price in zip(arm_names, economics.prices.tolist(), strict=True)
        if price
    ]:
        findings.append(f"Costs include an added price of {', '.join(added_prices)}.")
    if len(arm_names) > 2:
        steps = [
            f"{arm_names[arm]} from {units.format_wtp(_round_price(threshold))}"
            for arm, threshold in frontier.items()
        ]
        dominated = [name for arm, name in enumerate(arm_names) if arm not in frontier]
        findings.append(f"As the price rises, the best arm is {', then '.join(steps)}.")
        if dominated:
            findings.append(f"Dominated by another arm or a mix of two: {', '.join(dominated)}.")
    return findings


def build_means_section(model: Model, economics: Economics) -> Section:
    rows, targets = [{"Arm": name} for name in model.arm_names], economics.utility.targets
    for target, (arm, row) in product(targets, enumerate(rows)):
        mean = economics.estimate_mean(arm, target)
        if target.is_cost:
            row["Mean cost"] = UnitFormatter(model).format_money_interval(mean)
        else:
            row[f"Mean: {target.label}"] = UnitFormatter(
                model, target.name
            ).format_outcome_interval(mean)
    return Section("Means by arm", table=pd.DataFrame(rows), items=["CHEERS 23"])


def build_uncertainty_section(model: Model, economics: Economics) -> Section:
    units, arm_names = UnitFormatter(model), model.arm_names
    evpi = economics.evpi(np.array([economics.wtp]))[0]
    amount = units.format_money(evpi, count_decimal_places(evpi, 2) if evpi >= 10 else 2)
    amount = amount if evpi >= 0.01 else f"under {units.format_money(0.01, 2)}"
    return Section(
        "How sure is that?",
        [
            f"Perfect information on the arms' means within {describe_horizon(model)} is worth "
            f"{amount} per patient at {units.format_wtp(economics.wtp)} (EVPI).",
            "That leaves out the value of learning what happens later, which may be far greater.",
        ],
        charts=[
            Chart(
                "Cost-effectiveness plane",
                "Each point is a draw of the average, not a patient. Below the dotted line, an "
                f"arm is worth its cost against {arm_names[0]}.",
                charts.plot_cost_effectiveness_plane(economics, units, arm_names),
            ),
            Chart(
                "Acceptability curves",
                "The share of draws in which each arm has the highest net benefit. The upright "
                "line is the chosen price.",
                charts.plot_acceptability(economics, units, arm_names),
            ),
            Chart(
                "Value of perfect information",
                "The most that further research on the averages within the horizon could be worth.",
                charts.plot_evpi(economics, units),
            ),
        ],
        notes=[
            f"From {DRAW_COUNT:,} joint draws of every arm's mean outcome and cost. They reflect "
            "sampling error, and not confounding or effects beyond the study's horizon."
        ],
        items=["CHEERS 20", "CHEERS 24"],
    )
