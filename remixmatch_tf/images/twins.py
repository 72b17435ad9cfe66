"""Finds images that show the same thing: copies, re-saved or mirrored files, a video's frames.

Images are compared as thumbnails. Twins form an island: a set whose members are linked by short
distances, with no other image twice as far. So the many similar ways to write a digit are no twins.
Those distances must also be short beside the images' own contrast, or nearly blank ones would be.

An island of many images may be a fixed camera's frames without a defect. So its distances must be
short beside two more, in which a small part of the picture is ignored: that to a usual image of
the set, and that to the image's rival, the nearest one with another label.
"""

import math
from collections.abc import Iterator

import numpy as np
import scipy.ndimage
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from remixmatch_tf.images.pixel_file import Images, batches

_SIDE = 8
_BATCH_BYTES = 2**17
_BLUR = 0.1  # of a cell, to each of its neighbours, so that a small shift changes less
_KEPT_BRIGHTNESS = 0.1  # only a little, since exposure varies between shots
_ROUNDING = 1e-5  # the most that float32 can get a squared distance wrong by

_OF_CONTRAST, _OF_USUAL, _OF_RIVAL = 0.6, 0.5, 0.7  # the farthest that twins may be apart
_GAP, _STEPS_PER_GAP, _STEPS = 2, 3, 12
_MANY, _GAP_OF_FEW = 4, 2.5  # two or three images are more easily an island by chance

_REFERENCES, _USUAL_QUANTILE = 128, 0.25
_COMPARED_CELLS = 52  # of 64
_NEIGHBORS, _BLOCK, _DIVISIONS = 4, 256, 3


