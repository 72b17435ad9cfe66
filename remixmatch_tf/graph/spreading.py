"""Spreads labels over a graph, and fits quick linear models to the result.

Throughout, the labelled images are the first rows, and every class has a label.
"""

import numpy as np
import scipy.special

from remixmatch_tf.graph.names import NameEvidence
from remixmatch_tf.graph.walks import Graph, spread

LABEL_WEIGHT = 5
"""How many guesses a label is worth."""

_WALK_SCALE = 3.5
_SHORTEST_WALK, _LONGEST_WALK = 4, 100
_DOUBT = 0.01  # added to the graph's votes, so that the labels can overrule any of them
_SAY_PER_LABEL = 0.4
_MOST_SAY = 20
_MISTAKEN_VARIANCE = 0.1  # of the logarithms of the classes' shares
_BALANCING_ROUNDS = 10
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


def beliefs(
    graph: Graph, points: np.ndarray, labels: np.ndarray, cosines: np.ndarray | None = None
) -> np.ndarray:
    """The graph's votes, times those of a labels-only model, times those of the classes' names.

    The labels' say grows with their number. `cosines` are between the images and the names.
    """
    say = min(_SAY_PER_LABEL * len(labels) / (labels.max() + 1), _MOST_SAY)
    evidence = np.log(votes(graph, labels) + _DOUBT) + say * labels_only_scores(points, labels)
    if cosines is not None:
        evidence += NameEvidence.of(cosines, labels).log_odds
    return scipy.special.softmax(evidence, axis=1).astype(np.float32)


def evenness(guesses: np.ndarray, class_count: int) -> float:
    """Near 1 if the classes get about equal shares of the guesses, and near 0 if they do not.

    Small differences between the shares are mostly the graph's mistakes, and large ones are real.
    """
    variance = np.log(np.bincount(guesses, minlength=class_count) + 2).var()
    return float(1 / (1 + (variance / _MISTAKEN_VARIANCE) ** 2))


def evened(belief: np.ndarray, is_own: np.ndarray, strength: float) -> np.ndarray:
    """The belief with its classes' shares of the own images moved this far towards equal ones."""
    wanted, belief = belief[is_own].mean(0) ** (1 - strength), belief + 1e-12
    for _ in range(_BALANCING_ROUNDS):
        belief = belief * (wanted / belief[is_own].mean(0))
        belief /= belief.sum(1, keepdims=True)
    return belief


def labels_only_scores(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(N, classes), near 1 for an image's class and near 0 for the others."""
    return _ridge_scores(points, labels, np.ones(len(labels)), _LABELS_RIDGE)


def student_scores(
    points: np.ndarray, labels: np.ndarray, belief: np.ndarray, is_foreign: np.ndarray
) -> np.ndarray:
    """Likewise, from a model that also learns the guesses."""
    count = len(labels)
    targets = np.concatenate([labels, belief[count:].argmax(1)])
    weights = np.r_[np.full(count, LABEL_WEIGHT), belief[count:].max(1) ** 2 * ~is_foreign[count:]]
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
