"""Interpolation Consistency Training: Verma et al., 2019, arXiv 1903.03825."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import tensorflow as tf

from remixmatch_tf.algorithms.base import (
    MIXMATCH_REPOSITORY,
    Batch,
    Context,
    Loss,
    Network,
    RampedAlgorithm,
    Tensors,
    Views,
)
from remixmatch_tf.algorithms.common.mixing import blend_reversed
from remixmatch_tf.losses import cross_entropy, squared_error
from remixmatch_tf.support.rng import Key
from remixmatch_tf.support.settings import setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class ICT(RampedAlgorithm):
    """A method that trains a mixture of images on the same mixture of their guesses.

    Verma et al., arXiv 1903.03825.

        H(y, f(x) ★)                                        # xe
        + ρ·consistency_weight·MSE(mix(p̄(u)), p(mix(u)))    # mt
    """

    consistency_weight: float = setting(50.0, "Weight of the unlabelled loss.", at_least=0)
    beta: float = setting(
        0.5, "MixUp draws each mixing ratio from the distribution Beta(beta, beta).", above=0
    )

    defaults: ClassVar[Mapping[str, Any]] = MIXMATCH_REPOSITORY

    def views(self) -> Views:
        return Views(1)

    def draw(self, key: Key, batch: Batch) -> Tensors:
        return {"lambda": key.beta(batch.images.shape[:1], self.beta)}

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        logits = net(batch.images, update_statistics=True)
        labeled = tf.reduce_mean(cross_entropy(batch.labels, logits))
        images, lambdas = batch.views[0], context.draws["lambda"]
        guess = tf.nn.softmax(net.teacher(images))
        mixed = net(blend_reversed(images, lambdas))
        consistency = tf.reduce_mean(squared_error(blend_reversed(guess, lambdas), mixed))
        total = labeled + self.warmup(context) * self.consistency_weight * consistency
        return Loss(total, {"losses/xe": labeled, "losses/mt": consistency}, guess=guess)
