"""The extra layers that an algorithm puts on a network's embedding."""

import dataclasses
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import keras
import tensorflow as tf

from remixmatch_tf.errors import UserError
from remixmatch_tf.networks import stored_heads
from remixmatch_tf.networks.models import is_softmax


@dataclasses.dataclass(frozen=True)
class Served:
    """The mark, in a plan of heads, of the head whose logits are evaluated and exported."""

    head: Any


@dataclasses.dataclass(frozen=True)
class OnFeatureMap:
    """The mark of a head that reads the network's last feature map, before it is pooled."""

    make: Callable[[int, int], keras.Layer]
    """A function `(embedding_width, class_count) -> layer`."""


class Heads:
    """The built heads of one classifier.

    The plan has for each name a dense layer's width, a function `(embedding_width, class_count) ->
    layer`, one of those as `Served`, an `OnFeatureMap`, or an entry of `describe()`.
    """

    def __init__(
        self,
        plan: Mapping[str, Any],
        embedding: tf.Tensor,
        class_count: int,
        feature_map: tf.Tensor | None = None,
    ) -> None:
        self._on_map = {name for name, head in plan.items() if isinstance(head, OnFeatureMap)}
        self.layers: dict[str, keras.Layer] = {}
        self.served: str | None = None
        self._widths: dict[str, int] = {}
        for name, head in plan.items():
            if isinstance(head, Mapping):
                self.layers[name] = stored_heads.rebuild(name, head, embedding)
                self.served = name if head.get("served") else self.served
                continue
            if isinstance(head, OnFeatureMap):
                head = head.make
            if isinstance(head, Served):
                self.served, head = name, head.head
            if isinstance(head, numbers.Integral) and int(head) > 0:
                self._widths[name] = int(head)
                layer = keras.layers.Dense(int(head), kernel_initializer="glorot_normal")
            else:
                layer = _made(name, head, embedding.shape[-1], class_count)
            outputs = _first_call(name, layer, feature_map if name in self._on_map else embedding)
            if name == self.served:
                _check_servable(name, outputs, (len(embedding), class_count))
            self.layers[name] = layer

    @property
    def are_dense(self) -> bool:
        """Whether all are plain dense layers, which treat each row of a batch by itself."""
        return len(self._widths) == len(self.layers)

    def input_of(self, name: str) -> str:
        """Names the network's output that this head reads."""
        return "feature_map" if name in self._on_map else "embedding"

    def describe(self) -> dict[str, Any]:
        """Returns a plan that JSON can hold, and that suffices to read and serve a checkpoint."""
        return {
            name: self._widths[name]
            if name in self._widths and name != self.served
            else stored_heads.describe(layer, name == self.served)
            for name, layer in self.layers.items()
        }


class ServedModel(keras.Model):
    """A model whose logits are those of a head on another model's embedding."""

    def __init__(self, network: keras.Model, head: keras.Layer, returns_dict: bool) -> None:
        super().__init__()
        self.network, self.head, self.returns_dict = network, head, returns_dict
        self.built = True

    def call(self, images: tf.Tensor, training: bool = False) -> Any:
        outputs = self.network(images, training=training)
        logits = self.head(outputs["embedding"], training=training)
        return {**outputs, "logits": logits} if self.returns_dict else logits


def unknown_head(name: str, known: Iterable[str]) -> UserError:
    return UserError(
        f"The loss asks for the head {name!r}, but the algorithm's heads are {list(known)}. "
        "Add it to the dict that heads() returns."
    )


def _made(name: str, maker: Any, width: int, class_count: int) -> keras.Layer:
    remedy = (
        "Give a positive width, a Keras layer, or a function (embedding_width, class_count) that "
        "returns a layer."
    )
    if not callable(maker) or isinstance(maker, type):
        raise UserError(f"The head {name!r} is {maker!r}. {remedy}")
    try:
        layer = maker if isinstance(maker, keras.Layer) else maker(width, class_count)
    except (TypeError, ValueError) as error:
        raise UserError(f"The head {name!r} cannot be made: {error}. {remedy}") from error
    if not isinstance(layer, keras.Layer):
        raise UserError(f"The head {name!r} is made as a {type(layer).__name__}. {remedy}")
    return layer


def _first_call(name: str, layer: keras.Layer, embedding: tf.Tensor) -> Any:
    try:
        return layer(embedding, training=False)
    except (TypeError, ValueError, tf.errors.InvalidArgumentError) as error:
        shape = ", ".join(map(str, embedding.shape[1:]))
        raise UserError(
            f"The head {name!r} cannot take the embedding, of shape (batch, {shape}). Make it "
            f"from layers that take that shape, such as Dense. Keras says: {error}"
        ) from error


def _check_servable(name: str, outputs: Any, shape: tuple[int, int]) -> None:
    if getattr(outputs, "shape", None) != shape:
        raise UserError(
            f"The served head {name!r} must return logits of shape (batch, {shape[1]}), one per "
            f"class, but returns {getattr(outputs, 'shape', type(outputs).__name__)}. End it "
            "with Dense(class_count)."
        )
    if is_softmax(outputs):
        raise UserError(f"The served head {name!r} ends in a softmax, not logits. Remove it.")
