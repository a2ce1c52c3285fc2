from dataclasses import replace

import numpy as np
import pytest
from cohorts import make_cohort
from pages import find_widget, get_element_text

from ite_core import fit
from ite_core.study.setup import About
from ite_core.workspace.store import Workspace
from ite_dashboard.jobs import job_manager
from ite_dashboard.jobs.training import train_estimators
from ite_dashboard.session import loading

COHORT = make_cohort(300)


@pytest.fixture(scope="module")
def model():
    return fit(COHORT.study(cost="cost", id="id"), "linear")


def test_uploaded_model_is_saved_and_matches_only_its_study(model, open_page):
    workspace = Workspace()
    workspace.save_study(make_cohort(300, seed=1).study(cost="cost", id="id"))
    app = open_page("models")
    find_widget(app.file_uploader, "Or upload").upload("theirs.ite", model.to_bytes()).run()
    (entry,) = workspace.models.entries()
    context = app.session_state["opened"]
    assert (entry.name, context.model.identity, context.study) == (
        "Untitled study: linear",
        model.identity,
        None,
    )
    assert "To train, open a study" in get_element_text(app.info)

    workspace.save_study(COHORT.study(cost="cost", id="id"))
    assert loading.open_context(entry.id).study.digest == model.study_digest


def test_study_opens_with_model_only_if_about_matches(model):
    workspace = Workspace()
    workspace.save_model(model, "Fitted")
    same_entry = workspace.save_study(COHORT.study(cost="cost", id="id"))
    euro_entry = workspace.save_study(COHORT.study(cost="cost", id="id", about=About(currency="€")))
    assert loading.open_context(same_entry.id).model.identity == model.identity
    assert loading.open_context(euro_entry.id).model is None


def test_open_study_ignores_corrupt_model(model):
    workspace = Workspace()
    study = workspace.save_study(COHORT.study(cost="cost", id="id"))
    workspace.get_model_path(workspace.save_model(model, "Fitted").id).write_bytes(b"")
    context = loading.open_context(study.id)
    assert (len(context.study), context.model) == (300, None)


def test_truncated_model_upload_is_rejected_and_not_saved(model, open_page):
    app = open_page("models")
    find_widget(app.file_uploader, "Or upload").upload("cut.ite", model.to_bytes()[:-200]).run()
    assert "damaged or cut short" in get_element_text(app.error)
    assert Workspace().models.entries() == []


def test_deleting_open_model_keeps_study_open(model, open_page):
    workspace = Workspace()
    study = workspace.save_study(COHORT.study(cost="cost", id="id"))
    app = open_page("models", loading.open_context(workspace.save_model(model, "Mine").id))
    find_widget(app.button, "Delete for good").click().run()
    context = app.session_state["opened"]
    assert (context.key, context.model, workspace.models.entries()) == (study.id, None, [])


def test_lock_requires_card_fields_and_keeps_original_model(model, open_page):
    app = open_page("models", loading.open_context(Workspace().save_model(model, "Mine").id))
    find_widget(app.text_input, "The clinical question").set_value("Start the drug?")
    find_widget(app.button, "Lock and save").click().run()
    assert "eligibility" in get_element_text(app.error)
    find_widget(app.text_area, "Who is").set_value("Adults")
    find_widget(app.text_area, "Harms").set_value("Bleeding")
    find_widget(app.number_input, "Threshold").set_value(500.0)
    find_widget(app.button, "Lock and save").click().run()
    card = app.session_state["opened"].model.card
    assert (card.question, card.harms, card.wtp) == ("Start the drug?", "Bleeding", 500)
    assert [entry.details["locked"] for entry in Workspace().models.entries()] == [True, False]


def test_relock_keeps_review_date_and_requires_new_version(model, card, open_page):
    app = open_page(
        "models", loading.open_context(Workspace().save_model(model.lock(card), "Mine").id)
    )
    find_widget(app.text_area, "Harms").set_value("Falls")
    assert "a new version" in get_element_text(
        find_widget(app.button, "Lock and save").click().run().error
    )
    find_widget(app.text_input, "Version").set_value("3")
    find_widget(app.number_input, "Threshold").set_value(-5.0)
    assert "from 0 up" in get_element_text(
        find_widget(app.button, "Lock and save").click().run().error
    )
    find_widget(app.number_input, "Threshold").set_value(5.0)
    find_widget(app.button, "Lock and save").click().run()
    locked_card = app.session_state["opened"].model.card
    assert (locked_card.version, locked_card.review_date) == ("3", card.review_date)
    assert locked_card.identity != card.identity


def test_scoring_matches_columns_by_name_and_flags_outlier(model, open_page):
    app = open_page("models", replace(loading.open_context("simulated"), study=None, model=model))
    patients = COHORT.table.head(6).iloc[:, ::-1].copy()
    patients.loc[2, "age"] = 900
    find_widget(app.file_uploader, "New").upload(
        "new.csv", patients.to_csv(index=False).encode()
    ).run()
    predictions = next(frame.value for frame in app.dataframe if "status" in frame.value)
    np.testing.assert_allclose(predictions.outcome_effect, model.predict(patients).outcome_effect)
    assert predictions.status[2] == "cannot say"

    content = patients.drop(columns="stage").to_csv(index=False).encode()
    find_widget(app.file_uploader, "New").set_value(("short.csv", content, "text/csv")).run()
    assert "no column 'stage'" in get_element_text(app.error)


def test_url_of_deleted_entry_shows_error(open_page):
    app = open_page("models")
    del app.session_state["opened"]
    app.query_params["open"] = "0" * 32
    assert "no longer in the workspace" in get_element_text(app.run().error)
    assert "Simulated" in get_element_text(app.markdown)


def test_model_matches_study_regardless_of_covariate_order(model):
    workspace = Workspace()
    model_entry = workspace.save_model(model, "Fitted")
    reordered = COHORT.study(cost="cost", id="id", covariates=model.setup.covariates[::-1])
    study = workspace.save_study(reordered)
    for context in map(loading.open_context, (model_entry.id, study.id)):
        assert (context.key, context.study_key) == (model_entry.id, study.id)
        assert context.study.schema.names == model.schema.names
    other = workspace.save_study(COHORT.study(id="id", better="lower"))
    assert loading.open_context(other.id).model is None


def test_model_prefers_study_with_matching_title(model):
    workspace = Workspace()
    older = workspace.save_study(COHORT.study(cost="cost", id="id"))
    workspace.save_study(COHORT.study(cost="cost", id="id", about=About("Newer")))
    assert loading.open_context(workspace.save_model(model, "Fitted").id).study_key == older.id


def test_studies_with_same_title_get_unique_names():
    entries = [
        Workspace().save_study(COHORT.study(better=direction)) for direction in ("lower", "higher")
    ]
    names = [loading.get_study_name(loading.open_context(entry.id)) for entry in entries]
    assert names == ["Untitled study", "Untitled study (2)"]


def test_cancelled_training_lists_saved_models(model, open_page):
    study = Workspace().save_study(COHORT.study(cost="cost", id="id"))
    context = loading.open_context(study.id)
    job_manager.start_job(
        job_manager.TRAINING_KIND,
        "Training",
        train_estimators,
        study_key=study.id,
        estimators=["auto"],
        seed=0,
    )
    assert "is being trained" in get_element_text(open_page("evidence", context).info)
    Workspace().save_model(model, "The first of two")
    job_manager.cancel_job(job_manager.get_latest_job(job_manager.TRAINING_KIND))
    app = open_page("models", context)
    assert "cancelled" in get_element_text(app.info)
    assert "That run saved “The first of two”" in get_element_text(app.markdown)
