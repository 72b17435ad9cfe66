"""A graph of similar images, and random walks on it."""

import math
from typing import TypeAlias

import numpy as np
import scipy.sparse

from remixmatch_tf.graph.neighbors import search, unit

Graph: TypeAlias = scipy.sparse.csr_array
"""Symmetric weights, (N, N). Every row has at least one."""

_FEWEST_NEIGHBORS, _MOST_NEIGHBORS = 3, 15
_SHARPNESS = 6  # the farthest neighbour weighs exp(-this) of an identical image
_TOLERANCE = 1e-4


def neighbor_graph(points: np.ndarray, class_count: int) -> Graph:
    """Joins each of two or more points to its nearest by cosine."""
    size, points = len(points), unit(points)
    # More neighbours than a class has images would have to come from other classes.
    count = int(np.clip(size // class_count // 2, _FEWEST_NEIGHBORS, _MOST_NEIGHBORS))
    rows, cosines = search(points, points, count + 1)
    is_self = rows == np.arange(size)[:, None]
    is_self[~is_self.any(1), -1] = True  # among equal points, its own row may be left out
    rows, cosines = (each[~is_self].reshape(size, -1) for each in (rows, cosines))
    distances = np.maximum(1 - cosines, 1e-6)
    weights = np.exp(-_SHARPNESS * distances / distances[:, -1:])
    starts = np.arange(size + 1) * rows.shape[1]
    directed = Graph((weights.ravel(), rows.ravel(), starts), (size, size))
    return (directed + directed.T) / 2


def spread(graph: Graph, sources: np.ndarray, walk_length: float) -> np.ndarray:
    """The visits that walks from each column of `sources` pay to each point, over its degree.

    This solves U = αD⁻¹WU + D⁻¹Y, where α makes walks last `walk_length` steps on average.
    Chebyshev's acceleration takes about the square root of the plain iteration's rounds.
    """
    alpha = 1 - 1 / walk_length
    step = alpha * _transitions(graph)
    start = (sources / graph.sum(1)[:, None]).astype(np.float32)
    rate = alpha / (1 + math.sqrt(1 - alpha**2))
    before, visits, boost = np.zeros_like(start), start, 2.0
    for _ in range(math.ceil(math.log(_TOLERANCE) / math.log(rate))):
        boost = 1 / (1 - alpha**2 * boost / 4)
        before, visits = visits, boost * (step @ visits + start - before) + before
    return np.maximum(visits, 0)


def smooth(graph: Graph, values: np.ndarray, steps: int) -> np.ndarray:
    """The mean of `values` where a walk from each point ends."""
    step = _transitions(graph)
    for _ in range(steps):
        values = step @ values
    return values


def _transitions(graph: Graph) -> Graph:
    return Graph(graph.multiply(1 / graph.sum(1)[:, None]))
