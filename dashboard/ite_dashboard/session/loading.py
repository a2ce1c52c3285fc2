"""Cached loading of bundled and saved studies and models, shared by all sessions.

A *key* is a bundled study's name, or the id of a study or model in the workspace.
"""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import streamlit as st

from ite_core.analysis import StudyAnalysis
from ite_core.datasets.catalogue import BUNDLED_STUDIES, STUDY_NAMES, load_study
from ite_core.datasets.shipped import get_model_path
from ite_core.errors import InputError
from ite_core.model import Model, load
from ite_core.study.setup import DESIGN_ARGUMENTS, Setup
from ite_core.study.study import Study
from ite_core.workspace.collection import Entry
from ite_core.workspace.store import Workspace
from ite_dashboard.session.state import StudyContext

DEFAULT_STUDY_KEY = "simulated"
_MAX_TITLE_LENGTH = 130  # leaves space in a model's name for its estimator, seed and version


def open_context(key: str) -> StudyContext:
    """Open a study with its shipped or newest model, or a model with its study if available."""
    if key in STUDY_NAMES:
        return _attach_study(replace(_load_shipped_model(key), key=key), key)
    workspace = Workspace()
    if any(entry.id == key for entry in workspace.models.entries()):
        return _attach_matching_study(replace(_load_saved_model(key), key=key))
    study = _load_cached_study(workspace.studies.entry(key).id)
    for entry in workspace.models.entries():
        if entry.details.get("study_digest") == study.digest or entry.details.get(
            "patients"
        ) == len(study):
            with suppress(InputError):  # a corrupt model must not prevent opening its study
                context = _attach_study(replace(_load_saved_model(entry.id), key=entry.id), key)
                # The same data under corrected labels or units has the same digest.
                if context.model and context.model.setup.about == study.setup.about:
                    return context
    return StudyContext(study, None, study.digest, key=key, study_key=key)


def list_study_models(study: Study) -> list[Entry]:
    """Return the entries of the saved models fitted to `study`, newest first."""
    entries = Workspace().models.entries()
    return [entry for entry in entries if entry.details.get("study_digest") == study.digest]


def get_example_titles() -> dict[str, str]:
    return {name: example.title for name, example in BUNDLED_STUDIES.items()}


def format_model_name(model: Model) -> str:
    seed = f", seed {model.seed}" if model.seed else ""
    version = f", version {model.card.version}"[:30] if model.card else ""
    return f"{model.setup.about.title[:_MAX_TITLE_LENGTH]}: {model.estimator}{seed}{version}"


def get_study_name(context: StudyContext) -> str:
    """Return the study's unique workspace name if it is saved, or else its title."""
    source = context.model or context.study
    assert source is not None
    saved_names = (
        entry.name for entry in Workspace().studies.entries() if entry.id == context.study_key
    )
    return next(saved_names, source.setup.about.title)


# Keyed by object, since equal identities and digests allow different labels, cards and columns.
@st.cache_resource(
    max_entries=20,
    show_spinner="Predicting each patient from the other folds",
    hash_funcs={Model: id, Study: id},
)
def get_study_analysis(model: Model, study: Study) -> StudyAnalysis:
    analysis = StudyAnalysis(model, study)
    _ = analysis.scores  # computed here, while the spinner is displayed
    return analysis


def clear_cache() -> None:
    """Clear the resource cache, so that deleted studies and models are also freed from memory."""
    st.cache_resource.clear()


def _attach_matching_study(context: StudyContext) -> StudyContext:
    """Attach a study with the model's data, preferring one whose `About` equals the model's."""
    matches = []
    for key in _iter_candidate_study_keys(context):
        with suppress(InputError):  # corrupt, or a different study of the same size
            matches.append(_attach_study(context, key))
            if context.model and context.model.setup.about == _load_cached_study(key).setup.about:
                return matches[-1]
    return matches[0] if matches else context


def _iter_candidate_study_keys(context: StudyContext) -> Iterator[str]:
    """Yield the keys of the studies whose patient count equals the model's."""
    assert context.model is not None
    patient_count = context.model.evidence.averages.patients
    yield from (
        entry.id
        for entry in Workspace().studies.entries()
        if entry.details.get("patients") == patient_count
    )
    for name in STUDY_NAMES:
        if (
            model := _load_shipped_model(name).model
        ) and model.evidence.averages.patients == patient_count:
            yield name


def _attach_study(context: StudyContext, study_key: str) -> StudyContext:
    """Attach the study `study_key`, or raise InputError if the model was fitted to another.

    The digest may differ because of covariate order or another release's parsing, so matching
    column roles are also accepted.
    """
    model, study = context.model, _load_cached_study(study_key)
    assert model is not None
    if study.digest != model.study_digest and _get_column_roles(study.setup) != _get_column_roles(
        model.setup
    ):
        raise InputError("This model was fitted to another study.")
    return replace(context, study=model.restore_study(study), study_key=study_key)


def _get_column_roles(setup: Setup) -> tuple[object, ...]:
    return (
        setup.treatment,
        setup.comparator,
        setup.outcomes,
        setup.cost,
        setup.cluster,
        setup.randomised,
        set(setup.covariates),
        *(getattr(setup, name) for name in DESIGN_ARGUMENTS),
    )


def read_model(path: Path, is_locked: bool = False) -> StudyContext:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot open {path}: {error.strerror}.") from None
    return StudyContext(None, load(content), hashlib.sha256(content).hexdigest(), is_locked)


def read_study(key: str) -> Study:
    return load_study(key) if key in STUDY_NAMES else Workspace().open_study(key)


# Workspace entries are immutable and their ids are never reused, so an id is a safe cache key.
@st.cache_resource(max_entries=4, show_spinner=False)
def _load_cached_study(key: str) -> Study:
    return read_study(key)


@st.cache_resource(max_entries=20, show_spinner=False)
def _load_saved_model(model_id: str) -> StudyContext:
    return read_model(Workspace().get_model_path(model_id))


@st.cache_resource(max_entries=len(STUDY_NAMES), show_spinner=False)
def _load_shipped_model(name: str) -> StudyContext:
    return read_model(get_model_path(name))
