"""Chooses the part of a huge pool that the graph is built on."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from remixmatch_tf.graph.neighbors import search, unit

_FEWEST_ROWS, _ROWS_A_CLASS, _MOST_ROWS = 100_000, 200, 250_000
_MOST_ANCHORS, _MOST_NEAR, _SHARE_NEAR = 1000, 50, 0.1
_ROWS_PER_BLOCK = 2**14


def most_rows(class_count: int) -> int:
    return min(max(_ROWS_A_CLASS * class_count, _FEWEST_ROWS), _MOST_ROWS)


def graph_rows(
    labeled: np.ndarray, pool: Any, rows: np.ndarray, most: int, width: int
) -> np.ndarray:
    """Up to `most` of these `rows` of the pool, which may be an array on disk.

    Most are random. The rest are the nearest to each labelled image in the whole pool, by the
    first `width` features, so that a rare class keeps its images. No label has a say, and so the
    folds of a cross-validation may share the choice.
    """
    if len(rows) <= most:
        return rows
    random = np.random.default_rng(0)
    order = random.permutation(len(rows))
    centre = np.mean(
        np.asarray(pool[np.sort(rows[order[:_MOST_ANCHORS]])])[:, :width], 0, "float32"
    )
    anchors = unit(random.permutation(labeled)[:_MOST_ANCHORS, :width] - centre)
    count = int(np.clip(_SHARE_NEAR * most / len(anchors), 1, _MOST_NEAR))
    places, cosines = [], []
    for start, block in blocks(pool, rows):
        found, closeness = search(anchors, unit(block[:, :width] - centre), count, is_exact=True)
        places.append(start + found)
        cosines.append(closeness)
    best = np.argsort(-np.hstack(cosines), axis=1, kind="stable")[:, :count]
    near = np.unique(np.take_along_axis(np.hstack(places), best, 1))
    return rows[np.sort(np.append(near, order[~np.isin(order, near)])[:most])]


def blocks(features: Any, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yields these rows in parts, each with its start among them."""
    for start in range(0, len(rows), _ROWS_PER_BLOCK):
        yield start, np.asarray(features[rows[start : start + _ROWS_PER_BLOCK]], np.float32)
