"""The Explain page's tabs. Each takes a `Wording`, and `is_raw` for unshrunk predictions."""

import numpy as np
import pandas as pd
import streamlit as st

from ite_core._util.arrays import Floats
from ite_core._util.text import count_decimal_places
from ite_core.explain import experiments as explanation_experiments
from ite_core.explain.batch import COMPARED_METHODS, DEFAULT_SAMPLE_COUNT
from ite_core.explain.case import ReferenceSample
from ite_core.explain.cohort import COHORT_SIZE, compute_importance, explain_cases, sample_cases
from ite_core.explain.neighbours import sample_from_components
from ite_core.explain.quantities import Quantity
from ite_core.reporting.aid.factors import render_factors
from ite_core.reporting.charts import explanations as charts
from ite_core.reporting.text import patient as wording
from ite_core.reporting.text.explanations import (
    METHOD_NAMES,
    ExplanationFormatter,
    describe_agreement,
)
from ite_dashboard.components import session_inputs
from ite_dashboard.components.patient_entry import describe_missing_input, render_record_selector
from ite_dashboard.components.prediction_cache import (
    PatientPredictionCache,
    get_influence_order,
    get_prediction_cache,
    get_reference,
)
from ite_dashboard.components.prerequisites import require_model
from ite_dashboard.components.section import render_figure, render_table
from ite_dashboard.components.text import escape_markdown
from ite_dashboard.session import state

_WIDTH = 240
_SCATTER_POINT_COUNT = 500
_MAX_CAPTION_VALUES = 12
_EXPERIMENT_METHODS = ("gmm-lime", explanation_experiments.STOCK_LIME, "gmm-lime-thesis")


def select_option[Choice](label: str, options: dict[Choice, str], name: str) -> Choice:
    """Render a selectbox and return the selection. `options` maps each choice to its label."""
    return st.selectbox(
        label, list(options), 0, options.__getitem__, state.make_widget_key(name), width=_WIDTH
    )


def render_methods_tab(phrasing: ExplanationFormatter, is_raw: bool) -> None:
    if not (cache := _select_patient()):
        return
    explanations = [cache.explain(phrasing.quantity, method, is_raw) for method in COMPARED_METHODS]
    primary = next((candidate for candidate in explanations if candidate.faithful), explanations[0])
    decimals = None if is_raw else phrasing.compute_patient_page_decimals(cache.result)
    st.markdown(
        escape_markdown(" ".join([phrasing.describe_prediction(primary, decimals), *primary.notes]))
    )
    if not primary.is_answerable:
        return
    st.markdown(f"**{escape_markdown(describe_agreement(phrasing.model, explanations))}**")
    max_contribution = max(explanation.contributions.abs().max() for explanation in explanations)
    with st.container(key="charts-methods"):
        columns = st.columns(len(COMPARED_METHODS), gap="medium")
        for column, explanation in zip(columns, explanations, strict=True):
            column.subheader(METHOD_NAMES[explanation.method], anchor=False)
            column.caption(escape_markdown(phrasing.describe_fidelity(explanation)))
            if explanation.is_drawable:
                column.html(render_factors(phrasing, explanation, max_contribution))
            else:
                column.info("No chart: this method does not fit the model here.")


def render_cohort_tab(phrasing: ExplanationFormatter, is_raw: bool) -> None:
    has_study = state.get_study() is not None
    method = select_option(
        "Method", {name: METHOD_NAMES[name] for name in COMPARED_METHODS}, "cohort-method"
    )
    codes, contributions = _compute_cohort_contributions(
        state.get_digest(), has_study, phrasing.quantity, is_raw, method
    )
    if contributions.empty:
        st.info("Nothing personal was found to drive this figure, or no explanation of it fits.")
        return
    sample_description = "patients of the study" if has_study else "invented patients"
    st.caption(
        escape_markdown(
            f"{METHOD_NAMES[method]}'s account of {phrasing.subject}, for {len(codes)} "
            f"{sample_description}, drawn at random. Those for whom the study cannot speak, or the "
            "method does not fit, are left out."
        )
    )
    importances = compute_importance(contributions)
    with st.container(key="charts-cohort"):
        left, right = st.columns(2)
    with left:
        st.subheader("Importance", anchor=False)
        render_figure(
            charts.plot_importance(phrasing, importances),
            "importance",
            "Each covariate's mean contribution.",
        )
    with right:
        st.subheader("Dependence", anchor=False)
        index = _select_covariate(
            "Covariate",
            [
                phrasing.model.schema.names.index(covariate_name)
                for covariate_name in importances.index
            ],
        )
        covariate, covariate_contributions = (
            phrasing.model.schema.covariates[index],
            contributions.to_numpy()[:, index],
        )
        chart = charts.plot_dependence(
            phrasing, covariate, codes[:, index], covariate_contributions
        )
        render_figure(chart, "dependence", "Each patient's contribution against their value.")


