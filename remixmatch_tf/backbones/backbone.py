"""A pretrained model as the first layer of a classifier."""

import hashlib

import keras
import tensorflow as tf

from remixmatch_tf.backbones.families import FAMILIES
from remixmatch_tf.backbones.hub import load_published, pixel_moments
from remixmatch_tf.backbones.int8 import INT8
from remixmatch_tf.backbones.snapshot import at_revision, revision_of
from remixmatch_tf.networks.layers import layers_in
from remixmatch_tf.networks.precision import POLICIES
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.startup import check_keras_backend


class Backbone(keras.layers.Layer):
    """A layer that turns images in [-1, 1], of any shape, into features (N, 1, 1, width).

    The features are one or more readings of a published model, side by side. Each reading has a
    mean square of 1, so that one learning rate suits the head of any backbone. With the `precision`
    int8 the layer itself still computes in float32, and only an `Embedder` rounds.
    """

    def __init__(
        self, source: str, side: int, readings: str = "last", precision: str = "float32"
    ) -> None:
        check_keras_backend()
        super().__init__()
        self.source, self.side, self.readings = source, side, readings
        self.revision = revision_of(source)
        """The commit on Hugging Face that all its files come from; empty for a folder."""
        source = at_revision(source, self.revision)
        self.published = load_published(source, side)
        self.precision = precision
        for layer in layers_in(self.published.layers) if precision in POLICIES else ():
            layer.dtype_policy = POLICIES[precision]
        family = FAMILIES[type(self.published).__name__]
        self.reader = family.reader(self.published, is_deep=readings == "depths")
        self.is_worth_compiling = family.gains_from_xla
        mean, deviation = pixel_moments(source)
        self._scale = (0.5 / deviation).astype("float32")
        self._offset = ((0.5 - mean) / deviation).astype("float32")
        size = tuple(self.published.inputs[0].shape[1:3])
        self.fixed_size = size if all(size) else None
        self.width = sum(self.reading_widths)
        self.digest = self._hash()
        """A hash of the published weights, in order, the pixels' scaling and any low precision."""
        self.built = True

    @property
    def reading_widths(self) -> tuple[int, ...]:
        return self.reader.widths

    @property
    def reading_names(self) -> tuple[str, ...]:
        """A few plain words for each reading, such as "patches after block 9"."""
        return self.reader.names

    def call(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.joined(self.read(images, training))[:, None, None, :]

    def read(self, images: tf.Tensor, training: bool = False) -> list[tf.Tensor]:
        """Returns the readings at their own scale."""
        return self.reader.read(self.prepared(images), training and self.trainable)

    def pooled(self, images: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Returns the first reading, which is what the publisher's classifier reads."""
        return self.read(images, training)[0]

    def prepared(self, images: tf.Tensor) -> tf.Tensor:
        """Returns the images with the size, channels and scale that the published model takes."""
        images = tf.cast(images, tf.float32)
        if self.fixed_size and tuple(images.shape[1:3]) != self.fixed_size:
            images = tf.image.resize(images, self.fixed_size)
        if images.shape[-1] == 1:
            images = tf.concat([images] * 3, -1)
        return images * self._scale + self._offset

    def joined(self, readings: list[tf.Tensor]) -> tf.Tensor:
        """Returns the readings side by side, (N, width), each scaled to a mean square of 1."""
        pairs = zip(readings, self.reading_widths, strict=True)
        return tf.concat([tf.math.l2_normalize(each, -1) * width**0.5 for each, width in pairs], -1)

    def tune_last(self, count: int) -> None:
        """Freezes every layer before the last `count` blocks."""
        blocks = self.reader.blocks()
        if count > len(blocks):
            raise UserError(
                f"--tuned_blocks={count} is more than the {len(blocks)} of {self.source}. Lower "
                "it, or give 0 to tune every layer."
            )
        tuned = [layer for block in blocks[-count:] for layer in block]
        _freeze_all_but(self.published, {id(layer) for layer in tuned})

    def depths(self) -> dict[int, int]:
        """Returns how far each weight, by its id, is from the head. The last block is at 1."""
        blocks = self.reader.blocks()
        depths = dict.fromkeys(map(id, self.weights), len(blocks) + 1)
        for depth, block in enumerate(reversed(blocks), 1):
            depths |= {id(weight): depth for layer in block for weight in layer.weights}
        return depths

    def _hash(self) -> str:
        digest = hashlib.sha256(self._scale.tobytes() + self._offset.tobytes())
        digest.update((POLICIES | {INT8: INT8}).get(self.precision, "").encode())
        for weight in self.published.weights:
            if not weight.name.startswith("interpolated"):  # computed here, so it may round anew
                digest.update(weight.numpy().tobytes())
        return digest.hexdigest()[:16]


def _freeze_all_but(layer: keras.Layer, tuned: set[int]) -> None:
    """The layers around a tuned one stay trainable, since Keras hides a frozen layer's weights."""
    if id(layer) in tuned:
        return
    # Keras has no public way to reach the layers inside a layer that is not a model.
    if tuned.isdisjoint(map(id, layer._flatten_layers())):
        layer.trainable = False
    else:
        for inner in layer._flatten_layers(include_self=False, recursive=False):
            _freeze_all_but(inner, tuned)
