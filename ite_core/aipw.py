"""Augmented inverse probability weighting (AIPW), and every floor on a propensity."""

import numpy as np

from ite_core._util.arrays import Floats, Integers

# Overlap is a propensity as a fraction of its arm's share of the study. With two equal arms these
# are propensities of 0.025 and 0.075, either side of the 0.05 at which grf warns.
NO_OVERLAP_THRESHOLD = 0.05
WEAK_OVERLAP_THRESHOLD = 0.15
# Conventional bounds, not tuned: inverse weights are at most 50 for the propensity in training,
# and at most 20 for the probability that a target is observed.
MIN_PROPENSITY = 0.02
MIN_OBSERVATION_PROBABILITY = 0.05
# Dragonnet's ε is divided by a propensity. Set by hand; stored networks predict with it.
MIN_TARGETING_PROPENSITY = 0.05
# Patients are counted as similar by the log of their overlap. Stored strata rely on this floor.
MIN_STRATUM_OVERLAP = 0.02
# No fitted probability is zero, so that its logarithm and its inverse are finite.
MIN_PROBABILITY = 1e-6


def compute_aipw(predicted: Floats, observed: Floats, weights: Floats) -> Floats:
    """Return the AIPW score (Robins, Rotnitzky and Zhao 1994): mu(X) + w * (Y - mu(X)).

    For arm a the weight is 1{A = a} R / (e_a(X) pi), where e is the propensity, R marks an
    observed target and pi is its probability. The mean over any group that is defined by
    covariates alone estimates E[Y(a)] there, if either mu or the weights are right.
    """
    return predicted + weights * (observed - predicted)


def compute_training_weights(arm: Integers, propensity: Floats) -> Floats:
    """Return 1{A = a} / e_a(X), shape (patients, arms), for AIPW scores in training.

    Training rows are not trimmed, so a floor on e bounds the weights instead.
    """
    return np.eye(propensity.shape[1])[arm] / propensity.clip(MIN_PROPENSITY)
