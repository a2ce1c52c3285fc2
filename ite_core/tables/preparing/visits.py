"""Aggregation of repeated visits, in long or wide format, to one row per patient."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats
from ite_core._util.text import format_count, format_values
from ite_core.errors import InputError
from ite_core.storage.records import record
from ite_core.tables.cells import (
    convert_arrow_strings,
)
from ite_core.tables.frames import to_dataframe
from ite_core.tables.headers import find_columns
from ite_core.tables.preparing.dates import TimeUnit
from ite_core.tables.preparing.label_redaction import ShareableLabelFilter
from ite_core.tables.preparing.step import (
    Step,
    StepOutput,
    as_tuple,
    with_columns,
)
from ite_core.tables.preparing.timelines import (
    build_timelines,
    find_usual_last_visit,
)
from ite_core.tables.preparing.totals import FollowUp, Totals, compute_qalys, compute_total_cost
from ite_core.tables.preparing.visit_imputation import build_group_indicators, draw_normals
from ite_core.tables.preparing.visit_layout import VisitLayout, VisitRows

_TOTAL_NAMES = {"utility": "qalys", "cost": "total_cost"}


def from_visits(
    table: pd.DataFrame,
    id: str,
    time: str | Sequence[float | str],
    utility: str | Sequence[str | None] | None = None,
    cost: str | Sequence[str | None] | None = None,
    discount: float = 0,
    *,
    death: str | None = None,
    unit: TimeUnit = "years",
    horizon: float | None = None,
) -> pd.DataFrame:
    """Sum repeated visits into QALYs and total cost, with a row for each patient.

    Parameters
    ----------
    table
        A pandas DataFrame or an Arrow-compatible table, long or wide.
    id
        The column of patient identifiers.
    time, utility, cost
        In a long table, a column each. In a wide one, lists with an entry for each visit, where a
        time is a number or a column. Baseline is time 0.
    discount
        The yearly rate, such as 0.035.
    death
        The column with the time of death, blank for the living.
    unit
        The unit of `time`, `death` and `horizon`.
    horizon
        The time up to which totals run. The default is the usual last visit.

    Returns
    -------
    pandas.DataFrame
        The identifier, every column that is constant within patients, `qalys`, `total_cost`,
        `baseline_utility` and `baseline_cost`. `attrs["horizon"]` is the horizon used.

    Raises
    ------
    InputError
        If a column cannot be read, visit times conflict, or no patient reaches `horizon`.
    """
    step = Visits(id, time, utility, cost, discount, death, unit, horizon)  # type: ignore[arg-type]
    return step.apply(convert_arrow_strings(to_dataframe(table))).table.reset_index(drop=True)


@record("visits")
class Visits(Step):
    """Sum repeated visits into QALYs and total cost, as a preparation step.

    Parameters
    ----------
    id, time, utility, cost, discount, death, unit, horizon
        As for `from_visits`.
    """

    kind = "visits"

    id: str
    time: str | tuple[float | str, ...]
    utility: str | tuple[str | None, ...] | None = None
    cost: str | tuple[str | None, ...] | None = None
    discount: float = 0
    death: str | None = None
    unit: TimeUnit = "years"
    horizon: float | None = None  # in `unit`

    @property
    def layout(self) -> VisitLayout:
        measures = {
            name: as_tuple(entries) for name in _TOTAL_NAMES if (entries := getattr(self, name))
        }
        return VisitLayout(self.id, self.time, measures, self.death, self.unit)

    @property
    def _has_valid_horizon(self) -> bool:
        return isinstance(self.horizon, int | float) and 0 < self.horizon < np.inf

    @property
    def input_columns(self) -> tuple[str, ...]:
        return (self.id, *self.layout.visit_columns, *filter(None, [self.death]))

    @property
    def output_columns(self) -> tuple[str, ...]:
        measures = self.layout.measures
        return (
            *(_TOTAL_NAMES[name] for name in measures),
            *(f"baseline_{name}" for name in measures),
        )

    def describe(self) -> str:
        rate = f", discounted at {100 * self.discount:g}% a year" if self.discount else ""
        end = f", over {self._format_time(self.horizon)}" if self._has_valid_horizon else ""
        return (
            f"Turn the visits of each {self.id!r} into "
            f"{format_values(self.output_columns)}{end}{rate}"
        )

    def apply(self, table: pd.DataFrame) -> StepOutput:
        rows = self.stack_visits(table)
        patients, varying = self.layout.collapse_to_patients(table, rows, self.output_columns)
        years, death = self.layout.validate_years(rows, patients), self.layout.read_death(patients)
        horizon = self._resolve_horizon(rows, years, death)
        groups, draws = build_group_indicators(patients), draw_normals(rows.identifiers)
        columns, totals = {}, {}
        for name, values in rows.measures.items():
            # An earlier visit with no column for this measure was not missed.
            is_collected = [entry is not None for entry in self.layout.measures[name][:-1]] + [True]
            timed = np.where(np.repeat(is_collected, len(table)), years, np.nan)
            visits = build_timelines(
                rows.patient, timed, len(patients), self.layout.to_years(horizon)
            )
            follow_up = FollowUp(visits, death, self.discount, groups, draws)
            compute = compute_qalys if name == "utility" else compute_total_cost
            totals[_TOTAL_NAMES[name]] = compute(follow_up, values[visits.row])
            columns[f"baseline_{name}"] = visits.to_matrix(values[visits.row])[:, 0]
        columns |= {name: total.values for name, total in totals.items()}
        patients = with_columns(patients, {name: columns[name] for name in self.output_columns})
        notices = _describe_missing(totals)
        summary = f"Totals run to {self._format_time(horizon)}"
        summary += ", the usual last visit." if self.horizon is None else "."
        remark = " ".join([summary, *notices])
        patients.attrs = table.attrs | {
            "notices": [*table.attrs.get("notices", []), remark],
            "horizon": horizon,
            "varying_columns": varying,
        }
        return StepOutput(patients, remark=remark)

    def redact_labels(self, shareable: ShareableLabelFilter) -> Self:
        """Return the step with its horizon resolved, so that new cohorts use the study's."""
        if self.horizon is not None:
            return self
        table = pd.DataFrame({column.name: column.array for column in shareable.columns})
        rows = self.stack_visits(table)
        patients, _ = self.layout.collapse_to_patients(table, rows, self.output_columns)
        years, death = self.layout.validate_years(rows, patients), self.layout.read_death(patients)
        return replace(self, horizon=self._resolve_horizon(rows, years, death))

    def apply_to_patients(self, table: pd.DataFrame) -> StepOutput:
        """Extract only the baseline values, since an untreated patient has no later visit."""
        return self.layout.extract_baselines(table)

    def stack_visits(self, table: pd.DataFrame) -> VisitRows:
        """Return `table` in long format, after validating the step's arguments against it."""
        self._validate_arguments(table)
        return self.layout.stack_visits(table)

    def _validate_arguments(self, table: pd.DataFrame) -> None:
        if not self.layout.measures:
            raise InputError("Name the utility, the cost or both.")
        if not isinstance(self.discount, int | float) or not 0 <= self.discount < 1:
            raise InputError(
                f"The discount is a yearly rate, such as 0.035 for 3.5%, not {self.discount!r}."
            )
        if self.horizon is not None and not self._has_valid_horizon:
            raise InputError(
                f"horizon must be a positive number of {self.unit}, not {self.horizon!r}."
            )
        if any(
            len(entries) != len(as_tuple(self.time)) for entries in self.layout.measures.values()
        ):
            raise InputError(
                "For a row a visit, name one column each for the time, utility and cost. For a row "
                "a patient, give lists of the same length, with None where there is no column."
            )
        if not len(table):
            raise InputError("The table has no rows.")
        find_columns(table, self.input_columns)

    def _resolve_horizon(self, rows: VisitRows, years: Floats, death: Floats) -> float:
        """Return the horizon in `unit`."""
        years_per_unit = self.layout.to_years(1.0)
        latest = np.fmax.reduce(years[rows.has_value], initial=0)
        if self.horizon is None:
            # Blank rows after every recorded value are visits that are still to come.
            timed = np.where(years <= latest, years, np.nan)
            usual_last_visit = find_usual_last_visit(rows.patient, timed, death)
            if usual_last_visit == 0:
                raise InputError("No patient has a value after baseline. Add the later visits.")
            return float(f"{usual_last_visit / years_per_unit:.12g}")
        if latest < 0.9 * self.layout.to_years(self.horizon) and np.isnan(death).any():
            raise InputError(
                f"No patient is followed to the horizon of {self._format_time(self.horizon)}: the "
                f"last visit is at {self._format_time(latest / years_per_unit)}. Use a shorter "
                "horizon, or data with longer follow-up."
            )
        return self.horizon

    def _format_time(self, time: float | None) -> str:
        return f"{time:.5g} {self.unit.removesuffix('s') if time == 1 else self.unit}"


def _describe_missing(totals: dict[str, Totals]) -> list[str]:
    notices = []
    for name, total in totals.items():
        imputed_count, blank_count = total.is_imputed.sum(), np.isnan(total.values).sum()
        if imputed_count:
            notices.append(
                f"For {format_count(imputed_count, 'patient')}, {name!r} includes missed visits "
                "that were filled in. Intervals allow for this."
            )
        if blank_count:
            notices.append(
                f"For {format_count(blank_count, 'patient')}, {name!r} is blank, since follow-up "
                "could not be completed to the horizon."
            )
    return notices
