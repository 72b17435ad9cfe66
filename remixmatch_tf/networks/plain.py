"""Networks without shortcuts."""

import keras
import tensorflow as tf

from remixmatch_tf.networks.batch_norm import BatchNorm
from remixmatch_tf.networks.layers import Chain, Head, Outputs, he_conv, identity_conv


def quick_net(head: Head, filters: int, scales: int, momentum: float) -> Chain:
    """Makes a small network for minutes on a CPU, with two convolutions in each stage."""
    chain = []
    for stage in range(scales):
        first, second = (he_conv(filters << stage, 3, bias=False) for _ in range(2))
        pool = [keras.layers.MaxPooling2D(padding="same")] if stage < scales - 1 else []
        chain += [first, *pool, BatchNorm(momentum), keras.layers.ReLU()]
        chain += [second, BatchNorm(momentum), keras.layers.ReLU()]
    return Chain([*chain, head], name="quick")


def swift_net(head: Head, filters: int, scales: int, momentum: float) -> Chain:
    """Makes a `quick_net` that learns more from the same work.

    Its last stage pools too, which saves over a quarter of the multiplications, and its
    convolutions start by passing their inputs on (Jordan, arXiv 2404.00498).
    """
    chain = []
    for stage in range(scales):
        width = filters << stage
        first = identity_conv(width) if stage else he_conv(width, 3, bias=False)
        chain += [first, keras.layers.MaxPooling2D(padding="same")]
        chain += [BatchNorm(momentum), keras.layers.ReLU()]
        chain += [identity_conv(width), BatchNorm(momentum), keras.layers.ReLU()]
    return Chain([*chain, head], name="swift")


def cnn13(head: Head, filters: int, momentum: float) -> Chain:
    """The 13-layer network of Laine and Aila, arXiv 1610.02242."""

    def unit(width: int, size: int = 3, padding: str = "same") -> list[keras.layers.Layer]:
        conv = keras.layers.Conv2D(width, size, padding=padding)
        return [conv, keras.layers.LeakyReLU(0.2), BatchNorm(momentum)]

    chain = []
    for width in (filters, 2 * filters):
        chain += [*unit(width), *unit(width), *unit(width), keras.layers.MaxPooling2D()]
    chain += [*unit(4 * filters, padding="valid"), *unit(2 * filters, 1), *unit(filters, 1)]
    return Chain([*chain, head], name="cnn13")


class ConvolutionalHead(keras.layers.Layer):
    """A last layer whose logits are the mean of a map with one channel per class."""

    def __init__(self, class_count: int, dropout: float) -> None:
        super().__init__()
        self.dropout = keras.layers.Dropout(dropout)
        self.conv = keras.layers.Conv2D(class_count, 3, padding="same")

    def call(self, features: tf.Tensor, training: bool = False) -> Outputs:
        logits = tf.reduce_mean(self.conv(self.dropout(features, training=training)), [1, 2])
        return {"logits": logits, "embedding": tf.reduce_mean(features, [1, 2])}


def convnet(head: ConvolutionalHead, filters: int, scales: int) -> Chain:
    """The MixMatch repository's network without BatchNorm."""

    def unit(width: int) -> list[keras.layers.Layer]:
        return [keras.layers.Conv2D(width, 3, padding="same"), keras.layers.LeakyReLU(0.2)]

    chain = unit(filters)
    for stage in range(scales):
        width = filters << stage
        chain += [*unit(width), *unit(2 * width), keras.layers.AveragePooling2D(2)]
    return Chain([*chain, head], name="convnet")
