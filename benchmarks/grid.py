"""Time every feature through the API, the command line and the dashboard, at six study sizes."""

import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import browser_timing
import numpy as np
import pandas as pd
from timing import (
    run_in_subprocess,
    simulate_timing_cohort,
    time_call,
    time_command,
    time_fit_command,
)

from ite_core import Model, Study, fit, load, read_table
from ite_core.analysis import StudyAnalysis
from ite_core.benchmark.peers import PEERS
from ite_core.decision.population.economics import appraise
from ite_core.decision.study_results import compute_study_results
from ite_core.explain.case import ReferenceSample
from ite_core.explain.quantities import Quantity
from ite_core.explain.stock_lime import StockLime
from ite_core.reporting.sections.study import build_study_report
from ite_core.reporting.writers.html import render_html
from ite_core.study.check import check_study
from ite_core.workspace.store import Workspace

SIZES = list(product((500, 5000, 50_000), (10, 200)))
PEER = "causalml-x"  # the fastest of the three
TABS = {
    "Population": ("Policies", "Budget", "Access"),
    "Explain": ("Across the cohort", "Samples"),
    "Compare": ("Benchmarks",),
}
# Maps each ite_core metric to the peer metric that is the denominator of its ratio.
PEER_METRICS = {
    "API fit": "Peer: fit",
    "Root PEHE, outcome": "Peer: root PEHE, outcome",
    "Root PEHE, cost": "Peer: root PEHE, cost",
    "API read_table": "Peer: pandas.read_csv",
    "API explain": "Peer: stock LIME",
    "ite predict": "Peer: Python, pandas.read_csv",
}


def render_full_report(model: Model, study: Study) -> str:
    economics = appraise(model)
    results = compute_study_results(StudyAnalysis(model, study), economics)
    return render_html(build_study_report(model, economics, results))


def benchmark_grid(directory: Path) -> pd.DataFrame:
    """Times are in seconds. Fits and commands run in a new process."""
    columns = {}
    for size in SIZES:
        name = "{:,} by {}".format(*size)
        print(f"Timing {name}", file=sys.stderr, flush=True)
        columns[name] = _measure_size(size, Path(tempfile.mkdtemp(dir=directory)))
    table = pd.DataFrame(columns)
    for metric, peer_metric in PEER_METRICS.items():
        if peer_metric in table.index:
            table.loc[f"{metric}, times the peer's"] = table.loc[metric] / table.loc[peer_metric]
    return table


def _measure_size(size: tuple[int, int], directory: Path) -> dict[str, float]:
    study, data_path, model_path = (
        simulate_timing_cohort(*size).study,
        directory / "data.csv",
        directory / "model.ite",
    )
    study.table.to_csv(data_path, index=False)
    results = run_in_subprocess(fit_and_predict, size, "auto")
    if PEERS[PEER].is_installed:
        peer_results = run_in_subprocess(fit_and_predict, size, PEER)
        results |= {PEER_METRICS[name]: value for name, value in peer_results.items()}
    results |= _time_commands(study, data_path, model_path)
    return (
        results
        | _time_api_calls(study, data_path, load(model_path))
        | _time_pages(study, data_path, directory / "workspace")
    )


def fit_and_predict(size: tuple[int, int], estimator: str) -> dict[str, float]:
    """Return the time to fit and predict 1,000 new patients, and the root PEHE of each target."""
    study, test_cohort = (
        simulate_timing_cohort(*size).study,
        simulate_timing_cohort(1000, size[1], seed=1),
    )
    start = time.perf_counter()
    if estimator in PEERS:
        predicted = PEERS[estimator].predict(study, test_cohort.study.table, 0)
    else:
        predicted = fit(study, estimator).predict(test_cohort.study.table, raw=True)
    seconds = time.perf_counter() - start
    errors = predicted[["outcome_effect", "cost_effect"]] - np.diff(test_cohort.truth, axis=1)[:, 0]
    outcome, cost = (errors**2).mean() ** 0.5
    return {"API fit": seconds, "Root PEHE, outcome": outcome, "Root PEHE, cost": cost}


def time_csv_read(data_path: Path) -> float:
    return time_command(
        "python", "-c", "import pandas, sys; pandas.read_csv(sys.argv[1])", data_path
    )


def _time_commands(study: Study, data_path: Path, model_path: Path) -> dict[str, float]:
    report_path = data_path.with_name("report.html")
    return {
        "ite fit": time_fit_command(study, data_path, model_path),
        "ite summary": time_command("ite", "summary", model_path),
        "ite predict": time_command("ite", "predict", model_path, data_path),
        "ite explain": time_command("ite", "explain", model_path, data_path, "--row", 1),
        "ite report": time_command(
            "ite", "report", model_path, "--data", data_path, "--out", report_path
        ),
        "Peer: Python, pandas.read_csv": time_csv_read(data_path),
    }


def _time_api_calls(study: Study, data_path: Path, model: Model) -> dict[str, float]:
    """Return the duration of each API call's second run, when caches are warm."""
    patient = study.table.iloc[:1]
    stock, case = StockLime(model, study.codes), ReferenceSample(model, True).make_cases(patient)[0]
    calls = {
        "API read_table": lambda: read_table(data_path),
        "Peer: pandas.read_csv": lambda: pd.read_csv(data_path),
        "API Study and data check": lambda: check_study(Study.from_setup(study.table, study.setup)),
        "API save and load": lambda: load(model.to_bytes()),
        "API predict, everyone": lambda: model.predict(study.table, 1000),
        "API explain": lambda: model.explain(patient, raw=True),
        "Peer: stock LIME": lambda: stock.explain(case, Quantity(), 0, 1500),
        "API report": lambda: render_full_report(model, study),
    }
    return {name: [time_call(call) for _ in range(2)][1] for name, call in calls.items()}


def _time_pages(study: Study, data_path: Path, workspace: Path) -> dict[str, float]:
    """Time the first use of each page. Compare reuses the held-out predictions of Policies."""
    study_id = Workspace(workspace).save_study(study).id
    with browser_timing.run_dashboard(workspace) as server:
        page = server.open_tab(f"/models?open={study_id}", "h1")
        results = {"Page: train": browser_timing.time_training(page)}
        page.get_by_role("tab", name="Score new patients").click()
        results["Page: score everyone"] = browser_timing.upload_file(
            page, data_path, "Download all"
        )
        results["Page: Patient"] = browser_timing.open_page(page, "Patient")
        slider_times = [
            browser_timing.time_slider_move(page, move_index, browser_timing.RESULTS_SELECTOR)
            for move_index in range(6)
        ]
        results["Page: slider"] = float(np.median(slider_times))
        next_patient_times = [browser_timing.time_next_patient(page) for _ in range(3)]
        results["Page: another patient"] = float(np.median(next_patient_times))
        for name in browser_timing.PAGES:
            results[f"Page: {name}"] = browser_timing.open_page(page, name)
            for tab in TABS.get(name, ()):
                results[f"Page: {name}, {tab}"] = browser_timing.open_tab(page, tab)
        browser_timing.open_page(page, "Data")
        results["Page: upload a study"] = browser_timing.upload_file(
            page, data_path, "Still to give"
        )
    return results
