"""Ablations: removing a loss term from a `paper` preset changes the quantity that it controls."""

import numpy as np
import pytest

from ite_core.benchmark.published import REVIEW_RESULTS
from ite_core.estimators.neural import layers
from ite_core.estimators.neural.latent import get_latent_mean, sample_latent
from ite_core.estimators.registry import create_estimator

pytestmark = pytest.mark.slow

# Fewer layers and a higher learning rate, so that each compiles and trains in about a second.
FAST_PAPER_SETTINGS = {
    "preset": "paper",
    "body_layers": 1,
    "head_layers": 1,
    "steps": 400,
    "learning_rate": 0.01,
}


def train_method(harness, name, noise=0, **changes):
    """Return the method, its trained weights and a batch of all rows."""
    return create_estimator(name, FAST_PAPER_SETTINGS), *harness.make_tensors(
        harness.fit_with_scaffold(name, **FAST_PAPER_SETTINGS | changes), noise
    )


@pytest.mark.parametrize("name", REVIEW_RESULTS)
def test_paper_preset_omits_additions_and_accepts_overrides(name):
    method = create_estimator(name, {"preset": "paper", "body_units": 7})
    assert method.sparsity == getattr(method, "prediction_weight", 0) == 0
    assert method.body_units == 7
    weights = [
        key for stage in method.stages(layers.DataShape(5, 2, (False,))) for key in stage.layout
    ]
    outcome_weights = [key for key in weights if not key.startswith("propensity")]
    assert not [key for key in outcome_weights if key.endswith(("gate", "skip", "shared"))]


@pytest.mark.parametrize("name", ["s-learner", "tarnet"])
def test_paper_preset_recovers_known_effects(harness, name):
    predicted = (
        harness.fit(name, **FAST_PAPER_SETTINGS).predictors[0].predict(harness.sample.features)
    )
    effects, truth = (
        costs[:, 1:] - costs[:, :1] for costs in (predicted[..., 1], harness.truth[..., 1])
    )
    assert np.mean((effects - truth) ** 2) < 0.3 * truth.var(0).mean()


@pytest.mark.parametrize("name", ["cfr-mmd", "cfr-wass", "cfr-weight"])
def test_cfr_balance_term_reduces_imbalance(harness, name):
    def compute_imbalance(**changes):
        """Return the between-arm proportion of the representation's variance."""
        method, weights, batch = train_method(harness, name, **changes)
        representation = method.compute_representation(batch.ops, weights, batch.features).numpy()[
            0
        ]
        membership = np.asarray(batch.arm * method.compute_row_weights(weights, batch))[0]
        return (membership.T @ representation / membership.sum(0)[:, None]).var(
            0
        ).sum() / representation.var(0).sum()

    assert compute_imbalance() < 0.9 * compute_imbalance(balance=0)


def test_dragonnet_terms_train_propensity_head_and_epsilon(harness):
    def compute_arm_loss(**changes):
        method, weights, batch = train_method(harness, "dragonnet", **changes)
        return float(
            batch.compute_propensity_loss(
                method.apply_three_heads(batch.ops, weights, batch.features)[1]
            )[0]
        )

    assert compute_arm_loss() < compute_arm_loss(propensity_weight=0) - 0.1
    assert np.abs(train_method(harness, "dragonnet")[1]["nudge"]).max() > 0.01
    assert np.abs(train_method(harness, "dragonnet", targeting=0)[1]["nudge"]).max() == 0


def test_dklite_terms_reduce_counterfactual_variance_and_reconstruction_loss(harness):
    def compute_loss_terms(**changes):
        method, weights, batch = train_method(harness, "dklite", **changes)
        representation = method.compute_representation(batch.ops, weights, batch.features)
        variance = method.compute_output_variance(
            batch.ops, method.build_cholesky(weights), representation
        )
        reconstruction = layers.apply_dense(batch.ops, weights, "decoder", representation)
        return np.mean(variance * (1 - batch.arm[..., None])), batch.compute_reconstruction_loss(
            reconstruction
        )[0]

    variance, reconstruction_loss = compute_loss_terms()
    assert variance < 0.9 * compute_loss_terms(variance_weight=0)[0]
    assert reconstruction_loss < 0.1 * compute_loss_terms(reconstruction=0)[1]


def test_cevae_evidence_term_reduces_kl_divergence(harness):
    def compute_divergence(**changes):
        method, weights, batch = train_method(harness, "cevae", 20, **changes)
        return float(sample_latent(method.infer_posterior(weights, batch)[0], batch.noise)[1][0])

    assert compute_divergence() < 0.2 * compute_divergence(evidence=0)


def test_tedvae_terms_reduce_kl_divergence_and_propensity_loss(harness):
    def compute_loss_terms(**changes):
        method, weights, batch = train_method(harness, "tedvae", 30, **changes)
        encoded = method.encode_latent(batch.ops, weights, batch.features)
        factors = get_latent_mean(encoded).numpy()
        treatment_factors = np.concatenate([factors[:, :, 0], factors[:, :, 1]], -1)
        logits = layers.apply_dense(batch.ops, weights, "propensity", treatment_factors)
        return float(sample_latent(encoded, batch.noise)[1][0]), float(
            batch.compute_propensity_loss(logits)[0]
        )

    divergence, arm_loss = compute_loss_terms()
    assert divergence < 0.5 * compute_loss_terms(evidence=0)[0]
    assert arm_loss < compute_loss_terms(propensity_weight=0)[1] - 0.1


def test_ganite_adversary_term_raises_discriminator_loss(harness):
    def compute_discriminator_loss(**changes):
        method, weights, batch = train_method(harness, "ganite", 6, **changes)
        outputs, _, samples = method.impute_counterfactuals(weights, batch)
        logits = method.apply_discriminator(weights, "judge.factual", batch, samples, outputs)
        return float(batch.compute_propensity_loss(logits)[0])

    # The difference is small, because the discriminator relies mostly on the propensity.
    assert compute_discriminator_loss(adversary=0) < compute_discriminator_loss() - 0.002
