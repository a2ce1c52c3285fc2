"""TEDVAE (Zhang, Liu and Li 2021): disentangled instrumental, confounding and risk factors."""

from dataclasses import dataclass
from typing import ClassVar

from ite_core.estimators.neural import layers
from ite_core.estimators.neural.backend import Ops, Tensor, Weights
from ite_core.estimators.neural.batch import TrainingBatch
from ite_core.estimators.neural.latent import get_latent_mean, sample_latent
from ite_core.estimators.neural.layers import DataShape, Layout
from ite_core.estimators.neural.method import Method, SearchSpace
from ite_core.estimators.neural.presets import Presets, make_presets
from ite_core.estimators.settings import Strength, UnitCount

INSTRUMENTAL, CONFOUNDING, RISK = range(3)


@dataclass(frozen=True)
class TEDVAE(Method):
    """Three encoders give z_i, z_c and z_r from x. It minimises

        L(y | z_c, z_r) + propensity_weight × log loss(a | z_i, z_c) + evidence × −ELBO(x)

    Effects use only z_c and z_r, so it helps if some covariates affect only treatment assignment.
    """

    SCAFFOLD = ("decoder", "propensity")
    # The reference weighs outcome and arm by 100 against the bound, and learns the outcome's noise.
    PRESETS: ClassVar[Presets] = make_presets(
        "evidence",
        "propensity_weight",
        evidence=0.01,
        propensity_weight=1.0,
        latent_units=10,
        weigh_by_noise=True,
    )
    SPACE: ClassVar[SearchSpace] = Method.SPACE | {
        "latent_units": [4, 8, 16],
        "evidence": (0.0003, 0.1),
        "propensity_weight": (0.03, 3.0),
    }

    body_units: UnitCount = 24
    latent_units: UnitCount = 6
    evidence: Strength = 0.002
    propensity_weight: Strength = 0.3

    def get_noise_size(self, shape: DataShape) -> int:
        return 3 * self.latent_units

    def layout(self, shape: DataShape) -> Layout:
        latent_size = self.latent_units
        return (
            self.make_body_layout("body", shape.feature_count, copies=(3,))
            | layers.make_dense_layout(
                "encoder", [self.representation_size, 2 * latent_size], (3,), last_gain=0.5
            )
            | self.make_heads_layout("heads", 2 * latent_size, shape)
            | self.make_dense_layout("propensity", 2 * latent_size, shape.arm_count)
            | self.make_dense_layout("decoder", 3 * latent_size, shape.feature_count)
        )

    @classmethod
    def encode_latent(cls, ops: Ops, weights: Weights, features: Tensor) -> Tensor:
        """Apply three separate encoders, giving (..., patients, factor, 2 × latent units)."""
        hidden = layers.apply_body(ops, weights, "body", features[..., None, :, :])
        return ops.swap_axes(layers.apply_dense(ops, weights, "encoder", hidden), -2, -3)

    @classmethod
    def compute_representation(cls, ops: Ops, weights: Weights, features: Tensor) -> Tensor:
        return _select_factors(
            ops, get_latent_mean(cls.encode_latent(ops, weights, features)), CONFOUNDING, RISK
        )

    def loss(self, weights: Weights, batch: TrainingBatch) -> Tensor:
        ops = batch.ops
        factors, kl_divergence = sample_latent(
            self.encode_latent(ops, weights, batch.features), batch.noise
        )
        outputs = layers.apply_heads(
            ops, weights, "heads", _select_factors(ops, factors, CONFOUNDING, RISK)
        )
        treatment_factors = _select_factors(ops, factors, INSTRUMENTAL, CONFOUNDING)
        all_factors = _select_factors(ops, factors, INSTRUMENTAL, CONFOUNDING, RISK)
        reconstruction = layers.apply_dense(ops, weights, "decoder", all_factors)
        logits = layers.apply_dense(ops, weights, "propensity", treatment_factors)
        return (
            batch.compute_factual_loss(outputs)
            + self.propensity_weight * batch.compute_propensity_loss(logits)
            + self.evidence * (batch.compute_reconstruction_loss(reconstruction) + kl_divergence)
        )


def _select_factors(ops: Ops, factors: Tensor, *factor_indices: int) -> Tensor:
    return ops.concatenate(*(factors[..., factor, :] for factor in factor_indices))
