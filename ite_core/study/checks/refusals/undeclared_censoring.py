"""Refuse censored outcomes that were declared without a time, which would bias every estimate."""

from functools import cached_property

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats
from ite_core._util.text import join_names
from ite_core.errors import InputError
from ite_core.outcomes.survival import censoring_detection
from ite_core.outcomes.survival.censoring_detection import TimeEventCandidate
from ite_core.study.blueprint import Cohort
from ite_core.tables.cells import (
    encode_labels,
    find_qualified_cells,
    get_canonical_labels,
    normalise_label,
    parse_numbers,
)
from ite_core.tables.kinds import looks_like_codes, looks_like_identifier, tokenise_name

_SURVIVAL_TOKENS = frozenset(
    {"survival", "surv", "os", "pfs", "dfs", "rfs", "tte", "futime", "aval"}
)
_FOLLOW_UP_TOKENS = frozenset({"followup", "follow", "fu", "futime"})
_TIME_TOKENS = frozenset({"time", "day", "days", "weeks", "months", "years"})
_CENSORING_TOKENS = frozenset({"cens", "censor", "censored", "censoring", "cnsr"})
_EVENT_TOKENS = frozenset({"event", "status", "death", "died", "dead"})
# Death truncates these amounts too, so their distribution can resemble a censored time's.
AMOUNT_TOKENS = frozenset(
    {"cost", "costs", "bill", "charge", "charges", "spend", "spending", "price", "income"}
    | {"stay", "los", "hospital", "icu", "inpatient", "ventilator", "qaly", "qalys"}
    | {"count", "number", "visits", "admissions", "dose"}
)
_MAX_STATUS_LEVELS = 4
_MAX_SAMPLE_ROWS = 20_000


class UndeclaredCensoringError(InputError):
    """An outcome appears censored. `column` and `symptom` let a page offer its own remedies."""

    def __init__(self, column: str, symptom: str, status: str, time: str) -> None:
        self.column = column
        self.symptom = (
            f"{symptom} Censored patients would bias every figure if taken as they stand."
        )
        super().__init__(
            f"{self.symptom} Give outcome={status}, time={time} and a horizon. If follow-up was "
            f"complete, say so with vouched=[{column!r}]."
        )

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return InputError, (str(self),)


def refuse_undeclared_censoring(cohort: Cohort) -> None:
    """Raise UndeclaredCensoringError if an outcome that has no `time` appears to be censored."""
    candidates = _CandidateColumns(cohort)
    for target in cohort.targets.health:
        name, values = target.measure.column, cohort.values[candidates.rows, target.index]
        if target.time_to_event or cohort.setup.is_vouched(name):
            continue
        if target.has_numeric_column:
            _refuse_censored_time(name, cohort.get_column(name), values, candidates)
        else:
            _refuse_censored_event(name, values, candidates)


