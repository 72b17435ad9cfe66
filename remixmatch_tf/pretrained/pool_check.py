"""Tests on the labelled images whether learning from the pool does harm."""

import dataclasses

import numpy as np
import scipy.special

from remixmatch_tf.pretrained.graph import Graph
from remixmatch_tf.pretrained.spreading import beliefs, labels_only_scores, student_scores

_FOLDS = 5
_SIGNIFICANCE = 0.05


@dataclasses.dataclass(frozen=True)
class PoolEvidence:
    """Counts of labelled images, each classified while its label was hidden."""

    tested: int = 0
    won: int = 0
    """Right only with the pool."""
    lost: int = 0
    """Right only without it."""

    @property
    def hurts(self) -> bool:
        """By a one-sided sign test. The pool usually helps, so a few losses don't condemn it."""
        chance = scipy.special.bdtr(self.won, self.won + self.lost, 0.5)
        return self.lost > self.won and bool(chance < _SIGNIFICANCE)


def check_pool(
    graph: Graph, points: np.ndarray, labels: np.ndarray, is_foreign: np.ndarray
) -> PoolEvidence:
    """Cross-validates linear models with and without the guesses. A class's only label stays."""
    folds = np.full(len(points), -1)
    testable = np.flatnonzero(np.bincount(labels)[labels] > 1)
    by_class = testable[np.argsort(labels[testable], kind="stable")]
    folds[by_class] = np.arange(len(by_class)) % _FOLDS
    won = lost = 0
    for fold in range(folds.max() + 1):
        is_hidden = folds == fold
        order = np.argsort(is_hidden, kind="stable")  # the hidden images join the pool, at its end
        truth, known = labels[is_hidden[: len(labels)]], labels[~is_hidden[: len(labels)]]
        moved = points[order]
        belief = beliefs(graph[order][:, order], moved, known)
        with_pool = student_scores(moved, known, belief, is_foreign[order])
        right_with = with_pool[-len(truth) :].argmax(1) == truth
        right_without = labels_only_scores(moved, known)[-len(truth) :].argmax(1) == truth
        won += int(np.sum(right_with & ~right_without))
        lost += int(np.sum(right_without & ~right_with))
    return PoolEvidence(len(testable), won, lost)
