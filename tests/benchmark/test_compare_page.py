import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pages import get_element_text, get_page_tables, get_page_text, make_context
from streamlit.testing.v1 import AppTest

from ite_core import Study, fit
from ite_core.benchmark.entries import BenchmarkEntry
from ite_core.benchmark.metrics import METRIC_COLUMNS
from ite_core.benchmark.results import ResultRecord, load_records, read_fits
from ite_core.benchmark.runner import BenchmarkRequest, run_benchmarks
from ite_core.datasets.cohort import simulate_cohort
from ite_core.reporting.text.metrics import describe_metric
from ite_core.workspace.store import Workspace
from ite_dashboard.jobs import job_manager
from ite_dashboard.pages.compare import benchmarks, runs
from ite_dashboard.session import loading


def render_widget(name, **session):
    script = f"from ite_dashboard.pages.compare import {name}; {name}.render_tab()"
    app = AppTest.from_string(script, default_timeout=60)
    for key, value in session.items():
        app.session_state[key] = value
    app.run()
    assert not app.exception
    return app


def count_charts(app):
    assert not app.exception
    return len(app.get("plotly_chart"))


def get_table(app, index=0):
    table = get_page_tables(app)[index]
    return table.set_index(table.columns[0])


@pytest.fixture
def results_writer(tmp_path, monkeypatch):
    """A function that writes synthetic errors, one for each replication, as shipped results."""
    monkeypatch.setattr(runs, "SHIPPED_RESULTS", tmp_path / "shipped")

    def write_results(benchmark, entry, errors, target="outcome"):
        record = ResultRecord(runs.SHIPPED_RESULTS, benchmark, entry)
        record.open_results({"settings": {}})
        record.append_rows(
            {"replication": number, "target": target, "root_pehe": error, "seconds": 1.0}
            for number, error in enumerate(errors, 1)
        )

    return write_results


def test_leaderboard_shows_clipped_numeric_values_and_metric_description(results_writer):
    results_writer("thesis", BenchmarkEntry("auto"), [0.5, 9.0])
    results_writer("thesis", BenchmarkEntry("cfmednet"), [120.0])
    app = render_widget("benchmarks")
    table = app.dataframe[0].value.set_index("Estimator")
    assert list(table.select_dtypes(exclude="number")) == ["Verdict"]
    assert table["95% from"]["auto"] == 0
    assert table.Published.dropna().to_dict() == {"cfmednet": 6.25}
    assert table.Verdict["cfmednet"] == "missed by 113.8 so far (1 of 5 run)"
    assert "typical error" in get_page_text(app) and "Lower is better" in get_page_text(app)
    assert "Too few replications were run to compare it with cfmednet" in get_page_text(app)


def test_benchmark_summary_reports_significant_differences(results_writer):
    results_writer("thesis", BenchmarkEntry("auto"), [1.0, 2.0, 3.0])
    results_writer("thesis", BenchmarkEntry("linear"), [1.5, 1.8, 3.0])
    results_writer("thesis", BenchmarkEntry("cfmednet", {"balance": 1e8}), [1.5, 2.5, 3.6])
    assert (
        "auto leads on Thesis cohort: outcome (Root PEHE 2.00). It is clearly ahead of "
        "cfmednet+balance=100000000. It cannot be told from linear."
    ) in get_page_text(render_widget("benchmarks"))


def test_every_metric_has_description():
    assert all(describe_metric(metric) for metric in METRIC_COLUMNS)


