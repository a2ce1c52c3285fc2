"""Bayesian regression in which most coefficients may be zero, by expectation propagation.

The prior is a spike at zero and a normal slab (Hernández-Lobato et al. 2015):

    y ~ N(Xβ, σ²),   β_j ~ (1 − π) δ_0 + π N(0, v)

Each group of columns has an inclusion probability π and a slab variance v, averaged over a grid by
marginal likelihood. The posterior is approximate, and most accurate for near-normal noise.
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from ite_core._util.arrays import Floats, Integers

UNPENALISED = -1  # group label of intercepts and other columns without a sparse prior

# Wide grids, set by hand; the marginal likelihood weights their points.
_INCLUSION_PROBABILITIES = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.95])[:, None, None]
_SLAB_VARIANCES = np.geomspace(1e-5, 3, 24)[None, :, None]  # for a target with unit variance
_DAMPING = 0.6  # of each update; set by hand so that the iteration converges


class SparsePosterior:
    """A Gaussian site approximation of each coefficient's prior, updated in parallel."""

    def __init__(self, groups: Integers) -> None:
        self._groups = groups
        group_sizes = np.bincount(groups + 1)[groups + 1]
        self.precisions = np.where(groups == UNPENALISED, 0.1, 3.0 * group_sizes)
        self.shifts = np.zeros(len(groups))
        self.degrees_of_freedom = 0.0  # the effective number of coefficients

    def update_sites(self, gram: Floats, moments: Floats) -> Floats:
        """Update the sites; return the posterior mean. `gram` is X'X / σ², `moments` X'y / σ²."""
        cholesky, _ = dpotrf(gram + np.diag(self.precisions), lower=True)
        inverse, _ = dtrtri(cholesky, lower=True)
        variances = (inverse**2).sum(axis=0)
        means = inverse.T @ (inverse @ (moments + self.shifts))
        self.degrees_of_freedom = float((1 - variances * self.precisions).sum())
        # The cavity distribution: each coefficient's posterior without its own site.
        cavity_variances = 1 / (1 / variances - self.precisions).clip(1e-3)
        cavity_means = cavity_variances * (means / variances - self.shifts)
        for group in range(self._groups.max() + 1):
            if (in_group := self._groups == group).any():
                mean, variance = _compute_tilted_moments(
                    cavity_means[in_group], cavity_variances[in_group]
                )
                precision = (1 / variance - 1 / cavity_variances[in_group]).clip(
                    0.02 / cavity_variances[in_group]
                )
                shift = (
                    mean * (precision + 1 / cavity_variances[in_group])
                    - cavity_means[in_group] / cavity_variances[in_group]
                )
                self.precisions[in_group] += _DAMPING * (precision - self.precisions[in_group])
                self.shifts[in_group] += _DAMPING * (shift - self.shifts[in_group])
        return means


def _compute_tilted_moments(cavity_means: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """Return the tilted means and variances, averaged over the grid by marginal likelihood."""

    def compute_log_density(variance: Floats) -> Floats:
        return -(cavity_means**2 / variance + np.log(variance)) / 2

    log_slab, log_spike = (
        compute_log_density(variances + _SLAB_VARIANCES),
        compute_log_density(variances),
    )
    log_max = np.maximum(log_slab, log_spike)
    slab_density = _INCLUSION_PROBABILITIES * np.exp(log_slab - log_max)
    marginal_density = slab_density + (1 - _INCLUSION_PROBABILITIES) * np.exp(log_spike - log_max)
    log_evidence = (np.log(marginal_density) + log_max).sum(axis=2, keepdims=True)
    grid_weights = np.exp(log_evidence - log_evidence.max())
    inclusion_probability = (
        grid_weights / grid_weights.sum() * slab_density / marginal_density
    ).sum(axis=0)
    shrinkage = (_SLAB_VARIANCES / (_SLAB_VARIANCES + variances))[0]
    mean = (inclusion_probability * shrinkage).sum(axis=0) * cavity_means
    second_moment = (
        inclusion_probability * (shrinkage * variances + (shrinkage * cavity_means) ** 2)
    ).sum(axis=0)
    return mean, (second_moment - mean**2).clip(1e-9)
