"""What FixMatch's successors share. They differ in the weight that each guess gets."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import tensorflow as tf

from remixmatch_tf.algorithms.base import FIXMATCH_REPOSITORY, Batch, Loss, Network, Tensors, Views
from remixmatch_tf.algorithms.common.alignment import AligningAlgorithm
from remixmatch_tf.losses import cross_entropy, hard_labels
from remixmatch_tf.settings import setting


class Logits(NamedTuple):
    """The logits of the labelled images and of the two unlabelled views."""

    labeled: tf.Tensor
    weak: tf.Tensor
    """These carry no gradient."""
    strong: tf.Tensor


@dataclasses.dataclass(frozen=True, kw_only=True)
class WeightedGuesses(AligningAlgorithm):
    """An algorithm with FixMatch's pass and loss, which gives each guess its own weight."""

    wu: float = setting(1.0, "Weight of the unlabelled loss.", at_least=0)
    uratio: int = setting(
        7, "Number of unlabelled images in a batch for each labelled one.", at_least=1
    )

    defaults: ClassVar[Mapping[str, Any]] = {**FIXMATCH_REPOSITORY, "augment": "d.d.rac"}
    variants: ClassVar[Mapping[str, Mapping[str, Any]]] = {"cta": {"augment": "d.d.d"}}

    def views(self) -> Views:
        return Views(2, self.uratio)

    def reads_whole_batch(self) -> bool:
        return True

    def joint_pass(self, net: Network, batch: Batch) -> Logits:
        together = [batch.images, *batch.views]
        joint = net(tf.concat(together, 0), update_statistics=True)
        labeled, weak, strong = tf.split(joint, [part.shape[0] for part in together])
        return Logits(labeled, tf.stop_gradient(weak), strong)

    def weighted_loss(
        self,
        batch: Batch,
        logits: Logits,
        guess: tf.Tensor,
        weights: tf.Tensor,
        state: Tensors,
        monitors: Tensors,
    ) -> Loss:
        """Returns FixMatch's loss with these weights. Guesses of weight 0 count in its mean."""
        mask = tf.cast(weights, tf.float32)
        labeled = tf.reduce_mean(cross_entropy(batch.labels, logits.labeled))
        unlabeled = tf.reduce_mean(mask * cross_entropy(hard_labels(guess), logits.strong))
        metrics = {"losses/xe": labeled, "losses/xeu": unlabeled, **monitors}
        return Loss(labeled + self.wu * unlabeled, metrics, state, guess, mask)
