"""Tests of `to_frame`, and of how a study and a model display in a notebook."""

from html.parser import HTMLParser

import pandas as pd
import pytest
from cohorts import make_cohort

from ite_core import InputError, fit, to_frame
from ite_core.decision.population.budget import Budget
from ite_core.decision.population.economics import appraise
from ite_core.decision.population.options import Options
from ite_core.decision.population.patients import population
from ite_core.decision.population.sensitivity import sensitivity
from ite_core.study.check import check_study
from ite_core.study.setup import About

MARKUP = "<img src=x>"


@pytest.fixture(scope="module")
def study():
    cohort = make_cohort(600, spread=1.5)
    table = cohort.table.rename(columns={"age": f"age{MARKUP}"}).replace("Drug", MARKUP)
    table.loc[:19, "pressure"] = None
    cohort.table = table
    return cohort.study(
        covariates=[f"age{MARKUP}", "pressure", "sex"],
        cost="cost",
        id="id",
        about=About(title=MARKUP, labels={"score": MARKUP}),
    )


@pytest.fixture(scope="module")
def model(study):
    return fit(study, "linear")


def test_to_frame_tabulates_summary(model):
    summary = model.summary()
    for key in ("average_effects", "ratios", "e_values", "data_check"):
        pd.testing.assert_frame_equal(to_frame(summary[key]), pd.DataFrame(summary[key]))
    rate = summary["validation"]["cost"]["by_arm"][0]["rate"]
    row = to_frame(summary["validation"]).loc["cost"]
    assert row[["rate", "rate_low", "rate_high"]].tolist() == list(rate.values())
    assert summary == model.summary()


def test_to_frame_has_row_for_each_subgroup(model, study):
    result = model.subgroups(study, "sex")
    frame = to_frame(result).set_index(["target", "name"])
    assert len(frame) == 4
    group = result[1]["groups"][1]
    assert frame.effect_low["cost", group["name"]] == group["effect"]["low"]


def test_to_frame_tabulates_validation(model, study):
    result = model.validate(study.table)
    frame = to_frame(result["targets"])
    assert frame.observed_high["outcome"] == result["observed_interval"][1]
    assert "calibration" not in frame
    with pytest.raises(InputError, match=r"Select one of its keys: .*targets, average_effects"):
        to_frame(result)


def test_to_frame_tabulates_explanation_and_data_check(model, study):
    explanation = model.explain(study.table.iloc[30])
    total = to_frame(explanation).contribution.sum()
    assert explanation.baseline + total == pytest.approx(explanation.prediction)
    findings = check_study(study)
    assert to_frame(findings).text.tolist() == [finding.text for finding in findings]


def test_to_frame_tabulates_economics(model, study):
    economics = appraise(model, wtp=500)
    options = Options(model, economics, population(model, study), Budget())
    policy, row = options.policies()["Full model"], to_frame(options.policies()).loc["Full model"]
    assert row.net_benefit_low == policy.value.net_benefit.low
    assert (row.gain, row.share_1) == (policy.gain.estimate, policy.shares[1])
    budgets = to_frame({total: options.funded(total) for total in (1e5, 2e5)})
    assert budgets.health[2e5] == options.funded(2e5).value.health.estimate
    result = sensitivity(model, study, economics)
    assert to_frame(result).set_index("kind").low["sampling"] == result.worth.low


def test_to_frame_refuses_other_values(model):
    with pytest.raises(InputError, match="of type Model"):
        to_frame(model)


def test_notebook_display_escapes_text_and_shows_no_patient(model, study):
    for html in (study._repr_html_(), model._repr_html_()):
        parser, tags, texts = HTMLParser(), [], []
        parser.handle_starttag = lambda tag, attributes, tags=tags: tags.append(tag)
        parser.handle_data = texts.append
        parser.feed(html)
        assert "table" in tags
        assert "img" not in tags
        assert MARKUP in texts
        assert "patient-0" not in html
    assert f"{model.summary()['average_effects'][0]['estimate']:.3g}" in model._repr_html_()
    assert "600 patients" in repr(study)
