"""The ways in which replicas join their rows during an update."""

from collections.abc import Mapping

import tensorflow as tf


def whole(rows: tf.Tensor) -> tf.Tensor:
    """Joins every replica's rows in the middle of a loss.

    Each puts its own among zeros, and these are summed. Unlike `all_gather`, that takes a single
    exchange, and keeps the shape known while tracing.
    """
    context = tf.distribute.get_replica_context()
    place = tf.one_hot(context.replica_id_in_sync_group, context.num_replicas_in_sync)
    spread = tf.reshape(place[:, None] * tf.reshape(rows, [1, -1]), [-1, *rows.shape[1:]])
    return tf.ensure_shape(context.all_reduce("SUM", spread), spread.shape)


def gathered(own: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """Joins every replica's rows. Their number stays known while tracing, as on one replica."""
    if not own:
        return {}
    context = tf.distribute.get_replica_context()
    joined = context.all_gather({name: _widened(rows) for name, rows in own.items()}, 0)
    for name, rows in own.items():
        values = joined[name] if rows.dtype.is_floating else tf.bitcast(joined[name], tf.int64)
        joined[name] = tf.cast(values, rows.dtype)
        if rows.shape.is_fully_defined():
            joined[name].set_shape([rows.shape[0] * context.num_replicas_in_sync, *rows.shape[1:]])
    return joined


def _widened(rows: tf.Tensor) -> tf.Tensor:
    """In a type that replicas can exchange, which bool, uint8 and bfloat16 are not."""
    if not rows.dtype.is_floating:
        # The exchange pads its rows, and a GPU cannot pad int64. So the bits travel as floats.
        return tf.bitcast(tf.cast(rows, tf.int64), tf.float64)
    return rows if rows.dtype == tf.float64 else tf.cast(rows, tf.float32)
