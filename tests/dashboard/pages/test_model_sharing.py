from dataclasses import replace

from cohorts import make_cohort
from pages import find_widget, get_element_text

from ite_core import Study, fit
from ite_core.tables.preparing import Keep
from ite_core.workspace.store import Workspace
from ite_dashboard.session import loading


def test_rare_label_is_shown_before_download_and_lock(open_page):
    base = make_cohort(300).study()
    table = base.source.assign(history=["haemophilia"] + ["none"] * 299)
    setup = replace(base.setup, steps=(Keep("history", excluding=["haemophilia"]),))
    entry = Workspace().save_model(fit(Study.from_setup(table, setup), "constant"), "Shared")
    app = open_page("models", loading.open_context(entry.id))
    for name in ("This model", "Lock for clinicians"):
        assert "haemophilia" in get_element_text(find_widget(app.tabs, name).markdown)
