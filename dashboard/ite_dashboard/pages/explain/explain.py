"""The Explain page: feature attributions, and their fidelity and stability."""

from functools import partial

import streamlit as st

from ite_core._util.text import append_unit, capitalise_first
from ite_core.decision.prices import MAX_MONETARY_INPUT, get_default_price
from ite_core.explain import quantities
from ite_core.explain.explanation import CAUTION
from ite_core.reporting.text.explanations import ExplanationFormatter
from ite_core.reporting.text.units import UnitFormatter, format_arm_names
from ite_dashboard.components import session_inputs
from ite_dashboard.components.tabs import render_tabs
from ite_dashboard.components.text import escape_label
from ite_dashboard.pages.explain import tabs
from ite_dashboard.session import state

inputs = session_inputs.get_inputs()
model, targets, arm_labels = inputs.model, inputs.model.targets, format_arm_names(inputs.model)
st.title("Explain", anchor=False)
st.markdown(f"Why a figure differs from the average. {CAUTION}")
arm, measure, wtp = 1, targets.main.name, None
with st.container(border=True, horizontal=True, vertical_alignment="bottom"):
    if len(arm_labels) > 2:
        arm = tabs.select_option("Arm", dict(enumerate(arm_labels[1:], start=1)), "explain-arm")
    if len(targets) > 1:
        measure_labels = {
            target.name: capitalise_first(targets.format_subject(target)) for target in targets
        }
        measure_labels |= {
            quantities.NET_HEALTH: "Net health",
            quantities.NET_BENEFIT: "Net benefit",
        }
        measure_options = {name: measure_labels[name] for name in quantities.list_measures(targets)}
        measure = tabs.select_option("Explain", measure_options, "explain-measure")
    side_labels = ("The difference", f"With {arm_labels[arm]}", f"With {arm_labels[0]}")
    side = tabs.select_option(
        "Figure", dict(zip(quantities.SIDES, side_labels, strict=True)), f"side-{arm}"
    )
    if measure == quantities.NET_BENEFIT:
        units = UnitFormatter(model)
        label = escape_label(
            append_unit(f"Willingness to pay per {units.health_unit}", units.currency)
        )
        wtp = float(get_default_price(model)) if inputs.wtp is None else inputs.wtp
        binding = session_inputs.bind_widget("explain-wtp", wtp, partial(setattr, inputs, "wtp"))
        st.number_input(label, 0.0, MAX_MONETARY_INPUT, wtp, 1000.0, "%.15g", width=280, **binding)
    is_raw = st.toggle("The estimator's own figures", key=state.make_widget_key("explain-raw"))
if is_raw:
    st.warning("These figures are not shrunk by the evidence: their differences may be only noise.")

tab_renderers = {
    "Three methods": tabs.render_methods_tab,
    "Across the cohort": tabs.render_cohort_tab,
    "Samples": tabs.render_samples_tab,
    "Experiments": tabs.render_experiments_tab,
}
quantity = quantities.Quantity(measure, side, arm, wtp, tuple(inputs.weights.items()))
render_tabs(tab_renderers, "explain-tab", ExplanationFormatter(model, quantity), is_raw)
