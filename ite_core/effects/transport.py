"""Transport of the average outcomes to another distribution of the covariates.

The estimate is the new population's mean raw prediction, plus a regression of the study's AIPW
augmentation evaluated at that population's mean regressors. This is a generalised regression
estimator (Deville and Särndal 1992; Dahabreh et al. 2020). It is consistent if either the
predictions' error or the density ratio is linear in the regressors, and shrinkage cannot bias it.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from ite_core._util.arrays import Flags, Floats
from ite_core._util.sampling import subsample_rows
from ite_core.effects.average_effects import compute_effective_sizes
from ite_core.inference.scores import Scores
from ite_core.outcomes.target import Targets
from ite_core.sampling.design import SamplingDesign
from ite_core.sampling.weights import compute_effective_size
from ite_core.storage.records import record

# Set by hand. They bound the fitting time, the file size and any one row's leverage.
_MAX_ROWS, _MAX_REGRESSORS, _MIN_ROWS_PER_REGRESSOR = 100_000, 64, 20
_FEATURE_CLIP, _SQUARE_CLIP = 4.0, 2.5
_MIN_RELATIVE_EIGENVALUE = 1e-3
_BALANCING_PENALTY = 1e-3  # keeps the tilt finite where exact balance is infeasible


@record("transport")
class Transport:
    """The regression of the AIPW augmentation on whitened features and their squares.

    K is arms × targets, and the first of the r regressors is the intercept.
    """

    is_squared: Flags  # (features,)
    centres: Floats  # (expanded features,)
    whitening: Floats  # (expanded features, r − 1)
    coefficients: Floats  # (r, K)
    covariances: Floats  # (K, r, r): the sandwich covariance of each column of `coefficients`
    correlation: Floats  # (K, K), between the intercepts, assumed to hold in any population
    effective_sizes: Floats  # (targets, arms)

    def expand_features(self, features: Floats) -> Floats:
        return _expand_features(features, self.is_squared)

    def build_regressors(self, expanded: Floats) -> Floats:
        return np.column_stack([np.ones(len(expanded)), (expanded - self.centres) @ self.whitening])

    def estimate_means(
        self, features: Floats, raw_predictions: Floats, targets: Targets, misfit: Floats
    ) -> tuple[Floats, Floats]:
        """Return the means, (arms, targets), and their covariance in the population of `features`.

        The covariance adds the regression's error, the sampling error of `features`, and the part
        of `misfit`, shaped (arms − 1, targets), that the regressors cannot correct.
        """
        regressors = self.build_regressors(self.expand_features(features))
        corrected = raw_predictions.reshape(len(features), -1) + regressors @ self.coefficients
        mean_regressors = regressors.mean(axis=0)
        errors = np.sqrt((self.covariances @ mean_regressors @ mean_regressors).clip(0))
        covariance = self.correlation * np.outer(errors, errors)
        covariance += SamplingDesign.from_row_count(len(features)).estimate_covariance(corrected)
        means = corrected.mean(axis=0).reshape(raw_predictions.shape[1:])
        # For a normal shift by Mahalanobis distance D, the density ratio's variance is exp(D²) − 1,
        # of which D² is linear. The rest multiplies the misfit, by the Cauchy-Schwarz inequality.
        squared_distance = min(float(mean_regressors[1:] @ mean_regressors[1:]), 2)
        added_variance = np.zeros(means.shape)
        added_variance[1:] = misfit * min(np.expm1(squared_distance) - squared_distance, 1)
        for target, sizes in zip(targets, self.effective_sizes, strict=True):
            family, index = target.family, target.index
            means[:, index] = family.clip_means(
                means[:, index].clip(family.low, family.high), sizes
            )
            added_variance[:, index] += family.compute_variance_floor(sizes)
        return means, covariance + np.diag(added_variance.ravel())

    def compute_tilt(self, features: Floats, weights: Floats, expanded_means: Floats) -> Floats:
        """Return `weights`, tilted so that the expanded `features` average `expanded_means`.

        This is entropy balancing (Hainmueller 2012), solved in its dual form.
        """
        from scipy.optimize import minimize  # slow to import

        deviations = (self.expand_features(features) - expanded_means) @ self.whitening
        log_weights = np.log(weights)

        def compute_dual(slopes: Floats) -> tuple[float, Floats]:
            logits = log_weights + deviations @ slopes
            loss = logsumexp(logits) + _BALANCING_PENALTY * slopes @ slopes / 2
            return float(loss), softmax(logits) @ deviations + _BALANCING_PENALTY * slopes

        slopes = minimize(compute_dual, np.zeros(deviations.shape[1]), jac=True).x
        return np.asarray(softmax(log_weights + deviations @ slopes)).clip(1e-30)


def fit_transport(scores: Scores, features: Floats, seed: int) -> Transport:
    """Fit the regression by weighted least squares. `features` has a row for each of `scores`."""
    rows = subsample_rows(np.arange(len(scores)), _MAX_ROWS, seed)
    scores, features = scores.take(rows), features[rows]
    design = scores.sampling_design
    proportions = design.weights / design.weights.sum()
    max_count = int(
        np.clip(compute_effective_size(proportions) // _MIN_ROWS_PER_REGRESSOR, 1, _MAX_REGRESSORS)
    )
    is_interior = (features > features.min(axis=0)) & (features < features.max(axis=0))
    is_squared = (is_interior & (features != 0)).mean(axis=0) > 0.1
    is_squared &= features.shape[1] + is_squared.sum() <= max_count
    expanded = _expand_features(features, is_squared)
    centres = proportions @ expanded
    centred = expanded - centres
    eigenvalues, axes = np.linalg.eigh((centred.T * proportions) @ centred)
    is_usable = eigenvalues > _MIN_RELATIVE_EIGENVALUE * eigenvalues.mean() + 1e-12
    selected = np.flatnonzero(is_usable)[-max_count:]
    whitening = axes[:, selected] / np.sqrt(eigenvalues[selected])
    # The regressors are orthonormal, so each coefficient is a weighted mean.
    regressors = np.column_stack([np.ones(len(rows)), centred @ whitening])
    augmentation = scores.augmentation.reshape(len(rows), -1)
    coefficients = (regressors.T * proportions) @ augmentation
    leverages = (proportions * (regressors**2).sum(axis=1)).clip(max=0.9)
    residuals = (augmentation - regressors @ coefficients) / np.sqrt(1 - leverages[:, None])  # HC2
    residuals *= design.compute_small_sample_factor(scores.arm)
    intercept_covariance = design.estimate_covariance(residuals)
    errors = np.sqrt(np.diag(intercept_covariance)).clip(1e-150)
    return Transport(
        is_squared,
        centres,
        whitening,
        coefficients,
        np.stack(
            [design.estimate_covariance(regressors * column[:, None]) for column in residuals.T]
        ),
        intercept_covariance / np.outer(errors, errors),
        compute_effective_sizes(scores),
    )


def _expand_features(features: Floats, is_squared: Flags) -> Floats:
    squares = features[:, is_squared].clip(-_SQUARE_CLIP, _SQUARE_CLIP) ** 2
    return np.hstack([features.clip(-_FEATURE_CLIP, _FEATURE_CLIP), squares]).astype(float)
