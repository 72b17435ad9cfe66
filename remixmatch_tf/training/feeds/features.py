"""Batches of a backbone's cached features."""

import dataclasses
import math
from typing import Any, Self

import numpy as np
import tensorflow as tf

from remixmatch_tf.augment.plan import Treatment
from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.support.rng import Key
from remixmatch_tf.training.feeds.base import Feed, Held, Rows


@dataclasses.dataclass(frozen=True)
class Features:
    """A run's images, and some augmented views of them, as a backbone sees them."""

    plain: Data
    """The run's data, with each image replaced by its features in the shape (1, 1, width)."""
    labeled: np.ndarray
    """The labelled images' views, (N, views, width). The first view is the unaugmented image."""
    pool: np.ndarray
    """The same for the pool. `pool_treatments` tells how each later view was augmented."""
    pool_rows: np.ndarray
    """The row that each image of `pool` has in the whole pool, of which it may be a sample."""
    blends: tuple[np.ndarray, np.ndarray] | None
    """The labelled images and the pool, (N, width), each averaged with its neighbours."""
    moments: tuple[np.ndarray, np.ndarray]
    """What the head subtracts from each feature, and then divides it by."""

    def sizes(self) -> dict[str, int]:
        """Returns the flags that would give the same features with no time budget."""
        return {"cached_views": self.pool.shape[1] - 1, "cached_pool": max(len(self.pool), 1)}

    def with_labeled(self, rows: np.ndarray) -> Self:
        """Returns a copy with only these rows of the labelled images."""
        plain, blends = self.plain.with_labeled(rows), self.blends
        blends = (blends[0][rows], blends[1]) if blends else None
        return dataclasses.replace(self, plain=plain, labeled=self.labeled[rows], blends=blends)


def pool_treatments(config: Config, count: int) -> list[Treatment]:
    """Says how to augment each of `count` cached views of the pool.

    The plan's treatments take turns. The strong one comes first, because the unaugmented image can
    already stand in for a weak view.
    """
    views = list(config.plan.views)
    blended = _blended_view(config)
    if config.transfer.neighbors and len(views) > 1 and blended is not None:
        del views[blended]
    distinct = list(dict.fromkeys(reversed(views))) or [config.plan.labeled]
    if config.algorithm.views().strengths:
        distinct.sort(key=lambda treatment: not treatment.is_strong)
    return [distinct[number % len(distinct)] for number in range(count)]


def _blended_view(config: Config) -> int | None:
    """Returns the number of the view that a blend replaces: the one that guesses are made from."""
    strengths = config.algorithm.views().strengths
    if not strengths:
        return 0
    return strengths.index("weak") if "weak" in strengths else None


class FeatureFeed(Feed):
    """A feed that picks among stored views, where another would augment."""

    is_light = True

    def __init__(self, config: Config, features: Features, replicas: int) -> None:
        super().__init__(config, features.plain, replicas)
        self.arrays["images"] = features.labeled
        if config.uses_pool:
            self.arrays["pool"] = features.pool
        if self._plan.views and features.blends:
            labeled, self.arrays["blends"] = features.blends
            # The head must learn to read blends, but a label belongs to its own image. So blends
            # make up a third of the labelled draws.
            copies = np.repeat(labeled[:, None], math.ceil(features.labeled.shape[1] / 2), 1)
            self.arrays["images"] = np.concatenate([features.labeled, copies], 1)
        self._moments = features.moments
        self._treatments = pool_treatments(config, features.pool.shape[1] - 1)

    def input_moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self._moments

    def views(
        self, held: Held, rows: Rows, update: tf.Tensor, key: Key, static: bool
    ) -> dict[str, Any]:
        views = []
        for number, treatment in enumerate(self._plan.views):
            slots = [slot for slot, each in enumerate(self._treatments, 1) if each == treatment]
            if number == _blended_view(self._config) and "blends" in held:
                view = tf.gather(held["blends"], rows.pool)
            else:
                view = _any_of(held["pool"], rows.pool, key.fold(number), [0, *slots])
            views.append(view[:, None, None])
        images = _any_of(held["images"], rows.labeled, key.fold("labeled"))
        if rows.taught is not None:
            images = tf.concat([images, _any_of(held["pool"], rows.taught, key.fold("taught"))], 0)
        return {"images": images[:, None, None], "views": tuple(views)}


def _any_of(
    table: tf.Tensor, rows: tf.Tensor, key: Key, columns: list[int] | None = None
) -> tf.Tensor:
    """Picks one of the columns at random from each of the rows."""
    choices = tf.constant(columns or list(range(table.shape[1])), tf.int64)
    drawn = tf.gather(choices, key.integers(rows.shape, choices.shape[0]))
    return tf.gather_nd(table, tf.stack([rows, drawn], 1))
