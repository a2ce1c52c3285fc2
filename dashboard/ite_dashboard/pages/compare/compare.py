"""The Compare page: model comparison on the open study and on benchmarks with known effects."""

import streamlit as st

from ite_dashboard.components.tabs import render_tabs
from ite_dashboard.pages.compare import benchmarks, methods, own_study, running

st.title("Compare")
tab_renderers = {
    "This study": own_study.render_tab,
    "Benchmarks": benchmarks.render_tab,
    "Methods": methods.render_tab,
    "Run more": running.render_tab,
}
render_tabs(tab_renderers, "compare-tab")
