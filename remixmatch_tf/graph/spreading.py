"""Spreads labels over a graph, and fits quick linear models to the result.

Throughout, the labelled images are the first rows, and every class has a label.
"""

import numpy as np
import scipy.special

from remixmatch_tf.graph.walks import Graph, spread

LABEL_WEIGHT = 5
"""How many guesses a label is worth."""

_WALK_SCALE = 3.5
_SHORTEST_WALK, _LONGEST_WALK = 4, 100
_DOUBT = 0.01  # added to the graph's votes, so that the labels can overrule any of them
_SAY_PER_LABEL = 0.4
_MOST_SAY = 20
_LABELS_RIDGE, _GUESSES_RIDGE = 0.5, 1.0


def walk_length(size: int, label_count: int) -> float:
    """Longer where each label has more images to reach."""
    length = _WALK_SCALE * (size / label_count) ** 0.5
    return min(max(length, _SHORTEST_WALK), _LONGEST_WALK)


def class_visits(graph: Graph, labels: np.ndarray, stretch: float = 1) -> np.ndarray:
    """(N, classes). Each class sends out as many walks, however many labels it has."""
    size, counts = graph.shape[0], np.bincount(labels)
    sources = np.zeros((size, len(counts)), np.float32)
    sources[np.arange(len(labels)), labels] = 1 / counts[labels]
    return spread(graph, sources, stretch * walk_length(size, len(labels)))


def votes(graph: Graph, labels: np.ndarray) -> np.ndarray:
    """Each class's share of the visits to each image; equal shares where no walk arrives."""
    visits = class_visits(graph, labels)
    visits += 1e-4 * visits.mean()
    return visits / visits.sum(1, keepdims=True)


def beliefs(graph: Graph, points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The graph's votes times those of a labels-only model, whose say grows with the labels."""
    say = min(_SAY_PER_LABEL * len(labels) / (labels.max() + 1), _MOST_SAY)
    evidence = np.log(votes(graph, labels) + _DOUBT) + say * labels_only_scores(points, labels)
    return scipy.special.softmax(evidence, axis=1).astype(np.float32)


def trust(belief: np.ndarray, is_usable: np.ndarray) -> np.ndarray:
    """From 0 to 2: a usable guess's rank by margin among those of its class, and 0 for others.

    Margins are not compared between classes, as a hard class would then be left without guesses.
    """
    guesses, ordered = belief.argmax(1), np.sort(belief, axis=1)
    margins = ordered[:, -1] - ordered[:, -2]
    weights = np.zeros(len(belief), np.float32)
    for each in range(belief.shape[1]):
        rows = np.flatnonzero(is_usable & (guesses == each))
        ranked = rows[np.argsort(margins[rows], kind="stable")]
        weights[ranked] = (2 * np.arange(len(rows)) + 1) / max(len(rows), 1)
    return weights


def labels_only_scores(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(N, classes), near 1 for an image's class and near 0 for the others."""
    return _ridge_scores(points, labels, np.ones(len(labels)), _LABELS_RIDGE)


def student_scores(
    points: np.ndarray, labels: np.ndarray, belief: np.ndarray, is_foreign: np.ndarray
) -> np.ndarray:
    """Likewise, from a model that also learns the guesses."""
    count = len(labels)
    targets = np.concatenate([labels, belief[count:].argmax(1)])
    weights = np.r_[np.full(count, LABEL_WEIGHT), trust(belief[count:], ~is_foreign[count:])]
    return _ridge_scores(points, targets, weights, _GUESSES_RIDGE)


def _ridge_scores(
    points: np.ndarray, targets: np.ndarray, weights: np.ndarray, penalty: float
) -> np.ndarray:
    """Fitted to the first rows, with every class given the same total weight."""
    totals = np.bincount(targets, weights)
    weights = (weights * totals.mean() / totals[targets]).astype(np.float32)
    centred = points - weights @ points[: len(targets)] / weights.sum()
    fitted = centred[: len(targets)]
    weighted = fitted * weights[:, None]
    covariance = weighted.T @ fitted + penalty * np.eye(points.shape[1])
    class_sums = weighted.T @ np.eye(len(totals), dtype=np.float32)[targets]
    return centred @ np.linalg.solve(covariance, class_sums).astype(np.float32) + 1 / len(totals)
