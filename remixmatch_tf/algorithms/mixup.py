"""MixUp (Zhang et al., 2017, arXiv 1710.09412) as the MixMatch paper's baseline."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import tensorflow as tf

from remixmatch_tf.algorithms.base import (
    MIXMATCH_REPOSITORY,
    Algorithm,
    Batch,
    Context,
    Loss,
    Network,
    Tensors,
    Views,
)
from remixmatch_tf.algorithms.common.mixing import blend_reversed
from remixmatch_tf.losses import cross_entropy
from remixmatch_tf.support.rng import Key
from remixmatch_tf.support.settings import setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class Mixup(Algorithm):
    """MixUp among labelled images, and among unlabelled ones with predictions for labels.

    Zhang et al., arXiv 1710.09412. It trains on its own unsharpened guesses.

        H(mix(y), f(mix(x)) ★)          # xe
        + H(mix(p(u)), f(mix(u)))       # xeu
    """

    beta: float = setting(
        0.5, "MixUp draws each mixing ratio from the distribution Beta(beta, beta).", above=0
    )

    defaults: ClassVar[Mapping[str, Any]] = {**MIXMATCH_REPOSITORY, "augment": "d.d"}

    def views(self) -> Views:
        return Views(1)

    def draw(self, key: Key, batch: Batch) -> Tensors:
        rows = batch.images.shape[:1]
        return {name: key.fold(name).beta(rows, self.beta) for name in ("lambda_x", "lambda_u")}

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        lambdas = context.draws["lambda_x"]
        logits = net(blend_reversed(batch.images, lambdas), update_statistics=True)
        labeled = tf.reduce_mean(cross_entropy(blend_reversed(batch.labels, lambdas), logits))

        images, lambdas = batch.views[0], context.draws["lambda_u"]
        guess = tf.nn.softmax(net(images))
        mixed = net(blend_reversed(images, lambdas))
        unlabeled = tf.reduce_mean(cross_entropy(blend_reversed(guess, lambdas), mixed))
        metrics = {"losses/xe": labeled, "losses/xeu": unlabeled}
        return Loss(labeled + unlabeled, metrics, guess=guess)
