import re
from dataclasses import replace
from datetime import date

import pandas as pd
import pytest
from pages import find_widget, get_page_text
from streamlit.testing.v1 import AppTest

from ite_core import Study, fit
from ite_core.datasets.catalogue import load_study
from ite_core.datasets.shipped import load_model
from ite_core.inference.ensemble import Ensemble
from ite_core.outcomes.utility import Utility
from ite_core.reporting.writers.printout import Consultation, render_note
from ite_dashboard.session import state

ANSWER_PREFIX = "For people like this"
JARGON = re.compile(
    r"\b(LIME|SHAP|fidelity|R²|AIPW|C?ATE|propensity|covariate|estimator|shrinkage|doubly robust"
    r"|heterogene|posterior|jackknife|cross-fit|p-value|standard error|linear)(s|ity|ous)?\b",
    re.IGNORECASE,
)


def open_patient_page(study, model, is_locked=False):
    app = AppTest.from_file(state.get_page_path("patient"), default_timeout=60)
    app.session_state["opened"] = state.StudyContext(study, model, model.identity, is_locked)
    return app.run()


def open_expander(app, name):
    """Open the expander `name`. AppTest resets it on every run, so call this before each run."""
    app.session_state[f"{name}-{app.session_state['opened'].digest[:16]}"] = True
    return app


def enter_patient(app, age, site):
    find_widget(app.text_input, "age").set_value(age)
    return find_widget(app.segmented_control, "site").set_value(site).run()


def set_price(app, label, value):
    find_widget(open_expander(app, "more-weights").run().number_input, label).set_value(value)
    return open_expander(app, "more-weights").run()


def test_weight_and_price_stay_in_sync_without_model_calls(cohort, monkeypatch):
    app = open_patient_page(*cohort)
    monkeypatch.setattr(Ensemble, "predict_members", None)
    find_widget(app.slider, "Weight").set_value(0.2)
    assert (
        find_widget(open_expander(app, "more-weights").run().number_input, "Willingness").value
        == 12_500
    )
    assert find_widget(set_price(app, "Willingness", 123_456).slider, "Weight").value == 0.71
    assert "At $123,456 per QALY gained, New treatment is preferred" in get_page_text(app)
    assert find_widget(set_price(app, "The same", 123_456).slider, "Weight").value == 0.5
    assert find_widget(set_price(app, "The same", 0).number_input, "The same").value == 123_456
    assert "Usual care is preferred" in get_page_text(set_price(app, "Price added", 1e6))
    find_widget(app.slider, "Weight").set_value(1.0).run()
    assert "On health alone, New treatment is preferred" in get_page_text(app)
    find_widget(app.slider, "Weight").set_value(0.0).run()
    assert "On cost alone, Usual care is preferred" in get_page_text(app)


def test_unknown_identifier_clears_previous_patient(cohort):
    app = open_patient_page(*cohort)
    find_widget(app.text_input, "Record").set_value("p0002").run()
    assert float(find_widget(app.text_input, "Age").value) == cohort[0].table.age[1]
    find_widget(app.button, "Next").click().run()
    assert find_widget(app.text_input, "Record").value == "P0003"
    find_widget(app.text_input, "Record").set_value("P000").run()
    assert ANSWER_PREFIX not in get_page_text(app)
    assert "No records have that identifier" in get_page_text(app)
    assert find_widget(app.text_input, "Age").value == ""


def test_edited_record_is_marked_and_hides_observed_outcome(cohort):
    app = open_patient_page(*cohort)
    text_before = get_page_text(open_expander(app, "all").run())
    find_widget(app.text_input, "Age").set_value("41")
    text_after = get_page_text(open_expander(app, "all").run())
    assert "(received)" in text_before and "(received)" not in text_after
    assert "Changed from the record" in text_after
    find_widget(app.button, "Undo").click()
    assert get_page_text(open_expander(app, "all").run()) == text_before