def render_samples_tab(phrasing: ExplanationFormatter, is_raw: bool) -> None:
    if not (cache := _select_patient()):
        return
    case, covariates = cache.build_case(is_raw), phrasing.model.schema.covariates
    mixture, study, rng = phrasing.model.mixture, state.get_study(), np.random.default_rng(0)
    indices = mixture.rank_by_covariance()
    with st.container(horizontal=True):
        pair = [
            _select_covariate("Across", indices),
            _select_covariate("Up", indices[1:] + indices[:1]),
        ]
    observed_codes = (
        None if study is None else rng.choice(study.codes, _SCATTER_POINT_COUNT)[:, pair]
    )
    samples_by_name = {
        "Random samples": mixture.sample_independent(_SCATTER_POINT_COUNT, rng),
        "Mixture samples": sample_from_components(case, _SCATTER_POINT_COUNT, rng),
    }
    with st.container(key="charts-samples"):
        for column, (name, sampled_codes) in zip(
            st.columns(2), samples_by_name.items(), strict=True
        ):
            x_covariate, y_covariate = (covariates[index] for index in pair)
            with column:
                st.subheader(name, anchor=False)
                render_figure(
                    charts.plot_samples(
                        x_covariate,
                        y_covariate,
                        sampled_codes[:, pair],
                        observed_codes,
                        case.patient[pair],
                    ),
                    name,
                    name,
                )
    st.caption(
        "LIME draws each covariate regardless of the others. GMM-LIME draws from a mixture fitted "
        f"to the study (components: {len(mixture.weights)}), favouring those that this patient "
        "belongs to. Both then put back some of the patient's own values."
    )


def render_experiments_tab(phrasing: ExplanationFormatter, is_raw: bool) -> None:
    st.markdown(
        "**Stability** is how often different seeds give the same five factors, for "
        f"{explanation_experiments.PATIENT_COUNT} patients. **Local error** is how far each "
        "surrogate lies from the model, at the patient and at the "
        f"{explanation_experiments.NEIGHBOUR_COUNT} nearest people that it never saw."
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        seed_count = st.selectbox(
            "Seeds", (5, explanation_experiments.SEED_COUNT), key="explain-seeds", width=_WIDTH
        )
        is_clicked = st.button("Run the experiments", type="primary", key="explain-run")
    results = st.session_state.setdefault("explain-results", {})
    cache_key = (state.get_digest(), phrasing.quantity, is_raw, seed_count)
    if is_clicked:
        results[cache_key] = _run_experiments(phrasing, is_raw, seed_count)
    if cache_key not in results:
        return
    jaccard_indices, errors = results[cache_key]
    with st.container(key="charts-experiments"):
        left, right = st.columns(2)
    with left:
        st.subheader("Stability", anchor=False)
        render_figure(
            charts.plot_stability(jaccard_indices),
            "stability",
            "The Jaccard index by number of samples.",
        )
    with right:
        st.subheader("Local error", anchor=False)
        render_table(errors.reset_index(names="Method"))
        st.caption(f"Root mean squared error, at {DEFAULT_SAMPLE_COUNT:,} samples.")


def _run_experiments(
    phrasing: ExplanationFormatter, is_raw: bool, seed_count: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    reference_sample = get_reference(state.get_digest(), is_raw)
    runner = explanation_experiments.Experiments(
        reference_sample, _get_cohort_codes(reference_sample), [phrasing.quantity]
    )
    jaccard_indices, progress_bar = (
        pd.DataFrame(np.nan, explanation_experiments.SAMPLE_COUNTS, [*_EXPERIMENT_METHODS, "shap"]),
        st.progress(0.0),
    )
    for completed_count, (sample_count, method) in enumerate(jaccard_indices.stack().index):
        progress_bar.progress(
            completed_count / jaccard_indices.size,
            f"{METHOD_NAMES[method]}, {sample_count:,} samples",
        )
        jaccard_indices.loc[sample_count, method] = runner.measure_stability(
            method, sample_count, seed_count
        )[0]
    errors = pd.DataFrame(
        {METHOD_NAMES[name]: runner.measure_errors(name).iloc[0] for name in _EXPERIMENT_METHODS}
    )
    progress_bar.empty()
    decimals = count_decimal_places(errors.max(axis=None) * phrasing.scale, 4)
    errors = errors.map(lambda error: phrasing.format_with_unit(error, decimals))
    return jaccard_indices, errors.set_axis(["At the neighbours", "At the patient"]).T


def _select_patient() -> PatientPredictionCache | None:
    """Render the record selector, and return the session patient's cache, or None if incomplete."""
    inputs = session_inputs.get_inputs()
    if session_inputs.has_records():
        render_record_selector(inputs)
    if describe_missing_input(inputs):
        st.info("This explains the patient on the Patient page. Enter one there.")
        st.page_link(
            state.get_page_path("patient"), label="Go to Patient", icon=":material/arrow_forward:"
        )
        return None
    cache = get_prediction_cache(inputs)
    result, order = cache.result, get_influence_order(inputs.digest)
    values = [
        ": ".join(wording.list_inputs(result)[index]) for index in order[:_MAX_CAPTION_VALUES]
    ]
    patient_label = f"Record {result.observed.identifier}" if result.observed else "As entered"
    st.caption(
        escape_markdown(
            f"{patient_label}. "
            f"{'; '.join(values)}{'; and more' if order[_MAX_CAPTION_VALUES:] else ''}."
        )
    )
    return cache


def _select_covariate(label: str, indices: list[int]) -> int:
    covariates = require_model().schema.covariates
    options = {index: covariates[index].label for index in indices}
    return select_option(label, options, f"explain-{label}-{indices[0]}")


def _get_cohort_codes(reference_sample: ReferenceSample) -> Floats:
    study = state.get_study()
    return reference_sample.codes if study is None else study.codes


@st.cache_data(max_entries=16, show_spinner="Explaining each patient")
def _compute_cohort_contributions(
    digest: str, has_study: bool, target: Quantity, is_raw: bool, method: str
) -> tuple[Floats, pd.DataFrame]:
    reference_sample = get_reference(digest, is_raw)
    return explain_cases(
        sample_cases(
            reference_sample, _get_cohort_codes(reference_sample), COHORT_SIZE, target.arm
        ),
        target,
        method,
    )
