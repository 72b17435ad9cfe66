"""Any Keras model as a pure function of its weights.

The trainer keeps every value itself. The same model then serves as student, teacher and export,
and a pass changes BatchNorm's statistics only if its result is kept.
"""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from remixmatch_tf.augment.crop import central_crop
from remixmatch_tf.augment.pixels import to_float
from remixmatch_tf.networks import models
from remixmatch_tf.networks.convolutions import ungrouping
from remixmatch_tf.networks.heads import Heads, OnFeatureMap, ServedModel, unknown_head
from remixmatch_tf.networks.layers import Chain, layers_in
from remixmatch_tf.networks.modes import Mode, Modes
from remixmatch_tf.networks.onednn import mend_kernel_gradients
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.flat import Layout
from remixmatch_tf.support.rng import Key
from remixmatch_tf.support.startup import check_keras_backend

mend_kernel_gradients()

ModelMaker = Callable[[tuple[int, int, int], int], keras.Model]
"""Builds a model from the image shape and the number of classes."""

INFERENCE_STATE = ("ema", "statistics", "input_mean", "input_std")

_PLAIN = Mode()
_NO_EMBEDDING = (
    "This algorithm reads the model's embedding, which it cannot find. Return "
    "{'logits': ..., 'embedding': ...} from the model, or end a Sequential or functional "
    "model with Dense. For ReMixMatch, w_rot=0 needs no embedding."
)
_FIXED_FEATURE_MAP = (
    "This algorithm trains the network's last feature map, and a cached or frozen backbone's "
    "cannot change. Give --backbone_mode=finetune or an --arch, or choose another --algorithm."
)


