"""A simulated study shared by nearly all tests, because each new shape needs a compilation."""

from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
from scipy.special import expit, softmax

from ite_core._util.progress import ignore_progress
from ite_core.estimators.contract import Sample
from ite_core.estimators.neural.backend import Ops, import_tensorflow
from ite_core.estimators.neural.batch import TrainingBatch
from ite_core.estimators.registry import create_estimator
from ite_core.inference.folds import assign_folds, build_splits
from ite_core.numerics.likelihood import BERNOULLI, GAUSSIAN


class NetworkHarness:
    """Three arms, a binary outcome, and a cost that is often missing.

    Feature 0 is a confounder, 1 and 2 are effect modifiers, 3 is an instrument, and 4 is noise.
    """

    cost_noise_std = 0.6

    def __init__(self, patient_count=1500):
        rng = np.random.default_rng(0)
        x = rng.normal(size=(patient_count, 5)).astype(np.float32)
        zero = np.zeros(patient_count)
        propensity = softmax(np.stack([zero + 0.5, x[:, 0], x[:, 3]], 1), 1)
        arm = (rng.random((patient_count, 1)) > propensity.cumsum(1)).sum(1)
        risk = expit(0.7 * x[:, :1] + np.stack([zero - 1, 1.5 * x[:, 2], zero + 0.5], 1))
        cost = x[:, :1] + np.stack([zero, x[:, 1], np.abs(x[:, 2]) - 0.8], 1)
        self.truth = np.stack([risk, cost], -1)
        means = self.truth[np.arange(patient_count), arm]
        events = rng.random(patient_count) < means[:, 0]
        values = np.stack([events, rng.normal(means[:, 1], self.cost_noise_std)], 1)
        weights = np.stack([zero + 1, rng.random(patient_count) > 0.25], 1).astype(np.float32)
        values = (values * weights).astype(np.float32)
        self.sample = Sample(x, arm, values, weights, (BERNOULLI, GAUSSIAN), propensity)
        self.splits = build_splits(assign_folds(arm, np.arange(patient_count), 0))[:3]
        self.fit = cache(self.refit)

    def refit(self, name, seed=0, sample=None, progress=ignore_progress, **settings):
        method = create_estimator(name, settings)
        return method.fit(sample or self.sample, self.splits, seed, progress)

    def fit_with_scaffold(self, name, **settings):
        """Return the first split's network, including its training-only weights."""
        with patch.object(type(create_estimator(name)), "SCAFFOLD", ()):
            return self.refit(name, **settings).predictors[0]

    def make_tensors(self, network, noise=0, **changes):
        """Return a network's weights and a batch of all rows, to evaluate a loss eagerly."""
        tf, sample = import_tensorflow(), replace(self.sample, **changes)
        arm = np.eye(3)[sample.arm]
        draws = np.random.default_rng(1).normal(size=(len(arm), noise))

        def add_member_axis(values):
            return tf.constant(np.asarray(values, np.float32)[None])

        columns = (sample.features, arm, sample.values, sample.weights, sample.propensity, draws)
        ops = Ops(tf, sample.is_binary, add_member_axis(network.offset), network.activation)
        batch = TrainingBatch(
            ops, *map(add_member_axis, (*columns, arm.mean(0)[None], len(arm), [1.0, 0.5]))
        )
        return {name: add_member_axis(value) for name, value in network.weights.items()}, batch

    def compute_gradients(self, loss, weights, batch):
        with import_tensorflow().GradientTape() as tape:
            tape.watch(weights)
            value = loss(weights, batch)
        gradients = tape.gradient(value, weights, unconnected_gradients="zero")
        return {name: gradient.numpy()[0] for name, gradient in gradients.items()}


@pytest.fixture(scope="session")
def harness():
    return NetworkHarness()
