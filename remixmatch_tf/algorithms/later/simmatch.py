"""SimMatch: Zheng et al., 2022, arXiv 2203.06915, with USB's constants for CIFAR."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from remixmatch_tf.algorithms.base import Batch, Context, Loss, Network, Sizes, Tensors
from remixmatch_tf.algorithms.common.projection import (
    bank_share_setting,
    projection_setting,
    similarity_setting,
    two_layers,
)
from remixmatch_tf.algorithms.common.shared_pass import (
    SharedPass,
    confidence_setting,
    confident,
    outputs_of_each,
)
from remixmatch_tf.algorithms.common.window import aligned_by_window, initial_window, window_setting
from remixmatch_tf.losses import cross_entropy
from remixmatch_tf.support.settings import setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class SimMatch(SharedPass):
    """A method that makes two views agree on their class and on the labelled images most alike.

    Zheng et al., arXiv 2203.06915. The pass is FixMatch's, and z, s, a and q are CoMatch's. The
    bank has a vector and the label of each labelled image. A vector starts at random, and each
    sight makes it bank_decay·itself + (1 − bank_decay)·z(x), at unit length. The bank is used after
    `bank_warmup`.

        H(y, f(x))                                      # xe
        + wu·mean([max q ≥ confidence]·H(q, f(u₁)))     # xeu
        + w_instance·H(t, log s(z(u₁), Z))              # instance, once the bank is used

    t is s(z(u₀), Z), with each entry multiplied by a at that image's label, and renormalised.

    Unlike in USB, each vector is scaled to unit length, and not along the batch. The bank has its
    labels from the start, and the same first vectors for every seed. An image that is in a batch
    twice gives the mean of its vectors. The warm-up is a share of the run, and EPASS is left out.
    """

    confidence: float = confidence_setting()
    window: int = window_setting(32)
    projection: int = projection_setting(128)
    similarity_T: float = similarity_setting(0.1)
    bank_share: float = bank_share_setting()
    bank_decay: float = setting(
        0.7, "Share of a labelled image's stored vector that an update keeps.", at_least=0, below=1
    )
    bank_warmup: float = setting(
        1 / 1024,
        "Share of the run in which the bank only fills. Unless it is 0, that takes at least one "
        "pass over the labelled images.",
        at_least=0,
        at_most=1,
    )
    w_instance: float = setting(1.0, "Weight of the loss on the similarities.", at_least=0)

    def reads_whole_batch(self) -> bool:
        return bool(self.window)

    def heads(self) -> Mapping[str, Any]:
        return {"projection": lambda width, _: two_layers(width, self.projection)}

    def initial_state(self, class_count: int) -> dict[str, np.ndarray]:
        return initial_window(self.window, class_count)

    def initial_banks(self, sizes: Sizes) -> dict[str, np.ndarray]:
        vectors = np.random.RandomState(0).normal(size=(sizes.labeled, self.projection))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return {"vectors": vectors, "classes": sizes.labels}

    def update_banks(self, state: Tensors, rows: Tensors) -> Tensors:
        # An image may be in a batch twice. A mean then has one outcome, unlike a scatter.
        stored, count = state["vectors"], state["vectors"].shape[0]
        newest = tf.math.unsorted_segment_mean(rows["vectors"], rows["images"], count)
        moved = tf.math.l2_normalize(self.bank_decay * stored + (1 - self.bank_decay) * newest, -1)
        return {"vectors": tf.where(tf.reduce_any(newest != 0, -1, keepdims=True), moved, stored)}

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        labeled, weak, strong = passes = outputs_of_each(net, [batch.images, *batch.views])
        z_labeled, z_weak, z_strong = (
            tf.math.l2_normalize(each.heads["projection"], -1) for each in passes
        )
        bank, classes = context.state["vectors"], tf.cast(context.state["classes"], tf.int64)
        weak_scores, strong_scores = (
            tf.matmul(z, bank, transpose_b=True) / self.similarity_T for z in (z_weak, z_strong)
        )
        aligned, state = aligned_by_window(tf.nn.softmax(weak.logits), context.state, batch.whole)

        # The class guess reweighs the labelled images, and their classes in turn vote on the guess.
        support = tf.math.log(tf.gather(aligned, classes, axis=1) + 1e-30)
        alike = tf.nn.softmax(weak_scores + support)
        shares = tf.transpose(tf.nn.softmax(weak_scores))
        votes = tf.transpose(tf.math.unsorted_segment_sum(shares, classes, aligned.shape[1]))

        one_pass = float(bank.shape[0]) if self.bank_warmup else 0.0
        warmup = tf.maximum(self.bank_warmup * context.duration, one_pass)
        uses_bank = tf.cast(context.step >= warmup, tf.float32)
        guess = aligned + uses_bank * self.bank_share * (votes - aligned)
        mask = confident(guess, self.confidence)

        xe = tf.reduce_mean(cross_entropy(batch.labels, labeled.logits))
        xeu = tf.reduce_mean(mask * cross_entropy(guess, strong.logits))
        instance = uses_bank * tf.reduce_mean(cross_entropy(alike, strong_scores))
        metrics = {"losses/xe": xe, "losses/xeu": xeu, "losses/instance": instance}
        rows = {"vectors": z_labeled, "images": batch.labeled_rows}
        total = xe + self.wu * xeu + self.w_instance * instance
        return Loss(total, metrics, state, guess, mask, rows=rows)
