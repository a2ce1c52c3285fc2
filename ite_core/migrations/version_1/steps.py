"""Preparation steps under `rules_version` 1, frozen so that a stored study keeps its values."""

from collections.abc import Sequence
from typing import Any, override

import numpy as np
import pandas as pd

from ite_core._util.arrays import Flags, Floats, Integers
from ite_core.migrations.version_1.visit_totals import compute_columns
from ite_core.tables.preparing.labels import Combine, compute_first_time
from ite_core.tables.preparing.missing_codes import MissingCodes
from ite_core.tables.preparing.patient_columns import get_patient_values
from ite_core.tables.preparing.pipeline import PreparationRules
from ite_core.tables.preparing.step import Step, StepOutput, with_columns
from ite_core.tables.preparing.visits import Visits


class RulesVersion1(PreparationRules):
    """Steps read the table as given: missing-value codes are blanked only after the last one."""

    version = 1

    @override
    def select_missing_codes(self, missing: MissingCodes) -> MissingCodes:
        return {}

    @override
    def fill_table(self, table: pd.DataFrame, steps: Sequence[Step]) -> pd.DataFrame:
        return table

    @override
    def apply_step(self, step: Step, table: pd.DataFrame) -> StepOutput:
        match step:
            case Visits():
                return _sum_visits(step, table)
            case Combine():
                return step.combine_events(table, _compute_composite_time)
        return step.apply(table)


def _sum_visits(step: Visits, table: pd.DataFrame) -> StepOutput:
    rows, names = step.stack_visits(table), step.output_columns
    patients, _ = step.layout.select_constant_columns(table, rows, names, _reduce_columns)
    death = step.layout.read_death(patients)
    columns = compute_columns(
        patients, rows.patient, rows.years, rows.measures, death, step.discount
    )
    return StepOutput(with_columns(patients, {name: columns[name] for name in names}))


def _reduce_columns(table: pd.DataFrame, patient: Integers) -> dict[Any, pd.Series | None]:
    """Return each column's value by patient, with no special reading of checkbox columns."""
    return {name: get_patient_values(column, patient) for name, column in table.items()}


def _compute_composite_time(has_event: Flags, times: Floats) -> Floats:
    """As `compute_first_time`, but NaN for a row with no event and any blank time."""
    is_blank_row = ~has_event.any(axis=0) & np.isnan(times).any(axis=0)
    return np.where(is_blank_row, np.nan, compute_first_time(has_event, times))
