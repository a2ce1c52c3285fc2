"""LIME, fitted by the lime package on samples that are valid patients.

The package's tabular sampler generates fractional counts, fails on a missing value and, because it
discretises into quartiles, cannot fit even a linear function. `stock_lime` runs it unmodified.
"""

import numpy as np

from ite_core._util.arrays import Floats
from ite_core.explain.case import Attribution, Attributor, PatientCase
from ite_core.explain.neighbours import Neighbours, sample_independent
from ite_core.explain.selection import LinearFit
from ite_core.explain.terms import Surrogate, SurrogateBasis


def run_lime(case: PatientCase, sample_count: int, rng: np.random.Generator) -> Attributor:
    from lime.lime_base import LimeBase  # slow to import

    neighbours = Neighbours.from_codes(case, sample_independent(case, sample_count, rng))
    held_out = Neighbours.sample_held_out(case, sample_count, rng)
    terms, bandwidth = SurrogateBasis.with_matches(case), 0.75 * np.sqrt(len(case.patient))
    columns = terms.build_design(neighbours.codes, neighbours.features)

    def compute_kernel(distances: Floats) -> Floats:
        """Return LIME's kernel, rescaled so that its ridge does not over-shrink for an outlier."""
        weights = np.exp((distances.min() ** 2 - distances**2) / bandwidth**2 / 2)
        return weights / weights.mean()

    def attribute_output(output: int) -> Attribution:
        intercept, ranked_terms, *_ = LimeBase(
            compute_kernel, random_state=0
        ).explain_instance_with_data(
            columns, neighbours.outputs, neighbours.distances, output, columns.shape[1], "none"
        )
        selected, slopes = map(np.array, zip(*ranked_terms, strict=True))
        return held_out.evaluate_surrogate(
            output, Surrogate(terms, LinearFit(selected, slopes, intercept))
        )

    return attribute_output
