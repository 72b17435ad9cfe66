"""SimPro: Du, Han and Huang, 2024, arXiv 2402.13505."""

import dataclasses

import numpy as np
import tensorflow as tf

from remixmatch_tf.algorithms.base import (
    Batch,
    Context,
    Loss,
    Network,
    Sizes,
    Tensors,
    Views,
)
from remixmatch_tf.algorithms.common.shared_pass import (
    SharedPass,
    confidence_setting,
    confident,
    logits_of_each,
    uratio_setting,
)
from remixmatch_tf.losses import cross_entropy
from remixmatch_tf.support.settings import setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class SimPro(SharedPass):
    """A method for long tails that estimates the pool's class proportions as it trains.

    Du et al., arXiv 2402.13505. x and its strong view x′, weak u₀, and strong u₁ and u₂ share one
    pass ★, so a backbone must be `frozen` or `finetune`. π estimates the pool's proportions, and
    starts uniform. φ estimates those of all rows that are trained on, and starts at the labels'.
    With κ = adjustment and q = softmax(f(u₀) + κ·log π), and means over both views:

        α·H(y, f(x, x′) + κ·log φ)                                  # xe
        + wu·mean([max q ≥ confidence]·H(q, f(u₁, u₂) + κ·log φ))   # xeu

    α is the number of whole batches in the labelled set over that in the pool, each at least 1. It
    is 1 in the paper's setting, and far less with few labels.

    Over each period, which is 500 updates at the paper's length, c sums the labels and d the
    accepted q. Then π moves towards d / (Σd + 1) and φ towards c + d renormalised, each keeping the
    share `tracking`. The export is f alone, which aims at mean recall.

    A class that is never guessed confidently loses its share for good, which happens in short runs
    with few labels. So look for shares near 0 under `priors/`. Fewer `periods` help, and a larger κ
    hurts. The authors' program has a κ of 1, and their script for CIFAR-10 has 2, as the preset
    does.
    """

    confidence: float = confidence_setting()
    uratio: int = uratio_setting(8)
    adjustment: float = setting(
        1.0, "Shift the logits by this multiple of the log class proportions.", at_least=0
    )
    periods: int = setting(
        86, "Divide the run into this many periods, after each of which the priors move.", above=0
    )
    shortest_period: int = setting(
        125, "Use fewer periods if they would have fewer updates than this.", above=0
    )
    tracking: float = setting(
        0.9, "Share of each prior that is kept at the end of a period.", at_least=0, below=1
    )

    def views(self) -> Views:
        return Views(3, self.uratio, labeled=("strong",))

    def initial_banks(self, sizes: Sizes) -> dict[str, np.ndarray]:
        # The authors count whole batches. A set that is smaller than its batch has one here.
        labeled_batches = max(sizes.labeled // sizes.batch, 1)
        pool_batches = max(sizes.pool // (self.uratio * sizes.batch), 1)
        return {
            "labeled_weight": np.array(labeled_batches / pool_batches),
            "pool_prior": np.full(sizes.classes, 1 / sizes.classes),
            "joint_prior": np.bincount(sizes.labels, minlength=sizes.classes) / sizes.labeled,
            "label_totals": np.zeros(sizes.classes),
            "guess_totals": np.zeros(sizes.classes),
            "period": np.zeros(()),
            "shortest_period": np.array(self.shortest_period * sizes.batch),  # as `Context.step`
        }

    def update_banks(self, state: Tensors, rows: Tensors) -> Tensors:
        return {name: state[name] + tf.reduce_sum(rows[name], 0) for name in rows}

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        together = [batch.images, *batch.labeled_views, *batch.views]
        *labeled_views, weak, first, second = logits_of_each(net, together)

        state = self._in_this_period(context)
        guess = tf.nn.softmax(tf.stop_gradient(weak) + self._shift(state["pool_prior"]))
        mask = confident(guess, self.confidence)

        shift, mean = self._shift(state["joint_prior"]), tf.reduce_mean
        labeled = mean([cross_entropy(batch.labels, logits + shift) for logits in labeled_views])
        unlabeled = mean([mask * cross_entropy(guess, x + shift) for x in (first, second)])
        total = context.state["labeled_weight"] * labeled + self.wu * unlabeled

        pool = state["pool_prior"] / tf.reduce_sum(state["pool_prior"])
        metrics = {"losses/xe": labeled, "losses/xeu": unlabeled, "priors/pool{}": pool}
        rows = {"label_totals": batch.labels, "guess_totals": mask[:, None] * guess}
        return Loss(total, metrics, state, guess, mask, rows=rows)

    def _in_this_period(self, context: Context) -> dict[str, tf.Tensor]:
        """Returns the state, in which a period that has just ended has moved the priors."""
        state = context.state
        labels, guesses = state["label_totals"], state["guess_totals"]
        pool = guesses / (tf.reduce_sum(guesses) + 1)
        joint = tf.math.divide_no_nan(labels + guesses, tf.reduce_sum(labels + guesses))
        # Priors that move faster than the network learns shut out the classes that it learns last.
        by_share = context.step * self.periods / context.duration
        period = tf.floor(tf.minimum(by_share, context.step / state["shortest_period"]))
        renewed = {
            "pool_prior": self.tracking * state["pool_prior"] + (1 - self.tracking) * pool,
            "joint_prior": self.tracking * state["joint_prior"] + (1 - self.tracking) * joint,
            "label_totals": tf.zeros_like(labels),
            "guess_totals": tf.zeros_like(guesses),
        }
        has_ended = period > state["period"]
        changes = {name: tf.where(has_ended, new, state[name]) for name, new in renewed.items()}
        return changes | {"period": period}

    def _shift(self, prior: tf.Tensor) -> tf.Tensor:
        return tf.math.log(prior**self.adjustment + 1e-12)
