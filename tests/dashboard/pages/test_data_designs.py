from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pages import find_widget
from registries import simulate_registry

from ite_core.study.setup import build_setup
from ite_core.study.setup_file import dump_setup


@pytest.fixture
def upload_with_setup(open_page):
    def upload(table, setup):
        app = open_page("data")
        app.file_uploader[0].upload("registry.csv", table.to_csv(index=False).encode()).run()
        app.file_uploader[0].upload("setup.json", dump_setup(setup).encode()).run()
        if not setup.time:
            find_widget(app.radio, "Was every").set_value(True)
        return find_widget(app.checkbox, "Each of these").check().run()

    return upload


def save_study(app):
    find_widget(app.button, "That is right").click().run()
    return app.session_state["opened"].study


def test_saved_design_is_expanded_and_saved_unchanged(upload_with_setup):
    table, roles, arguments = simulate_registry("sample_weight", "treated")
    app = upload_with_setup(table, build_setup(**roles, **arguments))
    assert find_widget(app.expander, "Other designs").proto.expanded
    setup = save_study(app).setup
    assert (setup.sample_weight, setup.population) == ("people", "treated")


def test_entry_remedy_keeps_other_answers(upload_with_setup):
    table, roles, _ = simulate_registry("entry")
    setup = build_setup(**roles)
    app = upload_with_setup(table, setup)
    assert not find_widget(app.expander, "Other designs").proto.expanded
    find_widget(app.button, "Use “joined” as the time of entry").click().run()
    assert find_widget(app.expander, "Other designs").proto.expanded
    saved_setup = save_study(app).setup
    assert saved_setup == replace(setup, entry="joined", about=saved_setup.about)


def test_start_stop_remedy_adds_step(upload_with_setup):
    patients, roles, _ = simulate_registry("landmark")
    patients = patients.drop(columns="wait").assign(patient=np.arange(len(patients)))
    split_time = (patients.years / 2).round(4)
    table = pd.concat(
        [patients.assign(start=0.0, years=split_time, died=0), patients.assign(start=split_time)]
    )
    app = upload_with_setup(table, build_setup(**roles, cluster="patient"))
    find_widget(app.button, "Add the step").click().run()
    assert len(save_study(app)) == len(patients)
