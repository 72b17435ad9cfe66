"""DeFixMatch: Schmutz, Humbert and Mattei, 2023, arXiv 2203.07512."""

import dataclasses

import tensorflow as tf

from remixmatch_tf.algorithms.base import Batch, Context, Loss, Network, Views
from remixmatch_tf.algorithms.common.shared_pass import (
    SharedPass,
    confidence_setting,
    confident,
    logits_of_each,
    wu_setting,
)
from remixmatch_tf.losses import cross_entropy, hard_labels


@dataclasses.dataclass(frozen=True, kw_only=True)
class DeFixMatch(SharedPass):
    """FixMatch less its own unlabelled loss on the labelled images, which removes that one's bias.

    The two cancel on average only if the labelled images are a random sample of the pool.

    Schmutz et al., arXiv 2203.07512. x, a strong view x′ of the same images, u₀ and u₁ share one
    pass ★. With U(w, s) = mean([max p(w) ≥ confidence]·H(argmax p(w), f(s))):

        ½·(H(y, f(x)) + H(y, f(x′)))        # xe
        + wu·U(u₀, u₁)                      # xeu
        − wu·U(x, x′)                       # bias

    The loss can be negative. Cached features lack x′, so a backbone must be `frozen` or `finetune`.
    """

    wu: float = wu_setting(0.5)
    confidence: float = confidence_setting()

    def views(self) -> Views:
        return Views(2, self.uratio, labeled=("strong",))

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        together = [batch.images, *batch.labeled_views, *batch.views]
        labeled, labeled_strong, weak, strong = logits_of_each(net, together)
        guess = tf.nn.softmax(weak)

        xe = tf.reduce_mean([cross_entropy(batch.labels, x) for x in (labeled, labeled_strong)])
        xeu = self._consistency(guess, strong)
        bias = self._consistency(tf.nn.softmax(labeled), labeled_strong)
        metrics = {"losses/xe": xe, "losses/xeu": xeu, "losses/bias": bias}
        mask = confident(guess, self.confidence)
        return Loss(xe + self.wu * (xeu - bias), metrics, guess=guess, mask=mask)

    def _consistency(self, guess: tf.Tensor, strong: tf.Tensor) -> tf.Tensor:
        mask = confident(guess, self.confidence)
        return tf.reduce_mean(mask * cross_entropy(hard_labels(guess), strong))
