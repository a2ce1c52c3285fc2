from dataclasses import replace
from datetime import date

import pytest
from cohorts import replace_blueprint
from pages import extract_html_text

from ite_core.reporting.writers.printout import Consultation, render_note, render_printout

CONSULTATION_DATE = date(2030, 5, 17)


def replace_wtp(result, wtp):
    return replace(result, utility=replace(result.utility, wtp=wtp))


@pytest.mark.parametrize("render_export", [render_note, render_printout])
def test_export_includes_inputs_prices_limitations_design_and_version(
    cohort, card, make_record_result, render_export
):
    study, model = cohort
    result = replace_wtp(make_record_result(study, model.lock(card), 0), 30_000)
    text = render_export(
        Consultation(replace(result, prices={"New treatment": 250.0}), CONSULTATION_DATE, 1, 0.1)
    )
    for expected in (
        f"{study.table.age[0]:.0f} years",
        study.table.severity[0],
        "simulated, observational",
        card.harms,
        card.eligibility,
        f"Version 2.1 (model {model.identity}), card {card.identity}",
        "2030-05-17",
        "$30,000 per QALY gained",
        "$250 is added",
        "0.1 QALYs",
    ):
        assert expected in text
    assert model.estimator not in extract_html_text(text)
    assert "past its review date" not in text
    assert "past its review date" in render_export(Consultation(result, date(2131, 1, 1), 1))


@pytest.mark.parametrize("render_export", [render_note, render_printout])
def test_export_states_outcome_weight(strokes_and_bleeds, make_record_result, render_export):
    result = make_record_result(*strokes_and_bleeds)
    result = replace(result, utility=replace(result.utility, weights={"bleed": 20.0}))
    text = render_export(Consultation(result, CONSULTATION_DATE, 1))
    assert "One case of bleeding is as bad as 20 cases of stroke." in text
    assert "Likely harm on balance" in text


def test_printout_inserts_word_joiner_after_minus_sign(cohort, make_record_result):
    assert "−\u2060$" in render_printout(
        Consultation(replace_wtp(make_record_result(*cohort), 0), CONSULTATION_DATE, 1)
    )


def test_printout_escapes_user_text(deaths, card, make_patient_result):
    markup = "<b id=mine>1 < 2</b>"
    markup_card = replace(card, question=markup, eligibility=markup, harms=markup, version=markup)
    model = replace_blueprint(deaths[1].lock(markup_card), arms=("Usual", markup))
    html = render_printout(
        Consultation(make_patient_result(model, age=60, site="A"), CONSULTATION_DATE, 1)
    )
    assert markup not in html
    assert "&lt;b id=mine&gt;1 &lt; 2" in html


@pytest.mark.parametrize("render_export", [render_note, render_printout])
def test_refusal_export_has_reason_and_no_estimate(deaths, make_patient_result, render_export):
    text = extract_html_text(
        render_export(
            Consultation(make_patient_result(deaths[1], age=600, site="A"), CONSULTATION_DATE)
        )
    )
    assert "cannot say" in text.lower() and "age is" in text
    assert "in 100" not in text
