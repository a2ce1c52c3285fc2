"""Synthetic neighbours of a patient, and their kernel weights."""

from dataclasses import dataclass

import numpy as np

from ite_core._util.arrays import Floats
from ite_core.explain.case import Attribution, PatientCase
from ite_core.explain.terms import Surrogate

_MIN_HELD_OUT_ROWS, _MAX_HELD_OUT_ROWS = 100, 300


def compute_component_probabilities(case: PatientCase) -> Floats:
    """Return the patient's component probabilities, with components reweighted to equal size."""
    mixture = case.model.mixture
    probabilities = mixture.predict_membership(case.patient) / mixture.weights
    return probabilities / probabilities.sum()


def sample_from_components(case: PatientCase, count: int, rng: np.random.Generator) -> Floats:
    """Sample from the patient's mixture components, as the thesis does."""
    return case.model.mixture.sample_codes(count, compute_component_probabilities(case), rng)


def sample_blended(case: PatientCase, count: int, rng: np.random.Generator) -> Floats:
    """Sample from the mixture, keeping a random fraction of the patient's values in each row.

    Half of the samples come from the whole mixture. A contribution compares the patient with the
    baseline, so the surrogate must be accurate over the whole region between them.
    """
    mixture = case.model.mixture
    sampled_codes = mixture.sample_codes(
        count, (compute_component_probabilities(case) + mixture.weights) / 2, rng
    )
    return _mix_with_patient(case, sampled_codes, rng)


def sample_independent(case: PatientCase, count: int, rng: np.random.Generator) -> Floats:
    """Sample as LIME does: the patient, with some values redrawn from independent marginals."""
    return _mix_with_patient(case, case.model.mixture.sample_independent(count, rng), rng)


def _mix_with_patient(case: PatientCase, sampled_codes: Floats, rng: np.random.Generator) -> Floats:
    return np.where(
        sample_coalitions(len(sampled_codes), len(case.patient), rng), case.patient, sampled_codes
    )


def sample_coalitions(count: int, covariate_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return boolean masks of the patient's values that each row keeps, of uniform size."""
    return rng.random((count, covariate_count)) < rng.random((count, 1))


@dataclass(frozen=True)
class Neighbours:
    codes: Floats
    features: Floats
    outputs: Floats
    distances: Floats

    @classmethod
    def from_codes(cls, case: PatientCase, codes: Floats) -> Neighbours:
        features = case.model.schema.build_features(codes)
        distances = np.linalg.norm(features - case.features, axis=1).astype(float)
        return cls(codes, features, case.reference.predict(codes), distances)

    @classmethod
    def sample_held_out(
        cls, case: PatientCase, sample_count: int, rng: np.random.Generator
    ) -> Neighbours:
        """Sample held-out neighbours for fidelity, from the same distribution for every method."""
        count = min(max(sample_count // 5, _MIN_HELD_OUT_ROWS), _MAX_HELD_OUT_ROWS)
        return cls.from_codes(case, sample_blended(case, count, rng))

    @property
    def weights(self) -> Floats:
        """Gaussian kernel weights; the bandwidth is the median of the non-zero distances."""
        nonzero_distances = self.distances[self.distances > 0]
        return np.exp(-((self.distances / np.median(nonzero_distances)) ** 2) / 2)

    def evaluate_surrogate(self, output: int, surrogate: Surrogate) -> Attribution:
        actual, fitted = self.outputs[:, output], surrogate(self.codes)
        return Attribution(
            surrogate.compute_contributions(), actual, fitted, self.weights, surrogate
        )
