"""Bayesian model averaging over the effect basis, from a regression's sufficient statistics."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import logit, softmax

from ite_core._util.arrays import Floats
from ite_core.numerics.single_effect import SingleEffectRegression
from ite_core.shrinkage.shapes import FIRST_SLOPE_COLUMN, RISK_COLUMN, EffectBasis

# The prior standard deviation of an included term, in noise units.
_PRIOR_SD = 0.18
# Prior inclusion probabilities: baseline risk, the dense linear slopes, and a first, second and
# third marker.
_RISK_PRIOR, _SLOPES_PRIOR, _MARKER_PRIORS = 0.2, 0.2, (0.45, 0.2, 0.1)
# They apply in full to an effect that could be this large, allowing this many standard errors.
_FULL_PRIOR_EFFECT_SIZE, _EFFECT_SE_MULTIPLE, _MIN_PRIOR_SCALE = 0.22, 3.0, 0.1
_SWEEP_COUNT = 4
_RELATIVE_RIDGE = 1e-12


@dataclass(frozen=True)
class Moments:
    mean: Floats
    covariance: Floats


def compute_prior_scale(gram: Floats, score: Floats) -> float:
    """Return a factor of at most one on the inclusion priors, from the shared effect's statistics.

    Large interactions seldom come with a small main effect (Cox 1984), so it falls for an effect
    that is known to be small. An effect compatible with zero could be large effects that cancel.
    """
    information = np.diag(gram).mean()
    chi_squared = (score**2).mean() / information
    size = (chi_squared + _EFFECT_SE_MULTIPLE**2) / information / _FULL_PRIOR_EFFECT_SIZE**2
    return float(min(_MIN_PRIOR_SCALE + size**2 + np.exp(-chi_squared / 2), 1))


def compute_posterior(
    gram: Floats, score: Floats, basis: EffectBasis, level_variance: float, prior_scale: float
) -> Moments:
    """Return the posterior moments of b, whose log-likelihood is score'b - b' gram b / 2.

    Coefficients are ordered by column of `basis`, then by contrast. Baseline risk and the dense
    slopes are each included or not, with normal priors, which gives four closed-form models. Each
    may also have markers. They are averaged by marginal likelihood (Hoeting et al. 1999).
    """
    contrast_count = len(score) // len(basis)
    priors = (
        np.repeat(basis.markers.priors.astype(float), contrast_count) * prior_scale / contrast_count
    )
    probabilities = prior_scale * np.array([_RISK_PRIOR, _SLOPES_PRIOR])
    log_evidence, models = [], []
    for has_risk, has_slopes in product((False, True), repeat=2):
        variances = np.zeros(basis.first_marker_column)
        variances[[0, RISK_COLUMN]] = level_variance, has_risk * _PRIOR_SD**2
        variances[FIRST_SLOPE_COLUMN:] = has_slopes * _PRIOR_SD**2
        likelihood, moments = _fit_submodel(
            gram, score, np.repeat(variances, contrast_count), priors
        )
        log_evidence.append(
            likelihood
            + np.log(np.where([has_risk, has_slopes], probabilities, 1 - probabilities)).sum()
        )
        models.append(moments)
    weighted = list(zip(softmax(log_evidence), models, strict=True))
    mean = sum(weight * model.mean for weight, model in weighted)
    covariance = sum(
        weight * (model.covariance + np.outer(model.mean - mean, model.mean - mean))
        for weight, model in weighted
    )
    return Moments(np.asarray(mean), np.asarray(covariance))


def _fit_submodel(
    gram: Floats, score: Floats, variances: Floats, priors: Floats
) -> tuple[float, Moments]:
    """Return one model's log marginal likelihood and posterior moments.

    The leading coefficients have prior `variances`, and are integrated out before the markers.
    """
    normal, markers = np.flatnonzero(variances), slice(len(variances), None)
    precision = gram[np.ix_(normal, normal)] + np.diag(1 / variances[normal])
    # With three arms the Gram matrix is singular, and for a noiseless target, such as a fixed
    # price, the prior's precision is below its rounding error.
    precision += _RELATIVE_RIDGE * np.diag(np.diag(precision))
    inverse, cross_gram = np.linalg.inv(precision), gram[normal, markers]
    marginal_mean, projection = inverse @ score[normal], inverse @ cross_gram
    log_determinant = np.linalg.slogdet(precision)[1] + np.log(variances[normal]).sum()
    marker_evidence, marker_moments = _fit_single_effects(
        gram[markers, markers] - cross_gram.T @ projection,
        score[markers] - cross_gram.T @ marginal_mean,
        priors,
    )
    transform = np.zeros((len(score), len(priors)))
    transform[normal], transform[markers] = -projection, np.eye(len(priors))
    mean, covariance = (
        transform @ marker_moments.mean,
        transform @ marker_moments.covariance @ transform.T,
    )
    mean[normal] += marginal_mean
    covariance[np.ix_(normal, normal)] += inverse
    return (score[normal] @ marginal_mean - log_determinant) / 2 + marker_evidence, Moments(
        mean, covariance
    )


def _fit_single_effects(gram: Floats, score: Floats, priors: Floats) -> tuple[float, Moments]:
    """Fit the sum of single effects, or SuSiE (Wang et al. 2020), where each effect may be absent.

    Each is fitted in turn to the others' residual. The first result is the variational lower bound
    on the log marginal likelihood, which is exact if at most one effect is present.
    """
    regression = SingleEffectRegression(
        np.diag(gram).clip(0)[:, None, None], np.full((1, 1, 1), _PRIOR_SD**2)
    )
    variances, log_priors = regression.conditional_covariances.ravel(), np.log(priors)
    means, squares, fitted = np.zeros((3, len(_MARKER_PRIORS), len(score)))
    divergences = np.zeros(len(_MARKER_PRIORS))
    for _, (effect, inclusion_prior) in product(range(_SWEEP_COUNT), enumerate(_MARKER_PRIORS)):
        residual_score = score - fitted.sum(axis=0) + fitted[effect]
        posterior = regression.compute_posterior(
            residual_score[:, None], log_priors + logit(inclusion_prior)
        )
        log_normaliser = posterior.log_normaliser + np.log1p(-inclusion_prior)
        means[effect] = posterior.mean.ravel()
        squares[effect] = posterior.probabilities.ravel() * (
            variances + posterior.conditional_means.ravel() ** 2
        )
        fitted[effect] = gram @ means[effect]
        divergences[effect] = means[effect] @ (residual_score - fitted[effect] / 2) - log_normaliser
    mean = means.sum(axis=0)
    bound = mean @ (score - fitted.sum(axis=0) / 2) - divergences.sum()
    return float(bound), Moments(mean, np.diag(squares.sum(axis=0)) - means.T @ means)
