"""GANITE (Yoon, Jordon and van der Schaar 2018): impute counterfactuals, then learn from them."""

from dataclasses import dataclass, replace
from typing import ClassVar

from ite_core.estimators.neural import layers
from ite_core.estimators.neural.backend import Ops, Tensor, Weights, import_tensorflow
from ite_core.estimators.neural.batch import TrainingBatch
from ite_core.estimators.neural.layers import DataShape, Layout, WeightSpec
from ite_core.estimators.neural.method import Method, SearchSpace
from ite_core.estimators.neural.presets import Presets, make_presets
from ite_core.estimators.neural.trainable import Stage
from ite_core.estimators.settings import Strength

# Set by hand; benchmarks/constants_estimators.py tests nearby values.
# Slows the generators' noise parameters, which would otherwise outpace the discriminators.
_NOISE_STEP_SCALE = 0.15
_INITIAL_NOISE_STD = 0.3
# Under the full L2 penalty a discriminator would collapse, and give its generator no gradient.
_DISCRIMINATOR_DECAY = 0.1


@dataclass(frozen=True)
class GANITE(Method):
    """Two blocks, each a generator against a discriminator. Only the second generator predicts.

    The first imputes counterfactuals so that its discriminator cannot identify the factual arm. The
    second predicts the completed values from x. Each minimises a supervised loss, minus `adversary`
    times its discriminator's log loss. Only the adversarial term constrains the counterfactuals.
    """

    SCAFFOLD = ("imputer", "judge", "spread")
    PRESETS: ClassVar[Presets] = make_presets(
        "adversary", adversary=1.0, activation="relu", decay=0.0
    )
    SPACE: ClassVar[SearchSpace] = Method.SPACE | {"adversary": (0.003, 1.0)}

    adversary: Strength = 0.05

    def stages(self, shape: DataShape) -> list[Stage]:
        output_count = shape.arm_count * shape.target_count
        output_shape = (1, shape.arm_count, shape.target_count)
        imputer_layout = (
            self.make_body_layout("imputer.body", shape.feature_count)
            | self.make_heads_layout("imputer.heads", self.representation_size, shape)
            | {
                "imputer.carry": WeightSpec(output_shape),
                "imputer.spread": WeightSpec(output_shape),
            }
            | self.make_discriminator_layout(
                "judge.factual", shape.feature_count + output_count, shape.arm_count
            )
        )
        predictor_layout = (
            self.layout(shape)
            | {"spread": WeightSpec(output_shape)}
            | self.make_discriminator_layout("judge.real", shape.feature_count + output_count, 1)
        )
        return [
            Stage(
                "Counterfactual block",
                imputer_layout,
                self.compute_imputer_loss,
                self.compute_imputer_errors,
                output_count,
            ),
            Stage(
                "Effect block", predictor_layout, self.loss, self.compute_errors, 2 * output_count
            ),
        ]

    def make_discriminator_layout(self, name: str, input_size: int, output_size: int) -> Layout:
        layout = self.make_dense_layout(name, input_size, output_size).items()
        return {
            key: replace(weight, decay=weight.decay * _DISCRIMINATOR_DECAY)
            for key, weight in layout
        }

    def impute_counterfactuals(
        self, weights: Weights, batch: TrainingBatch
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the generator's outputs given features only, then all arms' means and samples.

        The last two contain the observed value in the factual arm, and condition the others on it.
        """
        tf, ops = import_tensorflow(), batch.ops
        hidden = layers.apply_body(ops, weights, "imputer.body", batch.features)
        outputs = layers.apply_heads(ops, weights, "imputer.heads", hidden)
        residual = tf.stop_gradient(batch.values - batch.select_factual(ops.to_means(outputs)))
        residual_adjustment = _NOISE_STEP_SCALE * weights["imputer.carry"] * residual[..., None, :]
        means = ops.to_means(outputs + residual_adjustment)
        noise = ops.split_arm_axis(batch.noise)[..., : batch.arm.shape[-1], :]
        samples = _sample_outcomes(ops, means, weights["imputer.spread"], noise)
        is_factual, observed = batch.arm[..., None] > 0, batch.values[..., None, :]
        return (
            outputs,
            tf.where(is_factual, observed, means),
            tf.where(is_factual, observed, samples),
        )

    def apply_discriminator(
        self, weights: Weights, name: str, batch: TrainingBatch, values: Tensor, outputs: Tensor
    ) -> Tensor:
        """Return a discriminator's logits, with gradient reversal towards the generator.

        Its inputs are residuals from the first generator's `outputs`, so it need not learn the
        outcome model again before it can discriminate.
        """
        tf = import_tensorflow()
        values -= tf.stop_gradient(batch.ops.to_means(outputs))
        values = (1 + self.adversary) * tf.stop_gradient(values) - self.adversary * values
        values = tf.where(batch.weights[..., None, :] > 0, values, 0.0)
        discriminator_inputs = batch.ops.concatenate(
            batch.features, tf.reshape(values, (*values.shape[:2], -1))
        )
        return layers.apply_dense(batch.ops, weights, name, discriminator_inputs)

    def compute_imputer_errors(self, weights: Weights, batch: TrainingBatch) -> Tensor:
        return batch.compute_errors(self.impute_counterfactuals(weights, batch)[0])

    def compute_imputer_loss(self, weights: Weights, batch: TrainingBatch) -> Tensor:
        outputs, _, samples = self.impute_counterfactuals(weights, batch)
        logits = self.apply_discriminator(weights, "judge.factual", batch, samples, outputs)
        return batch.compute_factual_loss(outputs) + batch.compute_propensity_loss(logits)

    def loss(self, weights: Weights, batch: TrainingBatch) -> Tensor:
        tf, ops = import_tensorflow(), batch.ops
        outputs, completed, samples = self.impute_counterfactuals(weights, batch)
        means = self.predict(ops, weights, batch.features)
        noise = ops.split_arm_axis(batch.noise)[..., batch.arm.shape[-1] :, :]
        real_logits, fake_logits = (
            self.apply_discriminator(weights, "judge.real", batch, values, outputs)
            for values in (samples, _sample_outcomes(ops, means, weights["spread"], noise))
        )
        adversarial_loss = tf.reduce_mean(
            tf.nn.softplus(-real_logits) + tf.nn.softplus(fake_logits), (1, 2)
        )
        return (
            batch.compute_gaussian_loss(batch.compute_mean_squares(means - completed))
            + adversarial_loss
        )


def _sample_outcomes(ops: Ops, means: Tensor, log_std: Tensor, noise: Tensor) -> Tensor:
    """Sample outcomes. A binary sample is 0 or 1, with a straight-through gradient."""
    tf = import_tensorflow()

    def sample_events() -> Tensor:
        event_indicators = tf.cast(tf.math.erfc(noise / 2**0.5) / 2 < means, tf.float32)
        return means + tf.stop_gradient(event_indicators - means)

    return ops.select_by_target_type(
        sample_events, means + _INITIAL_NOISE_STD * tf.exp(_NOISE_STEP_SCALE * log_std) * noise
    )
