import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from ite_core import Study, fit
from ite_core.datasets.catalogue import load_study
from ite_core.datasets.shipped import load_model
from ite_core.explain.batch import COMPARED_METHODS, METHODS
from ite_core.explain.case import ReferenceSample
from ite_core.explain.experiments import STOCK_LIME, Experiments, compute_jaccard_index
from ite_core.explain.explanation import find_disputed_covariates
from ite_core.explain.kernel_shap import compute_shapley_values
from ite_core.explain.quantities import Quantity
from ite_core.explain.selection import select_forward

PRESSURE, SEX, STAGE, VISITS = 1, 2, 3, 4


def compute_interaction_effect(codes):
    curve = np.tanh((codes[:, PRESSURE] - 130) / 20)
    return curve * (1 + (codes[:, STAGE] == 2)) - 0.3 * codes[:, VISITS]


@pytest.mark.parametrize("method", COMPARED_METHODS)
@pytest.mark.parametrize("pressure", [105, 150])
def test_contribution_scales_with_distance_from_mean(model, patient, method, pressure):
    top = model.explain(patient | {"pressure": pressure}, method=method).top(1)
    assert top["pressure"] == pytest.approx((pressure - 130) / 15, abs=0.2)


@pytest.mark.parametrize("method", ["gmm-lime", "shap"])
def test_contributions_match_enumerated_shapley_values(model, patient, stub_model_factory, method):
    stub_model, _ = stub_model_factory(model, compute_interaction_effect)
    patient_codes = model.schema.encode(pd.DataFrame([patient])).codes[0]
    exact = np.zeros(5)
    for order in permutations([PRESSURE, STAGE, VISITS]):
        codes = ReferenceSample(model).codes.copy()
        for index in order:
            before = compute_interaction_effect(codes).mean()
            codes[:, index] = patient_codes[index]
            exact[index] += (compute_interaction_effect(codes).mean() - before) / 6
    explanation = stub_model.explain(patient, method=method)
    assert explanation.contributions.to_numpy() == pytest.approx(exact, abs=0.05)
    assert explanation.is_drawable


@pytest.mark.parametrize("method", COMPARED_METHODS)
def test_contributions_recover_25_linear_coefficients(method, stub_model_factory):
    rng = np.random.default_rng(0)
    covariates = pd.DataFrame(rng.normal(size=(400, 25))).add_prefix("x")
    table = covariates.assign(arm=rng.integers(2, size=400), y=rng.normal(size=400))
    roles = {"treatment": "arm", "comparator": 0, "outcome": "y", "better": "higher"}
    model = fit(Study(table, covariates=list(covariates), randomised=True, **roles), "constant")
    slopes = np.linspace(0.5, 2, 25) * (-1) ** np.arange(25)
    stub_model, _ = stub_model_factory(model, lambda codes: codes @ slopes)
    contributions = stub_model.explain(
        pd.Series(1.0, covariates.columns), method=method
    ).contributions
    assert contributions.to_numpy() == pytest.approx(
        slopes * (1 - covariates.mean().to_numpy()), rel=0.12
    )


@pytest.mark.parametrize("method", METHODS)
def test_model_receives_only_valid_codes(model, study, patient, stub_model_factory, method):
    stub_model, received_codes = stub_model_factory(model, compute_interaction_effect)
    stub_model.explain(patient, method=method)
    rows = np.vstack(received_codes)
    assert len(rows) > 500
    assert (rows >= np.nanmin(study.codes, axis=0)).all()
    assert (rows <= np.nanmax(study.codes, axis=0)).all()
    assert (rows[:, SEX:] == rows[:, SEX:].round()).all()


@pytest.mark.parametrize("method", COMPARED_METHODS)
def test_missing_value_receives_contribution(model, patient, stub_model_factory, method):
    stub_model, _ = stub_model_factory(model, lambda codes: 2.0 * np.isnan(codes[:, 0]))
    explanation = stub_model.explain(patient | {"age": None}, method=method)
    assert explanation.top(1)["age"] == pytest.approx(2, abs=0.05)
    assert explanation.labels["age"] == "age: unknown"


def test_linear_surrogate_is_not_drawable_near_threshold(model, patient, stub_model_factory):
    stub_model, _ = stub_model_factory(model, lambda codes: 1.0 * (codes[:, PRESSURE] > 130))
    near_threshold = patient | {"pressure": 130.1}
    assert not stub_model.explain(near_threshold, method="gmm-lime-thesis").is_drawable
    explanation = stub_model.explain(near_threshold)
    assert explanation.is_drawable
    assert explanation.top(1)["pressure"] == pytest.approx(0.5, abs=0.05)


