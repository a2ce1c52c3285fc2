"""User-supplied labels, formatted for use inside a sentence."""

import re

from ite_core.model import Model
from ite_core.outcomes.target import Target
from ite_core.outcomes.target_fitting import format_event_label
from ite_core.reporting.text.family_display import get_family_display
from ite_core.study.schema import Covariate

_CAPITALISED_WORD_PATTERN = re.compile(r"[A-Z][a-z]+(-[a-z]+)*(?= |$)")


def format_outcome_name(model: Model, target: Target) -> str:
    return _format_inline_label(model, target.measure.column, target.label)


def format_event_name(model: Model, name: str) -> str:
    """Return the event label of the censored outcome `name`, without its horizon."""
    outcome = model.setup.outcomes[name]
    label = format_event_label(outcome, model.setup.about.labels)
    return _format_inline_label(model, outcome.column, label)


def format_covariate_name(model: Model, covariate: Covariate) -> str:
    return _format_inline_label(model, covariate.name, covariate.label)


def format_outcome_phrase(model: Model, target: Target) -> str:
    """Return a noun phrase for `target`, such as "the risk of stroke"."""
    return get_family_display(target).format_mean_phrase(format_outcome_name(model, target))


def _format_inline_label(model: Model, column: str, label: str) -> str:
    """Lower-case `label` unless it is an acronym. Quote a raw column name: it may not be a noun."""
    if column not in model.setup.about.labels or ":" in label:
        return f"“{label}”"
    return label[0].lower() + label[1:] if _CAPITALISED_WORD_PATTERN.match(label) else label
