"""The study's patients, ranked by benefit. Selecting a row or a point opens that patient."""

from dataclasses import replace

import streamlit as st

from ite_core.decision.population.economics import Economics
from ite_core.decision.population.worklist import build_worklist
from ite_core.prediction.assessment import Assessment
from ite_core.reporting.charts import population as charts
from ite_core.reporting.text.units import UnitFormatter, format_arm_names
from ite_dashboard.components import session_inputs
from ite_dashboard.components.prerequisites import require_model, require_study
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.session import state

_MAX_TABLE_ROWS = 5000
_MAX_PLOTTED_POINTS = 1500
_WIDTH = 260


def render_worklist(economics: Economics) -> None:
    model, study, arm, sort_column = require_model(), require_study(), 1, "health"
    arm_labels, units = format_arm_names(model), UnitFormatter(model)
    with st.container(horizontal=True):
        if len(arm_labels) > 2:
            arm = st.selectbox(
                "Option", range(1, len(arm_labels)), 0, arm_labels.__getitem__, width=_WIDTH
            )
        if economics.has_cost:
            sort_labels = {"net_benefit": "Net benefit", "health": "Health gained"}
            sort_column = st.selectbox(
                "Rank by", list(sort_labels), 0, sort_labels.__getitem__, width=_WIDTH
            )
    ranking = build_worklist(
        _assess_study_patients(state.get_digest()), economics, arm, sort_column
    )
    top_rows = ranking.head(_MAX_TABLE_ROWS)
    count_text = (
        f"the first {len(top_rows):,} of " * (len(top_rows) < len(ranking)) + f"{len(ranking):,}"
    )
    unscored_count = len(study) - len(ranking)
    st.markdown(
        escape_markdown(
            f"What {arm_labels[arm]} is predicted to do, against {arm_labels[0]}, "
            f"for {count_text} patients. "
            + f"The model cannot say for {unscored_count:,} more. " * bool(unscored_count)
            + "Tick a row to open that patient."
        )
    )
    number_column, money_format = (
        st.column_config.NumberColumn,
        "%,.0f" if economics.wtp >= 100 else "%.3g",
    )
    table_event = st.dataframe(
        top_rows.assign(
            health=top_rows.health * units.outcome_scale,
            probability=100 * top_rows.probability.clip(0.01, 0.99),
        ),
        hide_index=True,
        on_select="rerun",
        selection_mode="single-row",
        # A selection is positional, so the key must change whenever the row order does.
        key=f"worklist-{hash(tuple(top_rows.index))}",
        column_config={
            "patient": "Record",
            "status": "Health",
            "probability": number_column("Probability of benefit", format="%.0f%%"),
            "health": number_column(charts.format_health_title(units), format="%.2f"),
            "cost": number_column(
                charts.format_money_title("Extra cost", units), format=money_format
            ),
            "net_benefit": number_column(
                charts.format_money_title("Net benefit", units), format=money_format
            ),
        },
    )
    rows = top_rows.index[table_event.selection.rows].tolist()
    if economics.has_cost and len(ranking):
        plotted_rows = ranking.sample(min(len(ranking), _MAX_PLOTTED_POINTS), random_state=0)
        st.markdown("**Each point is a patient. Click one to open them.**")
        plane = charts.plot_patient_effects(
            plotted_rows[["health", "cost"]].to_numpy(), economics.wtp, units, arm_labels, arm
        )
        chart_event = st.plotly_chart(
            plane,
            key="patients-plane",
            on_select="rerun",
            selection_mode="points",
            alt="Each patient's health gained and extra cost",
            config={"displayModeBar": False},
        )
        rows += [
            plotted_rows.index[point["point_index"]]
            for point in chart_event.selection.points
            if not point["curve_number"]
        ]
    if rows:
        session_inputs.open_record(int(rows[0]))


@st.cache_resource(max_entries=2, show_spinner="Predicting for each patient")
def _assess_study_patients(digest: str) -> Assessment:
    study = require_study()
    return replace(require_model().assess(study.table), ids=study.ids)
