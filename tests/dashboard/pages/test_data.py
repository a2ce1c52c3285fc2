import io

import pandas as pd
import pytest
from cohorts import make_cohort
from pages import find_widget, get_element_text

from ite_core.study.setup import About
from ite_core.study.setup_file import dump_setup
from ite_core.workspace.store import Workspace

TABLE = make_cohort(240).table.assign(
    died=lambda table: (table.score < 0.5).map({True: "Yes", False: "No"}),
    echo=lambda table: table.score * 2,
    coded=lambda table: table.score.mask(table.index < 8, 999),
    site=lambda table: table.index % 4,
)
COVARIATES = ["age", "pressure", "sex", "stage"]
SAVE_LABEL = "That is right: save the study"


@pytest.fixture
def app_with_upload(open_page):
    app = open_page("data")
    return app.file_uploader[0].upload("clinic.csv", TABLE.to_csv(index=False).encode()).run()


def fill_setup_form(app, outcome="score", covariates=COVARIATES):
    find_widget(app.selectbox, "Treatment").set_value("arm")
    find_widget(app.selectbox, "Outcome").set_value(outcome).run()
    find_widget(app.selectbox, "Comparator").set_value("Usual care")
    find_widget(app.radio, "Were the arms").set_value(False)
    find_widget(app.radio, "Which is better").set_value("higher")
    find_widget(app.radio, "Was every").set_value(True)
    find_widget(app.multiselect, "Covariates").set_value(covariates).run()
    find_widget(app.checkbox, "Each of these").check().run()
    assert not app.exception


def test_comparator_event_and_direction_have_no_default(app_with_upload):
    find_widget(app_with_upload.selectbox, "Treatment").set_value("arm")
    find_widget(app_with_upload.selectbox, "Outcome").set_value("died").run()
    for label in ("Comparator", "Event"):
        assert find_widget(app_with_upload.selectbox, label).value is None
    assert [radio.value for radio in app_with_upload.radio] == [None, None, None, "all"]
    assert SAVE_LABEL not in [button.label for button in app_with_upload.button]
    assert "Simulated cohort" not in get_element_text(app_with_upload.markdown)


def test_saved_study_matches_summary_and_can_be_deleted(app_with_upload):
    fill_setup_form(app_with_upload)
    assert "Compare “Drug” with “Usual care”. A higher “score”" in get_element_text(
        app_with_upload.markdown
    )
    find_widget(app_with_upload.button, SAVE_LABEL).click().run()
    (entry,) = Workspace().studies.entries()
    assert Workspace().open_study(entry.id).digest == make_cohort(240).study().digest
    assert app_with_upload.session_state["opened"].model is None
    assert app_with_upload.query_params["open"] in (entry.id, [entry.id])

    find_widget(app_with_upload.button, "Delete for good").click().run()
    assert not app_with_upload.exception
    assert Workspace().studies.entries() == []
    assert app_with_upload.session_state["opened"].key == "simulated"


def test_changed_answer_resets_dependent_answers(app_with_upload):
    fill_setup_form(app_with_upload)
    find_widget(app_with_upload.multiselect, "Covariates").select("site").run()
    assert not find_widget(app_with_upload.checkbox, "Each of these").value
    find_widget(app_with_upload.selectbox, "Outcome").set_value("died").run()
    assert find_widget(app_with_upload.radio, "Which is better").value is None


def test_leaking_covariate_blocks_save_until_vouched(app_with_upload):
    fill_setup_form(app_with_upload, covariates=["age", "echo"])
    assert "'echo'" in get_element_text(app_with_upload.warning)
    assert find_widget(app_with_upload.button, SAVE_LABEL).disabled
    find_widget(app_with_upload.checkbox, "Keep").check().run()
    find_widget(app_with_upload.button, SAVE_LABEL).click().run()
    assert app_with_upload.session_state["opened"].study.setup.vouched == ("echo",)


@pytest.mark.parametrize(
    ("button_label", "missing_count"), [("It means unknown", 8), ("It is a real", 0)]
)
def test_suspected_missing_code_in_outcome_requires_confirmation(
    app_with_upload, button_label, missing_count
):
    fill_setup_form(app_with_upload, outcome="coded")
    assert SAVE_LABEL not in [button.label for button in app_with_upload.button]
    find_widget(app_with_upload.button, button_label).click().run()
    find_widget(app_with_upload.button, SAVE_LABEL).click().run()
    assert pd.isna(app_with_upload.session_state["opened"].study.values).sum() == missing_count


def test_missing_codes_can_be_set_for_any_column(app_with_upload):
    fill_setup_form(app_with_upload)
    find_widget(app_with_upload.selectbox, "A column with codes").set_value("stage").run()
    find_widget(app_with_upload.text_input, "Codes for unknown in stage").set_value(
        "III, n/k"
    ).run()
    find_widget(app_with_upload.button, SAVE_LABEL).click().run()
    assert app_with_upload.session_state["opened"].study.setup.missing == {"stage": ("III", "n/k")}


def test_continuous_treatment_is_rejected(app_with_upload):
    find_widget(app_with_upload.selectbox, "Treatment").set_value("pressure").run()
    assert "like a dose" in get_element_text(app_with_upload.error)


def test_setup_file_round_trips_through_form(open_page):
    trial = make_cohort(240, confounding=0)
    about = About("Clinic", units={"score": "points"}, currency="£", reference_price=300.0)
    setup = trial.study(
        cost="cost", id="id", allocation=0.4, types={"stage": "category"}, about=about
    ).setup
    uploaded = open_page("data")
    uploaded.file_uploader[0].upload("trial.csv", trial.table.to_csv(index=False).encode()).run()
    uploaded.file_uploader[0].upload("setup.json", dump_setup(setup).encode()).run()
    find_widget(uploaded.radio, "Was every").set_value(True)
    find_widget(uploaded.checkbox, "Each of these").check().run()
    find_widget(uploaded.button, SAVE_LABEL).click().run()
    assert uploaded.session_state["opened"].study.setup == setup


def test_workbook_upload_reads_selected_sheet(open_page):
    with pd.ExcelWriter(workbook := io.BytesIO()) as writer:
        TABLE.to_excel(writer, sheet_name="2023", index=False)
        TABLE.head(50).to_excel(writer, sheet_name="2024", index=False)
    app = open_page("data").file_uploader[0].upload("years.xlsx", workbook.getvalue()).run()
    find_widget(app.selectbox, "Sheet").set_value("2024").run()
    assert len(app.session_state["draft"].table) == 50


def test_unreadable_upload_keeps_open_study_visible(open_page):
    app = open_page("data").file_uploader[0].upload("notes.xlsx", b"not a workbook").run()
    assert "damaged" in get_element_text(app.error)
    assert "Data check" in get_element_text(app.subheader)


def test_corrupt_study_shows_error_and_can_be_deleted(open_page):
    entry = Workspace().save_study(make_cohort(240).study())
    (entry.folder / "table.parquet").write_bytes(b"")
    app = open_page("data")
    find_widget(app.selectbox, "Open a study").set_value(entry.id).run()
    assert "damaged" in get_element_text(app.error)
    find_widget(app.button, "Delete for good").click().run()
    assert Workspace().studies.entries() == []


def test_sessions_have_independent_study_and_draft(app_with_upload, open_page):
    other_app = open_page("data")
    find_widget(other_app.selectbox, "Open a study").set_value("indomethacin").run()
    assert "draft" not in other_app.session_state
    assert "Randomised" in get_element_text(other_app.markdown)
    assert app_with_upload.run().session_state["opened"].key == "simulated"
