"""Input widgets shared by the forms of the preparation steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import streamlit as st

from ite_core.tables.cells import Label, get_canonical_labels, normalise_label
from ite_core.tables.preparing.step import DAYS_PER_UNIT, Step

_MAX_LABEL_OPTIONS = 500  # distinct labels listed as options; others can be typed in


@dataclass(frozen=True)
class StepForm:
    """Input widgets for a step on `table`, with defaults from `previous_step` when editing one."""

    table: pd.DataFrame
    files: dict[str, pd.DataFrame]
    previous_step: Step | None
    token: str

    def get_previous(self, field: str, default: Any = None) -> Any:
        return getattr(self.previous_step, field, default)

    def make_key(self, *key_parts: object) -> str:
        return f"{self.token}-{key_parts!r}"

    def select_option(
        self, label: str, options: Sequence[str], default: Any, **widget_options: Any
    ) -> Any:
        widget_key = self.make_key(label, options, default)
        # Set the default in the session state, since a selectbox with an index cannot be cleared.
        if default is not None and (
            matches := _match_defaults(options, [default], **widget_options)
        ):
            st.session_state.setdefault(widget_key, str(matches[0]))
            options = [*dict.fromkeys([*options, str(matches[0])])]
        return st.selectbox(label, options, None, key=widget_key, **widget_options)

    def select_column(self, label: str, default: Any, **widget_options: Any) -> Any:
        return self.select_option(label, [*map(str, self.table)], default, **widget_options)

    def select_columns(
        self, label: str, default: Any, source_table: pd.DataFrame | None = None
    ) -> list[str]:
        options = [*map(str, self.table if source_table is None else source_table)]
        default = _match_defaults(options, default or ())
        return st.multiselect(label, options, default, key=self.make_key(label, options))

    def select_labels(self, label: str, columns: Sequence[str], default: Any) -> list[Label]:
        labels_by_key: dict[str, Label] = {}
        for name in columns:
            if self.table[name].nunique() <= _MAX_LABEL_OPTIONS:
                labels_by_key |= get_canonical_labels(self.table[name])
        default = _match_defaults([*labels_by_key.values()], default or (), accept_new_options=True)
        options = list(dict.fromkeys([*labels_by_key.values(), *default]))
        name = self.make_key(label, columns)
        return st.multiselect(label, options, default, key=name, accept_new_options=True)

    def input_text(self, label: str, default: Any, **widget_options: Any) -> str:
        entered_text = st.text_input(
            label,
            "" if default is None else str(default),
            key=self.make_key(label),
            **widget_options,
        )
        return entered_text.strip()

    def select_time_unit(self, label: str, default: str) -> Any:
        return st.selectbox(
            label, DAYS_PER_UNIT, [*DAYS_PER_UNIT].index(default), key=self.make_key(label)
        )


def _match_defaults(
    options: Sequence[Any], defaults: Sequence[Any], **widget_options: Any
) -> list[Any]:
    """Return `defaults` as spelt in `options`, dropping others unless new ones are allowed."""
    options_by_key = {normalise_label(option): option for option in options}
    accepts_new_options = widget_options.get("accept_new_options")
    return [
        options_by_key.get(normalise_label(default_value), default_value)
        for default_value in defaults
        if accepts_new_options or normalise_label(default_value) in options_by_key
    ]
