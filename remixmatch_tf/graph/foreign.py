"""Finds the pool images that belong to no labelled class."""

import numpy as np

from remixmatch_tf.graph.neighbors import search, unit
from remixmatch_tf.graph.spreading import class_visits
from remixmatch_tf.graph.walks import Graph, smooth

_STRETCH = 2  # longer walks than a guess takes, so that they reach the far end of a class
_USUAL_QUANTILE = 0.25
_LEAST_REACH = 0.2
_SMOOTHING_STEPS = 10


def label_distances(labeled: np.ndarray, others: np.ndarray) -> np.ndarray:
    """One less the cosine to the nearest labelled image; for those, to the nearest other one."""
    anchors = unit(labeled)
    cosines = [search(anchors, anchors, 2)[1][:, -1]]
    for block in np.array_split(others, len(others) // 8192 + 1):
        cosines.append(search(unit(block), anchors, 1)[1][:, 0])
    return 1 - np.concatenate(cosines)


def find_foreign(graph: Graph, labels: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """True where walks from the labels seldom arrive, and the labelled images look different.

    Either sign alone misleads: a burst of near-copies is an island that no walk reaches, and an
    odd member of a class is far from its few labels.
    """
    usual_distance = np.median(distances[: len(labels)])
    is_far = smooth(graph, distances, _SMOOTHING_STEPS) > usual_distance
    is_foreign = is_far & (reach(graph, labels) < _LEAST_REACH)
    is_foreign[: len(labels)] = False
    return is_foreign


def reach(graph: Graph, labels: np.ndarray) -> np.ndarray:
    """An image's visits, over what is usual in the class that visits it most.

    The walks of a large class are spread thinly, so each class needs its own measure. That is a
    quantile over its visits, not over its images, so any number of foreign images leaves it alone.
    """
    visits, degrees = class_visits(graph, labels, _STRETCH), graph.sum(1)
    totals, owners = visits.sum(1), visits.argmax(1)
    relative = np.zeros(len(totals))
    for each in np.unique(owners[totals > 0]):
        rows = np.flatnonzero((owners == each) & (totals > 0))
        weights = totals[rows].astype(np.float64) * degrees[rows]
        usual = np.quantile(totals[rows], _USUAL_QUANTILE, weights=weights, method="inverted_cdf")
        relative[rows] = totals[rows] / usual
    return relative
