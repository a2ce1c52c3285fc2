"""A training batch, and the losses that methods share. A loss has one value for each member."""

from collections.abc import Callable
from dataclasses import dataclass

from ite_core.estimators.neural.backend import Ops, Tensor, import_tensorflow

EPSILON = 1e-6


@dataclass(frozen=True)
class TrainingBatch:
    """The rows of each ensemble member. Padding rows have zero `arm` and zero `weights`."""

    ops: Ops
    features: Tensor  # (members, rows, features)
    arm: Tensor  # (members, rows, arms), one-hot
    values: Tensor  # (members, rows, targets)
    weights: Tensor  # (members, rows, targets)
    propensity: Tensor  # (members, rows, arms)
    noise: Tensor  # (members, rows, `Stage.noise_size`), standard normal; zero in validation
    arm_proportions: Tensor  # (members, 1, arms), over the member's training rows
    train_size: Tensor  # (members,), the number of training rows
    variance: Tensor  # (members, targets), the noise variance: the latest validation errors

    def select_factual(self, by_arm: Tensor) -> Tensor:
        """Select each row's factual arm from `by_arm`, of shape (members, rows, arms, targets)."""
        return self.ops.sum(by_arm * self.arm[..., None], -2)

    def average_rows(self, by_target: Tensor, row_weights: Tensor = 1.0) -> Tensor:
        """Return the weighted mean over rows with an observed target, as (members, targets)."""
        weights = self.weights * row_weights
        return self.ops.sum(by_target * weights, 1) / (self.ops.sum(weights, 1) + EPSILON)

    def compute_errors(self, outputs: Tensor, row_weights: Tensor = 1.0) -> Tensor:
        """Return each target's log loss if it is binary, else its mean squared error."""
        tf = import_tensorflow()

        def compute_log_loss() -> Tensor:
            logits = self.select_factual(self.ops.to_logits(outputs))
            return self.average_rows(
                tf.nn.sigmoid_cross_entropy_with_logits(self.values, logits), row_weights
            )

        squared_errors = self.average_rows(
            tf.square(self.select_factual(outputs) - self.values), row_weights
        )
        return self.ops.select_by_target_type(compute_log_loss, squared_errors)

    def compute_mean_squares(self, residuals: Tensor, row_weights: Tensor = 1.0) -> Tensor:
        """Return each target's mean squared norm of `residuals`, (members, rows, k, targets)."""
        return self.average_rows(
            self.ops.sum(import_tensorflow().square(residuals), -2), row_weights
        )

    def compute_gaussian_loss(self, squared_errors: Tensor) -> Tensor:
        """Convert mean squared errors to a Gaussian negative log likelihood.

        Dividing by the noise variance strengthens the penalties for noisier targets. One setting
        then suits all noise levels, and a noisy cost cannot dominate a precise outcome.
        """
        return self.ops.sum(squared_errors / (2 * self.variance), -1)

    def compute_likelihood_loss(self, errors: Tensor) -> Tensor:
        """Convert `errors` to a negative log likelihood. Log losses pass through unchanged."""
        return self.compute_gaussian_loss(
            self.ops.select_by_target_type(lambda: 2 * self.variance * errors, errors)
        )

    def compute_factual_loss(self, outputs: Tensor, row_weights: Tensor = 1.0) -> Tensor:
        return self.compute_likelihood_loss(self.compute_errors(outputs, row_weights))

    def sum_arm_losses(self, loss: Callable[[Tensor], Tensor]) -> Tensor:
        """Sum `loss(row_weights)` over the arms, penalising each as a study of its own size."""
        return sum(
            self.arm_proportions[:, 0, arm] ** 0.5 * loss(self.arm[..., arm, None])
            for arm in range(self.arm.shape[-1])
        )

    def compute_propensity_loss(self, logits: Tensor) -> Tensor:
        """Return the cross-entropy of `logits` as a prediction of each row's arm."""
        tf = import_tensorflow()
        total = -tf.reduce_sum(self.arm * tf.nn.log_softmax(logits), (1, 2))
        return total / (tf.reduce_sum(self.arm, (1, 2)) + EPSILON)

    def compute_reconstruction_loss(self, reconstruction: Tensor) -> Tensor:
        """Return the negative log likelihood of the features under N(`reconstruction`, 1)."""
        tf = import_tensorflow()
        return tf.reduce_mean(tf.reduce_sum(tf.square(reconstruction - self.features), -1), -1) / 2
