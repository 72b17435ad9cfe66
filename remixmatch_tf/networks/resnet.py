"""The pre-activation Wide ResNet of the papers. The defaults give WRN-28-2."""

import keras
import tensorflow as tf

from remixmatch_tf.networks.batch_norm import BatchNorm
from remixmatch_tf.networks.layers import Chain, Head, block_plan, he_conv

_SLOPE = 0.1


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
        activated = tf.nn.leaky_relu(self.first_norm(inputs, training=training), _SLOPE)
        hidden = self.second_norm(self.first_conv(activated), training=training)
        shortcut = activated if self.activate_shortcut else inputs
        if self.projection is not None:
            shortcut = self.projection(shortcut)
        return shortcut + self.second_conv(tf.nn.leaky_relu(hidden, _SLOPE))


def wide_resnet(head: Head, filters: int, scales: int, repeat: int, momentum: float) -> Chain:
    blocks = [
        ResidualBlock(*shape, momentum, activate_shortcut=index == 0)
        for index, shape in enumerate(block_plan(filters, scales, repeat))
    ]
    closing = [BatchNorm(momentum), keras.layers.LeakyReLU(_SLOPE), head]
    return Chain([he_conv(16, 3), *blocks, *closing], name="resnet")