class _CandidateColumns:
    """The columns without a role, which could hold a follow-up time or an event status."""

    def __init__(self, cohort: Cohort) -> None:
        setup, self._cohort = cohort.setup, cohort
        self.rows = slice(None, None, len(cohort) // _MAX_SAMPLE_ROWS + 1)
        role_columns = [setup.treatment, setup.cost, setup.id, setup.cluster, *setup.covariates]
        role_keys = {normalise_label(name) for name in role_columns if name}
        columns = cohort.table.iloc[self.rows].items()
        self._columns = [
            (str(name), cells) for name, cells in columns if normalise_label(name) not in role_keys
        ]

    @cached_property
    def features(self) -> Floats:
        cohort = self._cohort
        arms = np.eye(len(cohort.arms))[cohort.arm[self.rows], 1:]
        return np.hstack([cohort.schema.build_features(cohort.codes[self.rows]), arms])

    @cached_property
    def statuses(self) -> dict[str, Floats]:
        """The level indices of each column that has 2 to `_MAX_STATUS_LEVELS` labels."""
        low_cardinality = ((name, cells) for name, cells in self._columns if cells.nunique() < 20)
        labelled = (
            (name, cells, list(get_canonical_labels(cells).values()))
            for name, cells in low_cardinality
        )
        return {
            name: encode_labels(cells, labels)[0]
            for name, cells, labels in labelled
            if 2 <= len(labels) <= _MAX_STATUS_LEVELS
        }

    @cached_property
    def times(self) -> dict[str, Floats]:
        """The numeric columns that are neither amounts, codes nor identifiers."""
        return {
            name: parse_numbers(cells)[0].to_numpy()
            for name, cells in self._columns
            if not tokenise_name(name) & AMOUNT_TOKENS
            and not parse_numbers(cells.head(50))[1].any()
            and not (looks_like_identifier(name) or looks_like_codes(name, cells))
            and not (cells.is_unique and pd.api.types.is_integer_dtype(cells) and len(cells) > 200)
        }

    def pair_with_statuses(self, times: Floats) -> list[tuple[str, TimeEventCandidate]]:
        """Pair `times` with each candidate status. Return none if follow-up appears complete."""
        pairs = [
            (status, pair)
            for status, indices in self.statuses.items()
            for pair in censoring_detection.list_time_event_candidates(times, indices)
        ]
        return [] if any(pair.has_fixed_follow_up for _, pair in pairs) else pairs


def _refuse_censored_time(
    name: str, cells: pd.Series, times: Floats, candidates: _CandidateColumns
) -> None:
    """Raise if the outcome is a time that another column marks as censored."""
    tokens = tokenise_name(name)
    is_survival = is_survival_time(tokens)
    if (is_survival or tokens & _TIME_TOKENS) and any(
        cell.endswith("+") for cell in find_qualified_cells(cells)
    ):
        symptom = f"{name!r} has times marked with '+'."
        raise UndeclaredCensoringError(name, symptom, "a column that marks the events", repr(name))
    pairs = candidates.pair_with_statuses(times)
    status_tokens = (
        _CENSORING_TOKENS | _EVENT_TOKENS
        if is_survival
        else _CENSORING_TOKENS
        if tokens & _TIME_TOKENS
        else frozenset()
    )
    has_time_values = censoring_detection.is_plausible_time(times) and not tokens & AMOUNT_TOKENS

    def marks_censoring(status: str, pair: TimeEventCandidate) -> bool:
        is_named = bool(tokenise_name(status) & status_tokens) and pair.has_varying_times
        is_likely_status = (
            is_survival
            or len(candidates.statuses) == 1
            or tokenise_name(status) & (_CENSORING_TOKENS | _EVENT_TOKENS)
        )
        return is_named or (
            has_time_values and pair.is_censored(candidates.features if is_likely_status else None)
        )

    if matches := [status for status, pair in pairs if marks_censoring(status, pair)]:
        symptom = (
            f"{name!r} looks like a time that {_format_alternatives(matches)} marks as censored."
        )
        raise UndeclaredCensoringError(name, symptom, _format_alternatives(matches), repr(name))


def _refuse_censored_event(name: str, events: Floats, candidates: _CandidateColumns) -> None:
    """Raise if a time column shows that the binary outcome is censored."""

    def shows_censoring(times: Floats) -> bool:
        features = candidates.features if len(candidates.statuses) == 1 else None
        pairs = (
            censoring_detection.list_time_event_candidates(times, events)
            if censoring_detection.is_plausible_time(times)
            else []
        )
        return any(pair.is_censored(features) for pair in pairs) and bool(
            candidates.pair_with_statuses(times)
        )

    columns = candidates.times.items()
    if matches := [
        time
        for time, times in columns
        if censoring_detection.is_missing_when_censored(times, events)
    ]:
        symptom = (
            f"{name!r} is blank for the patients whose {_format_alternatives(matches)} ended early."
        )
        raise UndeclaredCensoringError(
            name, symptom, "the column of events at any time", _format_alternatives(matches)
        )
    if matches := [time for time, times in columns if shows_censoring(times)]:
        symptom = (
            f"By {_format_alternatives(matches)}, patients with no event in {name!r} were "
            "followed unequally."
        )
        raise UndeclaredCensoringError(name, symptom, repr(name), _format_alternatives(matches))


def _format_alternatives(names: list[str]) -> str:
    """Join `names` with "or": only the analyst knows which of related endpoints is meant."""
    return join_names([repr(name) for name in dict.fromkeys(names)][:4], "or")


def find_unequal_follow_up_columns(table: pd.DataFrame, events: Floats) -> list[str]:
    """Return the columns named as follow-up times that vary among patients with no event."""
    has_censoring_column = any(tokenise_name(name) & _CENSORING_TOKENS for name in table.columns)
    return [
        str(name)
        for name, column in table.items()
        if (
            is_survival_time(tokenise_name(name))
            or (has_censoring_column and tokenise_name(name) <= _TIME_TOKENS)
        )
        and pd.api.types.is_numeric_dtype(column)
        and column[events == 0].max() > 1  # otherwise it is a predicted survival probability
        and min(column[events == 0].nunique(), column[events == 1].nunique()) > 2
    ]


def is_survival_time(tokens: set[str]) -> bool:
    """Return whether `tokens` name a survival time, unlike "operating time" or "at follow-up"."""
    other_tokens = tokens - _TIME_TOKENS - {"up", "of", "in"}
    has_time_token = bool(tokens & _TIME_TOKENS)
    return (
        tokens in ({"time"}, {"months"}, {"years"})
        or (has_time_token and "to" in tokens)
        or (
            bool(other_tokens)
            and other_tokens
            <= _SURVIVAL_TOKENS | _FOLLOW_UP_TOKENS | {"overall", "progression", "free"}
        )
    )
