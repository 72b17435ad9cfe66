"""FixMatch's batch and confident guesses, for methods that add terms of their own to them."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import tensorflow as tf

from remixmatch_tf.algorithms.base import FIXMATCH_REPOSITORY, Algorithm, Network, Outputs, Views
from remixmatch_tf.support.settings import setting


def wu_setting(default: float) -> float:
    return setting(default, "Weight of the unlabelled loss.", at_least=0)


def uratio_setting(default: int) -> int:
    return setting(
        default, "Number of unlabelled images in a batch for each labelled one.", at_least=1
    )


def confidence_setting() -> float:
    return setting(
        0.95, "Use a guess only if its probability is at least this.", at_least=0, at_most=1
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class SharedPass(Algorithm):
    """An algorithm with FixMatch's optimiser and RandAugment, whose views share one pass."""

    wu: float = wu_setting(1.0)
    uratio: int = uratio_setting(7)

    defaults: ClassVar[Mapping[str, Any]] = {**FIXMATCH_REPOSITORY, "augment": "d.d.rac"}
    variants: ClassVar[Mapping[str, Mapping[str, Any]]] = {"cta": {"augment": "d.d.d"}}

    def views(self) -> Views:
        return Views(2, self.uratio)


def logits_of_each(net: Network, batches: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """Runs the batches as one pass, which moves BatchNorm's statistics."""
    joint = net(tf.concat(batches, 0), update_statistics=True)
    return tf.split(joint, [images.shape[0] for images in batches])


def outputs_of_each(net: Network, batches: Sequence[tf.Tensor]) -> list[Outputs]:
    """Does the same as `logits_of_each`, but returns the embedding and the heads too."""
    joint = net.outputs(tf.concat(batches, 0), update_statistics=True)
    sizes = [images.shape[0] for images in batches]
    logits, embeddings = tf.split(joint.logits, sizes), tf.split(joint.embedding, sizes)
    heads = {name: tf.split(whole, sizes) for name, whole in joint.heads.items()}
    return [
        Outputs(logits[n], embeddings[n], {name: parts[n] for name, parts in heads.items()})
        for n in range(len(batches))
    ]


def confident(guess: tf.Tensor, threshold: float) -> tf.Tensor:
    """Returns 1 for each guess whose likeliest class reaches the threshold, and otherwise 0."""
    return tf.cast(tf.reduce_max(guess, -1) >= threshold, tf.float32)