def test_results_update_on_edit_and_reset_on_new_patient_or_model(three_arms, deaths):
    app = open_patient_page(None, three_arms[1])
    assert ANSWER_PREFIX not in get_page_text(app)
    assert "from 16." in get_page_text(enter_patient(app, "62", "A"))
    find_widget(app.slider, "Weight").set_value(0.9).run()
    assert "from 17." in get_page_text(enter_patient(app, "72,5", "A"))
    assert "Read as 72.5" in get_page_text(app)
    assert "change the answer: “site”." in get_page_text(enter_patient(app, "60", "?"))

    find_widget(app.button, "New patient").click().run()
    assert ANSWER_PREFIX not in get_page_text(app)
    assert (app.text_input[0].value, app.segmented_control[0].value) == ("", "?")
    assert find_widget(enter_patient(app, "60", "A").slider, "Weight").value == 0.9

    app.session_state["opened"] = state.StudyContext(None, deaths[1], "another")
    assert ANSWER_PREFIX not in get_page_text(app.run())


@pytest.mark.parametrize(
    ("age", "expected_warning"), [("720", "Check the value"), ("6o", "not a number")]
)
def test_implausible_value_shows_warning_and_no_prediction(three_arms, age, expected_warning):
    app = enter_patient(open_patient_page(None, three_arms[1]), age, "A")
    assert expected_warning in get_page_text(app)
    assert ANSWER_PREFIX not in get_page_text(app)
    assert not app.slider


def test_incomplete_form_reports_required_value_count(cohort):
    app = open_patient_page(None, cohort[1])
    find_widget(app.text_input, "Age").set_value("60").run()
    assert "needs at least 5 more values" in get_page_text(app)
    assert len(app.text_input) + len(app.selectbox) + len(app.segmented_control) == 9
    assert "Sex" in [group.label for group in open_expander(app, "rest").run().segmented_control]


def test_min_benefit_survives_edit_and_resets_on_new_patient(deaths):
    app = enter_patient(open_patient_page(None, deaths[1]), "60", "A")
    find_widget(app.slider, "The smallest").set_value(20.0).run()
    assert find_widget(enter_patient(app, "61", "A").slider, "The smallest").value == 20
    find_widget(app.button, "New patient").click().run()
    assert find_widget(enter_patient(app, "61", "A").slider, "The smallest").value == 0


def test_harm_weight_reverses_advice_and_resets_on_new_patient(strokes_and_bleeds):
    app = open_patient_page(*strokes_and_bleeds)
    assert "Likely benefit on balance" in get_page_text(app)
    app.select_slider[0].set_value(20.0).run()
    assert "Likely harm on balance" in get_page_text(app)
    assert "Usual is preferred" in get_page_text(app)
    find_widget(app.button, "New patient").click().run()
    assert find_widget(app.text_input, "age").set_value("60").run().select_slider[0].value == 1


def test_locked_model_requires_eligibility_and_shows_no_jargon(three_arms, card):
    study, model = three_arms
    app = open_patient_page(study, model.lock(card), is_locked=True)
    assert card.question in get_page_text(app) and card.eligibility in get_page_text(app)
    assert not app.text_input and not app.warning
    assert "At the first visit" in get_page_text(app.checkbox[0].check().run())
    assert ANSWER_PREFIX in get_page_text(enter_patient(app, "60", "A"))
    text = get_page_text(open_expander(app, "all").run())
    labels = [widget.label for widget in (*app.slider, *app.selectbox, *app.toggle, *app.button)]
    assert "For the average patient" in text and labels
    assert not JARGON.findall(" ".join([text, *labels]))
    assert ANSWER_PREFIX not in get_page_text(app.checkbox[0].uncheck().run())


