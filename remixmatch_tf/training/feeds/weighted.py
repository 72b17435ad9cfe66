"""Batches that draw some pool images more often than others."""

import numpy as np
import tensorflow as tf

from remixmatch_tf.config.config import Config
from remixmatch_tf.training.feeds.base import Feed, Held, Rows, Sampler, WrappingFeed


class WeightedFeed(WrappingFeed):
    """Another feed, whose unlabelled images come from a list of the pool's rows, with repeats."""

    def __init__(self, config: Config, source: Feed, rows: np.ndarray, replicas: int) -> None:
        super().__init__(config, source, replicas)
        self.arrays |= {"weighted_pool": rows}

    def _rows(self, held: Held, sample: Sampler, labeled_count: int) -> Rows:
        own = self._source._rows(held, sample, labeled_count)
        count = self._share * self._config.algorithm.views().ratio
        drawn = sample("weighted_pool", count, len(self.arrays["weighted_pool"]))
        return own._replace(pool=tf.gather(held["weighted_pool"], drawn))
