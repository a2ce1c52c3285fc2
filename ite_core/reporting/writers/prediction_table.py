"""Prediction tables for export, with metadata columns that make them self-describing."""

from collections.abc import Mapping

import pandas as pd

from ite_core.model import Model
from ite_core.reporting.text.family_display import get_family_display
from ite_core.study.landmark_text import describe_landmark_period, describe_landmark_population
from ite_core.study.overview import format_design
from ite_core.study.setup import Setup
from ite_core.tables.frames import to_dataframe
from ite_core.tables.headers import find_optional_column
from ite_core.tables.kinds import looks_like_identifier


def build_prediction_table(
    model: Model,
    patients: pd.DataFrame,
    wtp: float | None = None,
    weights: Mapping[str, float] | None = None,
) -> pd.DataFrame:
    """Return the columns of `Model.predict`, followed by constant metadata columns."""
    patients = to_dataframe(patients)
    predictions = model.predict(patients, wtp, weights=weights)
    if (identifiers := _find_fallback_identifier(model.setup, patients)) is not None:
        row_labels = "row " + predictions.patient.astype(str)
        predictions["patient"] = predictions.patient.map(identifiers.astype(object)).fillna(
            row_labels
        )
    return predictions.assign(**build_export_context(model, wtp, weights))


def _find_fallback_identifier(setup: Setup, patients: pd.DataFrame) -> pd.Series | None:
    """Return an identifier-like column to replace the table's index in the output, or None."""
    has_id_column = setup.id and (
        setup.steps or find_optional_column(patients, setup.id) is not None
    )
    for name, column in () if has_id_column or patients.index.has_duplicates else patients.items():
        observed_values = column.dropna()
        if (
            looks_like_identifier(name)
            and observed_values.is_unique
            and len(observed_values) > len(column) / 2
        ):
            return column
    return None


def build_export_context(
    model: Model, wtp: float | None, weights: Mapping[str, float] | None = None
) -> dict[str, object]:
    """Return the metadata columns: comparator, units, basis of estimates and model identity."""
    setup = model.setup
    context: dict[str, object] = {"comparator": model.arms[0]}
    for name, outcome in setup.outcomes.items():
        target, event = model.targets[name], "" if outcome.event is None else f" = {outcome.event}"
        is_simple_outcome = not (outcome.time or isinstance(outcome.event, tuple))
        subject = f"{setup.get_label(outcome.column)}{event}" if is_simple_outcome else target.label
        context[name] = f"{subject}; {outcome.better} is better"
        context[f"{name}_unit"] = get_family_display(target).export_unit
    for target in model.targets.secondary_outcomes:
        context[f"{target.name}_weight"] = (weights or {}).get(target.name, target.weight)
    if cost := model.targets.cost:
        context["cost_unit"] = cost.unit
    if wtp is not None:
        context["wtp"] = wtp
    for name, is_personalised in zip(model.targets.names, model.evidence.personalised, strict=True):
        context[f"{name}_basis"] = (
            "personalised" if is_personalised else "mainly shared; differences not established"
        )
    if landmark_text := describe_landmark_population(model.blueprint):
        context["landmark"] = f"{landmark_text} {describe_landmark_period(model.blueprint)}"
    return context | {"design": format_design(setup), "model": model.identity}
