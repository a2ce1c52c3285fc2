"""The time horizon of an economic analysis, and the proportion event-free at it."""

from dataclasses import dataclass

from ite_core._util.arrays import Floats
from ite_core.model import Model
from ite_core.outcomes.target import Target
from ite_core.tables.preparing.visits import Visits

# If survival is below this on every arm, the horizon is treated as a lifetime.
_MAX_LIFETIME_SURVIVAL = 0.05


@dataclass(frozen=True)
class EventFreeProportion:
    """The proportion of patients without the event of `target` at its horizon."""

    target: Target
    by_arm: Floats
    is_survival: bool  # whether the event is death, with no competing event


def get_horizon_label(model: Model) -> str:
    """Return the main outcome's horizon, such as "3.5 years", or "" if none was given."""
    if measure := model.targets.main.time_to_event:
        return measure.format_time(measure.horizon)
    for step in model.setup.steps:
        if isinstance(step, Visits) and step.horizon and model.setup.outcome in step.output_columns:
            unit = step.unit.removesuffix("s") if step.horizon == 1 else step.unit
            return f"{step.horizon:,g} {unit}"
    return model.setup.about.horizon


def compute_event_free_proportions(model: Model) -> list[EventFreeProportion]:
    """Return survival if an outcome is declared fatal, or else every event-free proportion."""
    curves = {target_curves.name: target_curves for target_curves in model.evidence.curves}
    proportions = []
    for target in model.targets.health:
        if target_curves := curves.get(target.name):
            is_fatal = model.setup.outcomes[target.name].fatal
            is_survival = bool(is_fatal) and not target_curves.measure.competing
            proportions.append(
                EventFreeProportion(target, target_curves.adjusted[:, -1], is_survival)
            )
            continue
        means = model.evidence.averages.means[:, target.index]
        if (by_arm := target.family.compute_event_free_proportions(means)) is not None:
            proportions.append(EventFreeProportion(target, by_arm, False))
    return [proportion for proportion in proportions if proportion.is_survival] or proportions


def truncates_survival(model: Model) -> bool:
    """Return whether a time-to-event outcome stops at a horizon that patients may outlive."""
    is_lifetime = any(
        proportion.is_survival and proportion.by_arm.max() < _MAX_LIFETIME_SURVIVAL
        for proportion in compute_event_free_proportions(model)
    )
    return bool(model.evidence.curves) and not is_lifetime
