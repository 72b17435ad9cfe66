"""The step's metrics, averaged over updates without waiting for the device each time."""

import math
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from remixmatch_tf.support.flat import Layout

_MOST_CURVES_PER_VECTOR = 100


class Metrics:
    """The losses and monitors of the latest updates."""

    def __init__(self) -> None:
        self._tags: list[str] = []
        self._layout = Layout([])
        self._pending: list[tf.Tensor] = []
        self._fetched: list[np.ndarray] = []

    def pack(self, metrics: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """One vector, so that an update's metrics leave the device in a single copy."""
        self._tags = sorted(metrics)
        self._layout = Layout([metrics[tag].shape for tag in self._tags])
        return self._layout.pack([metrics[tag] for tag in self._tags])

    def add(self, packed: tf.Tensor) -> None:
        self._pending.append(packed)

    def means(self, longest: float = math.inf) -> dict[str, float]:
        """Scalars by tag, averaged over the updates since the last `reset`.

        A vector gives a scalar for each entry, whose index replaces `{}` or else follows a slash.
        One of more than `longest` entries gives only its least, mean and greatest.
        """
        self._fetched += [packed.numpy() for packed in self._pending]
        self._pending.clear()
        mean = np.mean(self._fetched, 0)
        scalars = {}
        for tag, tensor in zip(self._tags, self._layout.unpack(mean), strict=True):
            value = tensor.numpy()
            if tag.startswith("shares/pseudo_label_accuracy"):
                if value[1]:
                    scalars[tag.replace("shares/", "monitors/")] = float(value[0] / value[1])
                continue
            entries = {str(index): each for index, each in enumerate(value.flat)}
            if value.size > longest:
                entries = {"_min": value.min(), "_mean": value.mean(), "_max": value.max()}
            pattern = tag if "{}" in tag or value.size == 1 else tag + "/{}"
            scalars |= {pattern.replace("{}", name): float(each) for name, each in entries.items()}
        return scalars

    def summary(self) -> dict[str, float]:
        """The means for TensorBoard, where a curve for each of 1,000 classes would help nobody."""
        return self.means(_MOST_CURVES_PER_VECTOR)

    def reset(self) -> None:
        self._pending.clear()
        self._fetched.clear()
