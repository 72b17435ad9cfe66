"""Kernel ridge regression on unit vectors, which is quick to cross-validate."""

import dataclasses
from typing import Self

import numpy as np


@dataclasses.dataclass(frozen=True)
class Ridge:
    """One regression for each fold, fitted to the points of the other folds."""

    points: np.ndarray
    coefficients: np.ndarray
    """Shaped (folds, points, outputs), with zeros for a fold's own points."""
    held_out: np.ndarray
    """Each point's prediction by the regression that did not see it."""

    @classmethod
    def fitted(
        cls, points: np.ndarray, targets: np.ndarray, folds: np.ndarray, penalties: np.ndarray
    ) -> Self:
        """`folds` and `penalties` have a value for each point."""
        kernel, held_out = _kernel(points, points), np.zeros_like(targets)
        coefficients = np.zeros((folds.max() + 1, *targets.shape), np.float32)
        for fold, own in enumerate(coefficients):
            seen = folds != fold
            system = kernel[np.ix_(seen, seen)] + np.diag(penalties[seen])
            own[seen] = np.linalg.solve(system, targets[seen])
            held_out[~seen] = kernel[~seen] @ own
        return cls(points, coefficients, held_out)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Returns every fold's predictions, shaped (folds, points, outputs)."""
        return _kernel(points, self.points) @ self.coefficients


def dealt_out(labels: np.ndarray, folds: int) -> np.ndarray:
    """Returns a fold for each label, such that each class is spread evenly over the folds."""
    return places_in_class(labels) % folds


def places_in_class(labels: np.ndarray) -> np.ndarray:
    """Returns for each label the number of equal ones before it."""
    order = np.argsort(labels, kind="stable")
    places = np.empty(len(labels), int)
    places[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return places


def _kernel(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.exp(points @ others.T - 1)
