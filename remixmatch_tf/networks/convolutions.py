"""Computes grouped Keras convolutions without XLA, for evaluation and the export."""

import contextlib
import functools
from collections.abc import Iterator, Sequence

import keras
import tensorflow as tf

_CONVOLUTIONS = (keras.layers.Conv2D, keras.layers.Conv3D)  # Conv1D bypasses convolution_op


@contextlib.contextmanager
def ungrouping(layers: Sequence[keras.Layer]) -> Iterator[None]:
    """Within the block, the grouped convolutions among these layers use no XLA.

    Keras hands them to XLA, which TensorFlow Serving lacks unless it is given a flag. TensorFlow's
    own kernel is no way out: without oneDNN, it fails once it has been fused with the bias.
    """
    grouped = [each for each in layers if _is_stock(each) and each.groups > 1]
    for layer in grouped:
        vars(layer)["convolution_op"] = functools.partial(_group_by_group, layer)
    try:
        yield
    finally:
        for layer in grouped:
            vars(layer).pop("convolution_op", None)  # a shared layer is listed twice


def _is_stock(layer: keras.Layer) -> bool:
    """A subclass with a convolution of its own, such as one that standardises kernels, keeps it."""
    return (
        isinstance(layer, _CONVOLUTIONS)
        and layer.data_format == "channels_last"
        and type(layer).convolution_op is keras.layers.Conv2D.convolution_op
    )


def _group_by_group(layer: keras.Layer, inputs: tf.Tensor, kernel: keras.Variable) -> tf.Tensor:
    kernel = keras.ops.convert_to_tensor(kernel)
    options = (tuple(layer.strides), layer.padding, layer.data_format, tuple(layer.dilation_rate))
    if layer.rank == 2 and kernel.shape[2] == 1 and len(set(layer.strides)) == 1:
        by_channel = tf.reshape(kernel, [*kernel.shape[:2], layer.groups, -1])
        return keras.ops.depthwise_conv(inputs, by_channel, *options)
    pairs = zip(tf.split(inputs, layer.groups, -1), tf.split(kernel, layer.groups, -1), strict=True)
    return tf.concat([keras.ops.conv(part, own, *options) for part, own in pairs], -1)
