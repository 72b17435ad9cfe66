"""Nearest neighbours by the cosine between centred features."""

import numpy as np
import scipy.sparse

_CELLS_PER_BLOCK = 2**24
_MOST_EXACT = 10_000
_ROWS_PER_CLUSTER = 200
_CLUSTERS_SEARCHED = 16
_SAMPLE_PER_CLUSTER = 40
_KMEANS_STEPS = 10
_DIFFUSION_STEPS = 12
_OWN_SHARE = 0.1  # put back at each step, or a small pool's classes would run together


def directions(features: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Unit vectors from the mean of `reference`. What all images share says nothing of a class."""
    return unit(features - reference.mean(0))


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


def nearest(
    queries: np.ndarray, among: np.ndarray, count: int, is_exact: bool = False
) -> np.ndarray:
    """Rows of `among`, (queries, count), nearest first; fewer if it has fewer."""
    return search(directions(queries, among), directions(among, among), count, is_exact)[0]


def search(
    queries: np.ndarray, among: np.ndarray, count: int, is_exact: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """For unit vectors, the nearest rows of `among` and their cosines, each (queries, count).

    Among many rows the search is approximate, unless `is_exact`. It is always repeatable.
    """
    count = min(count, len(among))
    is_exact = is_exact or len(among) <= _MOST_EXACT
    return (_search_all if is_exact else _search_clusters)(queries, among, count)


def blend(
    others: np.ndarray, pool: np.ndarray, count: int, is_exact: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """`others` and `pool`, each row averaged along chains of its `count` nearest in the pool.

    What sets one photo apart averages out, and what its kind share remains. The results lie as far
    from the pool's mean as its own rows do on average.
    """
    points = np.concatenate([others, pool])
    # A pool row's nearest is itself.
    similar = nearest(points, pool, count + 1, is_exact) + len(others)
    weights = np.full(similar.size, 1 / similar.shape[1], np.float32)
    starts = np.arange(len(points) + 1) * similar.shape[1]
    average = scipy.sparse.csr_array((weights, similar.ravel(), starts), (len(points),) * 2)
    blended = own = directions(points, pool)
    for _ in range(_DIFFUSION_STEPS):
        blended = (1 - _OWN_SHARE) * (average @ blended) + _OWN_SHARE * own
    centre = pool.mean(0)
    blended = centre + unit(blended) * np.linalg.norm(pool - centre, axis=1).mean()
    return blended[: len(others)], blended[len(others) :]


def _search_all(
    queries: np.ndarray, among: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    step = max(_CELLS_PER_BLOCK // len(among), 1)
    blocks = (queries[start : start + step] for start in range(0, len(queries), step))
    rows, cosines = zip(*(_largest(block @ among.T, count) for block in blocks), strict=True)
    return np.concatenate(rows), np.concatenate(cosines)


def _largest(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns and the values of each row's `count` largest entries, the largest first."""
    columns = np.sort(np.argpartition(values, -count, axis=1)[:, -count:], axis=1)
    order = np.argsort(-np.take_along_axis(values, columns, 1), axis=1, kind="stable")
    columns = np.take_along_axis(columns, order, 1)
    return columns, np.take_along_axis(values, columns, 1)


def _search_clusters(
    queries: np.ndarray, among: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Looks only in the k-means clusters nearest to each query."""
    centres = _centres(among)
    members = _by_cluster(among, centres, 1)
    visitors = _by_cluster(queries, centres, min(_CLUSTERS_SEARCHED, len(centres)))
    rows = np.full((len(queries), count), -1)
    cosines = np.full(rows.shape, -np.inf, among.dtype)
    for cluster in range(len(centres)):
        inside, asking = members[[cluster]].indices, visitors[[cluster]].indices
        if len(inside) and len(asking):
            found, closeness = _search_all(queries[asking], among[inside], min(count, len(inside)))
            best, cosines[asking] = _largest(np.hstack([cosines[asking], closeness]), count)
            rows[asking] = np.take_along_axis(np.hstack([rows[asking], inside[found]]), best, 1)
    if (is_short := rows[:, -1] < 0).any():  # their clusters held fewer than `count` rows
        rows[is_short], cosines[is_short] = _search_all(queries[is_short], among, count)
    return rows, cosines


def _centres(points: np.ndarray) -> np.ndarray:
    """Spherical k-means on a sample. scikit-learn's varies with how its threads are scheduled."""
    count = max(len(points) // _ROWS_PER_CLUSTER, 1)
    sample = points[
        np.random.default_rng(0).permutation(len(points))[: _SAMPLE_PER_CLUSTER * count]
    ]
    centres = sample[:count]
    for _ in range(_KMEANS_STEPS):
        centres = unit(_by_cluster(sample, centres, 1) @ sample)
    return centres


def _by_cluster(points: np.ndarray, centres: np.ndarray, count: int) -> scipy.sparse.csr_array:
    """A matrix (centres, points) with a 1 for each of a point's `count` nearest centres."""
    chosen = _search_all(points, centres, count)[0].ravel()
    ones, starts = np.ones(len(chosen), points.dtype), np.arange(len(points) + 1) * count
    return scipy.sparse.csc_array((ones, chosen, starts), (len(centres), len(points))).tocsr()
