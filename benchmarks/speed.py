"""Time each feature through the API, the command line and the page. Run it on an idle machine."""

import argparse
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import browser_timing
import numpy as np
import pandas as pd
from grid import benchmark_grid
from playwright.sync_api import Page
from speed_summary import benchmark_latency, benchmark_million_patients, benchmark_peers
from timing import (
    make_acic_study,
    run_in_subprocess,
    simulate_timing_cohort,
    time_cold_fit,
    time_command,
)

from ite_core import Study
from ite_core.datasets import shipped
from ite_core.datasets.catalogue import load_study
from ite_core.datasets.cohort import simulate_cohort


def simulate_study(patient_count: int, covariate_count: int) -> Study:
    return simulate_timing_cohort(patient_count, covariate_count).study


def benchmark_fits(directory: Path) -> pd.DataFrame:
    """From a new process, imports and compilation included."""
    rows = {
        "cfmednet, thesis's cohort": run_in_subprocess(
            time_cold_fit, partial(load_study, "thesis"), "cfmednet"
        ),
        "auto, ACIC, two targets": run_in_subprocess(time_cold_fit, partial(make_acic_study, True)),
    }
    for size in ((5000, 30), (50_000, 30), (5000, 200), (50_000, 200), (1_000_000, 30)):
        rows["auto, {:,} by {}".format(*size)] = run_in_subprocess(
            time_cold_fit, partial(simulate_study, *size)
        )
    return pd.DataFrame(rows, index=["seconds", "gigabytes"]).T


def benchmark_bundled_study(directory: Path) -> pd.DataFrame:
    """Seconds or megabytes, for the default bundled study."""
    simulate_cohort(100_000, seed=1).study.table.to_csv(directory / "new.csv", index=False)
    model_path = shipped.get_model_path("simulated")
    results = {
        "ite --help": min(time_command("ite", "--help") for _ in range(3)),
        "ite predict, 100,000": time_command("ite", "predict", model_path, directory / "new.csv"),
    }
    with browser_timing.run_dashboard(directory / "workspace") as server:
        page = server.open_tab()
        results["Launch to a drawn Patient page"] = time.perf_counter() - server.start_time
        results["Slider, 95th percentile"] = _compute_p95(
            [browser_timing.time_slider_move(page, index) for index in range(60)]
        )
        edit_times = [
            browser_timing.time_field_edit(page, "Kidney function", 40 + 7 * index % 50)
            for index in range(60)
        ]
        results["Edit of a value, 95th percentile"] = _compute_p95(edit_times)
        next_patient_times = []
        for patient in range(1, 201):
            next_patient_times.append(
                browser_timing.time_next_patient(page, browser_timing.EXPLANATION_SELECTOR)
            )
            if patient in (20, 200):
                results[f"Megabytes after {patient} patients"] = server.memory_megabytes
        results["Another patient, median"] = float(np.median(next_patient_times))
        results["Another patient, 95th percentile"] = _compute_p95(next_patient_times)
        results |= {
            f"{name} page": browser_timing.open_page(page, name) for name in browser_timing.PAGES
        }
        results["Megabytes after every page"] = server.memory_megabytes
        tabs = [server.open_tab() for _ in range(10)]
        for name, concurrency in (("in turn", 1), ("all at once", 10)):
            slider_times = _time_sliders_during_training(page, tabs, concurrency)
            results[f"Slider, training, 10 tabs {name}, 95th percentile"] = _compute_p95(
                slider_times
            )
    return pd.DataFrame({"measured": results})


def _time_sliders_during_training(
    models_page: Page, tabs: list[Page], concurrency: int
) -> list[float]:
    """Return slider latencies during training, with `concurrency` tabs moving at a time."""
    models_page.get_by_role("button", name="Train", exact=True).click()
    cancel_button, slider_times = models_page.get_by_role("button", name="Cancel"), []
    cancel_button.wait_for()
    while cancel_button.count():
        move_index, first_tab_index = divmod(len(slider_times), len(tabs))
        slider_times += browser_timing.time_concurrent_slider_moves(
            tabs[first_tab_index : first_tab_index + concurrency], move_index
        )
    return slider_times


def _compute_p95(seconds: list[float]) -> float:
    return float(np.quantile(seconds, 0.95))


def main() -> None:
    sections = {
        "peers": benchmark_peers,
        "waits": benchmark_latency,
        "million": benchmark_million_patients,
        "bundled": benchmark_bundled_study,
        "fits": benchmark_fits,
        "grid": benchmark_grid,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=sections, nargs="+")
    selected_names = parser.parse_args().only
    for name in selected_names or sections:
        with tempfile.TemporaryDirectory() as directory:
            table = sections[name](Path(directory))
        print(f"{name}: {sections[name].__doc__}\n{table.round(3).to_string()}\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
