"""The propensity model: cross-fitted probabilities of each arm, or of a value being recorded."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from ite_core._util.arrays import Floats, Integers
from ite_core._util.parallel import map_in_threads
from ite_core._util.sampling import subsample_rows
from ite_core.aipw import MIN_PROBABILITY
from ite_core.estimators.classical.trees import Trees, WeightedData, fit_trees
from ite_core.estimators.contract import Split
from ite_core.inference.folds import concatenate_folds
from ite_core.numerics.likelihood import BERNOULLI
from ite_core.numerics.ridge import INTERCEPT_PENALTY, solve_ridge_path
from ite_core.sampling.weights import scale_to_information
from ite_core.storage.records import record

_MAX_FIT_ROWS = 100_000  # bounds the fitting time
# Minimum gains in held-out log-likelihood for a component. The first is Akaike's penalty for one
# coefficient. The second is a judgement: a trial's arms are almost surely unrelated to its
# covariates, but an allocation that varied between strata should still be found.
_MIN_GAIN = 1.0
_MIN_GAIN_IN_TRIAL = 5.0
# Trees are early-stopped on the rows that evaluate them, and so gain even on random arms: this is
# about the ninth decile of that gain. benchmarks/designs.py counts how often they are still kept.
_TREE_OPTIMISM = 3.0
# For each feature. On simulated studies of 7 to 100 features, 2 left more bias and 0.15 more noise.
_REBALANCING_PENALTY = 0.5
_MIN_FEATURE_SCALE, _MAX_Z_SCORE = 0.1, 4.0  # set by hand, so that no rare value determines a slope


@record("odds")
class LogOdds:
    """One-versus-rest log-odds: a weighted sum of a linear model and boosted trees."""

    stacking_weights: Floats  # an intercept, then the weights of the linear model and the trees
    slopes: Floats | None = None
    trees: Trees | None = None

    def predict_components(self, features: Floats) -> Floats:
        components = np.ones((len(features), 3))
        components[:, 1] = 0 if self.slopes is None else features @ self.slopes
        components[:, 2] = 0 if self.trees is None else self.trees.predict_scores(features)
        return components


@record("chances")
class PropensityModel:
    """For each fold, the odds of each label; with two labels, of the second alone."""

    folds: tuple[tuple[LogOdds, ...], ...]

    @classmethod
    def from_allocation(cls, probabilities: Floats, fold_count: int) -> PropensityModel:
        odds = [LogOdds(np.array([logit(probability), 0, 0])) for probability in probabilities]
        return cls((tuple(odds[1:] if len(odds) == 2 else odds),) * fold_count)

    def predict(self, features: Floats) -> Floats:
        """Return the probabilities averaged over folds, shape (patients, labels)."""
        return np.mean([_predict_probabilities(odds, features) for odds in self.folds], axis=0)

    def predict_held_out(self, features: Floats, folds: Sequence[Split]) -> Floats:
        """Return out-of-fold probabilities for the study's patients, shape (patients, labels)."""
        predictions = [
            _predict_probabilities(odds, features[fold.validation_rows])
            for odds, fold in zip(self.folds, folds, strict=True)
        ]
        return concatenate_folds(predictions, folds)


def _predict_probabilities(odds: Sequence[LogOdds], features: Floats) -> Floats:
    if not odds:  # there is a single label
        return np.ones((len(features), 1))
    probabilities = [
        expit(label.predict_components(features) @ label.stacking_weights) for label in odds
    ]
    return _normalise_probabilities(np.column_stack(probabilities))


def _get_modelled_labels(label_count: int) -> range:
    """Return the labels that need a model: with two labels, only the second."""
    return range(1 if label_count == 2 else 0, label_count)


def _normalise_probabilities(probabilities: Floats) -> Floats:
    probabilities = (
        np.hstack([1 - probabilities, probabilities])
        if probabilities.shape[1] == 1
        else probabilities
    )
    probabilities = probabilities.clip(MIN_PROBABILITY)
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def fit_propensity(
    features: Floats,
    labels: Integers,
    folds: Sequence[Split],
    seed: int,
    randomised: bool = False,
    unit_size: float = 1.0,
    sample_weights: Floats | None = None,
) -> PropensityModel:
    """Fit e_a(X) = P(A = a | X) (Rosenbaum and Rubin 1983), for each label against the rest.

    Ridge logistic regression and boosted trees are stacked by a logistic regression on held-out
    rows, which also calibrates them (Platt 1999). Where `unit_size` patients were given an arm
    together, they count as one observation towards a component's minimum gain. With
    `sample_weights` it is the population's propensity, which differs from the sample's.
    """
    label_count = int(labels.max()) + 1
    if label_count == 1:
        return PropensityModel(((),) * len(folds))
    min_gain = unit_size * (_MIN_GAIN_IN_TRIAL if randomised else _MIN_GAIN)
    weights = (
        np.ones(len(labels)) if sample_weights is None else scale_to_information(sample_weights)
    )
    by_label = [
        _fit_odds(features, (labels == label).astype(float), weights, folds, seed, min_gain)
        for label in _get_modelled_labels(label_count)
    ]
    return PropensityModel(tuple(zip(*by_label, strict=True)))


