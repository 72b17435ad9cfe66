"""Any Keras model as a pure function of its weights.

The trainer keeps every value itself. The same model then serves as student, teacher and export,
and a pass changes BatchNorm's statistics only if its result is kept.
"""

import contextlib
import hashlib
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from remixmatch_tf.augment.crop import central_crop
from remixmatch_tf.augment.pixels import to_float
from remixmatch_tf.errors import UserError
from remixmatch_tf.flat import Layout
from remixmatch_tf.networks.layers import Chain
from remixmatch_tf.networks.modes import Mode, Modes, layers_in
from remixmatch_tf.rng import Key

ModelMaker = Callable[[tuple[int, int, int], int], keras.Model]
"""Builds a model from the image shape and the number of classes."""

INFERENCE_STATE = ("ema", "statistics", "input_mean", "input_std")

_PLAIN = Mode()


class Classifier:
    """`weights` lays out what training changes, kernels first; `statistics`, the other weights.

    A pretrained `backbone` is one of the network's layers, or else the fixed `front` whose
    features the network reads in place of images. With a `crop`, the network takes that side.
    """

    def __init__(
        self,
        network: keras.Model | ModelMaker,
        image_shape: tuple[int, int, int],
        class_count: int,
        heads: Mapping[str, int],
        seed: int = 0,
        backbone: keras.Layer | None = None,
        crop: int = 0,
    ) -> None:
        self.image_shape = image_shape
        self.class_count = class_count
        self.crop = crop
        if crop > min(image_shape[:2]):
            raise UserError(
                f"--crop={crop} is more than the images' {min(image_shape[:2])} pixels. Lower it, "
                "or raise --image_size."
            )
        seen = (crop, crop, image_shape[2]) if crop else image_shape
        with _seeded_initializers(seed):
            self.model = _built(network, seen, class_count)
            self.backbone = backbone
            self.front = None if backbone in self.model.layers else backbone
            self.input_shape = (1, 1, self.front.width) if self.front else seen
            sample = Key.of(0).uniform([4, *self.input_shape]) * 2 - 1
            self._check_logits(sample)
            self._forward = self._with_embedding(sample) if heads else self.model
            self._heads = {
                name: keras.layers.Dense(width, kernel_initializer="glorot_normal")
                for name, width in heads.items()
            }
            for head in self._heads.values():
                head(self._forward(sample)["embedding"])

        self.modes = Modes(self.model, class_count)
        self._trainable = [
            variable
            for layer in (self.model, *self._heads.values())
            for variable in layer.trainable_weights
        ]
        self.constants = _frozen_weights(backbone) if backbone else []
        """The backbone's weights that never change. No state or checkpoint holds them."""
        constant = {id(variable) for variable in self.constants}
        self._tracked = [x for x in self.model.non_trainable_weights if id(x) not in constant]
        weights = {id(variable) for variable in self.model.weights}
        self._seeds = [variable for variable in self.model.variables if id(variable) not in weights]
        if not self._trainable:
            raise UserError("The model has no trainable weights. Unfreeze at least one layer.")
        self.weights = Layout(
            [variable.shape for variable in self._trainable],
            leading=[variable.name.endswith("kernel") for variable in self._trainable],
        )
        self.statistics = Layout([variable.shape for variable in self._tracked])

    def initial_state(self) -> dict[str, np.ndarray]:
        weights = self.weights.pack([variable.value for variable in self._trainable]).numpy()
        return {
            "weights": weights,
            "ema": weights,
            "statistics": self.statistics.pack([each.value for each in self._tracked]).numpy(),
            "input_mean": np.zeros(self.input_shape[-1], np.float32),
            "input_std": np.ones(self.input_shape[-1], np.float32),
        }

    def inference_state(self) -> dict[str, np.ndarray]:
        return {name: each for name, each in self.initial_state().items() if name != "weights"}

    def without_constants(self, state: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        """A stored state as it is laid out today. Format 1 kept the constants in `statistics`."""
        stored = self.model.non_trainable_weights
        layout, constant = Layout([x.shape for x in stored]), set(map(id, self.constants))
        if (
            layout.size == self.statistics.size
            or np.size(state.get("statistics", ())) != layout.size
        ):
            return state
        pairs = zip(stored, layout.unpack(state["statistics"]), strict=True)
        kept = [value for variable, value in pairs if id(variable) not in constant]
        return {**state, "statistics": self.statistics.pack(kept).numpy()}

    @property
    def has_float16_layers(self) -> bool:
        return any(layer.compute_dtype == "float16" for layer in layers_in(self.model.layers))

    def rate_factors(self, for_backbone: float) -> tf.Tensor | float:
        """What multiplies each weight's learning rate."""
        slow = {id(each) for each in self.backbone.trainable_weights} if self.backbone else set()
        factors = [for_backbone if id(each) in slow else 1.0 for each in self._trainable]
        return self.weights.spread(factors) if slow else 1.0

    def without_heads(self) -> "Classifier":
        """The same model, from the same initial weights."""
        return Classifier(
            self.model, self.image_shape, self.class_count, {}, 0, self.backbone, self.crop
        )

    def outline(self) -> str:
        """A hash that tells one user's model from another. Names and values are left out."""
        layers = [
            (
                type(layer).__name__,
                [(tuple(weight.shape), weight.trainable) for weight in layer.weights],
                getattr(getattr(layer, "activation", None), "__name__", None),
                [str(getattr(layer, name, None)) for name in ("rate", "strides", "padding")],
            )
            for layer in layers_in(self.model.layers)
            if not isinstance(layer, keras.layers.InputLayer)
        ]
        return hashlib.sha256(repr(layers).encode()).hexdigest()[:8]

    def adopt(self, state: Mapping[str, np.ndarray]) -> keras.Model:
        """Puts the averaged weights into the Keras model, and returns one that takes images."""
        values = self.weights.unpack(state["ema"]) + self.statistics.unpack(state["statistics"])
        for variable, value in zip(self._trainable + self._tracked, values, strict=True):
            variable.assign(value)
        if not self.front:
            return self.model
        scale = 1 / state["input_std"]
        standardise = keras.layers.Rescaling(scale, -state["input_mean"] * scale)
        return Chain([self.front, standardise, self.model])

    def apply(
        self,
        weights: Sequence[tf.Tensor],
        statistics: Sequence[tf.Tensor],
        images: tf.Tensor,
        *,
        key: Key | None = None,
        heads: Sequence[str | None] = (None,),
        mode: Mode = _PLAIN,
    ) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        """Float32 logits and the statistics after the pass. A `key` makes it a training pass.

        The images are an equal part for each of the `heads`, where None is the classes' own.
        """
        values = list(zip(self._trainable + self._tracked, [*weights, *statistics], strict=True))
        if key is not None:
            values += [
                (state, tf.cast(key.fold(number).integers(state.shape, 2**30), state.dtype))
                for number, state in enumerate(self._seeds)
            ]
        with keras.StatelessScope(values) as scope, self.modes.using(mode):
            outputs = self._forward(images, training=key is not None)
            parts = {}
            for head in dict.fromkeys(heads):
                whole = self._heads[head](outputs["embedding"]) if head else _logits_of(outputs)
                parts[head] = tf.split(tf.cast(whole, tf.float32), len(heads))
        logits = [parts[head][number] for number, head in enumerate(heads)]
        return logits, [scope.get_current_value(variable) for variable in self._tracked]

    def infer(self, state: Mapping[str, Any], inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        """`logits` and an `embedding`, for uint8 images or the front's features of them.

        Evaluation and the export both run exactly this.
        """
        if inputs.dtype == tf.uint8:
            inputs = to_float(central_crop(inputs, self.crop))
            inputs = self.front(inputs) if self.front else inputs
        values = self.weights.unpack(state["ema"]) + self.statistics.unpack(state["statistics"])
        with keras.StatelessScope(list(zip(self._trainable + self._tracked, values, strict=True))):
            standard = (inputs - state["input_mean"]) / state["input_std"]
            outputs = self._forward(standard, training=False)
        logits = tf.cast(_logits_of(outputs), tf.float32)
        embedding = outputs.get("embedding", logits) if isinstance(outputs, Mapping) else logits
        return {"logits": logits, "embedding": tf.cast(embedding, tf.float32)}

    def penalty(self, weights: Sequence[tf.Tensor]) -> tf.Tensor | float:
        """The sum of the weight regularisers that the model's own layers declare."""
        pairs = zip(self._trainable, weights, strict=True)
        return sum(variable.regularizer(value) for variable, value in pairs if variable.regularizer)

    def _check_logits(self, sample: tf.Tensor) -> None:
        try:
            logits = _logits_of(self.model(sample))
        except (ValueError, tf.errors.InvalidArgumentError) as error:
            raise UserError(
                f"The model cannot take images of shape {self.input_shape}. Give it that input "
                f"shape, or resize the images. Keras says: {error}"
            ) from error
        if getattr(logits, "shape", None) != (len(sample), self.class_count):
            raise UserError(
                f"The model must return logits of shape (batch, {self.class_count}), one per "
                f"class, but returns {getattr(logits, 'shape', type(logits).__name__)}. "
                f"End it with Dense({self.class_count})."
            )
        if np.min(logits) >= 0 and np.allclose(np.sum(logits, -1, np.float32), 1, atol=0.01):
            raise UserError("The model ends in a softmax, but training needs logits. Remove it.")

    def _with_embedding(self, sample: tf.Tensor) -> keras.Model:
        outputs = self.model(sample)
        if isinstance(outputs, Mapping) and "embedding" in outputs:
            return self.model
        weighted = [layer for layer in self.model.layers if layer.weights]
        if weighted and isinstance(weighted[-1], keras.layers.Dense):
            # Keras refuses if the model is subclassed, or the layer first served another model.
            with contextlib.suppress(AttributeError, ValueError):
                ends = {"logits": self.model.outputs[0], "embedding": weighted[-1].input}
                extended = keras.Model(self.model.inputs[0], ends)
                if extended(sample)["embedding"].shape.rank == 2:
                    return extended
        raise UserError(
            "This algorithm adds a head to the model's embedding, which it cannot find. Return "
            "{'logits': ..., 'embedding': ...} from the model, or end a Sequential or functional "
            "model with Dense. For ReMixMatch, w_rot=0 needs no embedding."
        )


def _built(network: Any, image_shape: tuple[int, int, int], class_count: int) -> keras.Model:
    is_maker = callable(network) and not isinstance(network, keras.Layer)
    model = network(image_shape, class_count) if is_maker else network
    if not isinstance(model, keras.Model):
        raise UserError(f"The network is a {type(model).__name__}. Give a keras.Model.")
    return model


def _frozen_weights(backbone: keras.Layer) -> list[keras.Variable]:
    """A layer that trains may still move weights that have no gradient, as BatchNorm does."""
    frozen = [layer for layer in layers_in([backbone]) if not layer.trainable]
    return list({id(each): each for layer in frozen for each in layer.weights}.values())


def _logits_of(outputs: Any) -> Any:
    return outputs.get("logits", outputs) if isinstance(outputs, Mapping) else outputs


@contextlib.contextmanager
def _seeded_initializers(seed: int) -> Iterator[None]:
    """Keras seeds each initialiser from Python's generator. The caller gets its own back."""
    before = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(before)
