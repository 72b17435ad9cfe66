"""Adsh: Guo and Li, 2022, in the form that USB has.

python train.py --preset=usb/fixmatch_cifar10_long_tail --algorithm=examples/methods/adsh.py:Adsh

USB passes over the whole pool to set the thresholds. Here each update stores the averaged weights'
guesses for its batch, so a stored guess is at most two passes old.
"""

import dataclasses
import math

import numpy as np
import tensorflow as tf

import remixmatch_tf as rm
from remixmatch_tf.algorithms import FixMatch


@dataclasses.dataclass(frozen=True, kw_only=True)
class Adsh(FixMatch):
    """FixMatch whose thresholds accept the same share of each class as of the first one."""

    period: int = rm.setting(1024, "Set the thresholds anew after so many updates.", at_least=1)

    def initial_banks(self, sizes: rm.Sizes) -> dict[str, np.ndarray]:
        return {
            # USB starts at exp(-confidence), where the paper starts at the confidence itself.
            "thresholds": np.full(sizes.classes, math.exp(-self.confidence)),
            "guesses": np.zeros((sizes.pool, sizes.classes)),
            "updates": np.zeros(()),
        }

    def threshold(self, guess: tf.Tensor, context: rm.Context) -> tf.Tensor:
        return tf.gather(context.state["thresholds"], tf.argmax(guess, 1))

    def loss(self, net: rm.Network, batch: rm.Batch, context: rm.Context) -> rm.Loss:
        guesses = tf.nn.softmax(net.teacher(batch.views[0], training=False))
        rows = {"guesses": guesses, "pool_rows": batch.pool_rows}
        return dataclasses.replace(super().loss(net, batch, context), rows=rows)

    def update_banks(self, state: dict, rows: dict) -> dict[str, tf.Tensor]:
        stored, updates = state["guesses"], (state["updates"] + 1) % self.period
        newest = tf.math.unsorted_segment_mean(rows["guesses"], rows["pool_rows"], stored.shape[0])
        guesses = tf.where(tf.reduce_sum(newest, 1, keepdims=True) > 0, newest, stored)
        before = state["thresholds"]
        thresholds = tf.cond(updates == 0, lambda: self._renewed(before, guesses), lambda: before)
        return {"guesses": guesses, "updates": updates, "thresholds": thresholds}

    def _renewed(self, thresholds: tf.Tensor, guesses: tf.Tensor) -> tf.Tensor:
        """A class that no image is taken for keeps its threshold."""
        own = tf.one_hot(tf.argmax(guesses, 1), guesses.shape[1]) * guesses
        ranked = tf.sort(tf.transpose(own), direction="DESCENDING")  # a row for each class
        sizes = tf.math.count_nonzero(ranked, 1)
        sure = tf.math.count_nonzero(ranked[0] >= self.confidence)
        accepted = tf.where(sure > 0, sizes * (sure - 1) // tf.maximum(sizes[0], 1), sizes)
        # If that share is no image at all, USB's index wraps around and accepts every one.
        last = (accepted - 1) % tf.maximum(sizes, 1)
        return tf.where(sizes > 0, tf.gather(ranked, last, batch_dims=1), thresholds)
