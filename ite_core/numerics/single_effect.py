"""The single-effect regression that each step of SuSiE solves (Wang et al. 2020).

At most one term has a non-zero vector of coefficients, whose prior is a mixture of centred normal
distributions. SuSiE, the sum of single effects, fits several in turn to each other's residuals.
"""

from dataclasses import dataclass

import numpy as np

from ite_core._util.arrays import Floats


@dataclass(frozen=True)
class SingleEffectPosterior:
    """The posterior over which term and mixture component has the effect, and over its size."""

    probabilities: Floats  # (components, terms); the remainder is the probability of no effect
    conditional_means: Floats  # (components, terms, dimensions)
    log_normaliser: float  # -log P(no effect | data)

    @property
    def mean(self) -> Floats:
        """The marginal posterior mean of the coefficients, shape (terms, dimensions)."""
        return np.einsum("cj,cja->ja", self.probabilities, self.conditional_means)


class SingleEffectRegression:
    """The exact posterior of one effect under a quadratic log-likelihood.

    Parameters
    ----------
    information : ndarray of shape (terms, dimensions, dimensions)
        The negative Hessian of the log-likelihood for each term alone.
    prior_covariances : ndarray of shape (components, dimensions, dimensions)
        The covariance of each mixture component, which may be singular.

    Attributes
    ----------
    conditional_covariances : ndarray of shape (components, terms, dimensions, dimensions)
        The posterior covariance, given the component and the term.
    """

    def __init__(self, information: Floats, prior_covariances: Floats) -> None:
        covariances = prior_covariances[:, None]
        scaled_precision = np.eye(information.shape[1]) + covariances @ information
        self.conditional_covariances = np.linalg.solve(scaled_precision, covariances)
        self._log_occam_factors = -np.linalg.slogdet(scaled_precision)[1] / 2

    def compute_posterior(self, score: Floats, log_prior_odds: Floats) -> SingleEffectPosterior:
        """Return the posterior given the log-likelihood's gradient at zero.

        Parameters
        ----------
        score : ndarray of shape (terms, dimensions)
            That gradient.
        log_prior_odds : ndarray, broadcastable to (components, terms)
            The log prior odds of each component and term against no effect.

        Returns
        -------
        SingleEffectPosterior
        """
        means = np.einsum("cjab,jb->cja", self.conditional_covariances, score)
        log_bayes_factors = np.einsum("cja,ja->cj", means, score) / 2 + self._log_occam_factors
        log_odds = log_bayes_factors + log_prior_odds
        # scipy's logsumexp has too much overhead for this inner loop.
        shift = log_odds.max(initial=0)
        odds = np.exp(log_odds - shift)
        total = odds.sum() + np.exp(-shift)
        return SingleEffectPosterior(odds / total, means, float(shift + np.log(total)))
