"""Within-site comparison by fixed effects.

From a site's few patients, a penalised or cross-fitted model learns only part of its treatment rate
and outcome level, and the rest would confound. So fixed effects are fitted to all its patients.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ite_core._util.arrays import Floats, Integers
from ite_core.aipw import MIN_PROBABILITY
from ite_core.estimators.contract import Sample
from ite_core.sampling.weights import scale_to_information

# Ridge penalties, set by hand. A site's is negligible: it only keeps a single-arm site finite.
_SITE_PENALTY = 0.1  # divided by the site's proportion of the patients
_SLOPE_PENALTY = 10.0


def fit_within_site_propensity(
    sites: Integers,
    arm: Integers,
    propensity: Floats,
    features: Floats,
    unit_size: float,
    sample_weights: Floats | None = None,
) -> Floats:
    """Return each arm's probability given the covariates and the site's counts by arm.

    It is a multinomial logit on an intercept for each site, the cross-fitted `propensity` and the
    features. Its residuals add up to zero at every site, so whatever a site's patients share drops
    out of a comparison (Arkhangelsky and Imbens 2024). A site that never gave an arm gets a
    probability near zero. `unit_size` is the number of patients who were given an arm together.
    """
    log_propensity = np.log(propensity)
    slopes = np.hstack(
        [
            log_propensity - log_propensity.mean(axis=0),
            features / np.sqrt(_SLOPE_PENALTY * unit_size),
        ]
    )
    return _fit_predict_logit(
        sparse.hstack([_build_indicators(sites) / np.sqrt(_SITE_PENALTY), slopes]),
        arm,
        sample_weights,
    )


def balance_sites(sample: Sample, sites: Integers, sample_weights: Floats | None = None) -> Sample:
    """Return `sample` reweighted so that every site has the same arm proportions.

    These are overlap weights (Li and Li 2019) for the sites alone. Any estimator then learns
    effects that sites do not confound, even where it shrinks them or has no feature for them.
    """
    if not sites.shape[1]:
        return sample
    site_propensity = _fit_predict_logit(
        _build_indicators(sites) / np.sqrt(_SITE_PENALTY), sample.arm, sample_weights
    )
    arm_proportions = np.bincount(sample.arm, sample_weights) / len(site_propensity)
    tilts = arm_proportions / site_propensity
    tilts /= (tilts @ arm_proportions)[:, None]
    received_tilts = tilts[np.arange(len(site_propensity)), sample.arm]
    propensity = sample.propensity * tilts
    return replace(
        sample,
        weights=(sample.weights * received_tilts[:, None] / received_tilts.mean()).astype(
            np.float32
        ),
        propensity=propensity / propensity.sum(axis=1, keepdims=True),
    )


def estimate_site_effects(
    sites: Integers,
    arm: Integers,
    residuals: Floats,
    weights: Floats,
    cluster_inflation: float | None,
) -> Floats:
    """Return each patient's site effect on each target, by weighted least squares on site and arm.

    Fitting shrinks the residuals, so they get a degrees-of-freedom correction (MacKinnon and
    White's HC1). With clusters, that factor is `cluster_inflation`; without, it is None.
    """
    if not sites.shape[1]:
        return np.zeros_like(residuals)
    by_target = zip(residuals.T, weights.T, strict=True)
    return np.column_stack(
        [
            _estimate_target_site_effects(sites, arm, *columns, cluster_inflation)
            for columns in by_target
        ]
    )


def _estimate_target_site_effects(
    sites: Integers,
    arm: Integers,
    residuals: Floats,
    weights: Floats,
    cluster_inflation: float | None,
) -> Floats:
    by_site, by_arm = _build_indicators(sites), _build_indicators(arm[:, None])
    design, root_weights = sparse.hstack([by_site, by_arm]).tocsr(), np.sqrt(weights)
    fitted = sparse.linalg.lsqr(
        design * root_weights[:, None], residuals * root_weights, atol=1e-9, btol=1e-9
    )[0]
    effects, is_observed = by_site @ fitted[: by_site.shape[1]], weights > 0
    degrees_of_freedom = np.maximum(is_observed.sum() - np.count_nonzero(weights @ by_site), 1)
    inflation = (cluster_inflation or np.sqrt(is_observed.sum() / degrees_of_freedom)) - 1
    return effects - effects.mean() - inflation * is_observed * (residuals - design @ fitted)


def _build_indicators(groups: Integers) -> sparse.csr_array:
    """Return a column per group of each grouping, scaled to equal norm for conditioning."""
    rows = np.arange(len(groups))
    blocks = [
        sparse.csr_array((np.sqrt(len(rows) / np.bincount(labels)[labels]), (rows, labels)))
        for labels in groups.T
    ]
    return sparse.hstack(blocks).tocsr()


def _fit_predict_logit(
    design: sparse.sparray, arm: Integers, sample_weights: Floats | None
) -> Floats:
    from sklearn.linear_model import LogisticRegression  # slow to import, and seldom needed

    if not arm.any():  # a new cohort may have a single arm
        return np.ones((len(arm), 1))
    design = design.tocsr()
    weights = None if sample_weights is None else scale_to_information(sample_weights)
    model = LogisticRegression(max_iter=2000, tol=1e-5).fit(design, arm, weights)
    return np.asarray(model.predict_proba(design)).clip(MIN_PROBABILITY)
