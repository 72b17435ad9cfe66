"""FreeMatch: Wang et al., 2023, arXiv 2205.07246."""

import dataclasses
import math
from typing import ClassVar

import numpy as np
import tensorflow as tf

from remixmatch_tf.algorithms.base import Batch, Context, Loss, Network
from remixmatch_tf.algorithms.common.weighted_guesses import WeightedGuesses
from remixmatch_tf.losses import hard_labels
from remixmatch_tf.support.settings import setting

_QUANTILE = 0.8


@dataclasses.dataclass(frozen=True, kw_only=True)
class FreeMatch(WeightedGuesses):
    """FixMatch with thresholds that follow the model's confidence, overall and by class.

    Wang et al., arXiv 2205.07246. The loss is FixMatch's with another mask, and one more term. q =
    p(u₀), c = argmax q, and an overbar is a moving average with decay `tracking`.

        mask = [max q ≥ τ·q̄(c) / max q̄]
        + w_fair·Σ n(q̄ / h̄)·log n(s / k)      # fairness

    τ tracks the mean of max q, or with `use_quantile` its 0.8 quantile, up to `threshold_cap`. n
    renormalises, h is the histogram of c, and s and k are the mean and the histogram of p(u₁) over
    the accepted rows.
    """

    w_fair: float = setting(
        0.001, "Weight of the fairness term, which keeps the predicted classes diverse.", at_least=0
    )
    threshold_cap: float = setting(
        1.0, "Never let the overall threshold rise above this.", above=0, at_most=1
    )
    use_quantile: bool = setting(
        False,
        f"Let the threshold follow the confidences' {_QUANTILE} quantile instead of their mean.",
    )

    tracks_more: ClassVar[bool] = True

    def initial_state(self, class_count: int) -> dict[str, np.ndarray]:
        uniform = np.full(class_count, 1 / class_count)
        own = {"threshold": uniform[0], "mean_guess": uniform, "histogram": uniform}
        return super().initial_state(class_count) | own

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        logits = self.joint_pass(net, batch)
        weak, state = self.aligned(logits.weak, context.state, batch.whole)
        guess, mean = tf.nn.softmax(weak), tf.reduce_mean
        all_guesses = batch.whole(guess)
        all_certainties = tf.reduce_max(all_guesses, -1)

        newest = {
            "threshold": (_quantile if self.use_quantile else mean)(all_certainties),
            "mean_guess": mean(all_guesses, 0),
            "histogram": mean(hard_labels(all_guesses), 0),
        }  # equations 5, 6 and 10
        state |= {name: self.tracked(context.state[name], newest[name]) for name in newest}
        state["threshold"] = tf.minimum(state["threshold"], self.threshold_cap)
        by_class = state["mean_guess"] / tf.reduce_max(state["mean_guess"])
        thresholds = state["threshold"] * by_class  # equation 7
        mask, all_masks = _accepted(guess, thresholds), _accepted(all_guesses, thresholds)

        # Equation 11. Sums serve for means, since their ratio is the same.
        strong = batch.whole(tf.nn.softmax(logits.strong))
        sums = [tf.reduce_sum(all_masks[:, None] * x, 0) for x in (strong, hard_labels(strong))]
        expected = _normalized_ratio(state["mean_guess"], state["histogram"])
        fairness = tf.reduce_sum(expected * tf.math.log(_normalized_ratio(*sums) + 1e-12))
        fairness *= tf.reduce_max(all_masks)

        monitors = {"losses/fairness": fairness, "thresholds/class{}": thresholds}
        loss = self.weighted_loss(batch, logits, guess, mask, state, monitors)
        return dataclasses.replace(loss, total=loss.total + self.w_fair * fairness)


def _accepted(guesses: tf.Tensor, thresholds: tf.Tensor) -> tf.Tensor:
    needed = tf.gather(thresholds, tf.argmax(guesses, -1))
    return tf.cast(tf.reduce_max(guesses, -1) >= needed, tf.float32)


def _normalized_ratio(probabilities: tf.Tensor, histogram: tf.Tensor) -> tf.Tensor:
    # A class that is never guessed decays towards zero, and dividing by nearly that overflows.
    is_seen = histogram > 1e-30
    ratio = tf.math.divide_no_nan(probabilities, tf.where(is_seen, histogram, 0.0))
    return tf.math.divide_no_nan(ratio, tf.reduce_sum(ratio))


def _quantile(values: tf.Tensor) -> tf.Tensor:
    position, ordered = _QUANTILE * (values.shape[0] - 1), tf.sort(values)
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + position % 1 * (above - below)
