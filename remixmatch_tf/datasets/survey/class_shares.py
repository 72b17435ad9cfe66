"""Estimates the pool's class shares from a weak classifier whose mistakes are known.

The pool's mean prediction is the classes' mean predictions, mixed by their shares. Held-out labels
give the latter, so the shares can be solved for (Lipton, Wang and Smola, arXiv 1802.03916).
"""

import dataclasses
from typing import Self

import numpy as np
import scipy.optimize
import scipy.special

from remixmatch_tf.datasets.survey.ridge import Ridge, dealt_out
from remixmatch_tf.support.scores import mean_recall_of

_FOLDS = 10
_PENALTY = 0.1
_LOG_SHARE_DEVIATION = 1.5  # expected between pool and labels; about that of a 100:1 pool
_SIGNIFICANCE = 0.001
# Held-out predictions are correlated through their folds, which widens the misfit's distribution.
_OVERDISPERSION = 1.3


@dataclasses.dataclass(frozen=True)
class Predictions:
    """Class probabilities for the labelled images, each while held out, and for pool images."""

    labels: np.ndarray
    labeled: np.ndarray
    pool: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, labels: np.ndarray, pool_points: np.ndarray) -> Self:
        counts = np.bincount(labels)
        targets = np.eye(len(counts))[labels]
        folds = dealt_out(labels, min(_FOLDS, counts.min()))
        penalties = np.full(len(labels), _PENALTY)
        ridge = Ridge.fitted(points, targets - targets.mean(0), folds, penalties)

        def loss(scale: float) -> float:
            return -np.mean(targets * scipy.special.log_softmax(scale * ridge.held_out, 1))

        scale = scipy.optimize.minimize_scalar(loss, bounds=(1, 20), method="bounded").x
        pool = scipy.special.softmax(scale * ridge(pool_points), 2).mean(0)
        return cls(labels, scipy.special.softmax(scale * ridge.held_out, 1), pool)

    def skill(self) -> float:
        """Returns the held-out mean recall, on a scale from 0 for guessing to 1 for no mistake."""
        recall = mean_recall_of(self.labels, self.labeled.argmax(1)) / 100
        chance = 1 / self.labeled.shape[1]
        return (recall - chance) / (1 - chance)

    def contradict_labeled_shares(self) -> bool:
        """Whether chance can hardly explain the pool's predictions at the labels' proportions."""
        means, counts = self._in_noise_units(), np.bincount(self.labels)
        shares, freedom = counts / counts.sum(), len(counts) - 1
        misfit = np.sum((shares @ means) ** 2) / self._variance(shares)
        return misfit > _OVERDISPERSION * scipy.special.chdtri(freedom, _SIGNIFICANCE)

    def shares(self, labeled_weights: np.ndarray, pool_weights: np.ndarray) -> np.ndarray:
        """Returns the weighted pool's likeliest shares. In doubt they stay near the labels'."""
        means = self._in_noise_units(labeled_weights, pool_weights)
        expected = np.log(np.bincount(self.labels))

        def cost(change: np.ndarray) -> tuple[float, np.ndarray]:
            shares = scipy.special.softmax(expected + change)
            gap, variance = shares @ means, self._variance(shares)
            misfit = gap @ gap / variance
            slope = (means @ gap - misfit * shares / np.exp(expected)) / variance
            pull = change / _LOG_SHARE_DEVIATION**2
            return (misfit + change @ pull) / 2, shares * (slope - shares @ slope) + pull

        best = scipy.optimize.minimize(cost, np.zeros_like(expected), jac=True, method="L-BFGS-B")
        return scipy.special.softmax(expected + best.x)

    def _in_noise_units(
        self, labeled_weights: np.ndarray | None = None, pool_weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Returns each class's mean less the pool's, on axes where one image has unit variance."""
        members = np.eye(self.labeled.shape[1])[self.labels].T
        members *= 1 if labeled_weights is None else labeled_weights
        means = members @ self.labeled / members.sum(1, keepdims=True)
        errors, classes = self.labeled - means[self.labels], len(means)
        covariance = errors.T @ errors / (len(errors) - classes)
        # Few labels measure a covariance badly, so it is blended with a round one.
        round_part = 0.2 * np.trace(covariance) / classes + 0.01 / classes**2
        root = np.linalg.cholesky(0.8 * covariance + round_part * np.eye(classes))
        return np.linalg.solve(root, (means - np.average(self.pool, 0, pool_weights)).T).T

    def _variance(self, shares: np.ndarray) -> float:
        """Returns the sampling variance of the gap between the mixed means and the pool's."""
        return np.sum(shares**2 / np.bincount(self.labels)) + 1 / len(self.pool)
