"""Per-row losses and the small formulas that several algorithms share."""

import tensorflow as tf


def cross_entropy(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """Returns H(targets, softmax(logits)) for each row. Targets carry no gradient."""
    return tf.nn.softmax_cross_entropy_with_logits(tf.stop_gradient(targets), logits)


def squared_error(targets: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    """Returns each row's Brier score, averaged over classes. Targets carry no gradient."""
    return tf.reduce_mean(tf.square(tf.stop_gradient(targets) - tf.nn.softmax(logits)), -1)


def kl_divergence(p_logits: tf.Tensor, q_logits: tf.Tensor) -> tf.Tensor:
    """Returns KL(p ‖ q) for each row, with gradient through both."""
    log_ratio = tf.nn.log_softmax(p_logits) - tf.nn.log_softmax(q_logits)
    return tf.reduce_sum(tf.nn.softmax(p_logits) * log_ratio, -1)


def entropy(logits: tf.Tensor) -> tf.Tensor:
    """Returns the entropy of softmax(logits) for each row."""
    return -tf.reduce_sum(tf.nn.softmax(logits) * tf.nn.log_softmax(logits), -1)


def normalize(weights: tf.Tensor) -> tf.Tensor:
    """Scales each row so that it sums to 1."""
    return weights / tf.reduce_sum(weights, -1, keepdims=True)


def sharpen(probabilities: tf.Tensor, temperature: float) -> tf.Tensor:
    """Returns p^(1/T), renormalised. Logarithms keep a small T from underflowing every class."""
    return tf.nn.softmax(tf.math.log(probabilities) / temperature)


def hard_labels(probabilities: tf.Tensor) -> tf.Tensor:
    """Returns the most probable class of each row, one-hot."""
    return tf.one_hot(tf.argmax(probabilities, -1), probabilities.shape[-1])


def ramp(position: tf.Tensor, length: tf.Tensor | float) -> tf.Tensor:
    """Rises linearly from 0 to 1 over `length`, then stays there."""
    return tf.where(length > 0, tf.minimum(position / length, 1.0), 1.0)
