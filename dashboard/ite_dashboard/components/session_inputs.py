"""User inputs of one browser session, shared by its pages.

They are stored only in the session state, and reset when another model is opened.
"""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
import streamlit as st

from ite_core.decision.patient.records import find_record, select_default_record
from ite_core.decision.population.budget import Budget
from ite_core.decision.population.economics import Economics, appraise
from ite_core.decision.prices import get_default_price, get_reference_price
from ite_core.decision.study_results import AnalysisRequests
from ite_core.errors import InputError
from ite_core.model import Model
from ite_core.outcomes.utility import Utility
from ite_core.tables.cells import normalise_label
from ite_dashboard.components.prerequisites import require_model, require_study
from ite_dashboard.session import state


@dataclass
class PatientInput:
    record: pd.Series  # a row of the study's table, or a blank cell for each covariate
    row: int | None = None  # the index of `record` in the study
    entered_text: dict[str, str] = field(
        default_factory=dict
    )  # as typed or selected, by covariate name
    entered_identifier: str = ""  # the identifier as typed, which may match no record
    arm: int | None = None  # the selected arm, or None for the arm with the best health outcome
    is_eligible: bool = False  # whether the clinician has confirmed eligibility, for a locked model
    min_benefit: float = 0.0  # minimum worthwhile benefit, in the health outcome's display unit

    def get_text(self, name: str) -> str:
        """Return the cell of the covariate `name`, as it was typed or recorded."""
        return self.entered_text.get(name, _format_cell(self.record[name]))

    def build_row(self) -> pd.Series:
        """Return `record` with the typed cells in place of its own, unparsed."""
        row = self.record.copy()
        for name, text in self.entered_text.items():
            row[name] = text
        return row


@dataclass
class SessionInputs:
    """The mutable inputs of a session: patient, utility weights, prices and analysis options."""

    model: Model
    digest: str
    patient: PatientInput
    wtp: float | None  # None where cost is not counted
    reference_wtp: float  # the willingness to pay at the middle of the slider
    weights: dict[str, float] = field(default_factory=dict)  # overrides, by outcome name
    prices: dict[str, float] = field(default_factory=dict)  # added to an arm's cost, by arm name
    budget: Budget = field(default_factory=Budget)
    analyses: AnalysisRequests = field(default_factory=AnalysisRequests)
    times: dict[str, float] = field(default_factory=dict)  # curve evaluation time, by outcome name

    @property
    def utility(self) -> Utility:
        return Utility(
            self.model.targets, dict(self.weights), self.wtp if self.model.targets.cost else None
        )

    @property
    def is_edited(self) -> bool:
        """Whether the patient was loaded from a study record and has since been edited."""
        patient = self.patient
        return patient.row is not None and any(
            normalise_label(text) != normalise_label(_format_cell(patient.record[name]))
            for name, text in patient.entered_text.items()
        )

    @property
    def is_blank(self) -> bool:
        return not any(self.patient.get_text(name).strip() for name in self.model.schema.names)

    def set_weight(self, outcome: str, weight: float) -> None:
        self.weights[outcome] = weight

    def set_price(self, arm: str, price: float | None) -> None:
        self.prices[arm] = price or 0.0

    @property
    def has_cost(self) -> bool:
        """Whether a population analysis has costs, from a cost column or from added prices."""
        return bool(self.model.targets.cost) or any(self.prices.values())

    @property
    def economics(self) -> Economics:
        return appraise(self.model, self.wtp if self.has_cost else None, self.prices, self.weights)

    def load_row(self, row: int) -> None:
        """Load the patient in `row` of the study, keeping the minimum benefit and the weights."""
        study, min_benefit = require_study(), self.patient.min_benefit
        identifier = str(study.ids[row])
        record = study.table.iloc[[row]].astype(object).iloc[0]
        self.patient = PatientInput(
            record, row, entered_identifier=identifier, min_benefit=min_benefit
        )

    def load_identifier(self, identifier: str) -> None:
        """Load the record `identifier`. If there is none, clear the previous patient's values."""
        try:
            self.load_row(find_record(require_study(), identifier))
        except InputError:
            self.patient = _make_blank_patient(self.model)
        self.patient.entered_identifier = identifier

    def reset_patient(self) -> None:
        """Reset the patient and their weights. Prices and budget belong to the payer, and stay."""
        self.patient, self.weights = _make_blank_patient(self.model), {}


def get_inputs() -> SessionInputs:
    inputs = st.session_state.get("visit")
    if inputs is None or inputs.digest != state.get_digest():
        model = require_model()
        wtp = float(get_default_price(model)) if model.targets.cost else None
        inputs = SessionInputs(
            model,
            state.get_digest(),
            _make_blank_patient(model),
            wtp,
            float(get_reference_price(model)),
        )
        if has_records():
            inputs.load_row(_get_default_row(inputs.digest))
        st.session_state.visit = inputs
    return inputs


def open_record(row: int) -> None:
    """Load `row` of the study and switch to the Patient page. Do not call in a widget callback."""
    get_inputs().load_row(row)
    st.switch_page(state.get_page_path("patient"))


def has_records() -> bool:
    return state.get_study() is not None and not state.is_locked()


def bind_widget(name: str, value: object, on_change: Callable[[Any], None]) -> dict[str, Any]:
    """Return widget keyword arguments that display `value` and pass each edit to `on_change`.

    Streamlit discards a widget's state while another page is open, so `SessionInputs` is the only
    store. Also pass `value` as the widget's default, unless the widget must be clearable: if its
    first run is interrupted, the browser receives only the default.
    """
    name, bindings = state.make_widget_key(name), st.session_state.setdefault("showing", {})
    key, previous_value = bindings.get(name, (name, value))
    if previous_value != value:  # changed outside this widget, so replace the widget
        key = f"{name}-{uuid.uuid4().hex}"
    bindings[name] = key, value
    st.session_state.setdefault(key, value)

    def handle_change() -> None:
        # The browser may still send a replaced widget's value, which Streamlit treats as an edit.
        current_key, displayed_value = bindings[name]
        if key == current_key and (new_value := st.session_state[key]) != displayed_value:
            bindings[name] = key, new_value
            on_change(new_value)

    return {"key": key, "on_change": handle_change}


def _make_blank_patient(model: Model) -> PatientInput:
    return PatientInput(pd.Series(dict.fromkeys(model.schema.names), dtype=object))


def _format_cell(cell: Any) -> str:
    if pd.isna(cell):
        return ""
    return f"{cell:.10g}" if isinstance(cell, float) else str(cell)


@st.cache_data(max_entries=8, show_spinner=False)
def _get_default_row(digest: str) -> int:
    return select_default_record(require_model(), require_study())
