"""The Benchmarks tab: shipped results, and the results of runs in the workspace."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import streamlit as st

from ite_core._util.text import count_decimal_places
from ite_core.benchmark import leaderboard
from ite_core.benchmark.catalogue import BENCHMARKS
from ite_core.benchmark.metrics import METRIC_COLUMNS
from ite_core.benchmark.published import CAVEATS
from ite_core.benchmark.results import ResultRecord, list_benchmarks, load_records, read_fits
from ite_core.reporting.charts import comparison
from ite_core.reporting.sections.leaderboard import build_leaders_section
from ite_core.reporting.text.metrics import describe_metric
from ite_core.reporting.text.rounding import format_estimate_parts, format_number
from ite_core.sampling.estimate import Estimate
from ite_dashboard.components.section import render_conclusion, render_figure
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.pages.compare.runs import select_results_directory

_MAX_SCATTER_SERIES = 4


@dataclass(frozen=True)
class _Panel:
    """The results for one benchmark and target."""

    benchmark: str
    target: str
    records: dict[str, ResultRecord]
    fits: pd.DataFrame
    metric: str
    reference_label: str

    @property
    def key(self) -> str:
        return f"{self.benchmark}-{self.target}"

    @property
    def heading(self) -> str:
        return BENCHMARKS[self.benchmark].format_heading(self.target)

    @property
    def ranking_table(self) -> pd.DataFrame:
        return leaderboard.build_leaderboard(self.fits, self.benchmark, self.metric)


def render_tab() -> None:
    conclusion_container = st.container()
    first_column, second_column = st.columns([1, 2])
    with first_column:
        results_directory = select_results_directory()
    available_names = list_benchmarks(results_directory)
    names = second_column.multiselect(
        "Benchmarks",
        available_names,
        available_names[:1],
        format_func=lambda name: BENCHMARKS[name].title,
    )
    if not names:
        st.info("Choose a benchmark.")
        return
    panels = _build_panels(results_directory, names)
    with conclusion_container:
        render_conclusion(build_leaders_section([(panel.fits, panel.heading) for panel in panels]))
    view = st.segmented_control(
        "View",
        _VIEWS,
        default="Leaderboard",
        required=True,
        label_visibility="collapsed",
        key="view",
    )
    for panel in panels:
        st.subheader(panel.heading)
        if panel.fits[panel.metric].isna().all():
            st.info(
                f"{leaderboard.format_metric_title(panel.metric)} is not known for this choice."
            )
        else:
            _VIEWS[str(view)](panel)
        for caution in leaderboard.list_warnings(panel.fits):
            st.warning(escape_markdown(caution))
        if panel.benchmark in CAVEATS:
            st.caption(CAVEATS[panel.benchmark])


def _build_panels(results_directory: Path, names: list[str]) -> list[_Panel]:
    records_by_benchmark = {name: load_records(name, results_directory) for name in names}
    labels = sorted({label for by_label in records_by_benchmark.values() for label in by_label})
    first_column, second_column, third_column = st.columns(3)
    selected_labels = first_column.multiselect(
        "Estimators",
        labels,
        format_func=leaderboard.expand_exponents,
        placeholder="All but the presets",
        key="estimators",
    )
    metric = second_column.selectbox(
        "Metric",
        ["", *METRIC_COLUMNS],
        format_func=lambda name: (
            leaderboard.format_metric_title(name) if name else "Each benchmark's own"
        ),
        key="metric",
    )
    reference_label = third_column.selectbox(
        "Paired difference from",
        sorted(labels, key=lambda label: label != "constant"),
        format_func=leaderboard.expand_exponents,
    )
    panels = []
    for name, by_label in records_by_benchmark.items():
        benchmark = BENCHMARKS[name]
        default_labels = [
            label
            for label, label_record in by_label.items()
            if "preset" not in label_record.entry.settings
        ]
        included_labels = {
            *(selected_labels or default_labels or labels),
            reference_label,
            *benchmark.baselines,
        }
        included_records = {
            label: record for label, record in by_label.items() if label in included_labels
        } or by_label
        # Omit a search that selected the defaults, since it would duplicate the untuned row.
        fits = read_fits(
            record
            for label, record in included_records.items()
            if (fitted_label := record.resolve_fit_record().entry.label) == label
            or fitted_label not in included_records
            or label == reference_label
        )
        fits["label"] = fits.label.map(leaderboard.expand_exponents)
        records_by_title = {
            leaderboard.expand_exponents(label): record
            for label, record in included_records.items()
        }
        choices = metric or benchmark.metric, leaderboard.expand_exponents(reference_label)
        panels += [
            _Panel(name, target, records_by_title, fits[fits.target == target], *choices)
            for target in benchmark.targets
        ]
    return panels


def _render_leaderboard(panel: _Panel) -> None:
    st.markdown(describe_metric(panel.metric))
    ranking_table, title = panel.ranking_table, leaderboard.format_metric_title(panel.metric)
    chart = comparison.plot_ranking(
        ranking_table, title, leaderboard.tabulate_published_results(ranking_table)
    )
    render_figure(
        chart, panel.key, f"{title} for each estimator. The table below holds the same figures."
    )
    table = leaderboard.build_numeric_table(
        panel.fits, panel.benchmark, panel.metric, panel.reference_label
    )
    _render_numeric_table(table, leaderboard.format_number)
    st.caption(
        "Means over replications with 95% intervals, on test rows unless marked as in sample. "
        "Differences are paired by replication. A result misses when its mean is above the "
        "published figure plus that figure's own interval. A search that kept the defaults has no "
        "row of its own. On a narrow screen the table scrolls sideways."
    )


def _render_numeric_table(table: pd.DataFrame, format_value: Callable[[float], str]) -> None:
    """Render `table` with `format_value` applied for display only, so columns sort numerically."""
    styled_table = table.style.format(
        dict.fromkeys(table.select_dtypes(float), format_value), na_rep=""
    )
    # Streamlit sizes a column by its typical cell, which would truncate the longest.
    widths = {
        str(name): st.column_config.Column(
            width=20 + round(6.5 * max(7, cells.astype(str).str.len().max()))
        )
        for name, cells in table.select_dtypes(exclude="number").items()
    }
    st.dataframe(
        styled_table, hide_index=True, height="content", column_config=widths, placeholder=""
    )


def _render_replication_spread(panel: _Panel) -> None:
    st.markdown(describe_metric(panel.metric))
    values = leaderboard.pivot_by_replication(panel.fits, panel.metric)[panel.ranking_table.index]
    title = f"{leaderboard.format_metric_title(panel.metric)} in each replication"
    render_figure(comparison.plot_replication_boxes(values, title), panel.key, title)


def _render_accuracy_vs_time(panel: _Panel) -> None:
    st.markdown(describe_metric(panel.metric))
    title = leaderboard.format_metric_title(panel.metric)
    render_figure(
        comparison.plot_metric_against_time(panel.ranking_table, title),
        panel.key,
        f"{title} against seconds",
    )
    st.caption("On one core. Our own times include five folds, validation and intervals.")


def _render_predicted_vs_true(panel: _Panel) -> None:
    notes = {
        label: panel.records[label].resolve_fit_record().read_metadata()
        for label in panel.ranking_table.index
    }
    samples = {
        label: note["sample"][panel.target] for label, note in notes.items() if "sample" in note
    }
    if not samples:
        st.info("Nobody's true effect is known here.")
        return
    selected_labels = st.multiselect(
        "Show",
        samples,
        list(samples)[:1],
        max_selections=_MAX_SCATTER_SERIES,
        key=f"show-{panel.key}",
    )
    if selected_labels:
        samples_by_title = {
            f"{name}, replication {notes[name]['sampled']}": samples[name]
            for name in selected_labels
        }
        render_figure(
            comparison.plot_predicted_against_true(samples_by_title),
            panel.key,
            "Predicted against true effect",
        )
        st.caption("A sample of the test rows.")


def _render_tuning_history(panel: _Panel) -> None:
    notes = {label: record.read_metadata() for label, record in panel.records.items()}
    searches = {label: note["tuning"] for label, note in notes.items() if "tuning" in note}
    if not searches:
        st.info("None of these estimators was tuned. Choose a search under Run more.")
        return
    search = searches[st.selectbox("Search", searches, key=f"search-{panel.key}")]
    losses = [trial["loss"] for trial in search["trials"]]
    render_figure(
        comparison.plot_search_history(losses, search["chosen"]),
        panel.key,
        "The loss of each trial",
    )
    trials = pd.DataFrame(
        {"Trial": trial_number, "Loss": trial["loss"], **trial["settings"]}
        for trial_number, trial in enumerate(search["trials"], 1)
    )
    _render_numeric_table(
        trials, lambda value: format_number(value, count_decimal_places(value, 4))
    )
    if gain := search.get("gain"):
        gain_text = "{} ({} to {})".format(*format_estimate_parts(Estimate(**gain)))
        st.markdown(f"The best trial's loss is below the defaults' by {gain_text}.")
    st.caption(
        "A blank setting is at its default, and a trial with no loss diverged. The effect and "
        "careful searches begin with the defaults; the careful one keeps them unless another trial "
        "wins by more than noise. No search sees a true effect or a test row."
    )


def _render_balance_grid(panel: _Panel) -> None:
    cells = leaderboard.summarise_by_balance(panel.records, panel.fits)
    if cells.empty:
        st.info(
            "No grid over γ was run here. The thesis cohort is the place for one, and Run more "
            "can start it."
        )
        return
    st.markdown(describe_metric("root_pehe"))
    render_figure(comparison.plot_balance_sweep(cells), panel.key, "Root PEHE against γ")
    st.caption("γ weighs how alike the arms look to the network against how well it fits.")


_VIEWS = {
    "Leaderboard": _render_leaderboard,
    "Spread": _render_replication_spread,
    "Accuracy and time": _render_accuracy_vs_time,
    "Predicted and true": _render_predicted_vs_true,
    "Tuning": _render_tuning_history,
    "Root PEHE and γ": _render_balance_grid,
}
