"""The pieces that the networks share."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

Outputs = dict[str, tf.Tensor]


def layers_in(layers: Sequence[keras.Layer]) -> list[keras.Layer]:
    """Returns these layers together with all the layers inside them."""
    # Keras has no public way to reach the layers inside a layer that is not a model.
    return [inner for layer in layers for inner in layer._flatten_layers()]


class Head(keras.layers.Layer):
    """A network's last layer, which turns a feature map into the embedding and the logits."""

    def __init__(
        self,
        class_count: int,
        dropout: float,
        initializer: str | keras.Initializer = "glorot_normal",
    ) -> None:
        super().__init__()
        self.dropout = keras.layers.Dropout(dropout)
        self.dense = keras.layers.Dense(class_count, kernel_initializer=initializer)

    def call(self, features: tf.Tensor, training: bool = False) -> Outputs:
        embedding = tf.reduce_mean(features, [1, 2])
        logits = self.dense(self.dropout(embedding, training=training))
        return {"logits": logits, "embedding": embedding}


class IdleBiasConv(keras.layers.Conv2D):
    """A convolution whose bias has no effect in training, as BatchNorm subtracts it again.

    The bias's gradient is zero, so this layer saves the sum over the feature map that computes it.
    """

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        bias = tf.stop_gradient(self.bias.value) if training else self.bias.value
        return tf.nn.bias_add(self.convolution_op(inputs, self.kernel), tf.cast(bias, inputs.dtype))


def he_conv(filters: int, size: int, stride: int = 1, bias: bool = True) -> keras.layers.Layer:
    """Makes a convolution with He's fan-out initialisation. With `bias`, BatchNorm must follow."""
    initializer = keras.initializers.RandomNormal(stddev=math.sqrt(2 / (size * size * filters)))
    kind = IdleBiasConv if bias else keras.layers.Conv2D
    return kind(filters, size, stride, "same", use_bias=bias, kernel_initializer=initializer)


class PartlyIdentity(keras.initializers.RandomNormal):
    """Makes a kernel whose first outputs copy the input channels. Any others are random."""

    def __call__(self, shape: tuple[int, ...], dtype: Any = None) -> tf.Tensor:
        random, copying = super().__call__(shape, dtype), np.zeros(shape)
        copying[shape[0] // 2, shape[1] // 2] = np.eye(shape[2], shape[3])
        return tf.where(np.arange(shape[3]) < shape[2], tf.cast(copying, random.dtype), random)


def identity_conv(filters: int) -> keras.layers.Layer:
    initializer = PartlyIdentity(stddev=math.sqrt(2 / (3 * 3 * filters)))
    return keras.layers.Conv2D(
        filters, 3, 1, "same", use_bias=False, kernel_initializer=initializer
    )


def block_plan(filters: int, scales: int, repeat: int) -> list[tuple[int, int, int]]:
    """Lists each residual block's input width, output width and stride, after a stem of 16."""
    widths = [filters << stage for stage in range(scales) for _ in range(repeat)]
    return [
        (([16, *widths])[index], width, 2 if index and index % repeat == 0 else 1)
        for index, width in enumerate(widths)
    ]


class Chain(keras.Model):
    """A model that applies its layers in turn.

    Unlike a functional model's, its variables keep the order in which the layers were listed,
    whatever the Keras version. Checkpoints rely on that.
    """

    def __init__(self, chain: list[keras.layers.Layer], name: str | None = None) -> None:
        super().__init__(name=name)
        self.chain = chain

    def build(self, input_shape: tuple[int, ...]) -> None:
        """Each layer builds itself when first called."""

    def call(self, inputs: tf.Tensor, training: bool = False) -> Any:
        for layer in self.chain:
            inputs = layer(inputs, training=training)
        return inputs
