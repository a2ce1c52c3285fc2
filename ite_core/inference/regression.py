"""Small generalised linear models with cluster-robust standard errors."""

from dataclasses import dataclass

import numpy as np

from ite_core._util.arrays import Floats
from ite_core.numerics.glm import Glm
from ite_core.outcomes.family import Family
from ite_core.sampling.design import SamplingDesign
from ite_core.sampling.estimate import Estimate

_MAX_CONDITION_NUMBER = 1e10  # of the information, scaled to a unit diagonal
_MAX_LINEAR_PREDICTOR = 100.0  # on a nonlinear link; beyond it the outcomes all but separate


@dataclass(frozen=True)
class GlmFit:
    coefficients: Floats
    covariance: Floats
    degrees_of_freedom: int

    def get_estimate(self, column: int) -> Estimate:
        standard_error = np.sqrt(self.covariance[column, column])
        return Estimate.from_standard_error(
            self.coefficients[column], standard_error, self.degrees_of_freedom
        )


def fit_glm(
    design: Floats,
    values: Floats,
    weights: Floats,
    sampling_design: SamplingDesign,
    family: Family,
    offset: Floats | float = 0.0,
) -> GlmFit | None:
    """Solve sum_i w_i x_i (y_i - mu_i) = 0, where link(mu) = offset + x'b, by Newton's method.

    This is quasi-likelihood with a sandwich covariance (Wedderburn 1974; White 1980). It needs only
    the mean to be right, so `values` may be pseudo-values that lie outside the family's bounds.
    w is the product of `weights` and the sampling weights of `sampling_design`.
    Return None if there is no finite solution, as when an arm has no events.
    """
    model = Glm(design, values, weights * sampling_design.relative_weights, family, offset)
    predictor_scale = 1 if family.has_nonlinear_link else np.abs(values).max()
    coefficients, has_converged = model.solve(tolerance=1e-7 * predictor_scale)
    if not has_converged:
        return None
    if family.has_nonlinear_link and np.abs(design @ coefficients).max() > _MAX_LINEAR_PREDICTOR:
        return None
    information = model.compute_derivatives(coefficients)[1] / len(values)
    scales = np.sqrt(np.diag(information)).clip(1e-150)
    if np.linalg.cond(information / scales / scales[:, None]) > _MAX_CONDITION_NUMBER:
        return None
    bread = np.linalg.inv(information)
    terms = design * (weights * (values - model.predict_means(coefficients)))[:, None]
    covariance = bread @ sampling_design.estimate_covariance(terms) @ bread
    return GlmFit(coefficients, covariance, sampling_design.degrees_of_freedom)