class Classifier:
    """A Keras model and an algorithm's heads, as functions of weights that the caller holds.

    `weights` is the layout of the trainable weights in one vector, kernels first. `statistics` is
    that of the weights which change without a gradient, such as BatchNorm's moving statistics.

    `heads` comes from `Algorithm.head_plan`, or from an earlier classifier's `describe_heads`.
    A pretrained `backbone` is either one of the network's layers, or the fixed `front` whose
    features the network reads in place of images. With a `crop`, the network takes square images
    of that side.
    """

    def __init__(
        self,
        network: keras.Model | ModelMaker,
        image_shape: tuple[int, int, int],
        class_count: int,
        heads: Mapping[str, Any],
        seed: int = 0,
        backbone: keras.Layer | None = None,
        crop: int = 0,
    ) -> None:
        check_keras_backend()
        self.image_shape = image_shape
        self.class_count = class_count
        self.crop = crop
        if crop > min(image_shape[:2]):
            raise UserError(
                f"--crop={crop} is more than the images' {min(image_shape[:2])} pixels. Lower it, "
                "or raise --image_size."
            )
        seen = (crop, crop, image_shape[2]) if crop else image_shape
        with models.seeded_initializers(seed):
            self.model = models.made(network, seen, class_count)
            self.backbone = backbone
            self.front = None if backbone in self.model.layers else backbone
            self.input_shape = (1, 1, self.front.width) if self.front else seen
            sample = Key.of(0).uniform([4, *self.input_shape]) * 2 - 1
            outputs = models.checked_outputs(self.model, sample, class_count)
            self._returns_dict = isinstance(outputs, Mapping)
            self._embedder, embedding = models.with_embedding(self.model, sample, outputs)
            self.embedding_width = 0 if embedding is None else embedding.shape[-1]
            feature_map = None
            if any(isinstance(head, OnFeatureMap) for head in heads.values()):
                if backbone and not backbone.trainable:
                    raise UserError(_FIXED_FEATURE_MAP)
                self._embedder, feature_map = models.with_feature_map(self.model, sample)
            if heads and self._embedder is None:
                raise UserError(_NO_EMBEDDING)
            self._forward: keras.Model = self._embedder if heads else self.model
            self.heads = Heads(heads, embedding, class_count, feature_map)

        self.modes = Modes(self.model, self.heads, self.input_shape, class_count)
        parts = (self.model, *self.heads.layers.values())
        self._trainable = [variable for part in parts for variable in part.trainable_weights]
        self.constants = _frozen_weights(backbone) if backbone else []
        """The backbone's weights that never change. No state or checkpoint holds them."""
        constant = {id(variable) for variable in self.constants}
        self._tracked = [
            x for part in parts for x in part.non_trainable_weights if id(x) not in constant
        ]
        weights = {id(variable) for part in parts for variable in part.weights}
        self._seeds = [x for part in parts for x in part.variables if id(x) not in weights]
        if not self._trainable:
            raise UserError("The model has no trainable weights. Unfreeze at least one layer.")
        self.weights = Layout(
            [variable.shape for variable in self._trainable],
            leading=[variable.name.endswith("kernel") for variable in self._trainable],
        )
        hidden = {id(kernel) for kernel in self.heads.hidden_kernels}
        self.hidden_kernels = {at for at, x in enumerate(self._trainable) if id(x) in hidden}
        """Which of the `weights` belong to the hidden dense layers of heads."""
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

    def describe_heads(self) -> dict[str, Any]:
        """Returns the heads as data for JSON, which a later `Classifier` can take as `heads`."""
        return self.heads.describe()

    @property
    def has_float16_layers(self) -> bool:
        layers = layers_in([*self.model.layers, *self.heads.layers.values()])
        return any(layer.compute_dtype == "float16" for layer in layers)

    def rate_factors(self, for_backbone: float, layer_decay: float) -> tf.Tensor | float:
        """Returns the factor of each weight's learning rate."""
        if not (self.backbone and self.backbone.trainable_weights):
            return 1.0
        depths = self.backbone.depths()
        slow = {weight: for_backbone * layer_decay**depth for weight, depth in depths.items()}
        return self.weights.spread([slow.get(id(each), 1.0) for each in self._trainable])

    def without_heads(self) -> "Classifier":
        """Returns a classifier of the same model and initial weights, with no heads."""
        return Classifier(
            self.model, self.image_shape, self.class_count, {}, 0, self.backbone, self.crop
        )

    def outline(self) -> str:
        """Returns a hash of the model's structure, which ignores names and weights' values."""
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
        """Puts the averaged weights into the Keras layers.

        Returns a model that takes images and gives the logits that the export serves.
        """
        values = self.weights.unpack(state["ema"]) + self.statistics.unpack(state["statistics"])
        for variable, value in zip(self._trainable + self._tracked, values, strict=True):
            variable.assign(value)
        model = self.model
        if served := self.heads.served:
            path = [self.heads.layers[name] for name in self.heads.path(served)]
            head = keras.Sequential(path) if path[1:] else path[0]
            model = ServedModel(self._forward, head, self._returns_dict)
        if not self.front:
            return model
        scale = 1 / state["input_std"]
        standardise = keras.layers.Rescaling(scale, -state["input_mean"] * scale)
        return Chain([self.front, standardise, model])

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
        """Returns float32 logits and the statistics after the pass. A `key` makes it train.

        The images consist of an equal part for each of the `heads`, where None names the classes.
        """
        names = [name for name in dict.fromkeys(heads) if name]
        outputs, moved = self._pass(self._forward, weights, statistics, images, key, names, mode)
        results = {
            name: outputs["heads"][name] if name else outputs["logits"]
            for name in dict.fromkeys(heads)
        }
        if len(heads) == 1:
            return [results[heads[0]]], moved
        parts = {name: tf.split(whole, len(heads)) for name, whole in results.items()}
        return [parts[name][number] for number, name in enumerate(heads)], moved

    def apply_all(
        self,
        weights: Sequence[tf.Tensor],
        statistics: Sequence[tf.Tensor],
        images: tf.Tensor,
        *,
        key: Key | None = None,
        mode: Mode = _PLAIN,
    ) -> tuple[dict[str, Any], list[tf.Tensor]]:
        """Like `apply`, but returns the `logits`, the `embedding` and a dict of all `heads`."""
        if self._embedder is None:
            raise UserError(_NO_EMBEDDING)
        names = list(self.heads.layers)
        return self._pass(self._embedder, weights, statistics, images, key, names, mode)

    def infer(self, state: Mapping[str, Any], inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        """Returns the served `logits` and an `embedding`, for uint8 images or their features.

        An open-set head adds `unknown`. Evaluation and the export both run exactly this.
        """
        parts = [self.model, *self.heads.layers.values(), *([self.front] if self.front else [])]
        with ungrouping(layers_in(parts)):
            return self._infer(state, inputs)

    def _infer(self, state: Mapping[str, Any], inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        if inputs.dtype == tf.uint8:
            inputs = to_float(central_crop(inputs, self.crop))
            inputs = self.front(inputs) if self.front else inputs
        values = self.weights.unpack(state["ema"]) + self.statistics.unpack(state["statistics"])
        with keras.StatelessScope(list(zip(self._trainable + self._tracked, values, strict=True))):
            standard = (inputs - state["input_mean"]) / state["input_std"]
            outputs = (self._embedder or self.model)(standard, training=False)
            served, open_set = self.heads.served, self.heads.open_set
            heads = self.heads.outputs([served, open_set], outputs)
        logits = tf.cast(heads[served] if served else models.logits_of(outputs), tf.float32)
        embedding = outputs.get("embedding", logits) if isinstance(outputs, Mapping) else logits
        embedding = tf.reshape(embedding, [-1, math.prod(embedding.shape[1:])])
        results = {"logits": logits, "embedding": tf.cast(embedding, tf.float32)}
        if open_set:
            results["unknown"] = tf.nn.softmax(tf.cast(heads[open_set], tf.float32))[:, -1]
        return results

    def penalty(self, weights: Sequence[tf.Tensor]) -> tf.Tensor | float:
        """Returns the sum of the weight regularisers that the layers declare."""
        pairs = zip(self._trainable, weights, strict=True)
        return sum(variable.regularizer(value) for variable, value in pairs if variable.regularizer)

    def _pass(
        self,
        model: keras.Model,
        weights: Sequence[tf.Tensor],
        statistics: Sequence[tf.Tensor],
        images: tf.Tensor,
        key: Key | None,
        heads: Sequence[str],
        mode: Mode,
    ) -> tuple[dict[str, Any], list[tf.Tensor]]:
        for name in heads:
            if name not in self.heads.layers:
                raise unknown_head(name, self.heads.layers)
        values = list(zip(self._trainable + self._tracked, [*weights, *statistics], strict=True))
        if key is not None:
            values += [
                (state, tf.cast(key.fold(number).integers(state.shape, 2**30), state.dtype))
                for number, state in enumerate(self._seeds)
            ]
        with keras.StatelessScope(values) as scope, self.modes.using(mode):
            outputs = model(images, training=key is not None)
            results = {"logits": models.logits_of(outputs), "heads": {}}
            if model is self._embedder:
                results["embedding"] = outputs["embedding"]
            # A head with statistics always runs, so that the marked pass moves those too.
            moving = [name for name, x in self.heads.layers.items() if x.non_trainable_weights]
            results["heads"] = self.heads.outputs([*heads, *moving], outputs, key is not None)
        results = tf.nest.map_structure(lambda each: tf.cast(each, tf.float32), results)
        return results, [scope.get_current_value(variable) for variable in self._tracked]


def _frozen_weights(backbone: keras.Layer) -> list[keras.Variable]:
    """Returns the frozen layers' weights. A trainable BatchNorm's statistics aren't among them."""
    frozen = [layer for layer in layers_in([backbone]) if not layer.trainable]
    return list({id(each): each for layer in frozen for each in layer.weights}.values())
