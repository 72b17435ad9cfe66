"""Weighs a backbone's readings by the labels alone, for a head that learns from nothing else.

With equal weights such a head is far below one on the class token where the classes are objects,
and above it where they are textures.
"""

from collections.abc import Sequence

import numpy as np
import scipy.special

from remixmatch_tf.graph.metric import HEAD_VARIANCE, candidate_mixes, reading_scales
from remixmatch_tf.graph.neighbors import directions

_MOST_COMPARED = 2000
_SHARPNESS = 1.5  # nats for each standard deviation of the similarities
_LEAD_OF_USUAL = 2.0  # nats; a few labels must not talk a head out of the backbone's usual reading
_LEAST_WEIGHT = 1e-4


def head_moments(
    features: np.ndarray, labels: np.ndarray, widths: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """What the head subtracts from each feature, and then divides it by."""
    rows = np.random.default_rng(0).permutation(len(labels))[:_MOST_COMPARED]
    mixes, centred = candidate_mixes(len(widths)), features - features.mean(0)
    evidence = _LEAD_OF_USUAL * np.eye(len(mixes))[0]
    for number, mix in enumerate(mixes):
        points = centred[rows] * reading_scales(centred, widths, mix)
        evidence[number] += _log_likelihood(directions(points, points), labels[rows])
    weights = np.maximum(scipy.special.softmax(evidence) @ mixes, _LEAST_WEIGHT)
    return features.mean(0), 1 / reading_scales(centred, widths, HEAD_VARIANCE * weights)


def _log_likelihood(points: np.ndarray, labels: np.ndarray) -> float:
    """Of the labels, if each image copied that of another, and preferred the similar ones."""
    is_other, cosines = ~np.eye(len(labels), dtype=bool), points @ points.T
    is_classmate = is_other & (labels[:, None] == labels)
    if not is_classmate.any():
        return 0.0
    logits = _SHARPNESS * cosines / max(cosines[is_other].std(), 1e-6)
    chances = scipy.special.softmax(np.where(is_other, logits, -np.inf), axis=1)
    return float(np.log(np.sum(chances * is_classmate, 1)[is_classmate.any(1)] + 1e-9).sum())
