"""CoMatch: Li, Xiong and Hoi, 2021, arXiv 2011.11183."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from remixmatch_tf.algorithms.base import Batch, Context, Loss, Network, Sizes, Tensors, Views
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
from remixmatch_tf.losses import cross_entropy, normalize
from remixmatch_tf.support.settings import setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class CoMatch(SharedPass):
    """A method in which similar images share their guesses, and like guesses attract images.

    Li et al., arXiv 2011.11183. x, weak u₀, strong u₁ and jittered u₂ share one pass ★. z is the
    unit-length output of a two-layer head, and s(z, Z) = softmax(z·Zᵀ / similarity_T). a is p(u₀),
    divided by its mean over the last `window` batches and renormalised, which presumes equally
    common classes.

    A bank holds vectors Z and class probabilities R from the last `bank_batches` updates: z(u₀)
    with a, and z(x) with y. It is used from one update after it has filled. Until then q = a.

        q = (1 − bank_share)·a + bank_share·s(z(u₀), Z)·R

        H(y, f(x))                                      # xe
        + wu·mean([max q ≥ confidence]·H(q, f(u₁)))     # xeu
        + w_graph·H(G, log s(z(u₁), z(u₂)))             # graph

    Gᵢⱼ = qᵢ·qⱼ over the batch, with 1 on the diagonal and 0 under `edge_threshold`. Each row is
    renormalised.

    Unlike the authors' program, the jittered view makes its colour changes in a fixed order, and
    its crop limits the stretch instead of drawing again. The default run is twice their length, as
    in USB. USB's EPASS is left out.
    """

    confidence: float = confidence_setting()
    window: int = window_setting(32)
    projection: int = projection_setting(64)
    similarity_T: float = similarity_setting(0.2)
    bank_share: float = bank_share_setting()
    bank_batches: int = setting(
        5, "Number of recent batches that the bank holds.", at_least=1, at_most=1024
    )
    w_graph: float = setting(1.0, "Weight of the contrastive loss.", at_least=0)
    edge_threshold: float = setting(
        0.8,
        "Draw two images together if the product of their guesses is at least this.",
        at_least=0,
        at_most=1,
    )

    def views(self) -> Views:
        return Views(3, self.uratio, strengths=("weak", "strong", "jitter"))

    def reads_whole_batch(self) -> bool:
        return True

    def heads(self) -> Mapping[str, Any]:
        return {"projection": lambda width, _: two_layers(width, self.projection, slope=0.1)}

    def initial_state(self, class_count: int) -> dict[str, np.ndarray]:
        return initial_window(self.window, class_count)

    def initial_banks(self, sizes: Sizes) -> dict[str, np.ndarray]:
        length = self.bank_batches * (1 + self.uratio) * sizes.batch
        return {
            "vectors": np.zeros((length, self.projection)),
            "guesses": np.zeros((length, sizes.classes)),
        }

    def update_banks(self, state: Tensors, rows: Tensors) -> Tensors:
        return {
            name: tf.concat([state[name][new.shape[0] :], new], 0) for name, new in rows.items()
        }

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        labeled, weak, strong, _ = passes = outputs_of_each(net, [batch.images, *batch.views])
        z_labeled, z_weak, z_strong, z_jittered = (
            tf.math.l2_normalize(each.heads["projection"], -1) for each in passes
        )
        aligned, state = aligned_by_window(tf.nn.softmax(weak.logits), context.state, batch.whole)
        guess = tf.stop_gradient(self._smoothed(aligned, z_weak, context))
        mask = confident(guess, self.confidence)

        xe = tf.reduce_mean(cross_entropy(batch.labels, labeled.logits))
        xeu = tf.reduce_mean(mask * cross_entropy(guess, strong.logits))
        contrast = self._contrast(*map(batch.whole, (guess, z_strong, z_jittered)))
        metrics = {"losses/xe": xe, "losses/xeu": xeu, "losses/graph": contrast}
        rows = {
            "vectors": tf.concat([z_weak, z_labeled], 0),
            "guesses": tf.concat([aligned, batch.labels], 0),
        }
        total = xe + self.wu * xeu + self.w_graph * contrast
        return Loss(total, metrics, state, guess, mask, rows=rows)

    def _smoothed(self, guess: tf.Tensor, vectors: tf.Tensor, context: Context) -> tf.Tensor:
        """Blends each guess with those of similar images, once the bank has been filled."""
        bank = context.state
        neighbors = self._likeness(vectors, bank["vectors"]) @ bank["guesses"]
        is_filled = context.step * (1 + self.uratio) > bank["vectors"].shape[0]
        return guess + tf.where(is_filled, self.bank_share, 0.0) * (neighbors - guess)

    def _contrast(self, guess: tf.Tensor, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
        """Matches the likeness of two views' vectors to the graph of images with like guesses."""
        agreement = tf.maximum(tf.matmul(guess, guess, transpose_b=True), tf.eye(guess.shape[0]))
        graph = normalize(tf.where(agreement >= self.edge_threshold, agreement, 0.0))
        log_likeness = tf.math.log(self._likeness(first, second) + 1e-7)
        return -tf.reduce_mean(tf.reduce_sum(graph * log_likeness, -1))

    def _likeness(self, vectors: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
        return tf.nn.softmax(tf.matmul(vectors, others, transpose_b=True) / self.similarity_T)
