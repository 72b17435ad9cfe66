"""Makes a Keras model, checks that it can be trained, and finds its logits and embedding."""

import contextlib
import random
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from remixmatch_tf.networks.layers import Chain
from remixmatch_tf.support.errors import UserError


def made(network: Any, image_shape: tuple[int, int, int], class_count: int) -> keras.Model:
    """Returns `network` if it is a model, or else the model that this function makes."""
    is_maker = callable(network) and not isinstance(network, keras.Layer)
    model = network(image_shape, class_count) if is_maker else network
    if not isinstance(model, keras.Model):
        raise UserError(f"The network is a {type(model).__name__}. Give a keras.Model.")
    return model


def checked_outputs(model: keras.Model, sample: tf.Tensor, class_count: int) -> Any:
    """Calls the model, which builds it, and refuses one that doesn't return logits."""
    try:
        outputs = model(sample)
    except (ValueError, tf.errors.InvalidArgumentError) as error:
        raise UserError(
            f"The model cannot take images of shape {tuple(sample.shape[1:])}. Give it that input "
            f"shape, or resize the images. Keras says: {error}"
        ) from error
    logits = logits_of(outputs)
    if getattr(logits, "shape", None) != (len(sample), class_count):
        raise UserError(
            f"The model must return logits of shape (batch, {class_count}), one per "
            f"class, but returns {getattr(logits, 'shape', type(logits).__name__)}. "
            f"End it with Dense({class_count})."
        )
    if is_softmax(logits):
        raise UserError("The model ends in a softmax, but training needs logits. Remove it.")
    return outputs


def with_embedding(
    model: keras.Model, sample: tf.Tensor, outputs: Any
) -> tuple[keras.Model | None, tf.Tensor | None]:
    """Returns a model of the same layers that gives an `embedding` too, and the sample's.

    Both are None if no embedding can be found. `outputs` are the model's own for the sample.
    """
    if isinstance(outputs, Mapping) and "embedding" in outputs:
        return model, outputs["embedding"]
    weighted = [layer for layer in model.layers if layer.weights]
    if weighted and isinstance(weighted[-1], keras.layers.Dense):
        # Keras refuses if the model is subclassed, or the layer first served another model.
        with contextlib.suppress(AttributeError, TypeError, ValueError):
            ends = {"logits": model.outputs[0], "embedding": weighted[-1].input}
            extended = keras.Model(model.inputs[0], ends)
            if (embedding := extended(sample)["embedding"]).shape.rank == 2:
                return extended, embedding
    return None, None


def with_feature_map(model: keras.Model, sample: tf.Tensor) -> tuple[keras.Model, tf.Tensor]:
    """Returns a model of the same layers that gives a `feature_map` too, and the sample's."""
    extended = WithFeatureMap(model) if isinstance(model, Chain) else model
    outputs = extended(sample)
    if not isinstance(outputs, Mapping) or not {"embedding", "feature_map"} <= outputs.keys():
        raise UserError(
            "This algorithm reads the model's last feature map, which it cannot find. Return "
            "{'logits': ..., 'embedding': ..., 'feature_map': ...} from the model. For CRMatch, "
            "w_distance=0 needs no feature map."
        )
    return extended, outputs["feature_map"]


class WithFeatureMap(keras.Model):
    """A built-in network that also returns what its last layer reads."""

    def __init__(self, network: Chain) -> None:
        super().__init__()
        self.network = network
        self.built = True

    def call(self, images: tf.Tensor, training: bool = False) -> dict[str, tf.Tensor]:
        *body, last = self.network.chain
        features = images
        for layer in body:
            features = layer(features, training=training)
        return {**last(features, training=training), "feature_map": features}


def logits_of(outputs: Any) -> Any:
    return outputs.get("logits", outputs) if isinstance(outputs, Mapping) else outputs


def is_softmax(outputs: tf.Tensor) -> bool:
    return bool(np.min(outputs) >= 0 and np.allclose(np.sum(outputs, -1, np.float32), 1, atol=0.01))


@contextlib.contextmanager
def seeded_initializers(seed: int) -> Iterator[None]:
    """Seeds Python's generator, from which Keras seeds each initialiser, and then restores it."""
    before = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(before)
