"""The state of a study being set up. It is held in one session's memory until it is saved."""

import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd
import streamlit as st

from ite_core.study.check import check_study
from ite_core.study.checks.findings import Finding
from ite_core.study.checks.refusals.errors import Remedy
from ite_core.study.guide import ColumnSuggestion, suggest_columns
from ite_core.study.setup import Setup
from ite_core.study.study import Study
from ite_core.tables.cells import Label, normalise_label
from ite_core.tables.headers import find_columns
from ite_core.tables.preparing.missing_codes import mask_codes
from ite_core.tables.preparing.pipeline import PreparedTable, preview_steps
from ite_core.tables.preparing.step import Step


@dataclass
class Draft:
    source: pd.DataFrame  # as uploaded
    name: str
    previous_setup: Setup | None  # the user's previous answers, used as defaults; never inferred
    files: dict[str, pd.DataFrame] = field(default_factory=dict)  # tables for Join steps, by name
    prepared: PreparedTable = field(init=False)
    columns: dict[str, ColumnSuggestion] = field(default_factory=dict)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    edits: dict[str, dict[str, Any]] = field(default_factory=dict)  # by covariate, then heading
    vouched: tuple[str, ...] = ()
    missing: dict[str, tuple[Label, ...]] = field(default_factory=dict)  # codes, by column
    confirmed_covariates: frozenset[str] = frozenset()  # as baseline, before the last remedy
    _reset_counts: Counter[object] = field(default_factory=Counter)  # by role
    _check_cache: tuple[Setup, Study, list[Finding]] | None = None

    def __post_init__(self) -> None:
        self.apply_steps(self.previous_setup.steps if self.previous_setup else ())

    @property
    def table(self) -> pd.DataFrame:
        return self.prepared.table

    @property
    def steps(self) -> tuple[Step, ...]:
        return tuple(effect.step for effect in self.prepared.effects)

    def apply_steps(self, steps: Sequence[Step]) -> None:
        """Apply `steps`. New columns take their codes and vouched status from `previous_setup`."""
        existing_columns = self.all_column_names if self.columns else []
        vouched, missing, self.vouched, self.missing = self.vouched, self.missing, (), {}
        previous_codes = (
            self.previous_setup.missing if self.previous_setup and not existing_columns else {}
        )
        self._run_steps(steps, missing | previous_codes)
        for name in self.all_column_names:
            previous_setup = None if name in existing_columns else self.previous_setup
            if previous_setup.is_vouched(name) if previous_setup else name in vouched:
                self.vouch_for(name)
            if (
                codes := previous_setup.get_missing_codes(name)
                if previous_setup
                else missing.get(name)
            ):
                self.missing[name] = tuple(codes)
        if self.missing:
            self._run_steps(steps, self.missing)

    def _run_steps(self, steps: Sequence[Step], missing: dict[str, tuple[Label, ...]]) -> None:
        self._check_cache = None
        self.prepared = preview_steps(self.source, steps, self.files, missing=missing)
        self.columns = {column.name: column for column in suggest_columns(self.table)}

    @property
    def all_column_names(self) -> list[str]:
        """The prepared table's columns, then those of the source that a step consumed."""
        return list(dict.fromkeys([*self.columns, *map(str, self.prepared.source.columns)]))

    def get_widget_options(self, *key_parts: object) -> dict[str, Any]:
        """Return widget options with a key unique to `key_parts`, persisted across pages."""
        suffix = "+" * self._reset_counts[key_parts[0]]
        return {"key": f"{self.token}-{key_parts!r}{suffix}", "persist_state": "session"}

    def apply_remedy(self, setup: Setup, remedy: Remedy) -> None:
        """Set the answers that `remedy` names, and keep the other answers of `setup`."""
        steps = (*setup.steps, *remedy.get("steps", ()))
        self.previous_setup = replace(setup, **{**remedy, "steps": steps})
        self.confirmed_covariates = frozenset(setup.covariates)
        # A new key resets a widget to its default, which comes from `previous_setup`.
        self._reset_counts.update([*remedy, "covariates", *["follow-up"] * ("time" in remedy)])
        if steps != setup.steps:
            self.apply_steps(steps)

    def get_previous(self, role: str, **depends_on: Any) -> Any:
        """Return the previous answer for `role`, or None if any answer in `depends_on` changed."""
        is_unchanged = all(
            normalise_label(self.get_previous(name)) == normalise_label(answer)
            for name, answer in depends_on.items()
        )
        return getattr(self.previous_setup, role, None) if is_unchanged else None

    def vouch_for(self, name: str) -> None:
        self.vouched += (name,)

    def set_codes(self, name: str, codes: Sequence[Label]) -> None:
        """Set the missing-value `codes` of column `name`, removing them from its arms or events."""
        self.missing = {
            column: column_codes for column, column_codes in self.missing.items() if column != name
        }
        if codes:
            self.missing[name] = tuple(codes)
        self._run_steps(self.steps, self.missing)

    def get_masked_column(self, name: str) -> pd.Series:
        return mask_codes(find_columns(self.table, [name])[0], self.missing.get(name, ()))

    def build_checked_study(self, setup: Setup) -> tuple[Study, list[Finding]]:
        if self._check_cache is None or self._check_cache[0] != setup:
            study = Study.from_setup(self.prepared.source, setup).apply_current_rules()
            self._check_cache = setup, study, check_study(study)
        return self._check_cache[1:]


def get_column_entry(column: str, by_column: dict[str, str]) -> str:
    """Return the entry for `column` in `by_column`, ignoring case and spacing, or "" if absent."""
    return next(
        (
            value
            for name, value in by_column.items()
            if normalise_label(name) == normalise_label(column)
        ),
        "",
    )


def get_draft() -> Draft | None:
    return st.session_state.get("draft")


def start_draft(table: pd.DataFrame, name: str, previous_setup: Setup | None = None) -> None:
    st.session_state.draft = Draft(table, name, previous_setup)


def discard_draft() -> None:
    st.session_state.pop("draft", None)
