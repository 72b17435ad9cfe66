"""Dynamic loss scaling, which keeps float16 gradients within range."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

_INITIAL = 2.0**15
_LARGEST = 2.0**24
_GROWTH_PERIOD = 2000


def initial_state() -> dict[str, np.ndarray]:
    return {"loss_scale": np.array(_INITIAL, np.float32), "loss_scale_age": np.zeros((), np.int64)}


def unless_overflowed(
    state: Mapping[str, tf.Tensor], changes: Mapping[str, tf.Tensor], gradient: tf.Tensor
) -> dict[str, tf.Tensor]:
    """Keeps the old state and halves the scale after an overflow; doubles it after a calm spell.

    The gradient is the average over replicas, so all of them decide alike.
    """
    finite = tf.reduce_all(tf.math.is_finite(gradient))
    age = state["loss_scale_age"] + 1
    grows = age >= _GROWTH_PERIOD
    factor = tf.where(finite, tf.where(grows, 2.0, 1.0), 0.5)
    return {
        **{name: tf.where(finite, value, state[name]) for name, value in changes.items()},
        "loss_scale": tf.clip_by_value(state["loss_scale"] * factor, 1.0, _LARGEST),
        "loss_scale_age": tf.where(finite & ~grows, age, tf.zeros_like(age)),
    }
