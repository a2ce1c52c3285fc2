import numpy as np
import pytest
from cohorts import make_cohort
from pages import get_element_text, get_page_tables

from ite_core import fit
from ite_core.reporting.charts.study import plot_observed_values
from ite_core.reporting.sections.evidence import build_evidence_sections
from ite_dashboard.session.state import StudyContext


def get_sections_by_title(model):
    return {section.title: section for section in build_evidence_sections(model)}


def test_evidence_reports_biased_crude_and_unbiased_adjusted_difference():
    confounded = make_cohort(3000, spread=1.0)
    sections_by_title = get_sections_by_title(fit(confounded.study(), "linear"))
    (row,) = sections_by_title["The average effect"].table.to_dict("records")
    means = confounded.table.groupby("arm").score.mean()
    assert float(row["Crude difference"]) == pytest.approx(
        means["Drug"] - means["Usual care"], abs=0.01
    )
    assert float(row["Crude difference"]) > 1.5
    assert float(row["Adjusted difference (95% interval)"].split()[0]) == pytest.approx(1, abs=0.15)
    assert (
        "differs between patients"
        in sections_by_title["Does it differ between patients?"].findings[0]
    )
    balance = sections_by_title["Are the arms comparable?"].charts[-1].figure
    assert balance.layout.yaxis.ticktext[0] == "age"
    assert "What could hidden confounding do?" in sections_by_title


@pytest.mark.parametrize(("patient_count", "arm_count"), [(45, 2), (600, 3)])
def test_evidence_page_escapes_arm_names_in_small_and_multi_arm_trials(
    open_page, patient_count, arm_count
):
    trial = make_cohort(patient_count)
    trial.table["arm"] = np.resize(
        ["Usual care", "<b>Drug</b>", "![x](y)"][:arm_count], patient_count
    )
    model = fit(trial.study(randomised=True, cost="cost"), "linear")
    app = open_page("evidence", StudyContext(None, model, model.identity))
    assert "hidden confounding" not in get_element_text(app.subheader)
    assert len(get_page_tables(app)[0]) == 2 * (arm_count - 1)
    assert "<b>Drug</b>" in set(get_page_tables(app)[0].Arm)
    charts = app.get("plotly_chart")
    assert charts and not any(
        "<b>" in str(chart.proto.spec.encode().decode("unicode_escape")) for chart in charts
    )


def test_evidence_page_without_model_prompts_training(open_page):
    study = make_cohort(100).study()
    assert "Train one" in get_element_text(
        open_page("evidence", StudyContext(study, None, study.digest)).info
    )


def test_histogram_includes_outlier_in_end_bin():
    skewed = make_cohort(500)
    skewed.table.loc[0, "cost"] = 1e9
    study = skewed.study(cost="cost", vouched=["cost"])
    for arm in plot_observed_values(study, study.targets.cost).data:
        assert sum(arm.y) / 2 == pytest.approx(1)
        assert max(arm.x) < 1e5


def test_evidence_page_shows_each_trial_and_offers_validation_by_trial(open_page):
    pooled = make_cohort(300)
    pooled.table["source"] = np.resize(["A", "B", "C", "D"], 300)
    pooled.table["arm"] = np.resize(["Usual care"] * 4 + ["Drug"] * 4, 300)
    study = pooled.study(randomised=True, trial="source")
    model = fit(study, "constant")
    app = open_page("evidence", StudyContext(study, model, model.identity))
    (table,) = (table for table in get_page_tables(app) if "Trial" in table)
    assert list(table.Trial) == [*"ABCD", "Mean over trials", "A new setting"]
    app.session_state[f"evidence-tab-{model.identity}"] = "Each trial left out"
    assert "Leave each trial out" in [button.label for button in app.run().button]
