"""Other ways to compute a Keras convolution, for the cases where the usual way fails."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence

import keras
import tensorflow as tf

_CONVOLUTIONS = (keras.layers.Conv2D, keras.layers.Conv3D)  # Conv1D bypasses convolution_op
_CHANNELS_IN_A_VECTOR = 16  # with AVX-512; AVX2 holds 8

_Convolution = Callable[[keras.Layer, tf.Tensor, keras.Variable], tf.Tensor]


def ungrouping(layers: Sequence[keras.Layer]) -> contextlib.AbstractContextManager[None]:
    """Within the block, the grouped convolutions among these layers use no XLA.

    Keras hands them to XLA, which TensorFlow Serving lacks unless it is given a flag. TensorFlow's
    own kernel is no way out: without oneDNN, it fails once it has been fused with the bias.
    """
    grouped = [each for each in layers if _is_stock(each) and each.groups > 1]
    return _replacing(grouped, _group_by_group)


def unstriding(layers: Sequence[keras.Layer]) -> contextlib.AbstractContextManager[None]:
    """Within the block, narrow 1x1 convolutions among these layers stride by slicing their input.

    If such a convolution strides by itself and has fewer input channels than a vector holds, oneDNN
    writes past a buffer while it computes the kernel's gradient. The gradient is then wrong, or the
    process crashes: https://github.com/uxlfoundation/oneDNN/issues/6035
    """
    return _replacing([each for each in layers if _is_narrow_and_strided(each)], _sliced_first)


@contextlib.contextmanager
def _replacing(layers: Sequence[keras.Layer], convolution: _Convolution) -> Iterator[None]:
    for layer in layers:
        vars(layer)["convolution_op"] = functools.partial(convolution, layer)
    try:
        yield
    finally:
        for layer in layers:
            vars(layer).pop("convolution_op", None)  # a shared layer is listed twice


def _is_stock(layer: keras.Layer) -> bool:
    """A subclass with a convolution of its own, such as one that standardises kernels, keeps it."""
    return (
        isinstance(layer, _CONVOLUTIONS)
        and layer.data_format == "channels_last"
        and type(layer).convolution_op is keras.layers.Conv2D.convolution_op
    )


def _is_narrow_and_strided(layer: keras.Layer) -> bool:
    return (
        _is_stock(layer)
        and layer.built
        and layer.groups == 1
        and tuple(layer.kernel_size) == (1, 1)
        and max(layer.strides) > 1
        and layer.kernel.shape[2] < _CHANNELS_IN_A_VECTOR
    )


def _sliced_first(layer: keras.Layer, inputs: tf.Tensor, kernel: keras.Variable) -> tf.Tensor:
    down, across = layer.strides
    return keras.ops.conv(inputs[:, ::down, ::across], kernel, data_format=layer.data_format)


def _group_by_group(layer: keras.Layer, inputs: tf.Tensor, kernel: keras.Variable) -> tf.Tensor:
    kernel = keras.ops.convert_to_tensor(kernel)
    options = (tuple(layer.strides), layer.padding, layer.data_format, tuple(layer.dilation_rate))
    if layer.rank == 2 and kernel.shape[2] == 1 and len(set(layer.strides)) == 1:
        by_channel = tf.reshape(kernel, [*kernel.shape[:2], layer.groups, -1])
        return keras.ops.depthwise_conv(inputs, by_channel, *options)
    pairs = zip(tf.split(inputs, layer.groups, -1), tf.split(kernel, layer.groups, -1), strict=True)
    return tf.concat([keras.ops.conv(part, own, *options) for part, own in pairs], -1)
