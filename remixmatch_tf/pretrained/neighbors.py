"""Nearest neighbours by the cosine between centred features."""

import numpy as np
import scipy.sparse

_CELLS_PER_BLOCK = 2**24
_MOST_EXACT = 10_000
_ROWS_PER_CLUSTER = 200
_CLUSTERS_SEARCHED = 16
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
    found, cosines = [], []
    for start in range(0, len(queries), step):
        distance = -queries[start : start + step] @ among.T
        rows = np.sort(np.argpartition(distance, count - 1, axis=1)[:, :count], axis=1)
        order = np.argsort(np.take_along_axis(distance, rows, 1), axis=1, kind="stable")
        found.append(np.take_along_axis(rows, order, 1))
        cosines.append(-np.take_along_axis(distance, found[-1], 1))
    return np.concatenate(found), np.concatenate(cosines)


def _search_clusters(
    queries: np.ndarray, among: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Looks only in the k-means clusters nearest to each query.

    Unlike an HNSW index, this one comes out the same however its threads are scheduled.
    """
    import faiss  # late, so that small jobs never load its OpenMP runtime

    width, clusters = among.shape[1], max(len(among) // _ROWS_PER_CLUSTER, 1)
    index = faiss.index_factory(width, f"IVF{clusters},Flat", faiss.METRIC_INNER_PRODUCT)
    inverted = faiss.extract_index_ivf(index)
    inverted.cp.max_points_per_centroid, inverted.cp.min_points_per_centroid = 40, 1
    inverted.nprobe = _CLUSTERS_SEARCHED
    index.train(among)
    index.add(among)
    cosines, rows = index.search(queries, count)
    if (is_short := rows[:, -1] < 0).any():  # their clusters held fewer than `count` rows
        rows[is_short], cosines[is_short] = _search_all(queries[is_short], among, count)
    return rows, cosines
