"""Tests on the labelled images how good the guesses are, and whether they do harm."""

import dataclasses

import numpy as np
import scipy.special

from remixmatch_tf.graph.spreading import beliefs, labels_only_scores, student_scores
from remixmatch_tf.graph.walks import Graph

_FOLDS = 5
_SIGNIFICANCE = 0.05


@dataclasses.dataclass(frozen=True)
class PoolEvidence:
    """Counts of labelled and validation images, each classified while its label was hidden."""

    tested: int = 0
    won: int = 0
    """Right only with the pool."""
    lost: int = 0
    """Right only without it."""
    right: int = 0
    """Right with the pool."""

    def __add__(self, other: "PoolEvidence") -> "PoolEvidence":
        pairs = zip(dataclasses.astuple(self), dataclasses.astuple(other), strict=True)
        return PoolEvidence(*map(sum, pairs))

    @property
    def hurts(self) -> bool:
        """By a one-sided sign test. The pool usually helps, so a few losses don't condemn it."""
        chance = scipy.special.bdtr(self.won, self.won + self.lost, 0.5)
        return self.lost > self.won and bool(chance < _SIGNIFICANCE)


def check_pool(
    graph: Graph,
    points: np.ndarray,
    labels: np.ndarray,
    is_foreign: np.ndarray,
    cosines: np.ndarray | None,
) -> PoolEvidence:
    """Cross-validates linear models with and without the guesses. A class's only label stays."""
    folds = np.full(len(points), -1)
    testable = np.flatnonzero(np.bincount(labels)[labels] > 1)
    by_class = testable[np.argsort(labels[testable], kind="stable")]
    folds[by_class] = np.arange(len(by_class)) % _FOLDS
    evidence = PoolEvidence()
    for fold in range(folds.max() + 1):
        is_hidden = folds == fold
        order = np.argsort(is_hidden, kind="stable")  # the hidden images join the pool, at its end
        truth, known = labels[is_hidden[: len(labels)]], labels[~is_hidden[: len(labels)]]
        named = None if cosines is None else cosines[order]
        belief = beliefs(graph[order][:, order], points[order], known, named)
        evidence += check_validation(points[order], known, belief, is_foreign[order], truth)
    return evidence


def check_validation(
    points: np.ndarray,
    labels: np.ndarray,
    belief: np.ndarray,
    is_foreign: np.ndarray,
    truth: np.ndarray,
) -> PoolEvidence:
    """Scores the last points, whose classes are `truth`, with and without the guesses."""
    with_pool = student_scores(points, labels, belief, is_foreign)[-len(truth) :].argmax(1) == truth
    without = labels_only_scores(points, labels)[-len(truth) :].argmax(1) == truth
    won, lost = np.sum(with_pool & ~without), np.sum(without & ~with_pool)
    return PoolEvidence(len(truth), int(won), int(lost), int(with_pool.sum()))
