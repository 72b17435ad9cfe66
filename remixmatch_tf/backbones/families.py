"""How each family of published models is read, and how it divides into blocks.

A model's output alone doesn't tell. Swin and ViT both return a row of tokens, but only ViT's first
token stands for the whole image.
"""

import abc
import dataclasses
import math
from collections.abc import Callable, Iterator

import keras
import tensorflow as tf

PATCH_DEPTHS = (0.5, 0.75, 1.0)
"""The shares of a transformer's blocks after which --readings=depths averages the patch tokens."""

STAGES_READ = 3
"""How many of its last stages --readings=depths averages in a model without a class token."""


class Reader(abc.ABC):
    """A way to take readings from a published model. A reading is one vector for each image."""

    names: tuple[str, ...]
    """Plain words for each reading. The first reading is what the publisher's classifier reads."""
    widths: tuple[int, ...]

    def __init__(self, model: keras.Model) -> None:
        self.model = model

    @abc.abstractmethod
    def read(self, pixels: tf.Tensor, training: bool) -> list[tf.Tensor]:
        """Returns the readings in float32, for pixels that are scaled as the publisher says."""

    @abc.abstractmethod
    def blocks(self) -> list[list[keras.Layer]]:
        """Returns the layers of each block in order. The final normalisation is in the last."""

    def _outputs(self, model: keras.Model, pixels: tf.Tensor, training: bool) -> list[tf.Tensor]:
        inputs = tf.nest.pack_sequence_as(self.model.input, [pixels])
        outputs = tf.nest.flatten(model(inputs, training=training))
        return [tf.cast(output, tf.float32) for output in outputs]


@dataclasses.dataclass(frozen=True)
class Transformer:
    """The parts of a vision transformer, which each family keeps under names of its own."""

    embed: keras.Layer
    blocks: list[keras.Layer]
    norm: keras.Layer
    leading: int
    """How many class, register and distillation tokens come before the patches."""
    dropout: keras.Layer | None = None
    rotary: keras.Layer | None = None
    """The layer that gives every block the patches' positions, if the embedding doesn't."""
    pool: keras.Layer | None = None
    """The layer that sums up the patches, in place of a class token."""


class TokenReader(Reader):
    """A reader of a vision transformer: its class token, then its mean patch token at depths."""

    def __init__(self, model: keras.Model, parts: Transformer, is_deep: bool) -> None:
        super().__init__(model)
        self.parts = parts
        count = len(parts.blocks)
        depths = {math.ceil(share * count) for share in PATCH_DEPTHS} if is_deep else set()
        first = "class token" if parts.leading else f"patches after block {count}"
        first = "pooled patches" if parts.pool else first
        self._depths = sorted(depths if parts.leading or parts.pool else depths - {count})
        self.names = (first, *(f"patches after block {depth}" for depth in self._depths))
        self.widths = (model.outputs[0].shape[-1],) * len(self.names)

    def read(self, pixels: tf.Tensor, training: bool) -> list[tf.Tensor]:
        if not self._depths:
            (output,) = self._outputs(self.model, pixels, training)
            return [output if self.parts.pool else self._summary(output)]
        states = list(self._states(pixels, training))
        return self.readings(states, lambda tokens: tf.cast(self.parts.norm(tokens), tf.float32))

    def readings(
        self, states: list[tf.Tensor], norm: Callable[[tf.Tensor], tf.Tensor]
    ) -> list[tf.Tensor]:
        """Returns the readings, given the tokens after each block and the final LayerNorm."""
        normal = {depth: norm(states[depth - 1]) for depth in sorted({*self._depths, len(states)})}
        patches = [normal[depth][:, self.parts.leading :] for depth in self._depths]
        return [self._summary(normal[len(states)]), *(tf.reduce_mean(each, 1) for each in patches)]

    def patches(self, pixels: tf.Tensor) -> list[tf.Tensor]:
        """Returns the tokens whose means are the readings after the first."""
        states = list(self._states(pixels, training=False))
        return [self.parts.norm(states[x - 1])[:, self.parts.leading :] for x in self._depths]

    def blocks(self) -> list[list[keras.Layer]]:
        *earlier, last = self.parts.blocks
        pool = [self.parts.pool] if self.parts.pool else []
        return [*([block] for block in earlier), [last, self.parts.norm, *pool]]

    def _summary(self, tokens: tf.Tensor) -> tf.Tensor:
        if self.parts.pool:
            return tf.cast(self.parts.pool(tokens), tf.float32)
        return tokens[:, 0] if self.parts.leading else tf.reduce_mean(tokens, 1)

    def _states(self, pixels: tf.Tensor, training: bool) -> Iterator[tf.Tensor]:
        parts, positions = self.parts, {}
        tokens = parts.embed(pixels, training=training)
        if parts.dropout:
            tokens = parts.dropout(tokens, training=training)
        if parts.rotary:
            positions["position_embeddings"] = parts.rotary(pixels, training=training)
            positions["num_prefix_tokens"] = parts.leading
        for block in parts.blocks:
            # DeiT's blocks also return their attention scores.
            tokens = tf.nest.flatten(block(tokens, training=training, **positions))[0]
            yield tokens


