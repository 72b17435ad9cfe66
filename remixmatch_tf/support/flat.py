"""Many tensors as one flat vector.

The optimiser, the weight average and the all-reduce then cost a few kernels each, however many
layers the network has.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import tensorflow as tf


class Layout:
    """Where each tensor lies in the vector. Those marked `leading` come first, in order."""

    def __init__(self, shapes: Sequence[Sequence[int]], leading: Sequence[bool] = ()) -> None:
        self.shapes = [tuple(shape) for shape in shapes]
        first = [index for index, leads in enumerate(leading) if leads]
        self._order = first + sorted(set(range(len(shapes))) - set(first))
        self._sizes = [math.prod(self.shapes[index]) for index in self._order]
        self.size = sum(self._sizes)
        self.leading_size = sum(self._sizes[: len(first)])

    def pack(self, tensors: Sequence[tf.Tensor | np.ndarray]) -> tf.Tensor:
        pieces = [tf.reshape(tf.cast(tensors[index], tf.float32), [-1]) for index in self._order]
        return tf.concat(pieces, 0) if pieces else tf.zeros([0])

    def spread(self, values: Sequence[float]) -> tf.Tensor:
        """The vector with one value for each tensor, as a few fills and no large constant."""
        pairs = zip((values[index] for index in self._order), self._sizes, strict=True)
        runs = itertools.groupby(pairs, lambda pair: pair[0])
        return tf.concat([tf.fill([sum(n for _, n in run)], float(v)) for v, run in runs], 0)

    def unpack(self, vector: tf.Tensor | np.ndarray) -> list[tf.Tensor]:
        if not self._order:
            return []
        pieces = dict(zip(self._order, tf.split(vector, self._sizes), strict=True))
        return [tf.reshape(pieces[index], shape) for index, shape in enumerate(self.shapes)]
