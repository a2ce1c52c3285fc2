"""Descriptions of whom a landmark analysis is for. Each is empty without a landmark."""

from ite_core._util.text import join_names
from ite_core.outcomes.spec import RISK
from ite_core.study.blueprint import Blueprint


def format_landmark(blueprint: Blueprint) -> str:
    """Return the landmark in the unit of the main outcome's time, such as "30 days"."""
    landmark, measure = blueprint.setup.landmark, blueprint.targets.main.time_to_event
    if landmark is None or measure is None:
        return ""
    if not measure.unit:
        return f"{measure.time} = {landmark:,g}"
    return f"{landmark:,g} {measure.unit.removesuffix('s') if landmark == 1 else measure.unit}"


def describe_landmark_population(blueprint: Blueprint) -> str:
    """Return the sentences that accompany each patient's figures."""
    if not (landmark := format_landmark(blueprint)):
        return ""
    return (
        f"Only for patients still followed and event-free at {landmark}. It compares treatment "
        "begun by then with none so far, so anyone treated later counts as untreated."
    )


def describe_landmark_period(blueprint: Blueprint) -> str:
    """Return a sentence on the period that the horizon, restricted means and a cost cover."""
    if not (landmark := format_landmark(blueprint)):
        return ""
    measures = filter(None, (target.time_to_event for target in blueprint.targets))
    totals = ["event-free time"] * any(measure.kind != RISK for measure in measures)
    totals += ["cost"] * bool(blueprint.targets.cost)
    totals_text = f", so the period before it is included in {join_names(totals)}" if totals else ""
    return f"Times count from time 0, and not from the landmark at {landmark}{totals_text}."
