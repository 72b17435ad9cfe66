"""Batches in which some labels are a teacher's."""

import tensorflow as tf

from remixmatch_tf.config.config import Config
from remixmatch_tf.runs.teacher_labels import TeacherLabels
from remixmatch_tf.training.feeds.base import Feed, Held, Rows, Sampler, WrappingFeed


class TaughtFeed(WrappingFeed):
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
        super().__init__(config, source, replicas)
        self.arrays |= {"lesson": taught.rows, "lesson_labels": taught.labels}
        self._taught_count = config.self_training.taught(self._share, share)

    def _rows(self, held: Held, sample: Sampler, labeled_count: int) -> Rows:
        own = super()._rows(held, sample, labeled_count - self._taught_count)
        drawn = sample("lesson", self._taught_count, len(self.arrays["lesson"]))
        return own._replace(
            taught=tf.gather(held["lesson"], drawn),
            labels=tf.concat([own.labels, tf.gather(held["lesson_labels"], drawn)], 0),
        )
