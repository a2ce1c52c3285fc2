"""Running a sequence of steps on a study's source table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ite_core._util.arrays import Integers
from ite_core._util.text import format_count, format_values
from ite_core.errors import InputError
from ite_core.privacy.aggregates import MIN_CELL_SIZE
from ite_core.tables.cells import clean_text, convert_arrow_strings, normalise_label
from ite_core.tables.frames import to_dataframe
from ite_core.tables.headers import find_columns, find_optional_column, has_column
from ite_core.tables.preparing.intervals import Intervals
from ite_core.tables.preparing.joining import Join
from ite_core.tables.preparing.label_redaction import ShareableLabelFilter, holds_identifiers
from ite_core.tables.preparing.labels import Merge
from ite_core.tables.preparing.missing_codes import MissingCodes, blank_codes
from ite_core.tables.preparing.patient_columns import broadcast_enrolment_values
from ite_core.tables.preparing.rows import Keep
from ite_core.tables.preparing.step import Step, StepOutput, factorise_identifiers
from ite_core.tables.preparing.visits import Visits

Files = Mapping[str, pd.DataFrame]

_MAX_SUMMARY_ITEMS = 10


class PreparationRules:
    """How steps run. A blueprint stores `version`, so that a stored study keeps its values.

    A change that alters any prepared value needs a new version, and a subclass in
    `ite_core.migrations` that keeps the old behaviour.
    """

    version = 2

    def select_missing_codes(self, missing: MissingCodes) -> MissingCodes:
        """Return the codes to blank before any step reads their column."""
        return missing

    def fill_table(self, table: pd.DataFrame, steps: Sequence[Step]) -> pd.DataFrame:
        """Return `table` as the first of `steps` receives it."""
        return broadcast_enrolment_values(table, steps)

    def apply_step(self, step: Step, table: pd.DataFrame) -> StepOutput:
        return step.apply(table)


CURRENT_RULES = PreparationRules()


@dataclass(frozen=True)
class StepSummary:
    """The summary of one step's run. A step with an `error_message` changed nothing."""

    step: Step
    row_count: int  # after the step
    excluded_count: int = 0  # patients, even where each has several rows
    remark: str = ""
    error_message: str = ""
    column_summaries: tuple[str, ...] = ()  # one for each output column
    # The columns that it read, as it received them, and the patient index of each of their rows.
    inputs: tuple[pd.Series, ...] = field(default=(), compare=False, repr=False)
    patient_indices: Integers = field(default_factory=lambda: np.arange(0), compare=False)
    reads_identifiers: bool = False

    @property
    def shareable_step(self) -> Step:
        """The step without any list of identifiers, for a model file or a report."""
        return self.redact(keeps_rare=not self.reads_identifiers)

    def redact(self, keeps_rare: bool = False) -> Step:
        """Return the step without its rare labels, or with `keeps_rare` as its rule needs it."""
        if not self.inputs:
            return self.step
        return self.step.redact_labels(
            ShareableLabelFilter(self.inputs, self.patient_indices, keeps_rare)
        )

    def lines(self) -> list[str]:
        """Return the row counts and column summaries, as lines of text."""
        exclusion_text = (
            f"Left out {format_count(self.excluded_count, 'patient')}. "
            if self.excluded_count
            else ""
        )
        return [
            f"{exclusion_text}{format_count(self.row_count, 'row')}. {self.remark}".strip(),
            *self.column_summaries,
        ]


@dataclass(frozen=True)
class PreparedTable:
    """The result of `prepare`: the source table, the prepared table and each step's summary."""

    source: pd.DataFrame  # as given, with the columns of any joined file
    table: pd.DataFrame
    effects: tuple[StepSummary, ...]

    def raise_on_error(self) -> PreparedTable:
        if error_messages := [
            effect.error_message for effect in self.effects if effect.error_message
        ]:
            raise InputError(error_messages[0])
        return self


def prepare(
    table: pd.DataFrame,
    steps: Sequence[Step],
    files: Files | None = None,
    missing: MissingCodes | None = None,
    *,
    id_columns: Iterable[str | None] = (),
    rules: PreparationRules = CURRENT_RULES,
) -> PreparedTable:
    """Run each of `steps` in turn.

    Parameters
    ----------
    table
        A pandas DataFrame or an Arrow-compatible table.
    steps
        The steps, in order.
    files
        The tables that `Join` steps read, by name.
    missing
        Missing-value codes by column. They are blanked before any step reads the column.
    id_columns
        The declared identifier and cluster columns, whose values are omitted from stored steps.
    rules
        The rules under which a stored study was prepared, to restore it.

    Returns
    -------
    PreparedTable
        The source table, the prepared table and the effect of each step.

    Raises
    ------
    InputError
        If a step cannot run.
    """
    prepared = preview_steps(table, steps, files, None, missing, rules).raise_on_error()
    id_keys = {
        normalise_label(step.id) for step in steps if isinstance(step, Intervals | Join | Visits)
    }
    id_keys |= set(map(normalise_label, filter(None, id_columns)))
    effects = tuple(
        replace(effect, reads_identifiers=_reads_identifiers(effect, prepared.table, id_keys))
        for effect in prepared.effects
    )
    return replace(prepared, effects=effects)


