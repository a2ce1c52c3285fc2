"""The thesis's two experiments (its section 4.4.2), with stock LIME in the same run."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from ite_core._util.arrays import Floats
from ite_core.explain.batch import DEFAULT_SAMPLE_COUNT, AttributionBatch
from ite_core.explain.case import CodesFunction, PatientCase, ReferenceSample
from ite_core.explain.cohort import sample_cases
from ite_core.explain.explanation import TOP_COUNT
from ite_core.explain.quantities import Quantity
from ite_core.explain.stock_lime import StockLime

STOCK_LIME = "stock-lime"
SAMPLE_COUNTS = (500, 1000, 1500, 2000, 2500)
PATIENT_COUNT, SEED_COUNT, NEIGHBOUR_COUNT = 10, 20, 20
_MIN_COMPLETE_ROWS, _MAX_COMPLETE_ROWS = 50, 10_000


class Experiments:
    """Experiments on random patients: complete records for stock LIME, else synthetic ones."""

    def __init__(
        self,
        reference: ReferenceSample,
        codes: Floats,
        quantities: Sequence[Quantity],
        patient_count: int = PATIENT_COUNT,
    ) -> None:
        complete_codes = codes[~np.isnan(codes).any(axis=1)][:_MAX_COMPLETE_ROWS]
        self.background_codes = (
            complete_codes if len(complete_codes) >= _MIN_COMPLETE_ROWS else reference.codes
        )
        self.reference, self.quantities = reference, quantities
        self.cases = sample_cases(
            reference, self.background_codes, patient_count, quantities[0].arm
        )
        self.stock_lime = StockLime(reference.model, self.background_codes)

    def measure_stability(
        self, method: str, sample_count: int, seed_count: int = SEED_COUNT
    ) -> Floats:
        """Return each quantity's mean Jaccard index of the top five, over all pairs of seeds."""
        jaccard_indices = []
        for case in self.cases:
            runs = [
                self._run_method(method, case, seed, sample_count) for seed in range(seed_count)
            ]
            for first_run, second_run in combinations(runs, 2):
                jaccard_indices.append(
                    [
                        compute_jaccard_index(first[0], second[0])
                        for first, second in zip(first_run, second_run, strict=True)
                    ]
                )
        return np.mean(jaccard_indices, axis=0)

    def measure_errors(self, method: str, sample_count: int = DEFAULT_SAMPLE_COUNT) -> pd.DataFrame:
        """Return the surrogate's root mean squared error against the model, for each quantity.

        The surrogate is fitted on synthetic samples only, without gap correction.
        """
        model = self.reference.model
        features = model.schema.build_features(self.background_codes)
        weights = [quantity.get_output_weights(model).ravel() for quantity in self.quantities]
        squared_errors = []
        for seed, case in enumerate(self.cases):
            # The nearest row is the patient's own record.
            order = np.linalg.norm(features - case.features, axis=1).argsort(kind="stable")
            codes = self.background_codes[order[: NEIGHBOUR_COUNT + 1]]
            fitted = [
                surrogate(codes)
                for _, surrogate in self._run_method(method, case, seed, sample_count)
            ]
            squared_errors.append((fitted - weights @ self.reference.predict(codes).T) ** 2)
        means = np.mean(squared_errors, axis=0)
        table = {"neighbours": means[:, 1:].mean(axis=1), "patient": means[:, 0]}
        return pd.DataFrame(table, [quantity.name for quantity in self.quantities]) ** 0.5

    def _run_method(
        self, method: str, case: PatientCase, seed: int, sample_count: int
    ) -> list[tuple[list[str], CodesFunction]]:
        if method == STOCK_LIME:
            return [
                self.stock_lime.explain(case, quantity, seed, sample_count)
                for quantity in self.quantities
            ]
        batch = AttributionBatch(case, method, seed, sample_count)
        return [
            (list(batch.explain(quantity).top().index), batch.build_surrogate(quantity))
            for quantity in self.quantities
        ]


def compute_jaccard_index(ranking: Sequence[str], other_ranking: Sequence[str]) -> float:
    first, second = set(ranking[:TOP_COUNT]), set(other_ranking[:TOP_COUNT])
    return len(first & second) / len(first | second) if first or second else 1.0
