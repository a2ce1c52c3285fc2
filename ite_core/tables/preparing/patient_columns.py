"""Patient-level columns in a table that has several rows for each patient."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from ite_core._util.arrays import Flags, Integers
from ite_core.tables.cells import is_blank, normalise_label
from ite_core.tables.headers import find_columns, find_optional_column, has_column
from ite_core.tables.preparing.step import Step, factorise_identifiers

_CHECKED, _UNCHECKED = {"1", "checked"}, {"0", "unchecked"}
# In REDCap's exports: the infix of a checkbox option's column, and the columns that describe a row.
_CHECKBOX_INFIX, _EVENT_COLUMN, _REPEAT_PREFIX = "___", "redcap_event_name", "redcap_repeat"


def get_patient_values(
    column: pd.Series, patient: Integers, is_enrolment: Flags | None = None
) -> pd.Series | None:
    """Return each patient's one value of `column`, or None if it varies within any patient.

    Blanks are ignored. A checkbox is exported as 0 wherever its form was not filled in, so if it
    is checked only in rows of `is_enrolment`, its zeros are ignored for the patients who have it.
    """
    codes, distinct = pd.factorize(column)
    is_observed = ~np.append(is_blank(pd.Series(distinct)), True)[codes]
    rows = np.empty(patient.max() + 1, dtype=int)
    rows[patient] = np.arange(len(patient))
    rows[patient[is_observed]] = np.flatnonzero(is_observed)
    if (~is_observed | (codes == codes[rows][patient])).all():
        return column.iloc[rows]
    is_checked = _find_checked_rows(column)
    if is_enrolment is None or is_checked is None or (is_checked & ~is_enrolment).any():
        return None
    rows[patient[is_checked]] = np.flatnonzero(is_checked)
    return column.iloc[rows]


def get_patient_columns(
    table: pd.DataFrame, patient: Integers, is_enrolment: Flags
) -> dict[Hashable, pd.Series]:
    """Return `get_patient_values` of each column that is constant within patients, by name."""
    columns = ((name, get_patient_values(x, patient, is_enrolment)) for name, x in table.items())
    return {name: values for name, values in columns if values is not None}


def broadcast_enrolment_values(table: pd.DataFrame, steps: Sequence[Step]) -> pd.DataFrame:
    """Copy the values of an enrolment row to the patient's other rows, for the steps before Visits.

    Parameters
    ----------
    table
        The table before any step.
    steps
        All steps. Without a long-format `Visits` step, `table` is returned unchanged.

    Returns
    -------
    pandas.DataFrame
        `table`, with the enrolment columns that those steps read filled in every row. Columns
        from which a utility or a cost is derived are never filled.
    """
    index = next((index for index, step in enumerate(steps) if step.kind == "visits"), 0)
    if not index or not len(table):
        return table
    id_name, _, *measure_names = steps[index].input_columns
    if not has_column(table, id_name):
        return table
    patient, _ = factorise_identifiers(*find_columns(table, [id_name]))
    if (patient < 0).any():
        return table
    measure_keys = {normalise_label(name) for name in measure_names} - {
        normalise_label(getattr(steps[index], "death", ""))
    }
    input_keys: set[str] = set()
    for step in reversed(steps[:index]):
        input_keys |= set(map(normalise_label, step.input_columns))
        if measure_keys & set(map(normalise_label, step.output_columns)):
            measure_keys |= set(map(normalise_label, step.input_columns))
    events, table = find_optional_column(table, _EVENT_COLUMN), table.copy(deep=False)
    for position, (name, column) in enumerate(table.items()):
        if normalise_label(name) in input_keys - measure_keys and not str(name).startswith(
            _REPEAT_PREFIX
        ):
            values = _get_enrolment_values(column, patient, events)
            if values is not None:
                table.isetitem(position, values.iloc[patient].array)
    return table


def _find_checkbox_rows(column: pd.Series, events: pd.Series | None) -> Flags | None:
    """Return the rows of the one REDCap event in which a checkbox `column` is ever checked."""
    if events is None or _CHECKBOX_INFIX not in str(column.name):
        return None
    is_checked = _find_checked_rows(column)
    return is_checked if is_checked is not None and events[is_checked].nunique() == 1 else None


def _get_enrolment_values(
    column: pd.Series, patient: Integers, events: pd.Series | None
) -> pd.Series | None:
    """Return each patient's enrolment value, or None for a visit-level column, however sparse."""
    is_first = ~pd.Index(patient).duplicated()
    if _CHECKBOX_INFIX in str(column.name):
        rows = is_first if events is None else _find_checkbox_rows(column, events)
        return get_patient_values(column, patient, rows)
    is_observed = ~is_blank(column).to_numpy()
    value_counts = np.bincount(patient, is_observed)
    is_in_first_row = (is_observed & is_first).sum() == np.count_nonzero(value_counts)
    is_in_one_row = value_counts.max() == 1 and value_counts.mean() > 0.5
    return get_patient_values(column, patient) if is_in_first_row or is_in_one_row else None


def _find_checked_rows(column: pd.Series) -> Flags | None:
    """Flag the checked rows. None unless `column` has one checked and one unchecked label."""
    codes, distinct = pd.factorize(column)
    if len(distinct) > 3:  # the third may be a blank
        return None
    labels = [
        normalise_label(label) for label in distinct[~is_blank(pd.Series(distinct)).to_numpy()]
    ]
    if len(labels) != 2 or not (_CHECKED & set(labels) and _UNCHECKED & set(labels)):
        return None
    return np.array([*(normalise_label(label) in _CHECKED for label in distinct), False])[codes]
