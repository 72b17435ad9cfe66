"""A first layer that whitens 2×2 patches, as fast CIFAR-10 networks do."""

import keras
import numpy as np
import scipy.fft
import tensorflow as tf

_GAIN = 4  # for each axis along which a pattern varies
_MOST_GAIN = 16


class WhitePatches(keras.layers.Layer):
    """It has no weights, and needs no look at the data.

    The cosine basis nearly decorrelates the pixels and colours of natural images, in which
    differences are far fainter than sums.
    """

    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride

    def call(self, images: tf.Tensor) -> tf.Tensor:
        patch = (2, 2, images.shape[-1])
        pixels = np.eye(np.prod(patch)).reshape(-1, *patch)
        gains = np.minimum(_GAIN ** np.count_nonzero(np.indices(patch), 0), _MOST_GAIN)
        basis = gains * scipy.fft.dctn(pixels, axes=(1, 2, 3), norm="ortho")
        kernel = tf.constant(basis.reshape(*patch, -1), images.dtype)
        return tf.nn.conv2d(images, kernel, self.stride, "SAME")
