"""Features that need no training: where an image resembles some random patches of the pool.

The idea is that of Coates, Lee and Ng, "An analysis of single-layer networks", 2011.
"""

import dataclasses
from typing import Self

import numpy as np
import tensorflow as tf

from remixmatch_tf.images.decoding import fit
from remixmatch_tf.images.pixel_file import Images, batches

_SIDE = 32
_PATCH = 5
_STRIDE = 2
_FILTERS = 128
_GRID = 3
_SOFTENING = 0.1  # of the mean variance, so that whitening doesn't amplify noise
_THRESHOLD = 0.25  # of the responses' deviation
_BATCH = 32  # its responses then fit a CPU's cache


@dataclasses.dataclass(frozen=True)
class PatchFeatures:
    """A fixed function from uint8 images of any size to vectors."""

    mean: np.ndarray
    filters: np.ndarray
    threshold: np.float32

    @classmethod
    def learnt_from(cls, images: Images, generator: np.random.Generator) -> Self:
        patches = np.concatenate([_patches(each) for each in batches(images, _BATCH)])
        patches = patches.reshape(-1, patches.shape[-1])
        mean = patches.mean(0)
        variances, axes = np.linalg.eigh(np.cov(patches.T))
        whitening = axes / np.sqrt(variances + _SOFTENING * variances.mean() + 1e-9)
        white = (patches - mean) @ whitening
        # Most patches are nearly flat, so those with more contrast are drawn more often.
        lengths = np.linalg.norm(white, axis=1) + 1e-9
        drawn = generator.choice(len(white), _FILTERS, p=lengths / lengths.sum())
        directions = (white[drawn] / lengths[drawn, None]).T
        threshold = np.float32(_THRESHOLD * (white @ directions).std())
        return cls(mean, (whitening @ directions).astype(np.float32), threshold)

    def __call__(self, images: Images) -> np.ndarray:
        return np.concatenate([self._of_batch(each) for each in batches(images, _BATCH)])

    def _of_batch(self, images: np.ndarray) -> np.ndarray:
        responses, regions = (_patches(images) - self.mean) @ self.filters, _regions()
        pooled = [regions @ np.maximum(x - self.threshold, 0) for x in (responses, -responses)]
        return np.sqrt(np.concatenate(pooled, 1)).reshape(len(images), -1)


def _patches(images: np.ndarray) -> np.ndarray:
    """Returns an array shaped (images, positions, a patch's values)."""
    with tf.device("CPU:0"):
        small = fit(images, (_SIDE, _SIDE, images.shape[3]), "squash").numpy()
    windows = np.lib.stride_tricks.sliding_window_view(
        small / np.float32(255), [_PATCH] * 2, (1, 2)
    )
    return windows[:, ::_STRIDE, ::_STRIDE].reshape(len(images), -1, images.shape[3] * _PATCH**2)


def _regions() -> np.ndarray:
    """Returns each position's weight in each cell of a grid whose cells overlap softly."""
    count = (_SIDE - _PATCH) // _STRIDE + 1
    places = (np.arange(count) + 0.5) * _GRID / count
    along_a_side = np.exp(-0.5 * ((places - np.arange(_GRID)[:, None] - 0.5) / 0.4) ** 2)
    weights = np.kron(along_a_side, along_a_side)
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)
