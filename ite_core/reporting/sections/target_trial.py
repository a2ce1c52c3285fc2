"""The trial that an observational study emulates (Hernán and Robins 2016), from its set-up."""

import pandas as pd

from ite_core._util.text import join_names
from ite_core.decision.population.horizon import get_horizon_label
from ite_core.model import Model
from ite_core.reporting.sections.description import NOT_PROVIDED
from ite_core.reporting.sections.section import Section
from ite_core.reporting.text.units import format_arm_names
from ite_core.study.landmark_text import describe_landmark_period, format_landmark
from ite_core.tables.preparing.rows import Keep

TITLE = "Target trial"


def build_target_trial_section(model: Model) -> Section:
    """Tabulate the protocol of the trial that the study stands in for.

    Parameters
    ----------
    model : Model
        A model of an observational study.

    Returns
    -------
    Section
        A row for each component. What the set-up and the card do not say is "not provided".
    """
    components = {
        "Eligibility": _describe_eligibility(model),
        "Strategies": _describe_strategies(model),
        "Assignment": _describe_assignment(model),
        "Time zero": _describe_time_zero(model),
        "Follow-up": _describe_follow_up(model),
        "Estimand": _describe_estimand(model),
    }
    rows = [(name, " ".join(filter(None, sentences))) for name, sentences in components.items()]
    finding = "The randomised trial that this study stands in for, as far as its set-up shows."
    note = f"Entries marked “{NOT_PROVIDED}” are for the study's authors to supply."
    table = pd.DataFrame(rows, columns=["Component", "In this study"])
    return Section(TITLE, [finding], table, notes=[note])


def _describe_eligibility(model: Model) -> list[str]:
    setup, landmark = model.setup, format_landmark(model.blueprint)
    criteria = model.card.eligibility.strip().removesuffix(".") if model.card else NOT_PROVIDED
    return [
        f"Clinical criteria: {criteria}.",
        *(f"{step.describe()}." for step in setup.steps if isinstance(step, Keep)),
        f"Still followed and event-free at {landmark}." if landmark else "",
        f"Observed only if event-free at entry (“{setup.entry}”)." if setup.entry else "",
    ]


def _describe_strategies(model: Model) -> list[str]:
    comparator, *treatments = format_arm_names(model)
    options = join_names(treatments, "or")
    if landmark := format_landmark(model.blueprint):
        comparison = (
            f"{options}, begun by {landmark} (“{model.setup.treatment_time}”), against no "
            f"treatment by then. Anyone treated later counts as {comparator}."
        )
    else:
        comparison = f"{options}, against {comparator}, as recorded in “{model.setup.treatment}”."
    return [comparison, f"Dose, duration and rules for switching: {NOT_PROVIDED}."]


def _describe_assignment(model: Model) -> list[str]:
    adjusted_names = [*model.schema.names, *model.blueprint.design.sites, *model.setup.strata]
    labels = [*map(model.setup.get_label, dict.fromkeys(adjusted_names))]
    return [f"Not randomised. It is assumed to be as good as random given {join_names(labels)}."]


def _describe_time_zero(model: Model) -> list[str]:
    setup = model.setup
    if landmark := format_landmark(model.blueprint):
        start = f"Eligibility and arms are fixed at the landmark of {landmark}."
    elif setup.entry:
        start = (
            f"Arms are taken as fixed at time 0 of “{setup.time}”. Each patient is at risk only "
            f"from their entry (“{setup.entry}”)."
        )
    else:
        start = "Eligibility, the arm and follow-up are taken to start together."
    origin = f"time 0 of “{setup.time}”" if setup.time else "that time"
    return [start, f"The clinical event that marks {origin}: {NOT_PROVIDED}."]


def _describe_follow_up(model: Model) -> list[str]:
    horizon, measure = get_horizon_label(model), model.targets.main.time_to_event
    if not measure:
        return [f"Period: {horizon or NOT_PROVIDED}."]
    ends = ["the event", *["a competing event"] * bool(measure.competing), "the last contact"]
    return [
        f"Until {join_names([*ends, horizon], 'or')}, whichever is first.",
        describe_landmark_period(model.blueprint),
    ]


def _describe_estimand(model: Model) -> list[str]:
    targets = join_names([f"“{target.label}”" for target in model.targets])
    return [
        f"The average difference in {targets} between each arm and the comparator, whatever "
        f"treatment followed, for {model.averages.population}."
    ]
