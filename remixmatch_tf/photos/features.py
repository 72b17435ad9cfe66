"""A job's images as a backbone's features: as many of the pool as its time allows."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

from remixmatch_tf.backbones.feature_cache import FeatureCache
from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.arrays import Data, Part
from remixmatch_tf.images.pixel_file import Images

SHARE_OF_BUDGET = 0.85
"""The share of a time budget, start-up included, that may go on a head's features."""

# Memory sets these limits. The papers' algorithms hold several views of each image.
_MOST_POOL, _MOST_GUESSED_POOL = 100_000, 250_000


def read_features(
    config: Config,
    data: Data,
    cache: FeatureCache,
    deadline: float = math.inf,
    on_progress: Callable[[], None] = lambda: None,
) -> tuple[Data, np.ndarray]:
    """Returns the data with features (1, 1, width) for images, and the rows of its pool.

    Unless --cached_pool fixes their number, pool images are read until the time.monotonic()
    `deadline`. All others are always read.
    """

    def embed(images: Images, until: float = math.inf) -> np.ndarray:
        return cache.features(images, deadline=until, on_progress=on_progress)[:, None, None]

    labeled, valid, test = (
        Part(embed(part.images), part.labels) for part in (data.labeled, data.valid, data.test)
    )
    audit = data.audit and dataclasses.replace(data.audit, images=embed(data.audit.images))
    other = None if data.other is None else embed(data.other)
    rows = _pool_order(config, data)
    pool = embed(data.unlabeled.images[rows], math.inf if config.transfer.cached_pool else deadline)
    rows = rows[: len(pool)]
    unlabeled = Part(pool, data.unlabeled.labels[rows])
    return Data(labeled, unlabeled, valid, test, data.class_names, audit=audit, other=other), rows


def _pool_order(config: Config, data: Data) -> np.ndarray:
    """The rows to read. They are shuffled, so that the part which fits is a fair sample."""
    given = config.transfer.cached_pool
    # A labels-only run is familiar with as much of the pool as the run that it is compared with.
    # A stand-alone one reads no pool, and records 1, which is the flag's minimum.
    reads_pool = config.uses_pool or (given or 1) > 1
    most = given or (_MOST_GUESSED_POOL if config.has_graph_teacher else _MOST_POOL)
    order = np.random.default_rng(config.run.seed).permutation(len(data.unlabeled))
    return order[: most if reads_pool else 0]
