"""Chooses the layers that compute in 16 bits under --precision.

The logits stay in float32, since 16-bit ones would blur the loss.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf

from remixmatch_tf.networks.layers import Chain, layers_in
from remixmatch_tf.support.errors import UserError

POLICIES = {"bfloat16": "mixed_bfloat16", "float16": "mixed_float16"}

_TYPE_MISMATCH = (TypeError, ValueError, tf.errors.InvalidArgumentError)


def lowered_layers(
    model: keras.Model, input_shape: Sequence[int], class_count: int, precision: str
) -> list[keras.Layer]:
    """Returns the layers that should take this precision's policy.

    Any layer as wide as the class count may give the logits, so all those stay in float32 if the
    model allows it. A model that adds such a layer's output to a 16-bit one doesn't, and there only
    the layer that really gives the logits is spared.
    """
    layers, last = layers_in(model.layers), layers_in(model.layers[-1:])
    wide = [layer for layer in layers if _has_width(layer, class_count)]

    def all_but(spared: list[keras.Layer]) -> list[keras.Layer]:
        return [layer for layer in layers if layer not in spared]

    def mismatch(lowered: list[keras.Layer]) -> Exception | None:
        try:
            with lowering(lowered, precision):
                _trace(model, input_shape)
        except _TYPE_MISMATCH as error:
            return error
        return None

    cautious = all_but(last + wide)
    is_known_to_fit = isinstance(model, Chain) and all(layer in last for layer in wide)
    if is_known_to_fit or (error := mismatch(cautious)) is None:
        return cautious
    owners = {id(weight): layer for layer in wide for weight in layer.weights}
    final = [owners[read] for read in _trace(model, input_shape) if read in owners][-1:]
    for spared in (last + final, final, []):
        if mismatch(all_but(spared)) is None:
            return all_but(spared)
    raise UserError(
        f"The model cannot run with --precision={precision}. Where it combines tensors of "
        f"different types, cast one to the other's dtype; or use float32. Keras says: {error}"
    ) from error


@contextlib.contextmanager
def lowering(layers: Sequence[keras.Layer], precision: str) -> Iterator[None]:
    """Gives the layers this precision's policy, and afterwards their own again."""
    own = [layer.dtype_policy for layer in layers]
    for layer in layers:
        layer.dtype_policy = POLICIES[precision]
    try:
        yield
    finally:
        for layer, policy in zip(layers, own, strict=True):
            layer.dtype_policy = policy


def _has_width(layer: keras.Layer, width: int) -> bool:
    is_leaf = len(layers_in([layer])) == 1
    return is_leaf and any(tuple(weight.shape[-1:]) == (width,) for weight in layer.weights)


class _RecordingScope(keras.StatelessScope):
    """A scope that notes the id of each variable that is read."""

    def __init__(self) -> None:
        super().__init__()
        self.reads: list[int] = []

    def get_current_value(self, variable: keras.Variable) -> Any:
        self.reads.append(id(variable))
        return super().get_current_value(variable)


def _trace(model: keras.Model, input_shape: Sequence[int]) -> list[int]:
    """Traces a training pass without running it. Returns the variables' ids in reading order."""
    scope = _RecordingScope()

    def training_pass(images: tf.Tensor) -> None:
        with scope:
            model(images, training=True)

    tf.function(training_pass, autograph=False).get_concrete_function(
        tf.TensorSpec([4, *input_shape])
    )
    return scope.reads
