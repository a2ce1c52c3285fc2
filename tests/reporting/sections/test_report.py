import html
import io
import re
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cohorts import replace_blueprint
from plotly.offline import get_plotlyjs

from ite_core.analysis import StudyAnalysis
from ite_core.cli.main import main
from ite_core.decision.population.economics import appraise
from ite_core.decision.study_results import compute_study_results
from ite_core.reporting.sections import cost_effectiveness, targeting
from ite_core.reporting.sections.study import build_study_report
from ite_core.reporting.writers.draws import build_draws_archive
from ite_core.reporting.writers.html import render_html

RELAPSE_ROLES = {"outcome": "relapse", "event": "Yes", "better": "lower"}


def render_full_report(model, study):
    economics = appraise(model)
    results = compute_study_results(StudyAnalysis(model, study), economics)
    return render_html(build_study_report(model, economics, results))


def strip_plotly_script(report):
    return html.unescape(report.replace(get_plotlyjs(), ""))


def build_sections(trial):
    options = trial.options(budget=100_000)
    return [
        cost_effectiveness.build_increments_section(trial.model, options.economics),
        targeting.build_policy_sections(options)[0],
        targeting.build_budget_section(options),
        targeting.build_access_section(
            options, "Full model", options.rank_allocations()["Full model"], [0, 1]
        ),
    ]


def test_sections_are_invariant_to_outcome_direction(case):
    higher, lower = case(), case(outcome="pain", better="lower")
    for higher_section, lower_section in zip(
        build_sections(higher), build_sections(lower), strict=True
    ):
        common_columns = higher_section.table.columns.drop("ICER", errors="ignore")
        pd.testing.assert_frame_equal(
            higher_section.table[common_columns], lower_section.table[common_columns]
        )
    assert "a fall in pain" in build_sections(lower)[0].notes[0]
    assert higher.options().targeting.rule == lower.options().targeting.rule
    draws_trace = (
        cost_effectiveness.build_uncertainty_section(lower.model, appraise(lower.model))
        .charts[0]
        .figure.data[0]
    )
    assert np.mean(draws_trace.x) == pytest.approx(0.2, abs=0.06)


def test_policy_treats_patients_with_reduced_event_risk(case):
    trial = case(cost=None, **RELAPSE_ROLES)
    options = trial.options()
    treated = options.model_policy.allocation[:, 1]
    assert treated[trial.table.age > 70].all() and not treated[trial.table.age < 40].any()
    row = targeting.build_policy_sections(options)[0].table.set_index("Policy").loc["Full model"]
    assert re.match(r"\d[\d.]* in 100", row["Health gained"])


@pytest.mark.parametrize("roles", [{}, {"outcome": "pain", "better": "lower"}, RELAPSE_ROLES])
def test_exported_draws_reproduce_acceptability(case, roles):
    model = case(**roles).model
    economics = appraise(model, prices={"Drug": 100})
    archive = zipfile.ZipFile(io.BytesIO(build_draws_archive(model, economics)))
    effects, costs = (pd.read_csv(archive.open(name)) for name in ("effects.csv", "costs.csv"))
    assert list(effects) == list(costs) == ["Usual", "Drug"]
    assert f"Kmax = {economics.build_wtp_grid()[-1]:.15g})" in archive.read("README.txt").decode()
    value = economics.value(1)
    assert (effects.Drug - effects.Usual).mean() == pytest.approx(value.health.estimate, abs=0.002)
    wtp = abs(value.cost.estimate / value.health.estimate)
    win_rate = ((wtp * effects - costs).idxmax(axis=1) == "Drug").mean()
    assert win_rate == pytest.approx(economics.acceptability([wtp])[0, 1])


@pytest.mark.parametrize(
    "case_options", [{"arms": 3}, {"cost": None}, {"cost_varies": False}, RELAPSE_ROLES]
)
def test_report_is_self_contained_and_has_no_identifiers(case, case_options):
    trial = case(**case_options)
    report = render_full_report(trial.model, trial.study)
    body = strip_plotly_script(report)
    assert "compliant" not in report.lower()
    assert "NHS-" not in body and "needs the study" not in body
    assert not re.search(r'https?:|src=|href="[^#]|\bnan\b', body)
    assert all(
        expected in body for expected in ("Baseline characteristics", "Full model", "CHEERS 23")
    )
    assert ("Cost-effectiveness plane" in body) == bool(trial.model.setup.cost)


def test_report_claims_no_policy_gain_without_heterogeneity(case):
    trial = case(health_varies=False, cost_varies=False)
    body = strip_plotly_script(render_full_report(trial.model, trial.study))
    assert "not established" in body
    assert not re.search("” gains|simple rule", body, re.IGNORECASE)


def test_report_escapes_user_text(case):
    trial, markup = case(), "</script><img id=x>"
    about = replace(trial.model.setup.about, title=markup, currency=markup, units={"score": markup})
    model = replace_blueprint(
        trial.model, arms=("Usual", markup), setup=replace(trial.model.setup, about=about)
    )
    report = render_full_report(model, trial.study)
    assert "<img id=x" not in report and html.escape(markup) in report


def test_variation_chart_aggregates_patients_into_bins(case):
    trace = targeting.build_variation_section(case().options()).charts[0].figure.data[0]
    assert 5 < len(trace.x) <= len(case().study) / 10


def test_report_command_with_and_without_data(case, tmp_path, capsys):
    trial = case()
    model_path, data_path, output_path = (
        str(tmp_path / name) for name in ("m.ite", "d.csv", "r.html")
    )
    trial.model.save(model_path)
    trial.table.to_csv(data_path, index=False)

    def run_report(*options):
        return main(["report", model_path, "--out", output_path, *options])

    def read_report():
        return strip_plotly_script((tmp_path / "r.html").read_text(encoding="utf-8"))

    assert run_report("--wtp", "7000", "--draws", str(tmp_path / "draws.zip")) == 0
    assert "At $7,000 per" in read_report() and "needs the study's own patients" in read_report()
    assert zipfile.is_zipfile(tmp_path / "draws.zip")
    assert run_report("--data", data_path, "--price", "Drug=250", "--budget", "90000") == 0
    assert "$250 for Drug" in read_report() and "A budget of $90,000" in read_report()
    trial.table[1:].to_csv(data_path, index=False)
    assert run_report("--data", data_path) == 2
    assert "not the data that the model was fitted to" in capsys.readouterr().err
    assert (
        run_report("--draws", model_path)
        == run_report("--draws", output_path)
        == run_report("--budget", "5")
        == 2
    )
    assert "A budget of $90,000" in read_report()
