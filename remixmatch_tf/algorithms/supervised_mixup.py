"""MixUp on labelled images alone: Zhang et al., 2017, arXiv 1710.09412."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import tensorflow as tf

from remixmatch_tf.algorithms.base import (
    SUPERVISED_SCRIPTS,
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
class SupervisedMixup(Algorithm):
    """A baseline that trains on mixtures of the labelled images alone."""

    beta: float = setting(
        0.5, "MixUp draws each mixing ratio from the distribution Beta(beta, beta).", above=0
    )

    defaults: ClassVar[Mapping[str, Any]] = SUPERVISED_SCRIPTS

    def views(self) -> Views:
        return Views(0)

    def draw(self, key: Key, batch: Batch) -> Tensors:
        return {"lambda": key.beta(batch.images.shape[:1], self.beta)}

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        lambdas = context.draws["lambda"]
        logits = net(blend_reversed(batch.images, lambdas), update_statistics=True)
        loss = tf.reduce_mean(cross_entropy(blend_reversed(batch.labels, lambdas), logits))
        return Loss(loss, {"losses/xe": loss})
