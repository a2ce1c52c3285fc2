import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression

from ite_core.numerics.stepwise import StepwiseRegression, compute_gram


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 5), min_size=1, max_size=12))
def test_sweep_sequence_matches_least_squares(toggles):
    design, responses = np.split(np.random.default_rng(0).normal(size=(8, 40)), [6])
    regression = StepwiseRegression(compute_gram(design, responses), 6, 1e-6)
    for column in toggles:
        regression.sweep_column(column)
    selected_design = design[regression.is_selected].T
    expected = np.linalg.lstsq(selected_design, responses.T)[0]
    np.testing.assert_allclose(
        regression.get_coefficients(regression.is_selected), expected, atol=1e-9
    )
    np.testing.assert_allclose(
        regression.residual_sums_of_squares,
        ((responses.T - selected_design @ expected) ** 2).sum(axis=0),
    )


def test_forward_selection_matches_scikit_learn():
    rng = np.random.default_rng(0)
    design, values = rng.normal(size=(7, 7)) @ rng.normal(size=(7, 40)), rng.normal(size=40)
    regression = StepwiseRegression(compute_gram(design, values[None]), 7, 1e-6)
    rows = np.arange(40)
    selector = SequentialFeatureSelector(
        LinearRegression(fit_intercept=False), n_features_to_select=3, cv=[(rows, rows)]
    ).fit(design.T, values)
    assert sorted(regression.add_columns(0.0, 3)) == selector.get_support(indices=True).tolist()


def test_forward_selection_skips_collinear_and_zero_columns():
    column, values = np.random.default_rng(0).normal(size=(2, 40))
    gram = compute_gram(np.array([0 * column, column, column]), values[None])
    assert StepwiseRegression(gram, 3, 1e-6).add_columns(0.0, 3) == [1]
