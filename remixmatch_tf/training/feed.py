"""The inputs of an update: sampled, then augmented, in tf.data or inside the step."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from remixmatch_tf.augment.views import make_views
from remixmatch_tf.config.config import Config
from remixmatch_tf.data.arrays import NO_LABEL, Data
from remixmatch_tf.data.sampling import stream_indices
from remixmatch_tf.errors import UserError
from remixmatch_tf.rng import Key
from remixmatch_tf.training import snapshots
from remixmatch_tf.training.lessons import Lesson

# With the strategy's own buffer, these keep the pipeline less than snapshots.PERIOD batches ahead.
_MOST_PARALLEL_BATCHES = 8
_PREFETCHED_BATCHES = 2


def check_usable(config: Config, data: Data) -> None:
    """Refuses data that the algorithm cannot train on, before any work is spent on it."""
    if config.plan.views and not len(data.unlabeled):
        raise UserError(
            f"{config.algorithm_name} needs unlabelled images, and there are none. "
            "Add some, or use --algorithm=supervised."
        )
    if config.self_training.is_student and not len(data.unlabeled):
        raise UserError(
            "A teacher labels the unlabelled images, and there are none. Add some, or drop "
            "--teacher and --rounds."
        )
    config.algorithm.fitted(data.label_counts()).initial_state(len(data.class_names))


class Feed:
    def __init__(
        self, config: Config, data: Data, replicas: int, lesson: Lesson | None = None
    ) -> None:
        self._config = config
        self._plan = config.plan
        self._replicas = replicas
        self._images = {"images": data.labeled.images}
        self.arrays = {"labels": data.labeled.labels.astype("int64")}
        """What is held in memory."""
        self._taught = config.self_training.taught(config.schedule.batch // replicas)
        """Rows at the end of a labelled batch that are the pool's, with a teacher's labels."""
        if lesson and self._taught:
            self._images["pool"] = data.unlabeled.images
            self.arrays |= {"lesson": lesson.rows, "lesson_labels": lesson.labels}
        if self._plan.views:
            self._images["pool"] = data.unlabeled.images
            if np.any(data.unlabeled.labels != NO_LABEL):
                self.arrays["hidden_labels"] = data.unlabeled.labels.astype("int64")
        self.arrays |= {k: v for k, v in self._images.items() if isinstance(v, np.ndarray)}
        self.streams = not self._images.keys() <= self.arrays.keys()

    def inputs(
        self, held: Mapping[str, tf.Tensor], update: tf.Tensor, replica: tf.Tensor, static: bool
    ) -> dict[str, Any]:
        """One replica's inputs. `held` has `arrays` as tensors, and CTAugment's snapshots."""
        seed = self._config.run.seed
        share = self._config.schedule.batch // self._replicas

        def rows(name: str, count: int) -> tf.Tensor:
            start = (update * self._replicas + replica) * count
            size = len((self.arrays | self._images)[name])
            return stream_indices(start, count, size, Key.of(seed).fold(name))

        labeled_rows, pool_rows = rows("images", share - self._taught), None
        labels = tf.gather(held["labels"], labeled_rows)
        if self._taught:
            drawn = rows("lesson", self._taught)
            labeled_rows = tf.concat([labeled_rows, tf.gather(held["lesson"], drawn)], 0)
            labels = tf.concat([labels, tf.gather(held["lesson_labels"], drawn)], 0)
        inputs = {"labels": labels}
        if self._plan.views:
            pool_rows = rows("pool", share * self._config.algorithm.views().ratio)
            if self._config.algorithm.keeps_pool_labels:
                inputs["pool_rows"] = pool_rows
            if "hidden_labels" in held:
                inputs["hidden_labels"] = tf.gather(held["hidden_labels"], pool_rows)
        key = Key.of(seed, update, replica).fold("augment")
        return inputs | self._views(held, labeled_rows, pool_rows, update, key, static)

    def _views(
        self,
        held: Mapping[str, tf.Tensor],
        labeled_rows: tf.Tensor,
        pool_rows: tf.Tensor | None,
        update: tf.Tensor,
        key: Key,
        static: bool,
    ) -> dict[str, Any]:
        rates = snapshots.for_update(held["cta/snapshots"], update) if self._plan.cta else None
        own = labeled_rows.shape[0] - self._taught
        labeled = self._take(held, "images", labeled_rows[:own])
        if self._taught:
            labeled = tf.concat([labeled, self._take(held, "pool", labeled_rows[own:])], 0)
        pool = None if pool_rows is None else self._take(held, "pool", pool_rows)
        return make_views(self._plan, labeled, pool, rates, key, static)

    def _take(self, held: Mapping[str, tf.Tensor], name: str, rows: tf.Tensor) -> tf.Tensor:
        if name in held:
            return tf.gather(held[name], rows)
        # TensorFlow has no op that reads at an offset of a file which is already open.
        stored = self._images[name]
        images = tf.numpy_function(lambda each: np.asarray(stored[each]), [rows], tf.uint8, False)
        return tf.ensure_shape(images, [*rows.shape, *stored.shape[1:]])

    def dataset(
        self, held: Mapping[str, tf.Variable], first_update: int, replicas: range
    ) -> tf.data.Dataset:
        """The inputs of these `replicas` in turn, for each update from `first_update` on."""

        def inputs(position: tf.Tensor) -> dict[str, Any]:
            values = {name: variable.value() for name, variable in held.items()}
            update, replica = position // len(replicas), replicas.start + position % len(replicas)
            return self.inputs(values, update, replica, static=False)

        positions = tf.data.Dataset.counter(first_update * len(replicas))
        parallel = min(os.cpu_count() or 1, _MOST_PARALLEL_BATCHES * len(replicas))
        options = tf.data.Options()
        options.autotune.enabled = False
        options.experimental_optimization.inject_prefetch = False
        traced = tf.autograph.experimental.do_not_convert(inputs)
        batches = positions.map(traced, num_parallel_calls=parallel, deterministic=True)
        return batches.prefetch(_PREFETCHED_BATCHES).with_options(options)