def rebalance_propensity(
    propensity: Floats,
    features: Floats,
    arm: Integers,
    unit_size: float,
    sample_weights: Floats | None = None,
) -> Floats:
    """Return a cross-fitted `propensity` refitted to all patients, with a slope for each feature.

    With many features, both it and the outcome's model are shrunk, and the product of what they
    leave out confounds an effect. A logit's residuals are all but uncorrelated with its inputs, so
    this removes the linear part of that bias. It uses no outcome.

    With sites, `fit_within_site_propensity` replaces it. That fits one multinomial model, whose
    residuals sum to zero at each site; these one-versus-rest fits would lose that on normalising.
    """
    patient_count, feature_count = features.shape
    if patient_count > _MAX_FIT_ROWS or propensity.shape[1] == 1:  # large samples are barely shrunk
        return propensity
    standardised = (features - features.mean(axis=0)) / features.std(axis=0).clip(
        _MIN_FEATURE_SCALE
    )
    penalty = np.r_[
        INTERCEPT_PENALTY,
        INTERCEPT_PENALTY,
        np.full(feature_count, _REBALANCING_PENALTY * feature_count * unit_size),
    ]

    weights = (
        np.ones(patient_count) if sample_weights is None else scale_to_information(sample_weights)
    )

    def refit_label(label: int) -> Floats:
        odds = logit(propensity[:, label].clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY))
        design = np.column_stack(
            [np.ones(patient_count), odds, standardised.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE)]
        )
        coefficients = next(
            solve_ridge_path(design, 1.0 * (arm == label), weights, BERNOULLI, [penalty])
        )
        return expit(design @ coefficients)

    return _normalise_probabilities(
        np.column_stack([*map(refit_label, _get_modelled_labels(propensity.shape[1]))])
    )


def _fit_odds(
    features: Floats,
    label: Floats,
    weights: Floats,
    folds: Sequence[Split],
    seed: int,
    min_gain: float,
) -> list[LogOdds]:
    def sample_rows(indices: Integers, max_count: int) -> WeightedData:
        indices = subsample_rows(indices, max_count, seed)
        return features[indices], label[indices], weights[indices]

    def fit_fold(fold: Split) -> tuple[LogOdds, Floats, Floats, Floats]:
        train, validation = (
            sample_rows(fold.train_rows, _MAX_FIT_ROWS),
            sample_rows(fold.validation_rows, _MAX_FIT_ROWS // 4),
        )
        design = np.column_stack([np.ones(len(train[0])), train[0]])
        # The penalty and the trees' settings are set by hand. Stacking corrects their shrinkage.
        penalty = np.r_[INTERCEPT_PENALTY, np.full(features.shape[1], 2.0 + features.shape[1] / 10)]
        slopes = next(solve_ridge_path(design, train[1], train[2], BERNOULLI, [penalty]))[1:]
        trees = fit_trees(
            train, validation, BERNOULLI, seed, 100, learning_rate=0.2, min_data_in_leaf=20
        )
        odds = LogOdds(np.zeros(3), slopes, trees)
        return odds, odds.predict_components(validation[0]), validation[1], validation[2]

    models, components, labels, row_weights = zip(*map_in_threads(fit_fold, folds), strict=True)
    blend = _fit_stacking_weights(
        np.concatenate(components), np.concatenate(labels), np.concatenate(row_weights), min_gain
    )
    return [
        replace(odds, stacking_weights=blend, trees=odds.trees if blend[2] else None)
        for odds in models
    ]


def _fit_stacking_weights(
    components: Floats, label: Floats, weights: Floats, min_gain: float
) -> Floats:
    """Return stacking weights from held-out rows, using only components that gain `min_gain`."""
    candidates = []
    for columns in ([0], [0, 1], [0, 2], [0, 1, 2]):
        stacking_weights = np.zeros(3)
        penalty = np.array([1e-6, 1.0, 1.0])[columns]
        stacking_weights[columns] = next(
            solve_ridge_path(components[:, columns], label, weights, BERNOULLI, [penalty])
        )
        if (stacking_weights[1:] >= 0).all():
            complexity_penalty = min_gain * len(columns) + _TREE_OPTIMISM * (2 in columns)
            candidates.append(
                (
                    BERNOULLI.compute_loss(components @ stacking_weights, label, weights)
                    + complexity_penalty,
                    stacking_weights,
                )
            )
    return min(candidates, key=lambda candidate: candidate[0])[1]
