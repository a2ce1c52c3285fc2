"""Explanations and importance measures over many patients."""

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats
from ite_core._util.parallel import map_in_threads
from ite_core.errors import InputError
from ite_core.explain.batch import AttributionBatch
from ite_core.explain.case import PatientCase, ReferenceSample
from ite_core.explain.quantities import Quantity
from ite_core.prediction.assessment import CANNOT_SAY

COHORT_SIZE = 100
_SAMPLE_COUNT = 500
_CANDIDATES_PER_PATIENT = 10  # for each requested patient
_PERMUTATION_COUNT = 64  # for each covariate


def sample_cases(
    reference: ReferenceSample, codes: Floats, count: int, arm: int, seed: int = 0
) -> list[PatientCase]:
    """Return up to `count` random rows of `codes` whose status on `arm` is not CANNOT_SAY."""
    rows = np.random.default_rng(seed).permutation(len(codes))[: _CANDIDATES_PER_PATIENT * count]
    cases = reference.make_cases(reference.model.schema.decode(codes[rows]))
    if not (
        supported_cases := [case for case in cases if case.statuses[arm - 1] != CANNOT_SAY][:count]
    ):
        raise InputError("The study speaks for none of the patients drawn. Try another arm.")
    return supported_cases


def explain_cases(
    cases: list[PatientCase], quantity: Quantity, method: str
) -> tuple[Floats, pd.DataFrame]:
    """Return the codes and contributions of the cases whose explanation is drawable."""
    explanations = map_in_threads(
        lambda seed: AttributionBatch(cases[seed], method, seed, _SAMPLE_COUNT).explain(quantity),
        range(len(cases)),
    )
    is_drawable = np.array([explanation.is_drawable for explanation in explanations])
    contributions = pd.DataFrame([explanation.contributions for explanation in explanations])
    return np.array([case.patient for case in cases])[is_drawable], contributions[is_drawable]


def compute_importance(contributions: pd.DataFrame) -> pd.Series:
    """Return each covariate's mean absolute contribution, in descending order."""
    return contributions.abs().mean().sort_values(ascending=False, kind="stable")


def rank_by_importance(reference: ReferenceSample) -> list[int]:
    """Return covariate indices in descending order of permutation importance (Breiman 2001).

    The importance is the mean absolute change in an output when the covariate's value is replaced
    by another patient's, normalised over covariates and summed over outputs.
    """
    codes, outputs = reference.codes[:_PERMUTATION_COUNT], reference.outputs[:_PERMUTATION_COUNT]
    is_permuted = np.eye(codes.shape[1], dtype=bool)[:, None]
    permuted_codes = np.where(is_permuted, reference.codes[-_PERMUTATION_COUNT:], codes)
    permuted_outputs = reference.predict(permuted_codes.reshape(-1, codes.shape[1])).reshape(
        -1, *outputs.shape
    )
    is_varying = reference.make_cases(reference.model.schema.decode(codes[:1]))[0].is_varying
    changes = np.abs(permuted_outputs - outputs).mean(axis=1)[:, is_varying]
    proportions = changes / changes.sum(axis=0).clip(np.finfo(float).tiny)
    return np.argsort(-proportions.sum(axis=1), kind="stable").tolist()
