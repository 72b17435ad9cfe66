"""CRMatch: Fan, Kukleva and Schiele, 2021, arXiv 2112.05825, in USB's form."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from remixmatch_tf.algorithms.base import Batch, Context, Loss, Network
from remixmatch_tf.algorithms.common.projection import two_layers
from remixmatch_tf.algorithms.common.rotation import rotate_quarters
from remixmatch_tf.algorithms.common.shared_pass import (
    SharedPass,
    confidence_setting,
    confident,
    outputs_of_each,
)
from remixmatch_tf.losses import cross_entropy, hard_labels
from remixmatch_tf.networks.heads import OnFeatureMap
from remixmatch_tf.support.settings import setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class CRMatch(SharedPass):
    """FixMatch with a rotation loss, and a term that pushes the two views' features apart.

    Fan et al., arXiv 2112.05825. x, u₀, u₁ and the turned images share one pass ★.

        FixMatch's loss, whose mask is m
        + w_distance·mean(m·max(0, cos(e(u₀), e(u₁))))      # distance
        + w_rot·H(turn, g(turned u₀))                       # rot

    e is a dense layer on the flattened last feature map, and g is a two-layer head on the
    embedding. A backbone needs `--backbone_mode=finetune`, and its pooled features then stand for
    the map. Your own model must return its `feature_map` beside `logits` and `embedding`, unless
    `w_distance` is 0.

    Unlike in USB, the turned images are the first `batch` of u₀, each turned all four ways, and not
    a draw of their own. Oblong ones keep their central square. `w_rot` is a weight and not a
    switch, and e starts with Glorot's weights.
    """

    confidence: float = confidence_setting()
    w_distance: float = setting(
        1.0, "Weight of the term that pushes the views' feature maps apart.", at_least=0
    )
    w_rot: float = setting(1.0, "Weight of the rotation loss.", at_least=0)

    def heads(self) -> Mapping[str, Any]:
        heads: dict[str, Any] = {}
        if self.w_distance:
            heads["distance"] = OnFeatureMap(_flat_dense)
        if self.w_rot:
            heads["rotation"] = lambda width, _: two_layers(width, 4)
        return heads

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        together = [batch.images, *batch.views]
        if self.w_rot:
            upright = batch.views[0][: batch.images.shape[0]]
            turned, turns = rotate_quarters(tf.tile(upright, [4, 1, 1, 1]))
            together.append(turned)
        labeled, weak, strong, *rest = outputs_of_each(net, together)
        guess = tf.nn.softmax(weak.logits)
        mask = confident(guess, self.confidence)

        xe = tf.reduce_mean(cross_entropy(batch.labels, labeled.logits))
        xeu = tf.reduce_mean(mask * cross_entropy(hard_labels(guess), strong.logits))
        total, metrics = xe + self.wu * xeu, {"losses/xe": xe, "losses/xeu": xeu}
        if self.w_distance:
            first, second = (tf.math.l2_normalize(x.heads["distance"], -1) for x in (weak, strong))
            cosine = tf.reduce_sum(first * second, -1)  # its gradient flows through both views
            metrics["losses/distance"] = tf.reduce_mean(mask * tf.nn.relu(cosine))
            total += self.w_distance * metrics["losses/distance"]
        if self.w_rot:
            metrics["losses/rot"] = tf.reduce_mean(cross_entropy(turns, rest[0].heads["rotation"]))
            total += self.w_rot * metrics["losses/rot"]
        return Loss(total, metrics, guess=guess, mask=mask)


def _flat_dense(width: int, _class_count: int) -> keras.Layer:
    return keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(width)])
