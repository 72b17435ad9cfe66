"""What every feed does: choose an update's rows, and deliver their inputs."""

import abc
import functools
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from remixmatch_tf.augment.views import as_floats
from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.arrays import NO_LABEL, Data
from remixmatch_tf.datasets.sampling import buffered_indices, stream_indices
from remixmatch_tf.support.rng import Key

Held = Mapping[str, tf.Tensor]
"""A feed's `arrays` as tensors, together with CTAugment's snapshots."""

Sampler = Callable[[str, int, int], tf.Tensor]
"""Given a stream's name, a count and a set's size, returns this replica's next rows of the set."""

# With the strategy's own buffer, these keep the pipeline less than snapshots.PERIOD batches ahead.
_MOST_PARALLEL_BATCHES = 8
_PREFETCHED_BATCHES = 2


class Rows(NamedTuple):
    """The images of one replica's update, by their row numbers."""

    labeled: tf.Tensor
    taught: tf.Tensor | None
    """Rows of the pool that follow the labelled ones in the batch, under a teacher's labels."""
    labels: tf.Tensor
    """The class of each labelled row, and then of each taught one."""
    pool: tf.Tensor | None


class Feed(abc.ABC):
    """The source of a trainer's batches.

    A batch is a pure function of the update and the replica. So it can be made in tf.data or
    inside the compiled step, and a resumed run sees the batches that an unbroken one would.
    """

    streams = False
    """Whether some images are read from disk when needed, and so are missing from `arrays`."""
    is_light = False
    """Whether an update costs so little that the overhead of running it dominates."""

    def __init__(self, config: Config, data: Data, replicas: int) -> None:
        self.data = data
        self.arrays = {"labels": data.labeled.labels.astype("int64")}
        """What the trainer must hold in memory for it."""
        self._config, self._plan, self._replicas = config, config.plan, replicas
        self._share = config.schedule.batch // replicas
        if self._plan.views and np.any(data.unlabeled.labels != NO_LABEL):
            self.arrays["hidden_labels"] = data.unlabeled.labels.astype("int64")

    @abc.abstractmethod
    def input_moments(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Returns the mean and deviation that the network takes out of its inputs, if any."""

    @abc.abstractmethod
    def views(
        self, held: Held, rows: Rows, update: tf.Tensor, key: Key, static: bool
    ) -> dict[str, Any]:
        """Returns the network's inputs for these rows, of which images may still be uint8.

        `static` asks for ops that XLA compiles.
        """

    def inputs(
        self,
        held: Held,
        update: tf.Tensor,
        replica: tf.Tensor,
        static: bool,
        as_pixels: bool = False,
    ) -> dict[str, Any]:
        """Returns everything that one replica needs for one update.

        With `as_pixels`, the step is left to convert the images that uint8 can hold.
        """
        rows = self._rows(held, functools.partial(self._sample, update, replica), self._share)
        inputs = {"labels": rows.labels, "labeled_rows": rows.labeled}
        if rows.taught is not None:
            inputs["labeled_rows"] = tf.concat([rows.labeled, -tf.ones_like(rows.taught)], 0)
        if rows.pool is not None:
            inputs["pool_rows"] = rows.pool
        if "hidden_labels" in held:
            inputs["hidden_labels"] = tf.gather(held["hidden_labels"], rows.pool)
        key = Key.of(self._config.run.seed, update, replica).fold("augment")
        views = self.views(held, rows, update, key, static)
        return inputs | (views if as_pixels else as_floats(views))

    def dataset(
        self, held: Mapping[str, tf.Variable], first_update: int, replicas: range, as_pixels: bool
    ) -> tf.data.Dataset:
        """Returns the inputs of these `replicas` in turn, for each update from `first_update`."""

        def inputs(position: tf.Tensor) -> dict[str, Any]:
            values = {name: variable.value() for name, variable in held.items()}
            update, replica = position // len(replicas), replicas.start + position % len(replicas)
            return self.inputs(values, update, replica, static=False, as_pixels=as_pixels)

        positions = tf.data.Dataset.counter(first_update * len(replicas))
        parallel = min(os.cpu_count() or 1, _MOST_PARALLEL_BATCHES * len(replicas))
        options = tf.data.Options()
        options.autotune.enabled = False
        options.experimental_optimization.inject_prefetch = False
        traced = tf.autograph.experimental.do_not_convert(inputs)
        batches = positions.map(traced, num_parallel_calls=parallel, deterministic=True)
        return batches.prefetch(_PREFETCHED_BATCHES).with_options(options)

    def _rows(self, held: Held, sample: Sampler, labeled_count: int) -> Rows:
        # A stream's name seeds its order, so renaming one would change every resumed run.
        labeled, pool = sample("images", labeled_count, len(self.data.labeled)), None
        if self._plan.views:
            count = self._share * self._config.algorithm.views().ratio
            pool = sample("pool", count, len(self.data.unlabeled))
        return Rows(labeled, None, tf.gather(held["labels"], labeled), pool)

    def _sample(
        self, update: tf.Tensor, replica: tf.Tensor, stream: str, count: int, size: int
    ) -> tf.Tensor:
        start = (update * self._replicas + replica) * count
        key = Key.of(self._config.run.seed).fold(stream)
        if buffer := self._config.data.shuffle_buffer:
            return buffered_indices(start, count, size, buffer, key)
        return stream_indices(start, count, size, key)


class WrappingFeed(Feed):
    """A feed that chooses its own rows, and has another make their inputs."""

    def __init__(self, config: Config, source: Feed, replicas: int) -> None:
        super().__init__(config, source.data, replicas)
        self.arrays = dict(source.arrays)
        self.streams, self.is_light = source.streams, source.is_light
        self._source = source

    def input_moments(self) -> tuple[np.ndarray, np.ndarray] | None:
        return self._source.input_moments()

    def views(
        self, held: Held, rows: Rows, update: tf.Tensor, key: Key, static: bool
    ) -> dict[str, Any]:
        return self._source.views(held, rows, update, key, static)
