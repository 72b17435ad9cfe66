"""Random numbers as a pure function of seed, update, replica and purpose.

Every draw is built on Philox int32 uniforms, the only TensorFlow sampler that gives the same
numbers with and without XLA.
"""

import dataclasses
import hashlib
import math
from collections.abc import Sequence

import numpy as np
import scipy.special
import tensorflow as tf

Shape = Sequence[int | tf.Tensor]

_FLOAT_STEPS = 2**24
_BETA_QUANTILES = 4096


@dataclasses.dataclass(frozen=True)
class Key:
    """Names one random draw. The same key gives the same numbers: `fold` it for each use."""

    words: tf.Tensor
    path: str = ""

    @classmethod
    def of(
        cls, seed: int | tf.Tensor, update: int | tf.Tensor = 0, replica: int | tf.Tensor = 0
    ) -> "Key":
        seed, update, replica = (tf.cast(part, tf.int64) for part in (seed, update, replica))
        words = tf.stack([seed + replica * 0x3C6EF372, update])
        return cls(tf.cast(words % 2**31, tf.int32))

    def fold(self, purpose: str | int) -> "Key":
        """An independent key. Purposes are hashed while tracing, so folding costs no operation."""
        return Key(self.words, f"{self.path}/{purpose}")

    def seed(self) -> tf.Tensor:
        digest = hashlib.blake2b(self.path.encode(), digest_size=8).digest()
        return tf.bitwise.bitwise_xor(self.words, np.frombuffer(digest, "<i4"))

    def integers(self, shape: Shape, below: int | tf.Tensor) -> tf.Tensor:
        """int32, uniform in [0, below)."""
        return tf.random.stateless_uniform(shape, self.seed(), 0, below, tf.int32, alg="philox")

    def uniform(self, shape: Shape) -> tf.Tensor:
        """float32, uniform in [0, 1)."""
        return tf.cast(self.integers(shape, _FLOAT_STEPS), tf.float32) / _FLOAT_STEPS

    def normal(self, shape: Shape) -> tf.Tensor:
        """Standard normal, by Box and Muller's transform."""
        radius = tf.sqrt(-2 * tf.math.log(1 - self.fold("radius").uniform(shape)))
        return radius * tf.cos(2 * math.pi * self.fold("angle").uniform(shape))

    def permutation(self, size: int) -> tf.Tensor:
        # top_k breaks ties by position on every back end; argsort makes no such promise.
        return tf.math.top_k(self.integers([size], 2**31 - 1), size).indices

    def beta(self, shape: Shape, concentration: float) -> tf.Tensor:
        """Beta(concentration, concentration) by inverting its CDF: XLA has no gamma sampler."""
        levels = np.linspace(0, 1, _BETA_QUANTILES + 1)
        quantiles = scipy.special.betaincinv(concentration, concentration, levels).astype("float32")
        position = self.uniform(shape) * _BETA_QUANTILES
        cell = tf.cast(position, tf.int32)
        low, high = tf.gather(quantiles, cell), tf.gather(quantiles, cell + 1)
        return low + (position - tf.floor(position)) * (high - low)
