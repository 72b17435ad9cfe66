"""SoftMatch: Chen et al., 2023, arXiv 2301.10921."""

import dataclasses
from typing import ClassVar

import numpy as np
import tensorflow as tf

from remixmatch_tf.algorithms.base import Batch, Context, Loss, Network
from remixmatch_tf.algorithms.common.alignment import align_setting
from remixmatch_tf.algorithms.common.weighted_guesses import WeightedGuesses
from remixmatch_tf.support.settings import setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class SoftMatch(WeightedGuesses):
    """FixMatch with a Gaussian weight for less confident guesses, in place of a threshold.

    Chen et al., arXiv 2301.10921. The loss is FixMatch's, with this weight in place of the mask:

        exp(−(n_sigma·min(max q − μ, 0))² / 2σ²)

    q is p(u₀), by default aligned to uniform proportions. μ and σ² track the mean and variance of
    max q. The target is the class of the unaligned guess.
    """

    align: bool = align_setting(True)
    n_sigma: float = setting(
        2.0,
        "Make the guesses' Gaussian weighting this many times narrower than their spread.",
        above=0,
    )

    own_prior: ClassVar[str] = ""
    tracks_more: ClassVar[bool] = True

    def initial_state(self, class_count: int) -> dict[str, np.ndarray]:
        own = {"mean": np.array(1 / class_count), "variance": np.array(1.0)}
        return super().initial_state(class_count) | own

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        logits = self.joint_pass(net, batch)
        aligned, state = self.aligned(logits.weak, context.state, batch.whole)  # equation 8
        certainty = tf.reduce_max(tf.nn.softmax(aligned), -1)

        all_certainties = batch.whole(certainty)
        count, (mean, variance) = all_certainties.shape[0], tf.nn.moments(all_certainties, [0])
        newest = {"mean": mean, "variance": variance * count / max(count - 1, 1)}
        state |= {name: self.tracked(context.state[name], newest[name]) for name in newest}
        shortfall = self.n_sigma * tf.minimum(certainty - state["mean"], 0)
        weights = tf.exp(-tf.math.divide_no_nan(shortfall**2, 2 * state["variance"]))  # equation 9

        monitors = {"thresholds/mean": state["mean"], "thresholds/variance": state["variance"]}
        unaligned = tf.nn.softmax(logits.weak)
        return self.weighted_loss(batch, logits, unaligned, weights, state, monitors)
