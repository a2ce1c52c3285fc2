"""Preloading of the first page's dependencies during browser start-up, and of SHAP afterwards."""

import gc
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module

import psutil

from ite_core._util.startup import defer_garbage_collection
from ite_core.errors import InputError

_SHAP_IMPORT_LOCK = threading.Lock()
_POLL_INTERVAL, _MAX_IDLE_CPU_PERCENT = 0.7, 3  # seconds, and percent of one core; set by hand
_MODULES = (
    "router",
    "components.patient_entry",
    "pages.patient.results",
)


@defer_garbage_collection()
def preload_dependencies(*loaders: Callable[[], object]) -> None:
    from ite_core.reporting.charts.training import plot_loss_curves

    for module in _MODULES:
        import_module(f"ite_dashboard.{module}")
    plot_loss_curves({"": [0.0]}).to_json()  # Plotly builds its validators for the first figure
    for load in loaders:
        load()
    # Streamlit collects garbage after every run. Freezing excludes the imported modules from it.
    gc.freeze()


def open_default_study() -> None:
    from ite_dashboard.session import loading

    with suppress(InputError):  # the page raises the same error, and displays it
        loading.open_context(loading.DEFAULT_STUDY_KEY)


@cache
def preload_shap() -> None:
    """Import SHAP, which takes over a second, in a background thread once the process is idle."""

    def import_when_idle() -> None:
        while psutil.Process().cpu_percent(interval=_POLL_INTERVAL) > _MAX_IDLE_CPU_PERCENT:
            pass  # importing during user activity would double the time of each rerun
        with _SHAP_IMPORT_LOCK, defer_garbage_collection():
            import_module("shap")
            gc.freeze()

    threading.Thread(target=import_when_idle, daemon=True).start()


def wait_for_shap() -> None:
    """Block until any SHAP import finishes, so that no page sees a partly initialised module."""
    with _SHAP_IMPORT_LOCK:
        pass
