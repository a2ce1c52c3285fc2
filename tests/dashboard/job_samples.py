"""Job functions that a worker process imports in tests."""

import os
import time
from unittest.mock import patch

from ite_core._util.progress import ProgressUpdate

PREPARED_PIDS = []


def block_indefinitely(progress):
    progress(ProgressUpdate("Waiting", 0.25, {"held out": [3.0, 2.0]}))
    time.sleep(300)


def raise_value_error(progress, name):
    return float(name)


def report_to_locked_file(progress):
    """Report progress while the status file cannot be replaced, as on Windows during a read."""
    with patch("pathlib.Path.replace", side_effect=PermissionError(13, "Access is denied")):
        progress(ProgressUpdate("Fitting", 0.5))
    return "fitted"


def record_pid():
    PREPARED_PIDS.append(os.getpid())


def get_recorded_pids(progress):
    return PREPARED_PIDS
