"""The limits beyond which an image is clearly not of a run's own kind, and gets no label.

A rank cannot draw them: one ordinary image in every n + 1 is odder than all n of a sample. So each
limit lies a margin beyond the sample's extreme, and the margin widens as the sample shrinks.
The numbers were fitted to five sets of real images; benchmarks/trust_acceptance.py measures what
they cost and what they catch.

The limits apply to the embedding's direction, brightness, colour, contrast and grain. Near copies
count as one image. A sample of 30 or more disregards the one to five images with the most extreme
pixels, so a stray blank frame in the pool is refused too.
"""

import dataclasses
import math
from typing import Any, Self

import numpy as np
import tensorflow as tf

# Twins are within these shares of the upper quartile of the squared distances between own images.
_TWIN_EMBEDDINGS, _TWIN_APPEARANCES = 0.25, 0.02
_FEWEST_LOOKS = 12  # even a set whose images all look alike can tell a blank frame
_LEAST_DISTANCE = 0.1  # directions with a cosine over 0.95 are never clearly different


@dataclasses.dataclass(frozen=True)
class Limits:
    """The most that an accepted image may have of its distance, and of each trait.

    The distance is between the embeddings' directions. Their lengths say little, since a network
    that was trained on a few images gives ordinary new ones of any length.
    """

    distance: float
    traits: np.ndarray
    """Columns of weights, by which an appearance is multiplied to give each trait."""
    highest: np.ndarray

    @classmethod
    def of(
        cls, between: np.ndarray, looks: np.ndarray, neighbors: int, appearances: np.ndarray
    ) -> Self:
        """`between` and `looks` are the squared distances of the embeddings and appearances."""
        between = np.maximum(between, 0) * (1 - np.eye(len(between)))  # without rounding errors
        # Frames of one video are each other's neighbours, and say nothing of how far the next
        # video will lie. So twins count as one image, and not as neighbours.
        is_twin = between <= _TWIN_EMBEDDINGS * np.quantile(between, 0.75)
        others = np.where(is_twin, between.max(1, keepdims=True), between)
        distances = np.sort(others, 1)[:, :neighbors].mean(1)
        # The more the distances vary, the farther the next ordinary image may lie.
        low, high = np.quantile(between[np.triu_indices(len(between), 1)] + 1e-6, [0.25, 0.75])
        margin = min((0.07 + 0.3 * math.log(high / low) ** 2) * _widening(_distinct(is_twin)), 20)
        distance = max(_extreme(distances, fewest=60) * math.exp(margin), _LEAST_DISTANCE)
        traits, margins = _traits(appearances.shape[1] // 4)
        # A network may embed a whole class alike, although its pixels vary as much as any.
        is_twin &= looks <= _TWIN_APPEARANCES * np.quantile(looks, 0.75)
        count = max(_distinct(is_twin), min(len(looks), _FEWEST_LOOKS))
        highest = _extreme(appearances @ traits, fewest=30) + margins * _widening(count)
        return cls(float(distance), traits, highest.astype(np.float32))

    def accept(self, distances: tf.Tensor, appearances: tf.Tensor) -> tf.Tensor:
        excess = tf.reduce_max(tf.matmul(appearances, self.traits) - self.highest, 1)
        return (distances <= self.distance) & (excess <= 0)


def between_directions(squares: Any, lengths: Any, other_lengths: np.ndarray) -> Any:
    """From the squared distances between vectors of these lengths, those between unit vectors."""
    gaps = lengths - other_lengths
    return (squares - gaps * gaps) / (lengths * other_lengths + 1e-12)


def _distinct(is_twin: np.ndarray) -> float:
    return float(np.sum(1 / np.maximum(is_twin.sum(1), 1)))


def _widening(count: float) -> float:
    return 1 + 20 / count**0.75


def _extreme(values: np.ndarray, fewest: int) -> np.ndarray:
    """The highest, but not of `fewest` or more, where a stray in the pool must set no limit."""
    strays = 0 if len(values) < fewest else 1 + len(values) // 500
    return np.sort(values, 0)[-1 - strays]


def _traits(channels: int) -> tuple[np.ndarray, np.ndarray]:
    """What an image can have too much of, and the margins: in levels, or in a contrast's logarithm.

    Too little colour is not among them, because many ordinary sets have a few grey photos.
    """
    mean, fine, _, coarse = np.eye(4 * channels, dtype=np.float32).reshape(4, channels, -1)
    margins = [
        (mean[0], 28),  # bright
        (-mean[0], 28),  # dark
        (fine[0], 0.45),  # busy
        (-fine[0], 0.45),  # flat
        (-coarse[0], 0.95),  # empty
        (fine[0] - coarse[0], 0.45),  # grainy, as noise is
        *((sign * tint, 55) for tint in mean[1:] for sign in (1, -1)),
        *((colorful, 0.9) for colorful in coarse[1:]),
    ]
    weights, sizes = zip(*margins, strict=True)
    return np.stack(weights, 1), np.array(sizes)
