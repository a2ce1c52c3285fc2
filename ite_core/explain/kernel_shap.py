"""Shapley values from the shap package's KernelExplainer.

Its inputs are coalitions: 1 keeps the patient's value and 0 takes a reference patient's. A
categorical covariate is therefore one player, and a missing value needs no special case.
"""

from collections.abc import Callable
from math import comb

import numpy as np

from ite_core._util.arrays import Floats, Integers
from ite_core.explain.case import Attribution, Attributor, PatientCase, ReferenceSample
from ite_core.explain.neighbours import sample_coalitions

_ROWS_PER_SAMPLE = 4
_MIN_BACKGROUND_ROWS, _MAX_BACKGROUND_ROWS = 16, 64
_SAMPLES_PER_COALITION = 10
_COALITIONS_PER_COVARIATE = 4
_HELD_OUT_PAIR_COUNT = 16
_CONSTRAINT_WEIGHT = 1e4


def run_kernel_shap(case: PatientCase, sample_count: int, rng: np.random.Generator) -> Attributor:
    covariate_count = len(case.patient)
    coalition_count = max(
        sample_count // _SAMPLES_PER_COALITION, _COALITIONS_PER_COVARIATE * covariate_count, 32
    )
    max_rows = min(
        max(_ROWS_PER_SAMPLE * sample_count // coalition_count, _MIN_BACKGROUND_ROWS),
        _MAX_BACKGROUND_ROWS,
    )
    rows, weights = _select_background(case.reference, max_rows)
    background_codes = case.reference.codes[rows]

    def evaluate_coalitions(masks: np.ndarray) -> Floats:
        codes = np.where(masks[:, None] > 0, case.patient, background_codes).reshape(
            -1, covariate_count
        )
        return weights @ case.reference.predict(codes).reshape(
            len(masks), len(background_codes), -1
        )

    # shap rounds values under 1e-10 to zero, so each output is divided by its maximum deviation.
    scales = np.where(case.is_varying, case.max_deviations, 1)
    values = scales * compute_shapley_values(
        lambda masks: evaluate_coalitions(masks) / scales, covariate_count, coalition_count, rng
    )
    # The contrast of a coalition and its complement tests the attributions, not the interactions.
    held_out = sample_coalitions(_HELD_OUT_PAIR_COUNT, covariate_count, rng)
    actual = np.subtract(*np.split(evaluate_coalitions(np.vstack([held_out, ~held_out])), 2)) / 2
    fitted = (held_out - 0.5) @ values
    return lambda output: Attribution(
        values[:, output], actual[:, output], fitted[:, output], np.ones(len(held_out))
    )


def compute_shapley_values(
    value_function: Callable[[Floats], Floats],
    player_count: int,
    coalition_count: int,
    rng: np.random.Generator,
) -> Floats:
    """Return Kernel SHAP values (Lundberg and Lee 2017), of shape (players, outputs).

    They are the weighted regression of `value_function` on the membership of about
    `coalition_count` coalitions, and are exact if that covers all coalitions.
    """
    from shap import KernelExplainer  # slow to import

    grand_coalition = np.ones((1, player_count))
    explainer = KernelExplainer(value_function, np.zeros((1, player_count)))
    # Without l1_reg=False, all but ten covariates would be set to zero.
    if 2**player_count - 2 <= coalition_count:
        return explainer.explain(grand_coalition, nsamples=coalition_count, l1_reg=False)
    # `explain` would sample from NumPy's global generator, which dashboard sessions share. So pass
    # the explainer its coalitions, and call the same steps explicitly.
    masks, weights = _sample_kernel_coalitions(player_count, coalition_count, rng)
    explainer.M, explainer.varyingFeatureGroups = player_count, np.arange(player_count)
    explainer.nsamples, explainer.l1_reg, explainer.fx = (
        len(masks),
        False,
        value_function(grand_coalition)[0],
    )
    explainer.allocate()
    for coalition, weight in zip(masks, weights, strict=True):
        explainer.addsample(grand_coalition, coalition, weight)
    explainer.run()
    return np.column_stack([explainer.solve(1.0, output)[0] for output in range(explainer.D)])


def _sample_kernel_coalitions(
    player_count: int, coalition_count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return sampled coalitions with their complements, and their weights.

    The Shapley kernel gives size s a total weight of 1 / (s (players − s)). Each size gets that
    proportion of the draws, or all of its coalitions if those are fewer.
    """
    sizes = np.arange(1, player_count // 2 + 1)
    kernel_weights = np.where(2 * sizes == player_count, 0.5, 1) / (sizes * (player_count - sizes))
    edges = np.r_[0, kernel_weights.cumsum()] / kernel_weights.sum() * (coalition_count // 2)
    draw_counts = np.diff(np.floor(edges + rng.random())).astype(int)
    masks, weights = [], []
    for size, draw_count, expected_count in zip(
        sizes.tolist(), draw_counts, np.diff(edges), strict=True
    ):
        members: set[tuple[int, ...]] = set()
        while len(members) < min(draw_count, comb(player_count, size)):
            members.add(tuple(sorted(rng.permutation(player_count)[:size].tolist())))
        for coalition in sorted(members):
            masks.append(np.bincount(coalition, minlength=player_count))
            weights.append(max(expected_count, 1) / len(members))
    return np.vstack([masks, 1 - np.array(masks)]), np.tile(weights, 2)


def _select_background(reference: ReferenceSample, max_rows: int) -> tuple[Integers, Floats]:
    """Return the rows and weights of a small background set; each row multiplies the model calls.

    It matches the reference's mean outputs, and approximately the moments of relevant covariates.
    """
    from scipy.optimize import nnls

    outputs, features = (
        _standardise_columns(reference.outputs),
        _standardise_columns(reference.features),
    )
    relevance = np.abs(outputs.T @ features).max(axis=0) / len(outputs)
    moments = np.hstack(
        [outputs, features * relevance, _standardise_columns(features**2) * relevance / 4]
    )
    system = np.vstack(
        [np.full(len(moments), _CONSTRAINT_WEIGHT), _CONSTRAINT_WEIGHT * outputs.T, moments.T]
    )
    right_hand_side = _CONSTRAINT_WEIGHT * np.eye(len(system))[0]
    norms = np.linalg.norm(moments, axis=1) + 1
    rows, weights = np.zeros(0, dtype=int), np.zeros(0)
    for _ in range(3 * max_rows):
        best_row = ((right_hand_side - system[:, rows] @ weights) @ system / norms).argmax()
        rows = np.union1d(rows, best_row)
        weights = nnls(system[:, rows], right_hand_side)[0]
        rows, weights = rows[weights > 0], weights[weights > 0]
        if len(rows) >= max_rows:
            break
    return rows, weights / weights.sum()


def _standardise_columns(columns: Floats) -> Floats:
    centred = columns - columns.mean(axis=0, dtype=float)
    scales = centred.std(axis=0)
    return centred / np.where(scales > 1e-9 * np.abs(columns).max(axis=0), scales, np.inf)
