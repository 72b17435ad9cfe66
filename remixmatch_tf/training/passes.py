"""The network as an algorithm sees it during one update."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from remixmatch_tf.algorithms.base import Outputs
from remixmatch_tf.networks.batch_norm import Groups
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.networks.heads import unknown_head
from remixmatch_tf.networks.modes import Mode
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.rng import Key

_PASSES_AT_ONCE = 2  # one alone leaves cores idle between its kernels


class Passes:
    """The `Network` that a loss is given. It keeps the statistics that the marked passes leave."""

    def __init__(
        self,
        classifier: Classifier,
        state: Mapping[str, tf.Tensor],
        key: Key,
        mode: Mode,
        loss_scale: tf.Tensor | float = 1.0,
    ) -> None:
        self._vector, self._loss_scale = state["weights"], loss_scale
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
        """Joins the passes in a compiled step only, since a GPU idles between small kernels.

        On a CPU separate passes are faster, because each fits in the cache.
        """
        heads = _one_for_each(heads, batches)
        if self._joins(batches):
            groups = Groups(len(batches), update_statistics or 0)
            mode = dataclasses.replace(self._mode, groups=groups)
            return self._train(tf.concat(batches, 0), update_statistics is not None, heads, mode)
        return [
            self(images, update_statistics=number == update_statistics, head=head)
            for number, (images, head) in enumerate(zip(batches, heads, strict=True))
        ]

    def summed(
        self,
        losses: Sequence[Callable[[tf.Tensor], tf.Tensor]],
        batches: Sequence[tf.Tensor],
        *,
        update_statistics: int | None = None,
        heads: Sequence[str | None] = (),
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """Separate passes are differentiated as each ends, which frees their activations."""
        if self._joins(batches):
            logits = self.each(batches, update_statistics=update_statistics, heads=heads)
            total = tf.add_n([loss(each) for loss, each in zip(losses, logits, strict=True)])
            return total, list(map(tf.stop_gradient, logits))
        logits, terms, slopes = [], [], list[tf.Tensor]()
        passes = zip(losses, batches, _one_for_each(heads, batches), strict=True)
        for number, (loss, images, head) in enumerate(passes):
            # TensorFlow would otherwise begin them all together.
            with tf.control_dependencies(slopes[: 1 - _PASSES_AT_ONCE][-1:]):
                images = tf.identity(images)
            with tf.GradientTape() as tape:
                tape.watch(self.weights)
                logits.append(
                    self(images, update_statistics=number == update_statistics, head=head)
                )
                terms.append(loss(logits[-1]))
                scaled = terms[-1] * self._loss_scale
            gradients = tape.gradient(scaled, self.weights, unconnected_gradients="zero")
            slopes.append(self._classifier.weights.pack(gradients))
        total, slope = tf.add_n(terms), tf.add_n(slopes) / self._loss_scale

        @tf.custom_gradient
        def attached(_: tf.Tensor) -> tuple[tf.Tensor, Callable]:
            return tf.identity(total), lambda upstream: upstream * slope

        return attached(self._vector), list(map(tf.stop_gradient, logits))

    def teacher(
        self, images: tf.Tensor, *, training: bool = True, update_statistics: bool = False
    ) -> tf.Tensor:
        apply = self._classifier.apply
        logits = self._run(apply, self._averaged, images, training, update_statistics, self._mode)
        return tf.stop_gradient(logits[0])

    def outputs(
        self,
        images: tf.Tensor,
        *,
        averaged: bool = False,
        training: bool = True,
        update_statistics: bool = False,
    ) -> Outputs:
        apply, weights = self._classifier.apply_all, self._averaged if averaged else self.weights
        results = self._run(apply, weights, images, training, update_statistics, self._mode)
        if averaged:
            results = tf.nest.map_structure(tf.stop_gradient, results)
        return Outputs(results["logits"], results["embedding"], _HeadOutputs(results["heads"]))

    def _joins(self, batches: Sequence[tf.Tensor]) -> bool:
        are_alike = all(images.shape == batches[0].shape for images in batches)
        return bool(self._mode.groups) and self._classifier.modes.takes_groups and are_alike

    def _train(
        self, images: tf.Tensor, update_statistics: bool, heads: Sequence[str | None], mode: Mode
    ) -> list[tf.Tensor]:
        apply = functools.partial(self._classifier.apply, heads=heads)
        return self._run(apply, self.weights, images, True, update_statistics, mode)

    def _run(
        self,
        apply: Callable,
        weights: Sequence[tf.Tensor],
        images: tf.Tensor,
        training: bool,
        update_statistics: bool,
        mode: Mode,
    ) -> Any:
        before = self.statistics if update_statistics else self._statistics_before
        standard, key = self._standard(images), next(self._keys) if training else None

        def run() -> tuple[Any, list[tf.Tensor]]:
            return apply(weights, before, standard, key=key, mode=mode)

        if mode.compiled_alone:
            run = tf.function(run, jit_compile=True, autograph=False)
        results, statistics = run()
        if update_statistics:
            self.statistics = statistics
        return results

    def _standard(self, images: tf.Tensor) -> tf.Tensor:
        # This works on whole rows of pixels, as a CPU is slow to broadcast over three channels.
        _, height, width, channels = images.shape
        mean, std = (tf.tile(each, [width]) for each in (self._mean, self._std))
        rows = tf.reshape(images, [-1, width * channels])
        return tf.reshape((rows - mean) / std, [-1, height, width, channels])


def _one_for_each(heads: Sequence[str | None], batches: Sequence) -> Sequence[str | None]:
    if heads and len(heads) != len(batches):
        raise UserError(
            f"net was given {len(batches)} batches but {len(heads)} heads. Name one head for each "
            "batch, with None for the classes."
        )
    return heads or [None] * len(batches)


class _HeadOutputs(dict[str, Any]):
    """The outputs of a pass's heads, which explain a request for a head that doesn't exist."""

    def __missing__(self, name: str) -> Any:
        raise unknown_head(name, self)
