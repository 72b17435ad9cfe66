"""Batch normalisation as in the original: by a fused kernel, for XLA, or over all replicas."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf


@dataclasses.dataclass(frozen=True)
class Groups:
    """A batch's division into `count` equal parts that are normalised separately.

    The part with the index `kept` is the one that moves the statistics.
    """

    count: int = 1
    kept: int = 0


class BatchNorm(keras.layers.Layer):
    """A batch normalisation layer that matches the original code's.

    Keras's own layer accumulates the biased variance, and is slower as it takes many separate ops.
    """

    def __init__(self, momentum: float, epsilon: float = 1e-3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum, self.epsilon = momentum, epsilon
        self.synchronized = False
        self.groups: Groups | None = None
        """How the batch is divided. It is set only while a compiled pass is traced."""

    def build(self, input_shape: tuple[int, ...]) -> None:
        def vector(name: str, initializer: str, trainable: bool) -> keras.Variable:
            return self.add_weight(
                name=name,
                shape=input_shape[-1:],
                initializer=initializer,
                trainable=trainable,
                autocast=False,
            )

        self.gamma = vector("gamma", "ones", True)
        self.beta = vector("beta", "zeros", True)
        self.moving_mean = vector("moving_mean", "zeros", False)
        self.moving_variance = vector("moving_variance", "ones", False)

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        moving = (self.moving_mean, self.moving_variance)
        if training and self.synchronized:
            outputs, *measured = self._over_all_replicas(inputs)
        elif training and self.groups:
            outputs, *measured = self._by_group(inputs, self.groups)
        else:
            known = () if training else [variable.value for variable in moving]
            outputs, *measured = tf.compat.v1.nn.fused_batch_norm(
                inputs,
                self.gamma.value,
                self.beta.value,
                *known,
                epsilon=self.epsilon,
                is_training=training,
            )
        if training:
            for variable, value in zip(moving, measured, strict=True):
                variable.assign(self.momentum * variable.value + (1 - self.momentum) * value)
        return outputs

    def _by_group(self, inputs: tf.Tensor, groups: Groups) -> tuple[tf.Tensor, ...]:
        """Normalises each group by itself, with little memory traffic.

        One read gives both moments, and the gradient keeps only `inputs`, in their own type.
        """
        rows = tf.reshape(inputs, [groups.count, -1, inputs.shape[-1]])
        values = tf.stop_gradient(tf.cast(rows, tf.float32))
        # Measured from one of its own values, a channel far from zero loses no precision.
        first = values[:, :1]
        offset, square = _mean(values - first), _mean(tf.square(values - first))
        mean, variance = first + offset, tf.maximum(square - tf.square(offset), 0)
        inverse = tf.math.rsqrt(variance + self.epsilon)

        @tf.custom_gradient
        def normalize(
            rows: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor
        ) -> tuple[tf.Tensor, Callable]:
            def gradients(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
                wide, centred = tf.cast(upstream, tf.float32), tf.cast(rows, tf.float32) - mean
                level, slope = _mean(wide), _mean(wide * centred) * inverse
                below = (wide - level - centred * (slope * inverse)) * (gamma * inverse)
                totals = (rows.shape[1] * tf.reduce_sum(each, [0, 1]) for each in (slope, level))
                return tf.cast(below, rows.dtype), *totals

            outputs = (tf.cast(rows, tf.float32) - mean) * (gamma * inverse) + beta
            return tf.cast(outputs, rows.dtype), gradients

        outputs = tf.reshape(normalize(rows, self.gamma.value, self.beta.value), inputs.shape)
        return outputs, mean[groups.kept, 0], _unbiased(variance[groups.kept, 0], rows.shape[1])

    def _over_all_replicas(self, inputs: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Normalises as if the replicas' batches were one, with a single exchange between them."""
        context, values = tf.distribute.get_replica_context(), tf.cast(inputs, tf.float32)
        own_mean, own_variance = tf.nn.moments(values, [0, 1, 2])
        shared = context.all_reduce("MEAN", tf.stack([own_mean, own_mean**2, own_variance]))
        mean, mean_square, within = tf.unstack(shared)
        variance = within + tf.maximum(mean_square - mean**2, 0)
        outputs = tf.nn.batch_normalization(
            values, mean, variance, self.beta.value, self.gamma.value, self.epsilon
        )
        count = context.num_replicas_in_sync * math.prod(inputs.shape[:3])
        return tf.cast(outputs, inputs.dtype), mean, _unbiased(variance, count)


def _mean(rows: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(rows, 1, keepdims=True)


def _unbiased(variance: tf.Tensor, count: int) -> tf.Tensor:
    return variance * (count / max(count - 1, 1))
