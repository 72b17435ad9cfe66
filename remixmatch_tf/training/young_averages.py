"""What a run exports while its moving averages still hold much of their initial values.

The papers' decays suit a million updates. In a short run, or one that is stopped early, the
averaged weights and BatchNorm's statistics are closer to the untrained model than to the trained
one. Training goes on with them as they are, since teachers read them. Only the export gets others.

- While the initial values are over 5% of the weight average, the export has the live weights. With
  decays of 0.999, that is until update 2,994.
- While they are over 0.1% of either average, the statistics are measured for the exported weights,
  on about 256 unaugmented training images. With those decays, that is until update 6,904.

A run on the user's own images reports and plots the export's accuracy. On a named data set, the
curves, `stats/accuracy.json`, `summarize`'s test scores and `--eval_ckpt` keep to the papers'
average, and a line that ends in "as exported" gives the export's scores. The closing test accuracy
is always the export's.
"""

import functools
import math
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from remixmatch_tf.augment.crop import central_crop
from remixmatch_tf.augment.pixels import to_float
from remixmatch_tf.datasets.arrays import Part
from remixmatch_tf.networks.classifier import INFERENCE_STATE, Classifier
from remixmatch_tf.support.machine import eval_batch
from remixmatch_tf.support.rng import Key

# The most that may be left of the initial values. A variance starts at 1 and may end far below it,
# so even a small remainder distorts the statistics.
_MOST_IN_WEIGHTS, _MOST_IN_STATISTICS = 0.05, 0.001
_MEASURED_IMAGES = 256
_SMALLEST_BATCH = 16


class YoungAverages:
    """Replaces averages that lag. `parts` are the images that the classifier trains on."""

    def __init__(self, classifier: Classifier, parts: list[Part]) -> None:
        self._classifier, self._parts = classifier, parts
        self._moved = tf.function(self._after_a_pass, autograph=False)

    def replacements(
        self, state: Mapping[str, np.ndarray], decay: float, momentum: float
    ) -> dict[str, np.ndarray]:
        """Returns the entries that the export takes in place of the state's; none in a long run.

        `decay` is the weight average's, and `momentum` is that of the statistics.
        """
        updates = int(state["updates"])
        replaced = {"ema": state["weights"]} if decay**updates > _MOST_IN_WEIGHTS else {}
        if state["statistics"].size and max(decay, momentum) ** updates > _MOST_IN_STATISTICS:
            replaced["statistics"] = self._measured({**state, **replaced})
        return replaced

    def _measured(self, state: Mapping[str, np.ndarray]) -> np.ndarray:
        """Returns the statistics that the exported weights give on unaugmented images.

        A pass leaves kept × old + (1 − kept) × measured, where `kept` differs among layers.
        Passes that start from 0 and from 1 reveal both terms. What no pass moves stays as it is.
        """
        values, old = {name: state[name] for name in INFERENCE_STATE}, state["statistics"]

        def moved(start: np.ndarray, images: np.ndarray) -> np.ndarray:
            return self._moved(values | {"statistics": start}, images).numpy()

        moves = moved(old, self._batches[0]) != old
        from_zero = [moved(np.where(moves, 0, old), images) for images in self._batches]
        kept = moved(np.where(moves, 1, old), self._batches[0]) - from_zero[0]
        return np.divide(np.mean(from_zero, 0), 1 - kept, out=old.copy(), where=moves & (kept < 1))

    @functools.cached_property
    def _batches(self) -> list[np.ndarray]:
        """The same images at every start, with an equal share of each part in every batch."""
        size = max(eval_batch(self._classifier.image_shape), _SMALLEST_BATCH)
        generator, share = np.random.default_rng(0), size // len(self._parts)

        def drawn(part: Part) -> np.ndarray:
            return np.asarray(part.images[np.resize(generator.permutation(len(part)), share)])

        count = math.ceil(_MEASURED_IMAGES / size)
        return [np.concatenate([drawn(part) for part in self._parts]) for _ in range(count)]

    def _after_a_pass(self, state: Mapping[str, tf.Tensor], inputs: tf.Tensor) -> tf.Tensor:
        classifier = self._classifier
        if inputs.dtype == tf.uint8:
            inputs = to_float(central_crop(inputs, classifier.crop))
        _, statistics = classifier.apply(
            classifier.weights.unpack(state["ema"]),
            classifier.statistics.unpack(state["statistics"]),
            (inputs - state["input_mean"]) / state["input_std"],
            key=Key.of(0),
        )
        return classifier.statistics.pack(statistics)
