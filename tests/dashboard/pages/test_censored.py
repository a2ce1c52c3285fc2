from dataclasses import replace

import pytest
from pages import find_widget, get_element_text

from ite_core import Outcome
from ite_core.datasets.censored import simulate_censored
from ite_core.study.setup import About
from ite_core.study.setup_file import dump_setup
from ite_core.workspace.store import Workspace

COHORT = simulate_censored(500)
SAVE_LABEL = "That is right: save the study"


@pytest.fixture
def app_with_upload(open_page):
    content = COHORT.table.to_csv(index=False).encode()
    return open_page("data").file_uploader[0].upload("trial.csv", content).run()


def load_saved_study():
    (entry,) = Workspace().studies.entries()
    return Workspace().open_study(entry.id)


def test_setup_file_fills_censoring_inputs(app_with_upload):
    death = Outcome("status", "lower", "death", 2.5, time="years", horizon=2, competing=["relapse"])
    study = COHORT.make_study(measure="life_years", discount=0.035, better="higher", others=[death])
    find_widget(app_with_upload.file_uploader, "Set-up").upload(
        "a.json", dump_setup(study.setup).encode()
    ).run()
    find_widget(app_with_upload.checkbox, "Each of these").check().run()
    assert "“death” rules it out. The other patients are censored." in get_element_text(
        app_with_upload.markdown
    )
    find_widget(app_with_upload.button, SAVE_LABEL).click().run()
    assert load_saved_study().targets == study.targets


def test_setup_form_requires_competing_events_answer(app_with_upload):
    find_widget(app_with_upload.selectbox, "Outcome").set_value("status").run()
    find_widget(app_with_upload.radio, "Was every").set_value(False).run()
    find_widget(app_with_upload.multiselect, "Events to count").set_value(["relapse"]).run()
    assert "which events compete" in get_element_text(app_with_upload.info)
    find_widget(app_with_upload.checkbox, "None competes").check().run()
    assert "which events compete" not in get_element_text(app_with_upload.info)


def test_censored_time_as_outcome_blocks_save_until_vouched(app_with_upload):
    find_widget(app_with_upload.selectbox, "Treatment").set_value("arm")
    find_widget(app_with_upload.selectbox, "Outcome").set_value("years").run()
    find_widget(app_with_upload.selectbox, "Comparator").set_value("Usual care")
    find_widget(app_with_upload.radio, "Were the arms").set_value(False)
    find_widget(app_with_upload.radio, "Which is better").set_value("higher")
    find_widget(app_with_upload.radio, "Was every").set_value(True)
    find_widget(app_with_upload.multiselect, "Covariates").set_value(["age", "stage"]).run()
    find_widget(app_with_upload.checkbox, "Each of these").check().run()
    assert "marks as censored" in get_element_text(app_with_upload.error)
    assert SAVE_LABEL not in [button.label for button in app_with_upload.button]
    find_widget(app_with_upload.button, "Nobody was censored").click().run()
    find_widget(app_with_upload.button, SAVE_LABEL).click().run()
    assert load_saved_study().setup.vouched == ("years",)


def test_setup_form_preserves_other_outcome_label_and_unit(app_with_upload):
    about = About(labels={"marker": "Days in hospital"}, units={"marker": "days"})
    study = COHORT.make_study(others=[Outcome("marker", "lower")], covariates=["age"], about=about)
    find_widget(app_with_upload.file_uploader, "Set-up").upload(
        "a.json", dump_setup(study.setup).encode()
    ).run()
    [radio for radio in app_with_upload.radio if radio.label.startswith("Was every")][-1].set_value(
        True
    )
    find_widget(app_with_upload.checkbox, "Each of these").check().run()
    find_widget(app_with_upload.button, SAVE_LABEL).click().run()
    other = load_saved_study().targets["marker"]
    assert (other.label, other.unit) == ("Days in hospital", "days")


def test_cost_with_censored_outcome_requires_fatal_answer(app_with_upload):
    setup = replace(COHORT.make_study(cost="cost").setup, fatal=None)
    find_widget(app_with_upload.file_uploader, "Set-up").upload(
        "a.json", dump_setup(setup).encode()
    ).run()
    find_widget(app_with_upload.checkbox, "Each of these").check().run()
    assert "whether the event is death" in get_element_text(app_with_upload.info)
    find_widget(app_with_upload.radio, "Are the event and every").set_value(False).run()
    assert "add death as another outcome" in get_element_text(app_with_upload.error)
    find_widget(app_with_upload.button, "Vouch for").click().run()
    find_widget(app_with_upload.button, SAVE_LABEL).click().run()
    assert (load_saved_study().setup.fatal, load_saved_study().setup.vouched) == (False, ("cost",))
