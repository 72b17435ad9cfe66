"""A job's images as a backbone's features: as many of the pool as its time allows."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from remixmatch_tf.backbones.feature_cache import PLAIN, FeatureCache
from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.arrays import Data, Part
from remixmatch_tf.graph.estimator import most_rows
from remixmatch_tf.images.pixel_file import Images

SHARE_OF_BUDGET = 0.85
"""The share of a time budget, start-up included, that may go on a head's features."""

_MOST_TRAINED_POOL = 100_000  # the papers' algorithms hold several views of each image in memory


class Read(NamedTuple):
    """The features that a job goes on with."""

    features: Data
    """The data with features (1, 1, width) for images."""
    pool_rows: np.ndarray
    """The rows of the data's pool that it has."""
    pool_count: int
    """How many pool images were read. --cached_pool may ask for more than the graph takes."""


def read_features(
    config: Config,
    data: Data,
    cache: FeatureCache,
    deadline: float = math.inf,
    on_progress: Callable[[], None] = lambda: None,
) -> Read:
    """Unless --cached_pool fixes their number, pool images are read until the `deadline`.

    That is a time.monotonic(). All other images are always read.
    """

    def embed(images: Images) -> np.ndarray:
        return cache.features(images, on_progress=on_progress)[:, None, None]

    labeled, valid, test = (
        Part(embed(part.images), part.labels) for part in (data.labeled, data.valid, data.test)
    )
    audit = data.audit and dataclasses.replace(data.audit, images=embed(data.audit.images))
    other = None if data.other is None else embed(data.other)
    given, is_for_graph = config.transfer.cached_pool, config.has_graph_teacher or config.fits_head
    most = (
        most_rows(len(np.unique(labeled.labels))) if is_for_graph else given or _MOST_TRAINED_POOL
    )
    # A labels-only run is familiar with as much of the pool as the run that it is compared with.
    # A stand-alone one reads no pool, and records 1, which is the flag's minimum.
    count = (given or most) if config.uses_pool or (given or 1) > 1 else 0
    # They are shuffled, so that the part which fits is a fair sample.
    rows = np.random.default_rng(config.run.seed).permutation(len(data.unlabeled))[:count]
    until = math.inf if given else deadline
    pool = cache.rows(data.unlabeled.images, rows, PLAIN, until, on_progress)
    rows = rows[: min(len(pool), most)]
    unlabeled = Part(np.asarray(pool[:most])[:, None, None], data.unlabeled.labels[rows])
    features = Data(labeled, unlabeled, valid, test, data.class_names, audit=audit, other=other)
    return Read(features, rows, len(pool))
