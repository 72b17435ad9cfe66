"""Keeps every model clear of a fault in oneDNN, which this package turns on.

If a 1x1 convolution is strided and has fewer input channels than a vector holds, oneDNN writes past
a buffer while it computes the kernel's gradient. The gradient is then wrong, or the process
crashes: https://github.com/uxlfoundation/oneDNN/issues/6035
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.ops import gen_nn_ops

_CHANNELS_IN_A_VECTOR = 16  # with AVX-512; AVX2 holds 8
_KERNEL_GRADIENTS = (
    "conv2d_backprop_filter",
    "conv3d_backprop_filter_v2",
    "depthwise_conv2d_native_backprop_filter",
)


def mend_kernel_gradients() -> None:
    """From now on, the gradient of such a kernel is computed from a slice, with a stride of 1.

    The gradients of all convolutions, also of transposed and 1-D ones, call these three functions.
    TensorFlow's public ways to replace a gradient reach neither a tape nor a nested `tf.function`.
    """
    for name in _KERNEL_GRADIENTS:
        setattr(gen_nn_ops, name, _slicing_first(getattr(gen_nn_ops, name)))


def _slicing_first(kernel_gradient: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    @functools.wraps(kernel_gradient)
    def mended(*args: Any, **kwargs: Any) -> tf.Tensor:
        given = inspect.signature(kernel_gradient).bind(*args, **kwargs).arguments
        strides = given["strides"]
        # TensorFlow doesn't give oneDNN a gradient with explicit padding.
        is_exposed = max(strides) > 1 and not given.get("explicit_paddings")
        if is_exposed and _is_narrow_and_pointwise(given["filter_sizes"]):
            sliced = given["input"][tuple(slice(None, None, stride) for stride in strides)]
            given |= {"input": sliced, "strides": [1] * len(strides)}
        return kernel_gradient(**given)

    return mended


def _is_narrow_and_pointwise(kernel_sizes: tf.Tensor) -> bool:
    # Shape inference can read these sizes while tracing, and tf.get_static_value cannot.
    *window, channels, _ = tf.fill(kernel_sizes, 0.0).shape
    return set(window) == {1} and (channels or 0) < _CHANNELS_IN_A_VECTOR
