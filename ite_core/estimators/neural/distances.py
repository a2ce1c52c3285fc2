"""Distances between the arms' distributions in a representation, each arm against the rest."""

from ite_core.estimators.neural.backend import Tensor, import_tensorflow
from ite_core.estimators.neural.batch import EPSILON

# Set by hand to limit run time. The tests require the result to be within 5% of the exact distance.
_SINKHORN_ITERATIONS = 5
_SINKHORN_EPSILON = 0.2


def _compute_distances_and_masses(
    points: Tensor, arm_mass: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return squared distances, row masses of each arm and of the rest, and whether both exist.

    Distances are divided by their mean, so that shrinking the representation cannot reduce them.
    """
    tf = import_tensorflow()
    squared_norms = tf.reduce_sum(tf.square(points), -1, keepdims=True)
    products = tf.matmul(points, points, transpose_b=True)
    squared_distances = tf.nn.relu(
        squared_norms + tf.linalg.matrix_transpose(squared_norms) - 2 * products
    )
    squared_distances /= tf.reduce_mean(squared_distances, (1, 2), keepdims=True) + EPSILON
    rest_mass = tf.reduce_sum(arm_mass, -1, keepdims=True) - arm_mass
    totals = [tf.reduce_sum(mass, 1, keepdims=True) for mass in (arm_mass, rest_mass)]
    has_both = tf.cast(tf.minimum(*totals)[:, 0] > EPSILON, tf.float32)
    return (
        squared_distances,
        arm_mass / (totals[0] + EPSILON),
        rest_mass / (totals[1] + EPSILON),
        has_both,
    )


def compute_mmd(representation: Tensor, membership: Tensor) -> Tensor:
    """Return the squared maximum mean discrepancy under a Gaussian kernel.

    `membership`, of shape (members, rows, arms), is each row's weight in its arm, else zero.
    """
    tf = import_tensorflow()
    squared_distances, arm_mass, rest_mass, has_both = _compute_distances_and_masses(
        representation, membership
    )
    mass_difference = arm_mass - rest_mass
    return tf.reduce_mean(
        has_both
        * tf.reduce_sum(mass_difference * (tf.exp(-squared_distances) @ mass_difference), 1),
        -1,
    )


def compute_wasserstein(representation: Tensor, membership: Tensor) -> Tensor:
    """Return the cost of the Sinkhorn transport plan, which is held fixed for the gradient."""
    tf = import_tensorflow()
    squared_distances, arm_mass, rest_mass, has_both = _compute_distances_and_masses(
        representation, membership
    )
    cost = tf.sqrt(squared_distances + EPSILON)
    kernel = tf.stop_gradient(tf.exp(-cost / _SINKHORN_EPSILON)) + EPSILON
    target_scaling = rest_mass
    for _ in range(_SINKHORN_ITERATIONS):
        source_scaling = arm_mass / (kernel @ target_scaling + EPSILON**2)
        target_scaling = rest_mass / (kernel @ source_scaling + EPSILON**2)
    source_scaling, target_scaling = (
        tf.stop_gradient(source_scaling),
        tf.stop_gradient(target_scaling),
    )
    return tf.reduce_mean(
        has_both * tf.reduce_sum(source_scaling * ((kernel * cost) @ target_scaling), 1), -1
    )
