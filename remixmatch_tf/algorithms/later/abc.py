"""ABC, the auxiliary balanced classifier: Lee, Shin and Kim, 2021, arXiv 2110.10368."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import keras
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
    uratio_setting,
)
from remixmatch_tf.losses import cross_entropy, hard_labels, ramp
from remixmatch_tf.support.rng import Key


@dataclasses.dataclass(frozen=True, kw_only=True)
class ABC(SharedPass):
    """FixMatch for long tails, with a second classifier that sees every class equally often.

    Lee et al., arXiv 2110.10368. The second classifier g is what is evaluated and exported. x, weak
    u₀, and strong u₁ and u₂ each have a pass. That of u₀ is ★, whereas the authors' program moves
    the statistics in all four.

    A labelled row of class k is kept, b = 1, with the chance β = (fewest labels of any class) /
    (labels of k). A pool row is kept by its guessed class, with a chance that falls from 1 to β
    over the run. With q = softmax g(u₀), and means over both strong views:

        FixMatch's loss on x, u₁ and u₂
        + mean(b·H(y, g(x)))                                    # balanced_xe
        + 2·wu·mean(b·[max q ≥ confidence]·H(q, g(u₁, u₂)))     # balanced_xeu

    With equally many labels a class, β is 1 and nothing is rebalanced, however skewed the pool.
    """

    confidence: float = confidence_setting()
    uratio: int = uratio_setting(1)

    defaults: ClassVar[Mapping[str, Any]] = {**SharedPass.defaults, "optimizer": "adam"}

    def views(self) -> Views:
        return Views(3, self.uratio)

    def heads(self) -> dict[str, Any]:
        return {"balanced": _classifier}

    def served_head(self) -> str:
        return "balanced"

    def initial_banks(self, sizes: Sizes) -> dict[str, np.ndarray]:
        counts = np.bincount(sizes.labels, minlength=sizes.classes)
        # A class without labels counts as the rarest. Otherwise no row at all would be kept.
        fewest = counts[counts > 0].min()
        return {"chances": fewest / np.maximum(counts, fewest)}

    def draw(self, key: Key, batch: Batch) -> Tensors:
        counts = {"labeled": batch.images.shape[0], "pool": batch.views[0].shape[0]}
        return {name: key.fold(name).uniform([count]) for name, count in counts.items()}

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        labeled, mean = net.outputs(batch.images), tf.reduce_mean
        weak = net.outputs(batch.views[0], update_statistics=True)
        strong = [net.outputs(view) for view in batch.views[1:]]

        base_guess, base_mask = self._guess(weak.logits)
        base_errors = [cross_entropy(hard_labels(base_guess), each.logits) for each in strong]

        # Rows of common classes are dropped at random. For the pool, that sets in over the run.
        chances, (guess, mask) = context.state["chances"], self._guess(weak.heads["balanced"])
        pool_chances = 1 - ramp(context.step, context.duration) * (1 - chances)
        kept = _kept(batch.labels, chances, context.draws["labeled"])
        mask *= _kept(guess, pool_chances, context.draws["pool"])
        errors = [cross_entropy(guess, each.heads["balanced"]) for each in strong]

        terms = {
            "xe": mean(cross_entropy(batch.labels, labeled.logits)),
            "xeu": mean(base_mask * tf.stack(base_errors)),
            "balanced_xe": mean(kept * cross_entropy(batch.labels, labeled.heads["balanced"])),
            "balanced_xeu": mean(mask * sum(errors)),
        }
        total = terms["xe"] + terms["balanced_xe"]
        total += self.wu * (terms["xeu"] + terms["balanced_xeu"])
        return Loss(total, {f"losses/{x}": term for x, term in terms.items()}, {}, guess, mask)

    def _guess(self, logits: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        guess = tf.nn.softmax(tf.stop_gradient(logits))
        return guess, confident(guess, self.confidence)


def _classifier(width: int, class_count: int) -> keras.Layer:
    return keras.layers.Dense(class_count, kernel_initializer="glorot_normal")


def _kept(probabilities: tf.Tensor, chances: tf.Tensor, uniform: tf.Tensor) -> tf.Tensor:
    """Is 1 for each row with the chance of its likeliest class, and otherwise 0."""
    return tf.cast(uniform < tf.gather(chances, tf.argmax(probabilities, -1)), tf.float32)