def test_methods_table_has_column_for_each_variant(results_writer):
    results_writer("ihdp-a", BenchmarkEntry("cfr-mmd"), [0.3, 0.5] * 50)
    results_writer("ihdp-a", BenchmarkEntry("cfr-mmd", protocol="effect"), [0.2, 0.39] * 50)
    results_writer("ihdp-a", BenchmarkEntry("cfr-mmd", {"preset": "no-term"}), [0.4, 0.6, 0.41])
    app = render_widget("methods")
    table = get_table(app)
    assert table.loc["cfr-mmd"].to_dict() == {
        "Published": "0.40 ± 0.06 (review)",
        "Paper preset": "not run",
        "Our default": "0.400 (0.380 to 0.420)",
        "Tuned": "0.295 (0.276 to 0.314), better",
        "Without its term": "0.470 (0.190 to 0.750), worse, 3 of 100 run",
    }
    assert list(table.loc["linear"]) == ["—", "—", "not run", "—", "—"]
    assert set(get_table(app, 1).index) == set(table.index)


def test_every_view_renders_charts(
    tmp_path, data_directory, tunable_estimator, in_process_executor, monkeypatch
):
    common_options = {"out": tmp_path, "data": data_directory, "replications": "0-2"}
    run_benchmarks(
        BenchmarkRequest(["ihdp-a"], [tunable_estimator], tune="careful", **common_options),
        in_process_executor,
    )
    run_benchmarks(
        BenchmarkRequest(
            ["ihdp-a", "jobs"], [tunable_estimator], grid={"balance": [1]}, **common_options
        ),
        in_process_executor,
    )
    monkeypatch.setattr(runs, "SHIPPED_RESULTS", tmp_path)
    app = render_widget("benchmarks")
    assert list(app.dataframe[0].value.Estimator)[-1] == "constant"
    app.multiselect[0].select("jobs").run()
    app.multiselect(key="estimators").select("shrinking+balance=1").run()
    assert set(app.dataframe[1].value.Estimator) == {"shrinking+balance=1", "constant", "treat-all"}
    app.multiselect(key="estimators").set_value([])
    # Jobs has no true effects, and was not tuned.
    for view, count in zip(benchmarks._VIEWS, [2, 2, 2, 1, 1, 1], strict=True):
        app.session_state["view"] = view
        assert count_charts(app.run()) == count
    app.session_state["view"] = "Leaderboard"
    assert count_charts(app.selectbox(key="metric").select("root_pehe_in").run()) == 1


def test_leaderboard_omits_presets_and_tuning_that_kept_defaults(results_writer):
    tuned = BenchmarkEntry("tarnet", protocol="effect")
    for entry in (BenchmarkEntry("tarnet"), BenchmarkEntry("tarnet", {"preset": "paper"}), tuned):
        results_writer("ihdp-a", entry, [0.3, 0.4])
    ResultRecord(runs.SHIPPED_RESULTS, "ihdp-a", tuned).update_metadata(tuning={"settings": {}})
    assert list(render_widget("benchmarks").dataframe[0].value.Estimator) == ["tarnet"]


def test_own_study_comparison_omits_pehe(monkeypatch):
    study = simulate_cohort(400).study
    linear, constant = fit(study, "linear"), fit(study, "constant")
    Workspace().save_study(study)
    Workspace().save_model(constant, "Saved")
    Workspace().save_model(fit(simulate_cohort(300).study, "constant"), "Another study's")
    predictor_class = type(linear.ensemble.predictors[0])
    monkeypatch.setattr(
        predictor_class, "compute_representation", lambda _, rows: rows[:, :3], raising=False
    )
    app = render_widget("own_study", opened=make_context(linear, study))
    table = get_table(app)
    assert table.From.to_dict() == {"constant": "Saved", "linear": "A file (open now)"}
    assert "RATE" in table and "PEHE" not in get_page_text(app)
    chart_count = count_charts(app)
    assert count_charts(app.selectbox[-1].select_index(0).run()) == chart_count + 2


def test_comparison_includes_shipped_model_after_opening_another():
    trained = fit(loading.read_study("lindner"), "constant")
    key = Workspace().save_model(trained, "A very long name " * 5).id
    app = render_widget("own_study", opened=loading.open_context(key))
    assert get_table(app).From["auto"] == "Shipped with the study"
    assert get_element_text(app.markdown).startswith(
        "**Use auto: no other model is clearly better."
    )
    costs = get_table(app.selectbox[0].select("cost").run())["Differences found"]
    assert all(re.fullmatch(r"−?\$[\d,]+ \(.*\)", cell) for cell in costs)


