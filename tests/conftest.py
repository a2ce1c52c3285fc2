import os

import pytest

pytest_plugins = [
    "fixtures.clinic",
    "fixtures.economics",
    "fixtures.models",
    "fixtures.patients",
    "fixtures.tables",
]

# Tests run in parallel with one thread each. Libraries read these variables on first import.
for name in (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
):
    os.environ[name] = "1"


@pytest.fixture(scope="session", autouse=True)
def _shared_workspace(tmp_path_factory):
    """Isolate module- and session-scoped fixtures from the user's real workspace."""
    os.environ["ITE_WORKSPACE"] = str(tmp_path_factory.mktemp("workspace"))


@pytest.fixture(autouse=True)
def _isolated_workspace(_shared_workspace, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ITE_WORKSPACE", str(tmp_path_factory.mktemp("workspace")))
