"""DebiasPL: Wang, Wu, Lian and Yu, 2022, arXiv 2201.01490."""

import dataclasses

import numpy as np
import tensorflow as tf

from remixmatch_tf.algorithms.base import Batch, Context, Loss, Network
from remixmatch_tf.algorithms.common.alignment import tracking_setting
from remixmatch_tf.algorithms.common.shared_pass import (
    SharedPass,
    confidence_setting,
    confident,
    logits_of_each,
)
from remixmatch_tf.losses import cross_entropy, hard_labels
from remixmatch_tf.support.settings import setting

_SMALLEST_SHARE = 1e-30  # that of a class which is never guessed decays towards zero


@dataclasses.dataclass(frozen=True, kw_only=True)
class DebiasPL(SharedPass):
    """FixMatch that holds back the classes which the model guesses too often.

    Wang et al., arXiv 2201.01490. The pass is FixMatch's. p̂ starts uniform and tracks the mean of
    p(u₀). With κ = adjustment and q = softmax(f(u₀) − κ·log p̂):

        H(y, f(x))                                                      # xe
        + wu·mean([max q ≥ confidence]·H(argmax q, f(u₁) + κ·log p̂))    # xeu

    q uses p̂ from before this batch, and the loss p̂ from after it. The default `tracking` averages
    about 1,000 updates, so give 0.99 in a run of a few thousand.

    The authors' program is for ImageNet. Its pretrained start, averaged teacher, further views and
    CLD loss are left out. USB's version averages p̂ over the classes too, which switches the method
    off; this one doesn't.
    """

    confidence: float = confidence_setting()
    adjustment: float = setting(
        0.4, "Shift the logits by this multiple of the log class proportions.", at_least=0
    )
    tracking: float = tracking_setting(0.999)

    def reads_whole_batch(self) -> bool:
        return True

    def initial_state(self, class_count: int) -> dict[str, np.ndarray]:
        return {"mean_guess": np.full(class_count, 1 / class_count)}

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        logits, weak, strong = logits_of_each(net, [batch.images, *batch.views])
        weak, before = tf.stop_gradient(weak), context.state["mean_guess"]

        guess = tf.nn.softmax(weak - self._shift(before))
        mask = confident(guess, self.confidence)
        seen = tf.reduce_mean(batch.whole(tf.nn.softmax(weak)), 0)
        after = self.tracking * before + (1 - self.tracking) * seen

        labeled = tf.reduce_mean(cross_entropy(batch.labels, logits))
        errors = cross_entropy(hard_labels(guess), strong + self._shift(after))
        unlabeled = tf.reduce_mean(mask * errors)
        metrics = {"losses/xe": labeled, "losses/xeu": unlabeled, "priors/pool{}": after}
        return Loss(labeled + self.wu * unlabeled, metrics, {"mean_guess": after}, guess, mask)

    def _shift(self, mean_guess: tf.Tensor) -> tf.Tensor:
        return self.adjustment * tf.math.log(tf.maximum(mean_guess, _SMALLEST_SHARE))
