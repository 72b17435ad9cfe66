"""Compares the labelled images with the pool as two samples, whatever their classes."""

import dataclasses
from typing import Self

import numpy as np
import scipy.optimize

from remixmatch_tf.datasets.survey.ridge import Ridge

_AXES = 100
_SOFTENING = 0.03  # of the total variance; the faint axes count for less
_SIGNIFICANCE = 0.01
_SIMULATIONS = 10_000
_FOLDS = 5
_REFERENCES = 1000  # pool images that are fitted to
_FULL_WEIGHT_SHARE = 0.6  # of the labelled images
# Weak features blur the ratio of the densities, so it is raised to this power.
_POWER = 3


def differ_in_mean(points: np.ndarray, pool: np.ndarray, generator: np.random.Generator) -> bool:
    """Whether the points' mean lies farther from the pool's than a random sample's would."""
    centred = pool[:_REFERENCES] - pool[:_REFERENCES].mean(0)
    squares, vectors = np.linalg.eigh(centred @ centred.T)
    squares, vectors = np.maximum(squares[-_AXES:], 1e-6), vectors[:, -_AXES:]
    variances = squares / len(centred)
    gap = (points.mean(0) - pool.mean(0)) @ centred.T @ vectors / np.sqrt(squares)
    scales = 1 / (variances + _SOFTENING * variances.sum())
    by_chance = generator.chisquare(1, (_SIMULATIONS, len(scales))) @ (variances * scales)
    by_chance *= 1 / len(points) + 1 / len(pool)
    return bool(gap**2 @ scales > np.quantile(by_chance, 1 - _SIGNIFICANCE))


@dataclasses.dataclass(frozen=True)
class Likeness:
    """Weights, up to 1, that are low where the pool is crowded and the labelled images are few.

    A classifier learns to tell the two apart, and its odds are the ratio of their densities.
    """

    ridge: Ridge
    slope: float
    full: float
    """The score from which the weight is 1."""

    @classmethod
    def of(cls, points: np.ndarray, labels: np.ndarray, pool: np.ndarray) -> Self:
        pool = pool[:_REFERENCES]
        sizes = [len(points), len(pool)]
        sides, importance = (
            np.repeat([1.0, -1.0], sizes),
            np.repeat([1, sizes[0] / sizes[1]], sizes),
        )
        order = np.argsort(np.argsort(labels, kind="stable"))
        folds = np.concatenate([order, np.arange(len(pool))]) % _FOLDS
        ridge = Ridge.fitted(np.concatenate([points, pool]), sides[:, None], folds, 1 / importance)
        scores = ridge.held_out[:, 0]

        def loss(line: np.ndarray) -> float:
            return importance @ np.logaddexp(0, -sides * (line[0] * scores + line[1]))

        bounds = [(0, 20), (None, None)]
        slope = scipy.optimize.minimize(loss, [1.0, 0.0], bounds=bounds).x[0]
        return cls(ridge, slope, np.quantile(scores[: len(points)], 1 - _FULL_WEIGHT_SHARE))

    @property
    def held_out(self) -> np.ndarray:
        """The weights of the labelled points, and then of the pool's that it was fitted to."""
        return self._weights(self.ridge.held_out[:, 0])

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self._weights(self.ridge(points).mean(0)[:, 0])

    def _weights(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(_POWER * self.slope * np.minimum(scores - self.full, 0))
