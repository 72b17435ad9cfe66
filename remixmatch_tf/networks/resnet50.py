"""ResNet-50 (He et al., 2015, arXiv 1512.03385), striding in its 3×3 convolutions."""

import keras
import tensorflow as tf

from remixmatch_tf.networks.batch_norm import BatchNorm
from remixmatch_tf.networks.layers import Chain, Head

_BLOCKS = (3, 4, 6, 3)
_WIDTH = 64
_EXPANSION = 4
_EPSILON = 1e-5


class NormalizedConv(keras.layers.Layer):
    """A convolution followed by BatchNorm."""

    def __init__(
        self, width: int, size: int, momentum: float, stride: int = 1, padding: str = "same"
    ) -> None:
        super().__init__()
        self.conv = keras.layers.Conv2D(
            width, size, stride, padding, use_bias=False, kernel_initializer="he_normal"
        )
        self.norm = BatchNorm(momentum, _EPSILON)

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.norm(self.conv(inputs), training=training)


class Bottleneck(keras.layers.Layer):
    """A residual block that narrows its input, convolves it, and widens it again."""

    def __init__(self, width: int, stride: int, momentum: float, projects: bool) -> None:
        super().__init__()
        wide = width * _EXPANSION
        self.narrow = NormalizedConv(width, 1, momentum)
        self.spatial = NormalizedConv(width, 3, momentum, stride)
        self.widen = NormalizedConv(wide, 1, momentum)
        self.projection = NormalizedConv(wide, 1, momentum, stride) if projects else None

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        hidden = tf.nn.relu(self.narrow(inputs, training=training))
        hidden = tf.nn.relu(self.spatial(hidden, training=training))
        if self.projection is not None:
            inputs = self.projection(inputs, training=training)
        return tf.nn.relu(inputs + self.widen(hidden, training=training))


def resnet50(class_count: int, dropout: float, momentum: float) -> Chain:
    stem = [
        keras.layers.ZeroPadding2D(3),
        NormalizedConv(_WIDTH, 7, momentum, 2, "valid"),
        keras.layers.ReLU(),
        keras.layers.MaxPooling2D(3, 2, "same"),
    ]
    blocks = [
        Bottleneck(_WIDTH << stage, 2 if stage and not index else 1, momentum, projects=not index)
        for stage, count in enumerate(_BLOCKS)
        for index in range(count)
    ]
    head = Head(class_count, dropout, keras.initializers.RandomNormal(stddev=0.01))
    return Chain([*stem, *blocks, head], name="resnet50")