def test_verdict_selects_correct_model_despite_different_encoding():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(400, 3)), columns=["age", "weight", "score"])
    table["arm"] = rng.integers(2, size=400)
    table["score"] += 2 * table.arm * table.age
    roles = {"treatment": "arm", "comparator": 0, "outcome": "score", "better": "higher"}
    study = Study(table, covariates=["age", "weight"], **roles)
    reordered_model = fit(Study(table, covariates=["weight", "age"], **roles), "linear")
    assert reordered_model.study_digest != study.digest
    Workspace().save_study(study)
    Workspace().save_model(reordered_model, "Reordered")
    app = render_widget("own_study", opened=make_context(fit(study, "constant"), study))
    assert get_table(app).RATE["constant"] == "0 (0 to 0)"
    text = get_page_text(app)
    assert "Use linear: it predicts the effect clearly better" in text
    assert "Clearly worse than linear: constant." in text


def test_run_form_starts_run_in_workspace(monkeypatch, in_process_executor):
    started_jobs = []
    monkeypatch.setattr(
        job_manager, "start_job", lambda *job, **options: started_jobs.append((job[2], options))
    )
    monkeypatch.setattr("ite_core.benchmark.runner.LocalExecutor", lambda: in_process_executor)
    app = render_widget("running")
    for _ in range(2):
        app.text_input(key="numbers").input("3")
        app.button(key="run").click().run()
    (entry,) = Workspace().runs.entries()  # a run with the same name is resumed
    job, options = started_jobs[0]
    assert job(lambda step: None, **options) == 0
    fits = read_fits(load_records("acic-ten", entry.folder).values())
    assert list(zip(fits.label, fits.replication, strict=True)) == [("constant", 3), ("linear", 3)]


def test_run_form_rejects_untunable_estimator_before_creating_run():
    app = render_widget("running")
    app.selectbox(key="settings").select("Tuned for the effect")
    app.button(key="run").click().run()
    assert "nothing to tune in linear" in get_element_text(
        app.error
    ) and "--" not in get_element_text(app.error)
    assert not Workspace().runs.entries()


def test_cancelled_run_shows_status_and_can_be_deleted():
    app = render_widget("running", opened=loading.open_context("lindner"))
    app.selectbox(key="settings").select("Tuned for the effect")
    app.multiselect(key="entrants").select("tarnet")
    try:
        text = get_page_text(app.button(key="run").click().run())
    finally:
        job_manager.cancel_job(job_manager.get_latest_job(runs.JOB_KIND))
    assert "nothing to tune in linear" in text and "**My run**: running" in text
    assert "**My run**: cancelled" in get_page_text(app.run())
    (run,) = Workspace().runs.entries()
    app.button(key=f"delete-{run.id}").click().run()
    assert not Workspace().runs.entries() and "My run" not in get_page_text(app)


def test_interrupted_run_is_labelled_after_job_ends():
    run = Workspace().runs.add("Halted")
    with pytest.raises(KeyboardInterrupt), runs.mark_unfinished(run.folder):
        ResultRecord(run.folder, "thesis", BenchmarkEntry("auto")).open_results({"settings": {}})
        raise KeyboardInterrupt
    app = render_widget("benchmarks", **{runs.LATEST_RUN_KEY: run.folder})
    assert "Halted (stopped early)" in app.selectbox[0].options
    assert "no results yet" in get_page_text(app)
    assert set(
        get_table(render_widget("methods", **{runs.LATEST_RUN_KEY: run.folder}))["Our default"]
    ) == {"not run"}


def test_compare_page_imports_no_training_library():
    script = (
        "import sys;"
        "from ite_dashboard.pages.compare import benchmarks, methods, own_study, running;"
        "assert not {'tensorflow', 'optuna', 'distributed', 'econml'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
