import pytest
from pages import make_context
from streamlit.testing.v1 import AppTest

from ite_dashboard.session import state


def get_tab_texts(trial, has_study=True):
    """Return the text of each tab of the Population page, by tab name."""
    app = AppTest.from_file(str(state.get_page_path("population")), default_timeout=60)
    app.session_state["opened"] = make_context(trial.model, trial.study if has_study else None)
    text_by_tab = {}
    for name in [tab.label for tab in app.run().tabs]:
        app.session_state[f"population-tab-{trial.model.identity}"] = name
        assert not app.run().exception
        text_by_tab[name] = " ".join(element.value for element in (*app.markdown, *app.info))
    return text_by_tab


@pytest.mark.parametrize(
    ("case_options", "expected_text"),
    [
        ({"arms": 3}, "“Full model” gains"),
        ({"cost": None, "outcome": "relapse", "event": "Yes", "better": "lower"}, "of health"),
        ({"health_varies": False, "cost_varies": False}, "is not shown to beat"),
    ],
)
def test_population_tabs_render_for_each_study_type(case, case_options, expected_text):
    trial = case(**case_options)
    text_by_tab = get_tab_texts(trial)
    assert expected_text in text_by_tab["Policies"]
    assert ("Budget" in text_by_tab) == bool(trial.model.setup.cost)


def test_population_page_without_study_shows_only_averages(case):
    text_by_tab = get_tab_texts(case(), has_study=False)
    assert "highest expected net benefit" in text_by_tab["Everyone"]
    assert all("needs the study" in text_by_tab[name] for name in ("Policies", "Budget", "Access"))
    assert "no baseline table" in text_by_tab["Report"]
