"""Batches of images."""

from typing import Any

import numpy as np
import tensorflow as tf

from remixmatch_tf.augment.views import make_compact_views
from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.support.rng import Key
from remixmatch_tf.training import snapshots
from remixmatch_tf.training.feeds.base import Feed, Held, Rows


class ImageFeed(Feed):
    """A feed that augments images afresh for every update."""

    def __init__(self, config: Config, data: Data, replicas: int) -> None:
        super().__init__(config, data, replicas)
        self._images = {"images": data.labeled.images}
        if config.uses_pool:
            self._images["pool"] = data.unlabeled.images
        self.arrays |= {k: v for k, v in self._images.items() if isinstance(v, np.ndarray)}
        self.streams = not self._images.keys() <= self.arrays.keys()

    def input_moments(self) -> tuple[np.ndarray, np.ndarray] | None:
        return self.data.channel_moments() if self._config.data.whiten else None

    def views(
        self, held: Held, rows: Rows, update: tf.Tensor, key: Key, static: bool
    ) -> dict[str, Any]:
        rates = snapshots.for_update(held["cta/snapshots"], update) if self._plan.cta else None
        labeled = self._take(held, "images", rows.labeled)
        if rows.taught is not None:
            labeled = tf.concat([labeled, self._take(held, "pool", rows.taught)], 0)
        pool = None if rows.pool is None else self._take(held, "pool", rows.pool)
        return make_compact_views(self._plan, labeled, pool, rates, key, static)

    def _take(self, held: Held, name: str, rows: tf.Tensor) -> tf.Tensor:
        if name in held:
            return tf.gather(held[name], rows)
        # TensorFlow has no op that reads at an offset of a file which is already open.
        stored = self._images[name]
        images = tf.numpy_function(lambda each: np.asarray(stored[each]), [rows], tf.uint8, False)
        return tf.ensure_shape(images, [*rows.shape, *stored.shape[1:]])
