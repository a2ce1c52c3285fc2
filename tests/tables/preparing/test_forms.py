import pytest
from streamlit.testing.v1 import AppTest

from ite_core.tables.preparing import (
    Between,
    Combine,
    Cut,
    Intervals,
    Join,
    Keep,
    Merge,
    Unknown,
    Visits,
)
from ite_dashboard.pages.data.step_forms import STEP_FORMS


def render_steps_page():
    import pandas as pd
    import streamlit as st

    from ite_dashboard.pages.data.draft import Draft
    from ite_dashboard.pages.data.steps import render_steps_panel

    if "draft" not in st.session_state:
        table = pd.DataFrame({"id": [1, 2], "t": 0, "end": 6, "u": [0.5, 0.7], "v": [0, 1]})
        table = table.assign(stage=["I", "II"], a="01/02/2021", b="13/03/2021")
        files = {"labs.csv": pd.DataFrame({"patient": [1], "egfr": 70, "urea": 5})}
        st.session_state.draft = Draft(table, "export.csv", None, files)
        st.session_state.draft.apply_steps(st.session_state.steps)
    render_steps_panel(st.session_state.draft)


def click_button(app, label, index=0):
    [button for button in app.button if button.label == label][index].click().run()
    assert not app.exception


def run_app(*steps):
    app = AppTest.from_function(render_steps_page, default_timeout=30)
    app.session_state.steps = steps
    return app.run()


@pytest.mark.parametrize(
    "step",
    [
        Keep("u", excluding=[0.7, "pilot"], at_least=0.1, eligibility=False),
        Keep("b", at_most="2021-12-31"),
        Merge("stage", {"Early": ["I"], "Late": ["II", "III"]}, "group", "Other"),
        Unknown("v", [1, 9]),
        Combine(["v", "t"], "any", [1], ["end", "u"], "first"),
        Cut("stage", ["II"], "band", ["Early, mild", "Late"], ["I", "II"]),
        Between("a", "b", "weeks", "weeks", day_first=True),
        Join("labs.csv", "id", ["egfr"], "patient"),
        Intervals("id", "t", "end", "v", [1], treatment="stage", untreated="I"),
        Visits("id", "t", "u", None, 0.035, "end", "months"),
        Visits("id", [0, "end"], ["u", "v"], unit="months", horizon=5.5),
        Visits("id", [0, "end"], ["u", "v"], [None, "t"]),
    ],
    ids=lambda step: step.kind,
)
def test_step_form_opens_empty_or_prefilled(step):
    app = run_app(step)
    click_button(app, "Change")
    assert not app.error
    click_button(app, "Keep this step")
    (saved_step,) = app.session_state.draft.steps
    assert saved_step == step and saved_step is not step
    click_button(app, STEP_FORMS[step.kind][0])


def test_invalid_step_shows_error_and_is_removed_without_others():
    steps = Cut("u", [0.6], "band"), Keep("weight", at_least=40), Keep("v", among=[1])
    app = run_app(*steps)
    assert "has no column" in app.error[0].value
    click_button(app, "Remove", 1)
    assert app.session_state.draft.steps == steps[::2]
    assert app.session_state.draft.table.band.tolist() == ["0.6 or more"]