class StageReader(Reader):
    """A reader of a model that shrinks its feature map in stages: the means of the last ones."""

    def __init__(self, model: keras.Model, is_deep: bool) -> None:
        super().__init__(model)
        earlier = self._earlier_stages() if is_deep else []
        numbers = range(len(earlier), 0, -1)[: STAGES_READ - 1]
        ends = [model.outputs[0], *(earlier[number - 1] for number in numbers)]
        self._tapped = keras.Model(model.input, ends) if earlier else model
        self.names = ("last stage", *(f"stage {number}" for number in numbers))
        self.widths = tuple(end.shape[-1] for end in ends)

    def read(self, pixels: tf.Tensor, training: bool) -> list[tf.Tensor]:
        maps = self._outputs(self._tapped, pixels, training)
        return [tf.reduce_mean(each, list(range(1, each.shape.rank - 1))) for each in maps]

    def blocks(self) -> list[list[keras.Layer]]:
        """A block is a whole stage here, and the first one includes the stem."""
        stages, taken = [], set()
        for end in [*self._earlier_stages(), self.model.outputs[0]]:
            layers = keras.Model(self.model.input, end).layers
            stages.append([layer for layer in layers if id(layer) not in taken])
            taken |= {id(layer) for layer in layers}
        return stages

    def _earlier_stages(self) -> list[keras.KerasTensor]:
        """Returns the output of every stage but the last."""
        model = self.model
        if type(model).__name__ == "SwinTransformerBackbone":
            return [stage.output for stage in model.stages[:-1]]
        if pyramid := getattr(model, "pyramid_outputs", None):
            return list(pyramid.values())[:-1]
        # The other families don't name their stages, so each ends where the map next shrinks.
        outputs = [layer.output for layer in model.layers[1:]]
        maps = [each for each in outputs if isinstance(each, keras.KerasTensor) and each.ndim == 4]
        image = keras.KerasTensor([1, *(size or 224 for size in model.inputs[0].shape[1:])])
        shapes = keras.Model(model.inputs[0], maps).compute_output_spec(image)
        by_height = {shape.shape[1]: each for shape, each in zip(shapes, maps, strict=True)}
        return list(by_height.values())[:-1]


def _dinov2(model: keras.Model) -> Transformer:
    leading = 1 + model.num_register_tokens
    return Transformer(model.embeddings, list(model.encoder.layers), model.layernorm, leading)


def _dinov3(model: keras.Model) -> Transformer:
    return dataclasses.replace(_dinov2(model), rotary=model.rope_embedding)


def _vit(model: keras.Model) -> Transformer:
    _, embed, encoder = model.layers
    blocks, leading = list(encoder.encoder_layers), int(model.use_class_token)
    return Transformer(embed, blocks, encoder.layer_norm, leading, encoder.dropout)


