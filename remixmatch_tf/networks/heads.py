"""The extra layers that an algorithm puts on a network's embedding."""

import dataclasses
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import keras
import tensorflow as tf

from remixmatch_tf.networks import stored_heads
from remixmatch_tf.networks.models import is_softmax
from remixmatch_tf.support.errors import UserError

_MARKS = ("input", "served", "open_set")


@dataclasses.dataclass(frozen=True)
class Placed:
    """A head in a plan, with what it reads and what its logits are used for."""

    head: Any
    input: str | None = None
    """The earlier head whose output it reads. None means the embedding."""
    served: bool = False
    """Its logits are evaluated and exported in place of the network's."""
    open_set: bool = False
    """Its last logit stands for images of no class, and is exported as `unknown`."""


@dataclasses.dataclass(frozen=True)
class OnFeatureMap:
    """The mark of a head that reads the network's last feature map, before it is pooled."""

    make: Callable[[int, int], keras.Layer]
    """A function `(embedding_width, class_count) -> layer`."""


class Heads:
    """The built heads of one classifier.

    The plan has for each name a dense layer's width, a function `(embedding_width, class_count) ->
    layer`, one of those as `Placed`, an `OnFeatureMap`, or an entry of `describe()`.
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
        self._places = {name: _placed(entry) for name, entry in plan.items()}
        self.served = next((name for name, x in self._places.items() if x.served), None)
        self.open_set = next((name for name, x in self._places.items() if x.open_set), None)
        self._widths: dict[str, int] = {}
        outputs: dict[str | None, Any] = {None: embedding}
        for name, place in self._places.items():
            inputs, head = _input_of(name, place, outputs), place.head
            if isinstance(head, Mapping):
                self.layers[name], outputs[name] = stored_heads.rebuild(name, head, inputs)
                continue
            if name in self._on_map:
                self.layers[name] = _made(name, head.make, embedding.shape[-1], class_count)
                _first_call(name, self.layers[name], feature_map, None)
                continue
            if isinstance(head, numbers.Integral) and int(head) > 0:
                self._widths[name] = int(head)
                layer = keras.layers.Dense(int(head), kernel_initializer="glorot_normal")
            else:
                layer = _made(name, head, inputs.shape[-1], class_count)
            self.layers[name], outputs[name] = layer, _first_call(name, layer, inputs, place.input)
            if place.served:
                _check_servable(name, outputs[name], (len(embedding), class_count))
            if place.open_set:
                _check_servable(name, outputs[name], (len(embedding), class_count), others=1)

    @property
    def are_dense(self) -> bool:
        """Whether all are plain dense layers, which treat each row of a batch by itself."""
        return len(self._widths) == len(self.layers)

    @property
    def hidden_kernels(self) -> list[keras.Variable]:
        """The kernels of each Sequential head's dense layers, but for its last one."""
        chains = (x.layers for x in self.layers.values() if isinstance(x, keras.Sequential))
        dense = ([x for x in chain if isinstance(x, keras.layers.Dense)] for chain in chains)
        return [layer.kernel for chain in dense for layer in chain[:-1]]

    def path(self, name: str | None) -> list[str]:
        """Names the heads that lead from the embedding to this one's output, in that order."""
        return [] if name is None else [*self.path(self._places[name].input), name]

    def outputs(
        self, names: Iterable[str | None], features: Mapping[str, tf.Tensor], training: bool = False
    ) -> dict[str, Any]:
        """Runs the named heads and those that they read, each once. It skips a None.

        `features` has the network's `embedding`, and its `feature_map` if a head reads that.
        """
        needed = {each for name in names for each in self.path(name)}
        results: dict[str, Any] = {}
        for name, layer in self.layers.items():
            if name in needed:
                source = self._places[name].input
                own = "feature_map" if name in self._on_map else "embedding"
                inputs = features[own] if source is None else results[source]
                results[name] = layer(inputs, training=training)
        return results

    def describe(self) -> dict[str, Any]:
        """Returns a plan that JSON can hold, and that suffices to read and serve a checkpoint."""
        exported = {*self.path(self.served), *self.path(self.open_set)}
        described: dict[str, Any] = {}
        for name, layer in self.layers.items():
            if name in exported:
                place = self._places[name]
                marks = {mark: getattr(place, mark) for mark in _MARKS if getattr(place, mark)}
                described[name] = stored_heads.describe(layer, True) | marks
            elif name in self._widths and self._places[name].input is None:
                described[name] = self._widths[name]
            else:
                described[name] = stored_heads.describe(layer, False)
        return described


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


def _placed(entry: Any) -> Placed:
    if isinstance(entry, Mapping):
        return Placed(entry, **{mark: entry[mark] for mark in _MARKS if mark in entry})
    return entry if isinstance(entry, Placed) else Placed(entry)


def _input_of(name: str, place: Placed, outputs: Mapping[str | None, Any]) -> tf.Tensor:
    inputs = outputs.get(place.input) if isinstance(place.input, str | None) else None
    if tf.is_tensor(inputs):
        return inputs
    if isinstance(place.head, Mapping):
        raise stored_heads.damaged(name)
    raise UserError(
        f"head_inputs() has the head {name!r} read {place.input!r}. Name a head that comes before "
        "it in heads(), returns a single tensor, and doesn't read the feature map."
    )


def _first_call(name: str, layer: keras.Layer, inputs: tf.Tensor, source: str | None) -> Any:
    try:
        return layer(inputs, training=False)
    except (TypeError, ValueError, tf.errors.InvalidArgumentError) as error:
        what = "the embedding" if source is None else f"the output of {source!r}"
        shape = ", ".join(map(str, inputs.shape[1:]))
        raise UserError(
            f"The head {name!r} cannot take {what}, of shape (batch, {shape}). Make it "
            f"from layers that take that shape, such as Dense. Keras says: {error}"
        ) from error


def _check_servable(name: str, outputs: Any, shape: tuple[int, int], others: int = 0) -> None:
    """`others` counts the logits that follow those of the classes."""
    title = f"The {'open-set' if others else 'served'} head {name!r}"
    if getattr(outputs, "shape", None) != (shape[0], shape[1] + others):
        more = f" + {others}" if others else ""
        raise UserError(
            f"{title} must return logits of shape (batch, {shape[1] + others}), but returns "
            f"{getattr(outputs, 'shape', type(outputs).__name__)}. End it with "
            f"Dense(class_count{more})."
        )
    if is_softmax(outputs):
        raise UserError(f"{title} ends in a softmax, not logits. Remove it.")
