"""The tab that compares the models fitted to the open study."""

from collections.abc import Iterator

import pandas as pd
import streamlit as st

from ite_core._util.text import capitalise_first
from ite_core.benchmark import model_comparison
from ite_core.datasets.catalogue import STUDY_NAMES
from ite_core.errors import InputError
from ite_core.model import Model
from ite_core.outcomes.target import Target
from ite_core.reporting.charts import comparison
from ite_core.reporting.sections.model_selection import ModelSelection, make_short_names
from ite_core.study.study import Study
from ite_core.workspace.store import Workspace
from ite_dashboard.components.prerequisites import require_model, require_study
from ite_dashboard.components.section import (
    render_conclusion,
    render_figure,
    render_section,
    render_table,
)
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.session import loading, state

_MAX_LISTED_GROUPS = 5


def render_tab() -> None:
    study = require_study()
    origin_model_pairs = _load_comparable_models(study)
    names = make_short_names([model for _, model in origin_model_pairs])
    models = {name: model for name, (_, model) in zip(names, origin_model_pairs, strict=True)}
    origins = {name: origin for name, (origin, _) in zip(names, origin_model_pairs, strict=True)}
    conclusion_container = st.container()
    arm, target = _select_arm_and_target(study)
    held_out_predictions = {
        name: _get_held_out_predictions(model, study) for name, model in models.items()
    }
    comparison_result = model_comparison.compare_models(held_out_predictions, arm, target.index)
    choice = ModelSelection(study, models, comparison_result, arm, target)
    with conclusion_container:
        render_conclusion(choice.build_recommendation_section())
        if len(models) == 1:
            label = "Train another on Models, to compare them here"
            st.page_link(
                state.get_page_path("models"), label=label, icon=":material/arrow_forward:"
            )
    render_section(choice.build_comparison_section(origins))
    if len(models) > 1:
        _render_sign_disagreement(comparison_result, study)
    _render_representation(models, study)


def _select_arm_and_target(study: Study) -> tuple[int, Target]:
    first_column, second_column = st.columns(2)
    targets, arms = study.targets, study.arm_names
    name = first_column.selectbox(
        "Effect on", targets.names, format_func=lambda name: capitalise_first(targets[name].label)
    )
    arm = second_column.selectbox(
        "Arm", range(1, len(arms)), format_func=lambda arm: f"{arms[arm]} against {arms[0]}"
    )
    return arm, targets[name]


def _load_comparable_models(study: Study) -> list[tuple[str, Model]]:
    """Return unique (origin, model) pairs, in an order independent of which model is open."""
    models_by_identity: dict[str, tuple[str, Model]] = {}
    for origin, key in _iter_candidate_models(study):
        try:
            context = loading.open_context(key)
        except InputError as error:
            st.warning(escape_markdown(f"“{origin}” is left out. {error}"))
            continue
        if context.model and context.study and model_comparison.is_comparable(study, context.study):
            models_by_identity.setdefault(context.model.identity, (origin, context.model))
    if open_model := state.get_model() if models_by_identity else require_model():
        origin, _ = models_by_identity.get(open_model.identity, ("A file", open_model))
        models_by_identity[open_model.identity] = f"{origin} (open now)", open_model
    return list(models_by_identity.values())


def _iter_candidate_models(study: Study) -> Iterator[tuple[str, str]]:
    """Yield the name and key of each model that may be fitted to `study`, oldest first."""
    if (key := state.get_context().study_key) in STUDY_NAMES:
        yield "Shipped with the study", key
    for entry in reversed(Workspace().models.entries()):
        if entry.details.get("patients") == len(study):
            yield entry.name, entry.id


def _get_held_out_predictions(model: Model, study: Study) -> model_comparison.HeldOutPredictions:
    analysis = loading.get_study_analysis(model, study)
    with st.spinner("Predicting each patient from the other folds"):
        return model_comparison.HeldOutPredictions(analysis.scores, analysis.held_out_predictions)


def _render_sign_disagreement(
    comparison_result: model_comparison.ModelComparison, study: Study
) -> None:
    st.subheader("Where do they disagree in sign?")
    has_sign_conflict = comparison_result.is_disputed
    if not has_sign_conflict.any():
        st.markdown("Nowhere: the models agree on the direction of the effect for every patient.")
        return
    st.markdown(
        f"For **{has_sign_conflict.sum():,} of {len(has_sign_conflict):,} patients**, one model's "
        "effect is above zero and another's is below. Either may be too close to zero to matter."
    )
    with st.container(key="charts-disagreement"):
        left, right = st.columns(2)
    with left:
        title = "Patients with opposite signs, for each pair"
        st.markdown(f"**{title}**")
        render_figure(
            comparison.plot_disagreement(comparison_result.compute_disagreement()),
            "disagreement",
            title,
        )
    with right:
        st.markdown("**The groups most in dispute**")
        groups = comparison_result.find_disputed_groups(study).head(_MAX_LISTED_GROUPS)
        formatted_groups = groups.assign(
            patients=groups.patients.map("{:,}".format), share=groups.share.map("{:.0%}".format)
        )
        render_table(
            formatted_groups.rename(columns={"share": "in dispute"}).rename(columns=str.capitalize)
        )


def _render_representation(models: dict[str, Model], study: Study) -> None:
    st.subheader("What does a network make of the patients?")
    networks = {
        name: model for name, model in models.items() if model_comparison.has_representation(model)
    }
    if not networks:
        st.caption("Train a network, such as cfmednet, to see a t-SNE map of its representation.")
        return
    name = st.selectbox("Network", networks, index=None, key=state.make_widget_key("network"))
    if name is None:
        return
    embeddings = _compute_tsne_embeddings(networks[name].identity, networks[name], study)
    with st.container(key="charts-maps"):
        for (title, points), column in zip(embeddings.items(), st.columns(2), strict=True):
            with column:
                st.markdown(f"**{title}**")
                render_figure(
                    comparison.plot_embedding(points, study.arm_names), title, f"t-SNE map: {title}"
                )
    st.caption(
        "t-SNE of a sample of patients. Arms that mingle on the right look alike to the network. "
        "That does not make them comparable: overlap is judged on the original covariates."
    )


@st.cache_resource(max_entries=4, show_spinner="Drawing the maps")
def _compute_tsne_embeddings(
    identity: str, _model: Model, _study: Study
) -> dict[str, pd.DataFrame]:
    return model_comparison.compute_embeddings(_model, _model.restore_study(_study), seed=0)
