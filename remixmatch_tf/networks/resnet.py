"""The pre-activation Wide ResNet of the papers. The defaults give WRN-28-2."""

from collections.abc import Callable

import keras
import tensorflow as tf

from remixmatch_tf.networks.batch_norm import BatchNorm
from remixmatch_tf.networks.layers import Chain, Head, block_plan, he_conv

_SLOPE = 0.1


@tf.custom_gradient
def _leaky_relu_keeping_outputs(inputs: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """A leaky ReLU whose gradient reads the signs from its outputs.

    The next convolution keeps those anyway. TensorFlow's own gradient keeps the inputs as well,
    which are a third of the network's memory.
    """
    outputs = tf.nn.leaky_relu(inputs, _SLOPE)

    def gradient(upstream: tf.Tensor) -> tf.Tensor:
        return tf.raw_ops.LeakyReluGrad(gradients=upstream, features=outputs, alpha=_SLOPE)

    return outputs, gradient


def _activate(inputs: tf.Tensor, training: bool) -> tf.Tensor:
    # An export then holds no custom gradient, which TensorFlow warns about on loading.
    return _leaky_relu_keeping_outputs(inputs) if training else tf.nn.leaky_relu(inputs, _SLOPE)


class ResidualBlock(keras.layers.Layer):
    """A block of two pre-activated convolutions, whose result is added to its input."""

    def __init__(
        self, input_width: int, width: int, stride: int, momentum: float, activate_shortcut: bool
    ) -> None:
        super().__init__()
        self.activate_shortcut = activate_shortcut
        self.first_norm = BatchNorm(momentum)
        self.first_conv = he_conv(width, 3, stride)
        self.second_norm = BatchNorm(momentum)
        self.second_conv = he_conv(width, 3)
        self.projection = he_conv(width, 1, stride) if input_width != width else None

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        activated = _activate(self.first_norm(inputs, training=training), training)
        hidden = self.second_norm(self.first_conv(activated), training=training)
        shortcut = activated if self.activate_shortcut else inputs
        if self.projection is not None:
            shortcut = self.projection(shortcut)
        return shortcut + self.second_conv(_activate(hidden, training))


def wide_resnet(head: Head, filters: int, scales: int, repeat: int, momentum: float) -> Chain:
    blocks = [
        ResidualBlock(*shape, momentum, activate_shortcut=index == 0)
        for index, shape in enumerate(block_plan(filters, scales, repeat))
    ]
    closing = [BatchNorm(momentum), keras.layers.LeakyReLU(_SLOPE), head]
    return Chain([he_conv(16, 3), *blocks, *closing], name="resnet")
