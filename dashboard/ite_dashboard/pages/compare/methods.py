"""The Methods tab: each method's variants, with a description and guidance on its use."""

import streamlit as st

from ite_core.benchmark.catalogue import BENCHMARKS
from ite_core.benchmark.results import list_benchmarks, load_records
from ite_core.reporting.sections.methods import build_descriptions_section, build_variants_section
from ite_dashboard.components.section import render_section
from ite_dashboard.pages.compare.runs import select_results_directory


def render_tab() -> None:
    first_column, second_column = st.columns([1, 2])
    with first_column:
        results_directory = select_results_directory()
    headings = {
        BENCHMARKS[name].format_heading(target): (name, target)
        for name in list_benchmarks(results_directory)
        for target in BENCHMARKS[name].targets
    }
    name, target = headings[second_column.selectbox("Benchmark", headings, key="methods-benchmark")]
    render_section(
        build_variants_section(load_records(name, results_directory).values(), name, target)
    )
    render_section(build_descriptions_section())
