"""Finds the pool images that belong to no labelled class."""

import numpy as np

from remixmatch_tf.graph.copies import distinct_rows
from remixmatch_tf.graph.distances import MOST_LABELS, class_gap, label_distances
from remixmatch_tf.graph.neighbors import directions
from remixmatch_tf.graph.spreading import beliefs, class_visits
from remixmatch_tf.graph.walks import Graph, neighbor_graph, smooth

_STRETCH = 2  # longer walks than a guess takes, so that they reach the far end of a class
_USUAL_QUANTILE = 0.25
_WELL_REACHED = 0.2
# A foreign image is over so many times as far from the labels as usual, with under this reach.
_SIGNS = ((1.5, 0.5), (2, 1))
_SMOOTHING_STEPS = 10
_FARTHEST_QUANTILE = 0.95
_SHARE_OF_GAP = 0.25
_SURELY_OTHER = 0.75  # a wrong refusal costs a label


def find_foreign(
    graph: Graph, labels: np.ndarray, distances: np.ndarray, gap: float, is_series: np.ndarray
) -> np.ndarray:
    """True where the images look far from every labelled one, unless walks from those arrive.

    Either sign alone misleads: a tight part of a class may be an island that no walk reaches, and
    an odd member of a class is far from its few labels.

    A series, such as black frames, is one point that walks reach as well as its neighbours. So it
    is judged by its own distance, and must also be among the farthest of the images that remain.
    """
    reached, around = reach(graph, labels), smooth(graph, distances, _SMOOTHING_STEPS)
    # Where each class is nearly a point, twice the usual distance is still well inside it.
    usual = max(np.median(around[reached >= _WELL_REACHED]), _SHARE_OF_GAP * gap)
    is_foreign = np.any([(around > far * usual) & (reached < low) for far, low in _SIGNS], 0)
    is_foreign[: len(labels)] = False
    farthest = max(_SIGNS[0][0] * usual, np.quantile(distances[~is_foreign], _FARTHEST_QUANTILE))
    is_foreign[len(labels) :] |= (is_series & (distances > farthest))[len(labels) :]
    return is_foreign


def seem_foreign(labeled: np.ndarray, labels: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """`find_foreign` for the pool, on the embeddings of any model."""
    if len(labels) > MOST_LABELS:
        rows = np.random.default_rng(0).permutation(len(labels))[:MOST_LABELS]
        if len(np.unique(labels[rows])) < len(np.unique(labels)):
            return np.zeros(len(pool), bool)  # the classes left out would all seem foreign
        labeled, labels = labeled[rows], labels[rows]
    classes, labels = np.unique(labels, return_inverse=True)
    fresh, places, is_series = distinct_rows(labeled, labels, pool)
    if not len(fresh):
        return np.zeros(len(pool), bool)
    points = np.concatenate([labeled, pool[fresh]])
    graph = neighbor_graph(directions(points, points), len(classes))
    distances, gap = label_distances(labeled, points), class_gap(labeled, labels)
    return find_foreign(graph, labels, distances, gap, is_series)[places]


def find_other(graph: Graph, points: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """True for the images of "none of these", whose `count` examples follow the labelled ones."""
    is_other = np.zeros(len(points), bool)
    if count:
        with_other = np.append(labels, np.full(count, labels.max() + 1))
        is_other = beliefs(graph, points, with_other)[:, -1] > _SURELY_OTHER
        is_other[: len(with_other)] = with_other > labels.max()
    return is_other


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
