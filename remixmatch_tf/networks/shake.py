"""Shake-Shake (Gastaldi, 2017, arXiv 1705.07485) as Google's code has it."""

import keras
import tensorflow as tf

from remixmatch_tf.networks.batch_norm import BatchNorm
from remixmatch_tf.networks.layers import Chain, Head, block_plan, he_conv
from remixmatch_tf.support.rng import Key


class HalvingShortcut(keras.layers.Layer):
    """A shortcut that halves the size. Half its channels come from even pixels, half from odd."""

    def __init__(self, width: int, momentum: float) -> None:
        super().__init__()
        self.even = he_conv(width // 2, 1, 2, bias=False)
        self.odd = he_conv(width // 2, 1, 2, bias=False)
        self.norm = BatchNorm(momentum)

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        active = tf.nn.relu(inputs)
        # Padding gives an odd side as many odd pixels as even ones.
        shifted = tf.pad(active[:, 1:, 1:], [[0, 0], [0, 1], [0, 1], [0, 0]])
        return self.norm(tf.concat([self.even(active), self.odd(shifted)], -1), training=training)


class ShakeBlock(keras.layers.Layer):
    """A residual block with two branches, which training mixes in a random ratio."""

    def __init__(self, input_width: int, width: int, stride: int, momentum: float) -> None:
        super().__init__()

        def unit(stride: int) -> list[keras.layers.Layer]:
            return [keras.layers.ReLU(), he_conv(width, 3, stride, bias=False), BatchNorm(momentum)]

        self.branches = [Chain(unit(stride) + unit(1)) for _ in range(2)]
        if stride == 2:
            self.shortcut = HalvingShortcut(width, momentum)
        elif input_width != width:
            self.shortcut = Chain([he_conv(width, 1, bias=False), BatchNorm(momentum)])
        else:
            self.shortcut = Chain([])
        self.seeds = keras.random.SeedGenerator()

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        first, second = (branch(inputs, training=training) for branch in self.branches)
        share = 0.5
        if training:
            # The backward pass reuses this share, as in the original; the paper draws another.
            key = Key(tf.cast(self.seeds.next(), tf.int32))
            share = tf.cast(key.uniform([tf.shape(inputs)[0], 1, 1, 1]), first.dtype)
        return self.shortcut(inputs, training=training) + share * first + (1 - share) * second


def shake_net(head: Head, filters: int, scales: int, repeat: int, momentum: float) -> Chain:
    blocks = [ShakeBlock(*shape, momentum) for shape in block_plan(filters, scales, repeat)]
    return Chain([he_conv(16, 3, bias=False), *blocks, head], name="shake")