# With five covariates SHAP enumerates all coalitions, so it is exact even for this model.
@pytest.mark.parametrize("method", ["gmm-lime", "lime", "gmm-lime-thesis"])
def test_noise_model_has_low_fidelity_and_is_not_drawable(
    model, patient, stub_model_factory, method
):
    stub_model, _ = stub_model_factory(model, lambda codes: np.sin(1e3 * codes.sum(axis=1)))
    explanation = stub_model.explain(patient, method=method)
    assert explanation.fidelity < 0.6 and not explanation.is_drawable


def test_find_disputed_covariates_detects_sign_reversal(model, patient, stub_model_factory):
    explanations = [model.explain(patient, method=method) for method in COMPARED_METHODS]
    assert find_disputed_covariates(explanations) == []
    reversed_model, _ = stub_model_factory(model, lambda codes: -codes[:, PRESSURE] / 15)
    assert find_disputed_covariates([*explanations, reversed_model.explain(patient)]) == [
        "pressure"
    ]


@pytest.mark.parametrize("method", METHODS)
def test_explain_is_deterministic_across_threads(method):
    model = load_model("simulated")  # enough covariates that SHAP must sample coalitions
    first, second = (
        row for _, row in model.schema.decode(ReferenceSample(model).codes[:2]).iterrows()
    )
    global_rng_state = np.random.get_bit_generator().state["state"]

    def compute_contributions(patient, seed=0):
        return model.explain(patient, method=method, seed=seed, samples=300).contributions

    expected = compute_contributions(first)
    with ThreadPoolExecutor(2) as executor:
        assert all(
            result.equals(expected)
            for result in list(
                executor.map(compute_contributions, [first, second, first, second, first])
            )[::2]
        )
    assert not compute_contributions(first, seed=1).equals(expected)
    np.testing.assert_equal(np.random.get_bit_generator().state["state"], global_rng_state)


@pytest.mark.parametrize(
    ("player_count", "coalition_count"), [(1, 32), (5, 32), (9, 100), (40, 160)]
)
def test_kernel_shap_is_exact_for_pairwise_interactions(player_count, coalition_count):
    rng = np.random.default_rng(0)
    pairs = rng.normal(size=(2, player_count, player_count))
    shap_values = compute_shapley_values(
        lambda masks: np.einsum("ci,oij,cj->co", masks, pairs, masks),
        player_count,
        coalition_count,
        rng,
    )
    np.testing.assert_allclose(shap_values.T, (pairs.sum(1) + pairs.sum(2)) / 2, atol=1e-8)


def test_select_forward_matches_weighted_least_squares():
    rng = np.random.default_rng(0)
    columns, weights = rng.normal(size=(500, 12)), rng.random(500)
    values = 3 + columns[:, [7, 2]] @ [2, -1] + rng.normal(0, 0.1, 500)
    (linear_fit,) = select_forward(columns, values[:, None], weights, np.zeros(12), 2)
    design, sqrt_weights = np.column_stack([columns[:, [7, 2]], np.ones(500)]), np.sqrt(weights)
    expected = np.linalg.lstsq(design * sqrt_weights[:, None], values * sqrt_weights)[0]
    assert linear_fit.selected.tolist() == [7, 2]
    assert [*linear_fit.slopes, linear_fit.intercept] == pytest.approx(expected)


def test_gmm_lime_has_higher_stability_and_lower_error_than_stock_lime():
    reference = ReferenceSample(load_model("simulated"))
    experiments = Experiments(
        reference, load_study("simulated").codes, [Quantity()], patient_count=4
    )
    gmm_lime_stability, stock_stability = (
        experiments.measure_stability(method, 1000, seed_count=3)[0]
        for method in ("gmm-lime", STOCK_LIME)
    )
    assert gmm_lime_stability > max(stock_stability, 0.85)
    assert (
        experiments.measure_errors("gmm-lime") < experiments.measure_errors(STOCK_LIME) / 2
    ).all(axis=None)
    assert compute_jaccard_index(list("abcdef"), list("abcxyd")) == 3 / 7


def test_explain_imports_neither_tensorflow_nor_matplotlib(model, patient, tmp_path):
    model.save(tmp_path / "model.ite")
    script = f"""
import sys, ite_core
for method in {COMPARED_METHODS}:
    assert "matplotlib" not in sys.modules  # until shap, which comes last, imports it
    ite_core.load(sys.argv[1]).explain({patient}, method=method)
sys.exit("tensorflow" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "model.ite"], check=True)