def _reads_identifiers(effect: StepSummary, final_table: pd.DataFrame, id_keys: set[str]) -> bool:
    """Return whether the step lists patient identifiers.

    An identifier can repeat in a step's input, and is unique once each patient has one row.
    """
    if not isinstance(effect.step, Keep | Merge):
        return False
    (column,) = effect.inputs
    if normalise_label(column.name) in id_keys:
        # Hospitals, as clusters or as the key of a join, identify no patient.
        counts = ShareableLabelFilter(effect.inputs, effect.patient_indices).patient_counts
        return bool(counts.median() < MIN_CELL_SIZE)
    final_column = find_optional_column(final_table, str(column.name))
    return holds_identifiers(column) or (
        final_column is not None and holds_identifiers(final_column)
    )


def apply_joins(table: pd.DataFrame, steps: Sequence[Step], files: Files) -> pd.DataFrame:
    """Return `table` with the columns that `steps` join from `files`, and no other change."""
    join_indices = [
        index for index, step in enumerate(steps) if isinstance(step, Join) and step.file in files
    ]
    return preview_steps(table, steps, files, join_indices).raise_on_error().source


def preview_steps(
    table: pd.DataFrame,
    steps: Sequence[Step],
    files: Files | None = None,
    step_indices: Sequence[int] | None = None,
    missing: MissingCodes | None = None,
    rules: PreparationRules = CURRENT_RULES,
) -> PreparedTable:
    """As `prepare`, but a failing step is skipped, and its summary holds the error message.

    `step_indices` selects the steps to run. The default is all.
    """
    table = to_dataframe(table)
    missing = rules.select_missing_codes(dict(missing or {}))
    if not isinstance(steps, Sequence) or not all(isinstance(step, Step) for step in steps):
        raise InputError("Give steps as a list, such as [Keep('age', at_least=18)].")
    error_messages: dict[int, str] = {}
    selected_steps = {
        index: steps[index]
        for index in (range(len(steps)) if step_indices is None else step_indices)
    }
    table = convert_arrow_strings(table)
    for index, step in selected_steps.items():
        with _capture_step_error(error_messages, index, step):
            if isinstance(step, Join) and files and step.file in files:
                table = step.join_table(table, to_dataframe(files[step.file]))
    source, table = table, rules.fill_table(blank_codes(table, missing), steps)
    patient_indices, effects = _compute_patient_indices(table, selected_steps.values()), []
    for index, step in selected_steps.items():
        if index not in error_messages:
            with _capture_step_error(error_messages, index, step):
                table, patient_indices, effect = _run_step(
                    step, table, patient_indices, missing, rules
                )
        if index in error_messages:
            effect = StepSummary(step, len(table), error_message=error_messages[index])
        effects.append(effect)
    return PreparedTable(source, table, tuple(effects))


def format_step_label(index: int, step: Step) -> str:
    return f"Step {index + 1} ({step.describe()})"


@contextmanager
def _capture_step_error(error_messages: dict[int, str], index: int, step: Step) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error_messages[index] = f"{format_step_label(index, step)}: {error}"


def _run_step(
    step: Step,
    table: pd.DataFrame,
    patient_indices: Integers,
    missing: MissingCodes,
    rules: PreparationRules,
) -> tuple[pd.DataFrame, Integers, StepSummary]:
    """Run one step. `patient_indices` gives each row's patient, and is returned updated."""
    new_names = [
        name
        for name in step.output_columns
        if normalise_label(name) not in map(normalise_label, step.input_columns)
    ]
    if not all(name.strip() for name in new_names):
        raise InputError("Give the new column a name.")
    if duplicate_names := [name for name in new_names if has_column(table, name)]:
        raise InputError(
            f"The table already has {format_values(duplicate_names)}. Choose another name."
        )
    output = rules.apply_step(step, table)
    for invalid_cells in output.invalid_cells:
        invalid_cells.raise_if_any()
    inputs, input_patient_indices = tuple(find_columns(table, step.input_columns)), patient_indices
    table, excluded_count = blank_codes(output.table, missing, step.output_columns), 0
    if output.is_excluded is not None:
        if output.is_excluded.all():
            raise InputError(f"No rows are left. {output.remark}".strip())
        initial_count = len(np.unique(patient_indices))
        table, patient_indices = table[~output.is_excluded], patient_indices[~output.is_excluded]
        excluded_count = initial_count - len(np.unique(patient_indices))
    if isinstance(step, Intervals | Visits):
        patient_indices = np.arange(len(table))
    column_summaries = tuple(
        map(_summarise_column, find_columns(table, step.output_columns[:_MAX_SUMMARY_ITEMS]))
    )
    effect = StepSummary(
        step,
        len(table),
        excluded_count,
        output.remark,
        "",
        column_summaries,
        inputs,
        input_patient_indices,
    )
    return table, patient_indices, effect


def _summarise_column(column: pd.Series) -> str:
    counts = column.value_counts()
    if len(counts) <= _MAX_SUMMARY_ITEMS:
        parts = [f"{clean_text(label)} ({count:,})" for label, count in counts.items()]
    elif pd.api.types.is_numeric_dtype(column):
        low, median, high = (
            f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
            for value in column.quantile([0, 0.5, 1])
        )
        parts = [f"from {low} to {high}", f"median {median}"]
    else:
        parts = [f"{len(counts):,} different values"]
    blank_count = int(column.isna().sum())
    return f"{column.name}: {', '.join(parts + [f'blank ({blank_count:,})'] * bool(blank_count))}."


def _compute_patient_indices(table: pd.DataFrame, steps: Iterable[Step]) -> Integers:
    """Return each row's patient index. A patient has several rows until a step merges them."""
    for step in steps:
        if isinstance(step, Intervals | Visits) and has_column(table, step.id):
            return factorise_identifiers(*find_columns(table, [step.id]))[0]
    return np.arange(len(table))
