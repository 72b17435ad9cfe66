"""How far images lie from the labelled ones, and those from each other."""

import numpy as np

from remixmatch_tf.graph.neighbors import search, unit

MOST_LABELS = 2000

_SAME = 1 - 1e-5  # a cosine


def label_distances(labeled: np.ndarray, features: np.ndarray) -> np.ndarray:
    """One less the cosine to the nearest labelled image that is not the image itself.

    The features are not centred, because what the own images share is what a foreign one lacks.
    """
    anchors, blocks = unit(labeled), np.array_split(features, len(features) // 8192 + 1)
    cosines = np.concatenate([search(unit(block), anchors, 2, True)[1] for block in blocks])
    return 1 - np.where(cosines[:, 0] > _SAME, cosines[:, -1], cosines[:, 0])


def class_gap(labeled: np.ndarray, labels: np.ndarray) -> float:
    """The usual distance from a labelled image to the nearest one of another class."""
    rows = np.random.default_rng(0).permutation(len(labels))[:MOST_LABELS]
    points, is_alike = unit(labeled[rows]), labels[rows, None] == labels[rows]
    return float(np.median(1 - np.where(is_alike, -1, points @ points.T).max(1)))
