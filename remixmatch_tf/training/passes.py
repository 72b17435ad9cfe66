"""The network as an algorithm sees it during one update."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import tensorflow as tf

from remixmatch_tf.networks.batch_norm import Groups
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.networks.modes import Mode
from remixmatch_tf.rng import Key


class Passes:
    """Implements `algorithms.base.Network`, and keeps the statistics of the marked passes."""

    def __init__(
        self, classifier: Classifier, state: Mapping[str, tf.Tensor], key: Key, mode: Mode
    ) -> None:
        self.weights = classifier.weights.unpack(state["weights"])
        self.statistics = classifier.statistics.unpack(state["statistics"])
        self._classifier = classifier
        self._averaged = classifier.weights.unpack(state["ema"])
        self._statistics_before = self.statistics
        self._mean, self._std = state["input_mean"], state["input_std"]
        self._keys = map(key.fold, itertools.count())
        self._mode = mode

    def __call__(
        self,
        images: tf.Tensor,
        *,
        update_statistics: bool = False,
        head: str | None = None,
        float32: bool = False,
    ) -> tf.Tensor:
        mode = dataclasses.replace(self._mode, precision="float32") if float32 else self._mode
        return self._train(images, update_statistics, [head], mode)[0]

    def each(
        self,
        batches: Sequence[tf.Tensor],
        *,
        update_statistics: int | None = None,
        heads: Sequence[str | None] = (),
    ) -> list[tf.Tensor]:
        """A GPU idles between the kernels of small passes; a CPU keeps them in its cache."""
        heads = heads or [None] * len(batches)
        are_alike = all(images.shape == batches[0].shape for images in batches)
        if self._mode.groups and self._classifier.modes.takes_groups and are_alike:
            groups = Groups(len(batches), update_statistics or 0)
            mode = dataclasses.replace(self._mode, groups=groups)
            return self._train(tf.concat(batches, 0), update_statistics is not None, heads, mode)
        return [
            self(images, update_statistics=number == update_statistics, head=head)
            for number, (images, head) in enumerate(zip(batches, heads, strict=True))
        ]

    def teacher(
        self, images: tf.Tensor, *, training: bool = True, update_statistics: bool = False
    ) -> tf.Tensor:
        logits, statistics = self._classifier.apply(
            self._averaged,
            self.statistics if update_statistics else self._statistics_before,
            self._standard(images),
            key=next(self._keys) if training else None,
            mode=self._mode,
        )
        if update_statistics:
            self.statistics = statistics
        return tf.stop_gradient(logits[0])

    def _train(
        self, images: tf.Tensor, update_statistics: bool, heads: Sequence[str | None], mode: Mode
    ) -> list[tf.Tensor]:
        logits, statistics = self._classifier.apply(
            self.weights,
            self.statistics if update_statistics else self._statistics_before,
            self._standard(images),
            key=next(self._keys),
            heads=heads,
            mode=mode,
        )
        if update_statistics:
            self.statistics = statistics
        return logits

    def _standard(self, images: tf.Tensor) -> tf.Tensor:
        """By whole rows of pixels: a CPU broadcasts over three channels several times slower."""
        _, height, width, channels = images.shape
        mean, std = (tf.tile(each, [width]) for each in (self._mean, self._std))
        rows = tf.reshape(images, [-1, width * channels])
        return tf.reshape((rows - mean) / std, [-1, height, width, channels])
