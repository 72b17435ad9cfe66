"""Muon (Jordan et al., 2024): a kernel moves equally far in all directions of its momentum."""

import math

import tensorflow as tf

# The published polynomial. It trades exact convergence for a steep rise of small singular values.
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.7750, 2.0315
_ITERATIONS = 4
_ADAM_SIZE = 0.2  # root mean square of a typical Adam step, as in arXiv 2502.16982


def takes(shape: tuple[int, ...], is_hidden_in_head: bool) -> bool:
    """Convolutions and heads' hidden layers. Other dense layers, biases and BatchNorm get Adam.

    An embedding is mostly positive, so Adam's equal steps add up in a hidden unit that reads it.
    At Muon's learning rates, they switch a head's ReLUs off for good.
    """
    return len(shape) == 4 or is_hidden_in_head


def direction(momentum: tf.Tensor) -> tf.Tensor:
    """As long as Adam's, so that the two can share a learning rate and a weight decay."""
    matrix = tf.reshape(momentum, [-1, momentum.shape[-1]])
    is_wide = matrix.shape[0] < matrix.shape[1]
    result = tf.transpose(orthogonal(tf.transpose(matrix))) if is_wide else orthogonal(matrix)
    return tf.reshape(_ADAM_SIZE * math.sqrt(max(matrix.shape)) * result, momentum.shape)


def orthogonal(tall: tf.Tensor) -> tf.Tensor:
    """The same singular vectors, with singular values near 1, by Newton–Schulz iteration.

    Each iteration multiplies by a polynomial of the Gram matrix, which is far smaller than a
    kernel. So the polynomials are multiplied together first.
    """
    tall = tf.math.l2_normalize(tall, epsilon=1e-30)
    gram, identity = tf.matmul(tall, tall, transpose_a=True), tf.eye(tall.shape[1])
    product = None
    for remaining in reversed(range(_ITERATIONS)):
        factor = _LINEAR * identity + _CUBIC * gram + _QUINTIC * (gram @ gram)
        product = factor if product is None else product @ factor
        if remaining:
            gram = factor @ gram @ factor
    return tall @ product
