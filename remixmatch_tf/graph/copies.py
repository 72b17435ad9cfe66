"""Counts as one the images that nearly repeat each other, as the frames of a video or a burst do.

Copies use up each other's neighbours, so every scene becomes an island that no label reaches, and
is set aside as foreign. They would also show the check the very images that it hides.
"""

import hashlib
from typing import NamedTuple

import numpy as np

from remixmatch_tf.graph.distances import class_gap, label_distances
from remixmatch_tf.graph.neighbors import search, unit

_SHARE = 0.2  # copies are closer than this share of the distances that tell the classes apart
_SAMPLE = 3000
_SHORTEST_SERIES = 4
_HARMLESS_SHARE = 0.25  # of all images, or of the labelled ones, that are part of a series
_NEIGHBORS, _ROUNDS = 15, 8  # each round merges only neighbours, and a long video has more frames
_DIMENSIONS = 256  # a random projection to this many keeps distances to about a tenth


class Distinct(NamedTuple):
    fresh: np.ndarray
    """The rows of the pool that repeat nothing. They follow the labelled images."""
    places: np.ndarray
    """For every row of the pool, the one among all these that stands for it."""
    is_series: np.ndarray
    """For each of these, whether it stands for several images that are not quite the same."""


def distinct_rows(
    labeled: np.ndarray, labels: np.ndarray, pool: np.ndarray, example_count: int = 0
) -> Distinct:
    """Each image stands for its later copies, and a labelled image always stays.

    The first `example_count` rows were given by the user, so only an exact copy repeats another.
    """
    count, seen = len(labeled), dict[bytes, int]()
    digests = (hashlib.sha256(row.tobytes()).digest() for part in (labeled, pool) for row in part)
    first = np.array([seen.setdefault(digest, row) for row, digest in enumerate(digests)])
    first[:count] = np.arange(count)
    different, is_series = np.unique(first), np.zeros(len(first), bool)
    if len(fresh := different[count:] - count):
        # Where classes are tight and far apart, the gap alone would merge each into one image.
        spread = label_distances(labeled, pool[fresh[:: len(fresh) // _SAMPLE + 1]])
        radius = _SHARE * min(class_gap(labeled, labels), float(np.quantile(spread, 0.75)))
        points = np.concatenate([_projected(labeled), _projected(pool)])
        merged = _merged(points, first.copy(), radius, count + example_count)
        is_long = np.bincount(merged[different])[merged] >= _SHORTEST_SERIES
        # A few islands do no harm, and junk is found better among images that are all kept.
        if max(is_long[:count].mean(), is_long[different].mean()) > _HARMLESS_SHARE:
            first, is_series = merged, is_long
    kept, places = np.unique(first, return_inverse=True)
    return Distinct(kept[count:] - count, places[count:], is_series[kept])


def _merged(points: np.ndarray, first: np.ndarray, radius: float, fixed: int) -> np.ndarray:
    """Each row from `fixed` on joins the nearest earlier one within `radius` that has joined none.

    So a chain of similar images stays a chain, and cannot draw two classes into one image.
    """
    kept = np.unique(first)
    for _ in range(_ROUNDS):
        near, cosines = search(points[kept], points[kept], _NEIGHBORS)
        is_close = (1 - cosines < radius) & (kept[near] != kept[:, None])
        is_earlier = is_close & (kept[near] < kept[:, None])
        if not len(joining := np.flatnonzero(is_earlier.any(1) & (kept >= fixed))):
            break
        for place in joining:
            others = kept[near[place, is_earlier[place]]]
            first[kept[place]] = next(iter(others[first[others] == others]), kept[place])
        first = first[first]
        # Only those that have a close neighbour can have more, so later rounds cost little.
        kept = np.unique(first[kept[is_close.any(1)]])
    return first


def _projected(features: np.ndarray) -> np.ndarray:
    if (width := features.shape[1]) > _DIMENSIONS:
        features = features @ np.random.default_rng(0).standard_normal((width, _DIMENSIONS), "f")
    return unit(features)