def thumbnails(images: Images) -> np.ndarray:
    """float32 (N, 8, 8, channels): the mean colour of each cell of a grid.

    The sums are of whole numbers, so copies get exactly the same thumbnail.
    """
    height, width, channels = images.shape[1:]
    down = _overlaps(height).astype(np.float32)
    across = np.kron(_overlaps(width), np.eye(channels)).T
    sums = []
    for batch in batches(images, _BATCH_BYTES // (height * width * channels) + 1):
        bands = down @ batch.reshape(len(batch), height, width * channels).astype(np.float32)
        sums.append((bands.reshape(-1, width * channels) @ across).astype(np.float32))
    return np.concatenate(sums).reshape(-1, _SIDE, _SIDE, channels) / (height * width)


def find_twins(small: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each thumbnail, the row of the first of its twins, itself included.

    A negative label is an unknown one.
    """
    seen: dict[bytes, int] = {}
    copies = np.array([seen.setdefault(each.tobytes(), len(seen)) for each in small], int)
    distinct = np.unique(copies, return_index=True)[1]
    if len(distinct) > 2:
        copies = _near_sets(_normalised(small[distinct]), labels[distinct])[copies]
    return firsts(copies)


def joined(count: int, pairs: np.ndarray) -> np.ndarray:
    """A number for each of `count` items, shared by those that a chain of `pairs` (2, M) joins."""
    links = scipy.sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (count, count))
    return connected_components(links, directed=False)[1]


def firsts(values: np.ndarray) -> np.ndarray:
    """For each value, the row where it first occurs."""
    _, rows, places = np.unique(values, return_index=True, return_inverse=True)
    return rows[places]


def _overlaps(length: int) -> np.ndarray:
    """(8, length): how many eighths of each pixel lie in each cell."""
    cells, pixels = np.arange(_SIDE)[:, None] * length, np.arange(length) * _SIDE
    return np.maximum(np.minimum(cells + length, pixels + _SIDE) - np.maximum(cells, pixels), 0)


def _normalised(small: np.ndarray) -> np.ndarray:
    """(N, channels, 8, 8), with most of the brightness and all of the gain taken out."""
    blur = scipy.ndimage.convolve1d(np.eye(_SIDE), [_BLUR, 1 - 2 * _BLUR, _BLUR])
    by_channel = small.transpose(0, 3, 1, 2).reshape(-1, _SIDE**2)
    flat = (by_channel @ np.kron(blur, blur).astype(np.float32)).reshape(len(small), -1)
    flat = flat - (1 - _KEPT_BRIGHTNESS) * flat.mean(1, keepdims=True)
    flat /= np.sqrt(_squares(flat) + flat.shape[1])[:, None]
    return flat.reshape(len(small), -1, _SIDE, _SIDE)


def _near_sets(small: np.ndarray, labels: np.ndarray) -> np.ndarray:
    count, cells = len(small), small.reshape(len(small), -1, _SIDE**2)
    pairs, distances, rivals = _neighbors(small, labels)
    reach = _OF_CONTRAST * np.sqrt(_squares(cells - cells.mean(2, keepdims=True)))
    few = _islands(pairs, distances, reach, _GAP_OF_FEW, range(2, min(_MANY, count)))

    rows = np.unique(pairs[:, distances < _GAP * reach[pairs].min(0)])
    reach[rows] = np.minimum(reach[rows], _OF_USUAL * _usual_distances(cells, rows))
    rows = rows[rivals[rows] >= 0]
    from_rival = _distances_in_most_cells(cells[rows], cells[rivals[rows]])
    reach[rows] = np.minimum(reach[rows], _OF_RIVAL * from_rival)
    many = _islands(pairs, distances, reach, _GAP, range(_MANY, count))
    return joined(count, np.hstack([few, many]))


def _islands(
    pairs: np.ndarray, distances: np.ndarray, reach: np.ndarray, gap: float, sizes: range
) -> np.ndarray:
    """The pairs within `reach` that make up islands of these sizes.

    Ever farther pairs are joined. An island doesn't grow while that limit rises `gap`-fold.
    """
    nearness = distances / np.maximum(reach[pairs].min(0), 1e-12)
    pairs, nearness = pairs[:, nearness < gap], nearness[nearness < gap]
    limits = gap ** (np.arange(-_STEPS, _STEPS_PER_GAP + 1) / _STEPS_PER_GAP)
    levels = [joined(len(reach), pairs[:, nearness < limit]) for limit in limits]
    counts = [np.bincount(level)[level[pairs[0]]] for level in levels]
    is_kept = np.zeros(len(nearness), bool)
    for limit, own, later in zip(limits, counts, counts[_STEPS_PER_GAP:], strict=False):
        is_kept |= (nearness < limit) & (own == later) & (sizes.start <= own) & (own < sizes.stop)
    return pairs[:, is_kept]


def _usual_distances(cells: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """From each of the `rows` to the image that is nearer than three quarters of the set."""
    others = cells[:: -(-len(cells) // _REFERENCES)]
    products = np.tensordot(cells[rows], others, ((1, 2), (1, 2)))
    order = np.argsort(_squares(others) - 2 * products, axis=1)
    # In a small set, the nearest few may all be twins.
    rank = min(max(int(_USUAL_QUANTILE * len(others)) + 1, _NEIGHBORS), len(others) - 1)
    return _distances_in_most_cells(cells[rows], others[order[:, rank]])


def _distances_in_most_cells(cells: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Brightness and gain are fitted anew, since the ignored cells had a part in them."""
    by_cell = np.sum((cells - others) ** 2, 1, keepdims=True)
    is_kept = by_cell <= np.sort(by_cell)[..., _COMPARED_CELLS - 1, None]
    count = cells.shape[1] * is_kept.sum(2, keepdims=True, dtype=np.float32)
    own, theirs = (
        is_kept * (each - np.sum(each * is_kept, (1, 2), keepdims=True) / count)
        for each in (cells, others)
    )
    gains = np.sqrt((_squares(own) + 1e-12) / (_squares(theirs) + 1e-12))
    return np.sqrt(_squares(own - gains[:, None, None] * theirs))


def _neighbors(small: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs (2, M) of near thumbnails, their distances, and each one's nearest rival or -1.

    Mirroring keeps the sum of a thumbnail's halves and negates their difference, so two products
    compare a pair both ways round.
    """
    count, (left, right) = len(small), np.split(small, 2, axis=3)
    sums = (left + right[..., ::-1]).reshape(count, -1)
    differences = (left - right[..., ::-1]).reshape(count, -1)
    halves = (_squares(sums) + _squares(differences)) / 2
    rivals, from_rival = np.full(count, -1), np.full(count, np.inf)
    random, pairs, squares = np.random.default_rng(0), [], []
    for _ in range(_DIVISIONS if count > _BLOCK else 1):
        for rows in _blocks(sums, np.arange(count), random):
            even, odd, own, places = sums[rows], differences[rows], labels[rows], range(len(rows))
            apart = halves[rows, None] + halves[rows] - even @ even.T - np.abs(odd @ odd.T)
            np.fill_diagonal(apart, np.inf)

            is_rival = (own[:, None] != own) & (own >= 0) & (own[:, None] >= 0)
            to_rivals = np.where(is_rival, apart, np.float32(np.inf))
            nearest = to_rivals.argmin(1)
            is_nearer = to_rivals[places, nearest] < from_rival[rows]
            rivals[rows[is_nearer]] = rows[nearest[is_nearer]]
            from_rival[rows[is_nearer]] = to_rivals[places, nearest][is_nearer]

            for _ in range(min(_NEIGHBORS, len(rows) - 1)):
                nearest = apart.argmin(1)
                pairs.append(np.stack([rows, rows[nearest]]))
                squares.append(apart[places, nearest])
                apart[places, nearest] = np.inf
    return np.hstack(pairs), np.sqrt(np.maximum(np.concatenate(squares), _ROUNDING)), rivals


def _blocks(
    points: np.ndarray, rows: np.ndarray, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Halves the rows again and again across random lines, which seldom part two close points."""
    if len(rows) <= _BLOCK:
        yield rows
        return
    start, end = points[random.choice(rows, 2, replace=False)]
    for half in np.array_split(rows[np.argsort(points[rows] @ (end - start))], 2):
        yield from _blocks(points, half, random)


def _squares(points: np.ndarray) -> np.ndarray:
    flat = points.reshape(len(points), math.prod(points.shape[1:]))
    return np.einsum("ij,ij->i", flat, flat)
