import pytest
from streamlit.testing.v1 import AppTest

from ite_dashboard.jobs import worker_pool
from ite_dashboard.session import state


@pytest.fixture(autouse=True)
def _no_idle_worker(monkeypatch):
    """Disable idle workers, which would outlive a test and keep using its workspace."""
    monkeypatch.setattr(worker_pool, "prepare_worker", lambda *preparation: None)


@pytest.fixture
def open_page():
    """A function that runs a page in a new session: `open_page("evidence", context)`."""

    def run_page(name, opened=None):
        app = AppTest.from_string(
            "from ite_dashboard.router import route_request; route_request()", default_timeout=60
        )
        if opened:
            app.session_state["opened"] = opened
        app.switch_page(str(state.get_page_path(name))).run()
        assert not app.exception
        return app

    return run_page
