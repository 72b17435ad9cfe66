"""Batches in which some labels are a teacher's."""

from typing import Any

import numpy as np
import tensorflow as tf

from remixmatch_tf.config.config import Config
from remixmatch_tf.rng import Key
from remixmatch_tf.runs.teacher_labels import TeacherLabels
from remixmatch_tf.training.feeds.base import Feed, Held, Rows, Sampler


class TaughtFeed(Feed):
    """Another feed, whose labelled batch ends with pool images under a teacher's labels."""

    def __init__(
        self,
        config: Config,
        source: Feed,
        taught: TeacherLabels,
        replicas: int,
        share: float | None = None,
    ) -> None:
        """`share` is the teacher's part of each batch, in place of --teacher_share."""
        super().__init__(config, source.data, replicas)
        self.arrays = source.arrays | {"lesson": taught.rows, "lesson_labels": taught.labels}
        self.streams, self.is_light = source.streams, source.is_light
        self._source = source
        self._taught_count = config.self_training.taught(self._share, share)

    def input_moments(self) -> tuple[np.ndarray, np.ndarray] | None:
        return self._source.input_moments()

    def views(
        self, held: Held, rows: Rows, update: tf.Tensor, key: Key, static: bool
    ) -> dict[str, Any]:
        return self._source.views(held, rows, update, key, static)

    def _rows(self, held: Held, sample: Sampler, labeled_count: int) -> Rows:
        own = super()._rows(held, sample, labeled_count - self._taught_count)
        drawn = sample("lesson", self._taught_count, len(self.arrays["lesson"]))
        return own._replace(
            taught=tf.gather(held["lesson"], drawn),
            labels=tf.concat([own.labels, tf.gather(held["lesson_labels"], drawn)], 0),
        )
