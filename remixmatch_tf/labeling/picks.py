"""The rules that choose which images are worth a label."""

import warnings
from collections.abc import Sequence

import numpy as np
import scipy.cluster.hierarchy
import scipy.cluster.vq
import scipy.spatial.distance
import scipy.special

from remixmatch_tf.graph.foreign import seem_foreign
from remixmatch_tf.graph.neighbors import directions, unit
from remixmatch_tf.graph.walks import neighbor_graph, smooth

MOST_SUGGESTIONS = 1000

_SHORTLIST = 10  # uncertain images for each one that is picked
_RESTARTS = 5
_PICKS_PER_FOREIGN = 5
_MOST_MERGED = 5000  # Ward's method holds the distance of every pair
_IMAGES_PER_KIND = 10  # which gives each image five neighbours
_SMOOTHING_STEPS = 2


def typical(
    points: np.ndarray, is_open: np.ndarray, is_labeled: np.ndarray, count: int
) -> list[int]:
    """The middles of the largest clusters with the fewest labels (Hacohen et al., 2022)."""
    points = directions(points, points)
    wanted = min(count + is_labeled.sum(), len(points), 2 * MOST_SUGGESTIONS)
    if 1 < len(points) <= _MOST_MERGED:
        # Averaging over neighbours shrinks a rare class to a point that merging leaves apart.
        graph = neighbor_graph(points, max(len(points) // _IMAGES_PER_KIND, 1))
        points = unit(smooth(graph, points, _SMOOTHING_STEPS))
        groups = _merged_clusters(points, wanted)
    else:
        groups = _clusters(points, wanted)
    groups.sort(key=lambda group: (is_labeled[group].sum(), -len(group)))
    return _middles(points, groups, is_open, count)


def uncertain(
    points: np.ndarray,
    logits: np.ndarray,
    is_open: np.ndarray,
    count: int,
    choice: int = _SHORTLIST,
) -> list[int]:
    """The middles of clusters among the closest calls between two classes (Zhdanov, 2019)."""
    best_two = np.sort(scipy.special.softmax(logits.astype(float), 1), 1)[:, -2:]
    by_margin = np.argsort(best_two[:, 1] - best_two[:, 0], kind="stable")
    shortlist = by_margin[is_open[by_margin]][: choice * count]
    points = directions(points, points)
    groups = [shortlist[group] for group in _clusters(points[shortlist], count)]
    return _middles(points, groups, is_open, count)


def typical_and_uncertain(
    points: np.ndarray, logits: np.ndarray, is_open: np.ndarray, is_labeled: np.ndarray, count: int
) -> list[int]:
    """Half of each, since a model can be sure about a class that it has never been shown."""
    picks = typical(points, is_open, is_labeled, count // 2) if count > 1 else []
    is_left = is_open & ~np.isin(np.arange(len(points)), picks)
    return picks + uncertain(points, logits, is_left, count - len(picks))


def for_a_model(
    points: np.ndarray,
    logits: np.ndarray,
    labels: np.ndarray,
    is_open: np.ndarray,
    is_covered: np.ndarray,
    count: int,
) -> list[int]:
    """The picks that teach a model the most. `labels` has "" for an image without one."""
    picks = foreign(points, labels, is_open, is_covered, count)
    is_left = is_open & ~np.isin(np.arange(len(points)), picks)
    return picks + typical_and_uncertain(points, logits, is_left, is_covered, count - len(picks))


def foreign(
    points: np.ndarray, labels: np.ndarray, is_open: np.ndarray, is_covered: np.ndarray, count: int
) -> list[int]:
    """A fifth of the picks at most, from the groups that are unlike every class and unanswered.

    Each may be junk or a missing class, and is often too small to be picked as typical.
    """
    known, rest = np.flatnonzero(labels != ""), np.flatnonzero(labels == "")
    if not (len(known) and count // _PICKS_PER_FOREIGN):
        return []
    rows = rest[seem_foreign(points[known], labels[known], points[rest])]
    if not len(rows):
        return []
    points = directions(points[rows], points)
    groups = _clusters(points, min(len(rows) // _IMAGES_PER_KIND + 1, count))
    groups = sorted((x for x in groups if not is_covered[rows[x]].any()), key=len, reverse=True)
    return rows[_middles(points, groups, is_open[rows], count // _PICKS_PER_FOREIGN)].tolist()


def _merged_clusters(points: np.ndarray, count: int) -> list[np.ndarray]:
    """Rows of up to `count` clusters of unit vectors, by Ward's method."""
    cosines = scipy.spatial.distance.squareform(points @ points.T, checks=False)
    tree = scipy.cluster.hierarchy.ward(np.sqrt(np.maximum(2 - 2 * cosines, 0)))
    members = scipy.cluster.hierarchy.fcluster(tree, count, "maxclust")
    return [np.flatnonzero(members == number) for number in np.unique(members)]


def _clusters(points: np.ndarray, count: int) -> list[np.ndarray]:
    """Rows of each cluster that is not empty, from the tightest of a few runs of k-means."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of empty clusters, which `_middles` makes up for
        runs = [
            scipy.cluster.vq.kmeans2(points, count, 20, minit="points", seed=seed)
            for seed in range(_RESTARTS)
        ]
    _, members = min(runs, key=lambda run: np.sum((points - run[0][run[1]]) ** 2))
    return [np.flatnonzero(members == number) for number in np.unique(members)]


def _middles(
    points: np.ndarray, groups: Sequence[np.ndarray], is_open: np.ndarray, count: int
) -> list[int]:
    """Each group's most central open row in turn, then each one's next, up to `count`."""
    ranked = []
    for place, group in enumerate(groups):
        central_first = group[np.argsort(-points[group] @ points[group].mean(0), kind="stable")]
        ranked += [(n, place, int(i)) for n, i in enumerate(central_first[is_open[central_first]])]
    return [row for *_, row in sorted(ranked)[:count]]
