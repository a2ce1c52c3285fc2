"""The Patient page's explanation of how a prediction differs from the average."""

import streamlit as st

from ite_core.explain.batch import COMPARED_METHODS
from ite_core.explain.explanation import CAUTION, Explanation
from ite_core.explain.quantities import EFFECT, make_utility_quantity
from ite_core.reporting.aid.factors import render_factors
from ite_core.reporting.aid.preference import render_verdict
from ite_core.reporting.text.explanations import (
    ExplanationFormatter,
    describe_agreement,
    describe_fidelity_plainly,
)
from ite_dashboard.components.prediction_cache import PatientPredictionCache
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.session import state


def render_explanation(cache: PatientPredictionCache, arm: int) -> None:
    """Render the feature attributions of `arm`'s effect, under the session's utility weights."""
    st.header("Why this differs from the average patient")
    # Explaining costs several times as much as predicting, so a shared server does it on demand.
    if state.is_locked() and not st.toggle(
        "Show what drives this", key=state.make_widget_key("why-shown")
    ):
        return
    inputs = cache.inputs
    wording = ExplanationFormatter(inputs.model, make_utility_quantity(inputs.utility, EFFECT, arm))
    explanation = cache.explain(wording.quantity, COMPARED_METHODS[0])
    if not explanation.is_answerable:
        st.html(render_verdict("", explanation.notes))
        return
    if not explanation.faithful:
        st.html(render_verdict("", [wording.describe_top_factors(explanation)]))
        return
    st.html(render_factors(wording, explanation))
    is_heterogeneous = inputs.model.evidence.personalised[inputs.model.targets.main.index]
    caveat = (
        "describes the model, not causes"
        if is_heterogeneous
        else "may be chance, and shows no causes"
    )
    label = f"This {caveat}. How sure is it?"
    expander = st.expander(
        label, key=state.make_widget_key("why-checked"), on_change="rerun", type="compact"
    )
    if expander.open:
        expander.caption(escape_markdown(_describe_reliability(cache, wording, explanation)))


def _describe_reliability(
    cache: PatientPredictionCache, wording: ExplanationFormatter, explanation: Explanation
) -> str:
    is_analyst = not state.is_locked()
    other_explanations = [
        cache.explain(wording.quantity, method) for method in COMPARED_METHODS[1:]
    ]
    fidelity_text = (
        wording.describe_fidelity(explanation)
        if is_analyst
        else describe_fidelity_plainly(explanation)
    )
    agreement_text = describe_agreement(
        wording.model, [explanation, *other_explanations], with_names=is_analyst
    )
    return " ".join([fidelity_text, agreement_text, *explanation.notes, CAUTION])
