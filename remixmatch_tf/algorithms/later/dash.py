"""Dash: Xu et al., 2021, arXiv 2109.00650."""

import dataclasses
import math

import numpy as np
import tensorflow as tf

from remixmatch_tf.algorithms.base import Batch, Context, Loss, Network, Sizes
from remixmatch_tf.algorithms.common.shared_pass import SharedPass, logits_of_each, wu_setting
from remixmatch_tf.losses import cross_entropy, hard_labels
from remixmatch_tf.support.settings import setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class Dash(SharedPass):
    """FixMatch with a limit on each guess's own loss, which tightens as the run goes on.

    Xu et al., arXiv 2109.00650. The pass is FixMatch's, and a guess is accepted if −log max p(u₀)
    is under the limit.

        H(y, f(x))                                          # xe
        + wu·H(q, f(u₁)) over the accepted rows alone       # xeu

    There is no limit during `limit_start`. It then starts from the mean of xeu over that part's
    last pass through the pool, and is divided by `limit_drop` at once and after each
    `limit_period`. q is softmax(f(u₀) / T), or argmax p(u₀) once the limit is down to
    `limit_floor`. The default shares are the authors' 10 and 9 epochs of 1,024. TensorBoard has
    e^(−limit) as `thresholds/confidence`.

    The first limit averages whole batches, and never comes from the test set as USB's does. The
    authors' example corresponds to `--strong=cta --lr=0.06`.
    """

    wu: float = wu_setting(0.9)
    T: float = setting(0.5, "Temperature that sharpens the guesses; lower is sharper.", above=0)
    limit_start: float = setting(
        10 / 1024,
        "Share of the run in which every guess is used. The losses at its end set the first limit.",
        above=0,
        at_most=1,
    )
    limit_period: float = setting(
        9 / 1024, "Share of the run between two drops of the limit.", above=0
    )
    limit_drop: float = setting(1.27, "Divide the limit by this at each drop.", at_least=1)
    limit_floor: float = setting(
        0.05, "The lowest limit. Once it is reached, each target is one class.", above=0
    )

    def reads_whole_batch(self) -> bool:
        return True

    def initial_banks(self, sizes: Sizes) -> dict[str, np.ndarray]:
        """Makes a place for the loss of each update in the warm-up's last pass over the pool."""
        return {"warmup_losses": np.zeros(math.ceil(sizes.pool / (self.uratio * sizes.batch)))}

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        labeled, weak, strong = logits_of_each(net, [batch.images, *batch.views])
        progress, stored = context.step / context.duration, context.state["warmup_losses"]
        is_warmup = progress < self.limit_start
        limit = tf.where(is_warmup, math.inf, self._limit(progress, stored))

        guess = tf.nn.softmax(weak)
        own_loss = -tf.reduce_max(tf.nn.log_softmax(weak), -1)
        mask = tf.cast(own_loss < limit, tf.float32)
        target = tf.where(
            limit > self.limit_floor, tf.nn.softmax(weak / self.T), hard_labels(guess)
        )
        losses, masks = batch.whole(cross_entropy(target, strong)), batch.whole(mask)

        xe = tf.reduce_mean(cross_entropy(batch.labels, labeled))
        xeu = tf.math.divide_no_nan(tf.reduce_sum(masks * losses), tf.reduce_sum(masks))
        metrics = {"losses/xe": xe, "losses/xeu": xeu, "thresholds/confidence": tf.exp(-limit)}
        state = {"warmup_losses": tf.where(is_warmup, tf.concat([stored[1:], [xeu]], 0), stored)}
        return Loss(xe + self.wu * xeu, metrics, state, guess, mask)

    def _limit(self, progress: tf.Tensor, warmup_losses: tf.Tensor) -> tf.Tensor:
        # A short run's warm-up ends before it has filled every place.
        filled = tf.reduce_sum(tf.sign(warmup_losses))
        first = tf.math.divide_no_nan(tf.reduce_sum(warmup_losses), filled)
        drops = 1 + tf.floor(tf.maximum(progress - self.limit_start, 0) / self.limit_period)
        return tf.maximum(first * self.limit_drop**-drops, self.limit_floor)
