"""Pool the event times that models from earlier releases hold, when they are saved again."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

from ite_core.estimators.hazard.periods import Periods
from ite_core.prediction.curves import Curves


def pool_event_times(value: Any) -> Any:
    """Return a record, or a container of them, with every `Curves` and `Periods` in it pooled.

    Predictions, averages and each curve's value at the horizon do not change.
    """
    if isinstance(value, Curves | Periods):
        return value.pool_events()
    if type(value) in (tuple, list):
        items = [pool_event_times(item) for item in value]
        is_unchanged = all(new is old for new, old in zip(items, value, strict=True))
        return value if is_unchanged else type(value)(items)
    if is_dataclass(value) and not isinstance(value, type):
        parts = {field.name: getattr(value, field.name) for field in fields(value)}
        pooled = {name: pool_event_times(part) for name, part in parts.items()}
        changes = {name: part for name, part in pooled.items() if part is not parts[name]}
        return replace(value, **changes) if changes else value
    return value