def _deit(model: keras.Model) -> Transformer:
    _, embed, encoder = model.layers
    return Transformer(embed, list(encoder.encoder_layers), encoder.layer_norm, leading=2)


def _siglip(model: keras.Model) -> Transformer:
    blocks = list(model.encoder_layers)
    return Transformer(model.embedding, blocks, model.post_layer_norm, leading=0, pool=model.head)


@dataclasses.dataclass(frozen=True)
class Family:
    """An architecture that keras-hub implements, and the names that a config.json gives it."""

    name: str
    model_types: tuple[str, ...] = ()
    """Its `model_type` in the transformers library."""
    timm_prefixes: tuple[str, ...] = ()
    """How its `architecture` begins in timm."""
    timm_sizes: tuple[str, ...] = ()
    """The architectures that give timm's features, if only some of the family do."""
    doubt: str = ""
    """What speaks against its features. Such a family loads only for the runs that began on it."""
    parts: Callable[[keras.Model], Transformer] | None = None
    """Finds the parts of a vision transformer. The other families are read by stage."""
    has_fixed_size: bool = False
    gains_from_xla: bool = False
    """Whether compiling was measured to make it faster. It slows convolutions on a CPU."""

    takes_int8: bool = False
    """Whether int8 was measured to be faster, and to cost next to no accuracy."""

    def reader(self, model: keras.Model, is_deep: bool) -> Reader:
        if self.parts:
            return TokenReader(model, self.parts(model), is_deep)
        return StageReader(model, is_deep)


_WRONG = "in keras-hub differ from those of its publisher's code"
_UNCHECKED = "have not been compared with those of its publisher's code"

FAMILIES = {
    "DINOV2Backbone": Family(
        "DINOv2",
        ("dinov2", "dinov2_with_registers"),
        parts=_dinov2,
        gains_from_xla=True,
        takes_int8=True,
    ),
    "DINOV3Backbone": Family("DINOv3", ("dinov3_vit",), parts=_dinov3, has_fixed_size=True),
    "ViTBackbone": Family("ViT", ("vit",), parts=_vit, has_fixed_size=True),
    "DeiTBackbone": Family("DeiT", ("deit",), parts=_deit, has_fixed_size=True),
    "SigLIPVisionEncoder": Family(
        "SigLIP", ("siglip",), parts=_siglip, has_fixed_size=True, takes_int8=True
    ),
    "SwinTransformerBackbone": Family("Swin", ("swin",), has_fixed_size=True),
    "ResNetBackbone": Family("ResNet", timm_prefixes=("resnet",)),
    "CSPNetBackbone": Family("CSPNet", timm_prefixes=("csp", "dark")),
    "EfficientNetBackbone": Family(
        "EfficientNet",
        timm_prefixes=("efficientnet",),
        timm_sizes=(*(f"efficientnet_b{number}" for number in range(6)), "efficientnet_lite0"),
    ),
    "VGGBackbone": Family("VGG", timm_prefixes=("vgg",)),
    "MobileNetBackbone": Family(
        "MobileNetV3",
        timm_prefixes=("mobilenetv3", "tf_mobilenetv3"),
        timm_sizes=("mobilenetv3_small_050", "mobilenetv3_small_100", "mobilenetv3_large_100"),
    ),
    "DenseNetBackbone": Family("DenseNet", timm_prefixes=("densenet",), doubt=_WRONG),
    "MobileNetV5Backbone": Family("MobileNetV5", timm_prefixes=("mobilenetv5",), doubt=_WRONG),
    "HGNetV2Backbone": Family("HGNetV2", doubt=_WRONG),
    "MiTBackbone": Family("MiT", doubt=_UNCHECKED),
    "ViTDetBackbone": Family("ViTDet", doubt=_UNCHECKED),
    "XceptionBackbone": Family("Xception", doubt=_UNCHECKED),
}
"""The families that load, by the name of keras-hub's class."""
