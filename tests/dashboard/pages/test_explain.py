from dataclasses import replace

import pytest
from pages import find_widget, get_page_tables, get_page_text

from ite_dashboard.session import loading, state


def select_tab(app, name):
    app.session_state["explain-tab"] = name
    assert not app.run().exception
    return app


def test_explain_page_shares_record_with_patient_page(open_page):
    context = loading.open_context("lindner")
    app = open_page("patient", context)
    find_widget(app.text_input, "Record").set_value("5").run()
    app.switch_page(str(state.get_page_path("explain"))).run()
    assert "Record 5." in get_page_text(app)
    assert f"Height: {context.study.table.height[5]} cm" in get_page_text(app)
    assert "Record 6." in get_page_text(find_widget(app.button, "Next").click().run())


def test_explain_page_without_patient_shows_prompt(open_page):
    page_text = get_page_text(
        open_page("explain", replace(loading.open_context("lindner"), study=None))
    )
    assert "Enter one there" in page_text and "For people like this" not in page_text


@pytest.mark.parametrize("has_study", [True, False])
def test_explain_tabs_render(open_page, has_study):
    context = loading.open_context("indomethacin")
    app = open_page("explain", context if has_study else replace(context, study=None))
    app.session_state["visit"].patient.entered_text.update(
        context.study.table.iloc[0].dropna().astype(str)
    )
    find_widget(app.selectbox, "Figure").set_value("comparator").run()
    assert get_page_text(app).count("How each value moves") >= 2
    for name in ("Samples", "Across the cohort"):
        assert len(select_tab(app, name).get("plotly_chart")) == 2


def test_cohort_tab_uses_selected_method(open_page, monkeypatch):
    monkeypatch.setattr("ite_dashboard.pages.explain.tabs.COHORT_SIZE", 5)
    app = select_tab(open_page("explain", loading.open_context("lindner")), "Across the cohort")
    find_widget(app.selectbox, "Method").set_value("shap")
    assert "SHAP's account" in get_page_text(select_tab(app, "Across the cohort"))


def test_experiments_tab_renders_table_and_chart(open_page, monkeypatch):
    monkeypatch.setattr("ite_core.explain.experiments.SAMPLE_COUNTS", (200,))
    app = select_tab(open_page("explain", loading.open_context("lindner")), "Experiments")
    app.button("explain-run").click()
    assert get_page_tables(select_tab(app, "Experiments"))[0].shape == (3, 3)
    assert "SHAP" in app.get("plotly_chart")[0].proto.spec
