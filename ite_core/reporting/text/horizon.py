"""Sentences that tie a funding conclusion to its horizon."""

from ite_core._util.text import join_names
from ite_core.decision.population.horizon import (
    EventFreeProportion,
    compute_event_free_proportions,
    get_horizon_label,
)
from ite_core.model import Model
from ite_core.reporting.text.rounding import format_probability
from ite_core.reporting.text.units import format_arm_names

_MAX_ARMS_NAMED = 3


def describe_horizon(model: Model) -> str:
    """Return a noun phrase, such as "a horizon of 3.5 years"."""
    label = get_horizon_label(model)
    return f"a horizon of {label}" if label else "the study's follow-up"


def describe_survivors(model: Model) -> str:
    """Describe the proportion alive or event-free at the horizon, by arm."""
    sentences = [
        _describe_event_free_proportion(model, event_free)
        for event_free in compute_event_free_proportions(model)
    ]
    return " ".join(sentences) or "The model does not record how many patients outlive it."


def describe_horizon_limit(model: Model) -> str:
    """Describe what the horizon excludes, and for what proportion of patients."""
    return (
        f"Nothing beyond {describe_horizon(model)} is counted. {describe_survivors(model)} "
        "Later health and costs could change the choice, so this does not settle lifetime value."
    )


def _describe_event_free_proportion(model: Model, event_free: EventFreeProportion) -> str:
    target, measure = event_free.target, event_free.target.time_to_event
    # For a desirable binary outcome, such as survival, report the proportion with the outcome.
    is_desirable = target.sign > 0 and not measure
    values = (1 - event_free.by_arm if is_desirable else event_free.by_arm).tolist()
    if len(values) > _MAX_ARMS_NAMED:
        by_arm = f"{format_probability(min(values))} to {format_probability(max(values))}, by arm"
    else:
        pairs = zip(values, format_arm_names(model), strict=True)
        by_arm = join_names([f"{format_probability(value)} with {name}" for value, name in pairs])
    if not measure:
        return f"The share {'with' if is_desirable else 'free of'} “{target.label}” is {by_arm}."
    state = (
        "alive" if event_free.is_survival else f"free of “{model.setup.get_label(measure.column)}”"
    )
    competing = ", counting those with a competing event" * bool(measure.competing)
    return (
        f"At {measure.format_time(measure.horizon)}, the share still {state} is "
        f"{by_arm}{competing}."
    )
