"""The inputs of an update when the images have become features: views are looked up, not made."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from remixmatch_tf.config.config import Config
from remixmatch_tf.job.features import Features, pool_treatments
from remixmatch_tf.rng import Key
from remixmatch_tf.training.feed import Feed


class CachedFeed(Feed):
    def __init__(self, config: Config, features: Features, replicas: int) -> None:
        super().__init__(config, features.plain, replicas)
        self.arrays["images"] = features.labeled
        if self._plan.views:
            self.arrays["pool"] = features.pool
        if self._plan.views and features.blends:
            labeled, self.arrays["blends"] = features.blends
            # A third of the draws: the head must read blends, but a label belongs to its own image.
            copies = np.repeat(labeled[:, None], math.ceil(features.labeled.shape[1] / 2), 1)
            self.arrays["images"] = np.concatenate([features.labeled, copies], 1)
        self._treatments = pool_treatments(config, features.pool.shape[1] - 1)

    def _views(
        self,
        held: Mapping[str, tf.Tensor],
        labeled_rows: tf.Tensor,
        pool_rows: tf.Tensor | None,
        update: tf.Tensor,
        key: Key,
        static: bool,
    ) -> dict[str, Any]:
        views = []
        for number, treatment in enumerate(self._plan.views):
            slots = [slot for slot, each in enumerate(self._treatments, 1) if each == treatment]
            if number == 0 and "blends" in held:  # the view that the algorithms guess from
                view = tf.gather(held["blends"], pool_rows)
            else:
                view = _any_of(held["pool"], pool_rows, key.fold(number), [0, *slots])
            views.append(view[:, None, None])
        images = _any_of(held["images"], labeled_rows, key.fold("labeled"))
        return {"images": images[:, None, None], "views": tuple(views)}


def _any_of(
    table: tf.Tensor, rows: tf.Tensor, key: Key, columns: list[int] | None = None
) -> tf.Tensor:
    """From each of the rows, one of the columns at random."""
    choices = tf.constant(columns or list(range(table.shape[1])), tf.int64)
    drawn = tf.gather(choices, key.integers(rows.shape, choices.shape[0]))
    return tf.gather_nd(table, tf.stack([rows, drawn], 1))
