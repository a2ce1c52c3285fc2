"""Normal latent factors, for the variational methods."""

from ite_core.estimators.neural.backend import Tensor, import_tensorflow

# Set by hand: small initially, or sampling noise would mask the signal for an untrained encoder.
_INITIAL_LOG_STD = -2.0


def get_latent_mean(encoded: Tensor) -> Tensor:
    """Return the means from `encoded`, whose last axis has means, then log standard deviations."""
    return encoded[..., : encoded.shape[-1] // 2]


def sample_latent(encoded: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Return a sample for each row, and each member's mean KL divergence from N(0, I)."""
    tf = import_tensorflow()
    mean, log_std = tf.split(encoded, 2, -1)
    log_std = tf.minimum(log_std + _INITIAL_LOG_STD, 2.0)
    std = tf.exp(log_std)
    kl_divergence = (tf.square(mean) + tf.square(std) - 1) / 2 - log_std
    row_divergence = tf.reduce_sum(kl_divergence, list(range(2, len(mean.shape))))
    return mean + std * tf.reshape(noise, mean.shape), tf.reduce_mean(row_divergence, 1)