def test_locked_explanation_is_on_demand_and_has_no_jargon(cohort, card):
    app = open_patient_page(cohort[0], cohort[1], is_locked=True)
    app.session_state["visit"].patient.entered_text.update(
        cohort[0].table.iloc[0].dropna().astype(str)
    )
    assert "in favour" not in get_page_text(app.run())
    app.toggle[0].set_value(True)
    page_text = get_page_text(open_expander(app, "why-checked").run())
    assert "in favour" in page_text and "methods" in page_text
    assert not JARGON.findall(page_text)


def test_overdue_model_shows_review_warning(deaths, card):
    app = open_patient_page(
        None, deaths[1].lock(replace(card, wtp=None, review_date="2020-01-01")), True
    )
    assert "due for review by 2020-01-01" in get_page_text(app)


def test_higher_score_is_harm_when_lower_is_better(three_arms):
    study = Study.from_setup(three_arms[0].table, replace(three_arms[0].setup, better="lower"))
    page_text = get_page_text(
        enter_patient(open_patient_page(None, fit(study, "linear")), "60", "A")
    )
    assert (
        "Dose 1 likely harm Dose 2 likely harm" in page_text and "Harms and costs more" in page_text
    )
    assert "The estimate favours Usual at every price" in page_text


def test_every_arm_is_listed_and_selectable(eight_arms):
    app = enter_patient(open_patient_page(None, eight_arms[1]), "60", "A")
    assert all(name in get_page_text(app) for name in eight_arms[1].arm_names)
    assert f"{ANSWER_PREFIX}, Regimen H" in get_page_text(app)
    assert "only a round starting value" in get_page_text(app)
    assert f"{ANSWER_PREFIX}, Regimen B" in get_page_text(
        find_widget(app.selectbox, "Option").set_value(1).run()
    )


def test_patient_and_price_persist_across_pages(open_page):
    app = open_page("patient")
    find_widget(app.text_input, "Age").set_value("44").run()
    find_widget(app.slider, "Weight").set_value(0.8).run()
    benefit = get_page_text(app).split("counted in money ")[1].split()[0]
    app.switch_page(str(state.get_page_path("explain"))).run()
    page_text = get_page_text(find_widget(app.selectbox, "Explain").set_value("net-benefit").run())
    assert "As entered" in page_text and "Age: 44 years" in page_text
    assert f"at $200,000 per QALY gained is {benefit}" in page_text.replace("+", "")
    app.switch_page(str(state.get_page_path("patient"))).run()
    assert (find_widget(app.text_input, "Age").value, find_widget(app.slider, "Weight").value) == (
        "44",
        0.8,
    )


@pytest.mark.parametrize("is_locked", [False, True])
def test_entered_text_matches_model_predict(is_locked):
    study, model = load_study("lindner"), load_model("lindner")
    record = study.table.iloc[0][model.schema.names].to_dict()
    app = open_patient_page(study, model, is_locked)
    if is_locked:
        app.session_state["visit"].patient.entered_text.update(
            {k: str(v) for k, v in record.items()}
        )
        app.run()
    for text in ("30", "<30", ">90", "40-45", "20-80", "52,5", "n/a"):
        page_text = get_page_text(find_widget(app.text_input, "Ejection").set_value(text).run())
        expected = model.predict(record | {"ejecfrac": text}).iloc[0]
        assert expected.status.capitalize() in page_text
        assert ("its one bound was used" in page_text) == ("one bound" in expected.notes)
        result = app.session_state["workup"].result
        actual = result.assessment.to_frame(Utility(model.targets)).iloc[0]
        pd.testing.assert_series_equal(actual, expected)
        if text in ("<30", ">90", "40-45", "20-80"):
            assert f"fraction: {text} (read as" in render_note(Consultation(result, date.min))


def test_is_edited_ignores_equal_value_but_not_bound(cohort):
    app = open_patient_page(*cohort)
    age = find_widget(app.text_input, "Age").value
    for text, is_edit in ((f"<{age}", True), (f"{age}.0", False)):
        find_widget(app.text_input, "Age").set_value(text).run()
        assert ("Changed from the record" in get_page_text(app)) == is_edit
