"""Batches that draw some pool images more often than others."""

from typing import Any

import numpy as np
import tensorflow as tf

from remixmatch_tf.config.config import Config
from remixmatch_tf.rng import Key
from remixmatch_tf.training.feeds.base import Feed, Held, Rows, Sampler


class WeightedFeed(Feed):
    """Another feed, whose unlabelled images come from a list of the pool's rows, with repeats."""

    def __init__(self, config: Config, source: Feed, rows: np.ndarray, replicas: int) -> None:
        super().__init__(config, source.data, replicas)
        self.arrays = source.arrays | {"weighted_pool": rows}
        self.streams, self.is_light = source.streams, source.is_light
        self._source = source

    def input_moments(self) -> tuple[np.ndarray, np.ndarray] | None:
        return self._source.input_moments()

    def views(
        self, held: Held, rows: Rows, update: tf.Tensor, key: Key, static: bool
    ) -> dict[str, Any]:
        return self._source.views(held, rows, update, key, static)

    def _rows(self, held: Held, sample: Sampler, labeled_count: int) -> Rows:
        own = self._source._rows(held, sample, labeled_count)
        count = self._share * self._config.algorithm.views().ratio
        drawn = sample("weighted_pool", count, len(self.arrays["weighted_pool"]))
        return own._replace(pool=tf.gather(held["weighted_pool"], drawn))
