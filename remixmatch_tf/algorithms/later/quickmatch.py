"""This project's mixture of ReMixMatch and FixMatch, for runs of minutes."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from remixmatch_tf.algorithms.base import (
    Batch,
    Context,
    Loss,
    Network,
    RampedAlgorithm,
    Sizes,
    Tensors,
    Views,
    Whole,
)
from remixmatch_tf.algorithms.common.alignment import (
    AligningAlgorithm,
    align_setting,
    tracking_setting,
)
from remixmatch_tf.algorithms.common.mixing import blend
from remixmatch_tf.algorithms.common.rotation import rotate_quarters
from remixmatch_tf.losses import cross_entropy, normalize
from remixmatch_tf.support.rng import Key
from remixmatch_tf.support.settings import setting

_EPSILON = 1e-6
_RAREST = 1e-3  # a class's share, so that one without labels gets a moderate offset
_FEWEST_PER_CLASS = 4  # in a smaller batch, the true classes may be far from the prior


@dataclasses.dataclass(frozen=True, kw_only=True)
class QuickMatch(AligningAlgorithm, RampedAlgorithm):
    """ReMixMatch's losses on FixMatch's batches, with the averaged weights' guesses.

    It has no threshold: in a short run few guesses are ever confident.

    1. The averaged weights guess on u₀ ★. The guesses are aligned and sharpened.
    2. They are multiplied by p_data over the batch's mean guess and renormalised, `balance` times.
       This is skipped if the batch has fewer than four unlabelled images a class.
    3. Weak x and strong u₁ are mixed with one shuffle of themselves, and share one pass.

    The loss is:

        H(y′, f(x′))                        # xe
        + ρ·wu·H(q′, f(u′))                 # xeu
        + w_rot·H(turn, g(rotated u₀))      # rot

    With `debias`, each pool image's logits gain debias·log(p_data / the labels' proportions), in
    the guess and in the loss, and a mixed image gains its share of that. The network is then left
    without the pool's skew. The fast presets turn `debias` on, drop the rotation loss, leave u₀
    unaugmented, and train the `swift` network with Muon.
    """

    uratio: int = setting(
        4, "Number of unlabelled images in a batch for each labelled one.", at_least=1
    )
    wu: float = setting(3.0, "Weight of the unlabelled loss.", at_least=0)
    T: float = setting(0.5, "Temperature that sharpens the guesses; lower is sharper.", above=0)
    w_rot: float = setting(
        2.0, "Weight of the loss for telling how an image was rotated.", at_least=0
    )
    beta: float = setting(
        0.75, "MixUp draws each mixing ratio from Beta(beta, beta). 0 turns MixUp off.", at_least=0
    )
    balance: int = setting(
        3,
        "With --align, rescale each batch of guesses to the class proportions this many times.",
        at_least=0,
        at_most=99,
    )
    debias: float = setting(
        0.0,
        "With --align, 1 keeps the model from favouring classes that are commoner in the pool than "
        "among the labels. 0 lets it learn the pool's proportions.",
        at_least=0,
        extension=True,
    )
    align: bool = align_setting(True)
    tracking: float = tracking_setting(0.95)

    defaults: ClassVar[Mapping[str, Any]] = {"strong": "randaugment", "strong_labeled": False}

    def views(self) -> Views:
        return Views(2, self.uratio)

    def heads(self) -> dict[str, int]:
        return {"rotation": 4} if self.w_rot else {}

    def idle_flags(self) -> set[str]:
        return super().idle_flags() | (set() if self.align else {"balance", "debias"})

    def initial_banks(self, sizes: Sizes) -> dict[str, np.ndarray]:
        if not (self.align and self.debias):
            return {}
        return {"p_labels": np.bincount(sizes.labels, minlength=sizes.classes) / sizes.labeled}

    def draw(self, key: Key, batch: Batch) -> Tensors:
        if not self.beta:
            return {}
        rows = batch.images.shape[0] + batch.views[1].shape[0]
        lambdas = key.fold("lambda").beta([rows], self.beta)
        return {"lambda": lambdas, "perm": key.fold("perm").permutation(rows)}

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        (weak, strong), draws, count = batch.views, context.draws, batch.images.shape[0]
        offsets = self._pool_offsets(context.state)
        # Evaluation runs the averaged weights on plain images, so this pass's statistics suit it.
        logits = net.teacher(weak, update_statistics=True) + offsets
        guess, state = self._guesses(logits, context.state, batch.whole)

        images, targets = tf.concat([batch.images, strong], 0), tf.concat([batch.labels, guess], 0)
        from_pool = tf.concat([tf.zeros([count, 1]), tf.ones([strong.shape[0], 1])], 0)
        if self.beta:
            images, targets, from_pool = (
                blend(rows, tf.gather(rows, draws["perm"]), draws["lambda"])
                for rows in (images, targets, from_pool)
            )
        errors = cross_entropy(targets, net(images) + from_pool * offsets)
        labeled, unlabeled = tf.reduce_mean(errors[:count]), tf.reduce_mean(errors[count:])
        total = labeled + self.warmup(context) * self.wu * unlabeled
        metrics = {"losses/xe": labeled, "losses/xeu": unlabeled}
        if self.w_rot:
            rotated, turns = rotate_quarters(weak)
            metrics["losses/rot"] = tf.reduce_mean(
                cross_entropy(turns, net(rotated, head="rotation"))
            )
            total += self.w_rot * metrics["losses/rot"]
        return Loss(total, metrics, state, guess=guess)

    def _guesses(
        self, logits: tf.Tensor, state: Tensors, whole: Whole
    ) -> tuple[tf.Tensor, Tensors]:
        logits, changes = self.aligned(logits, state, whole)
        guess = tf.nn.softmax(logits / self.T)
        return self._balanced(guess, whole(guess), state) if self.align else guess, changes

    def _balanced(self, own: tf.Tensor, everyones: tf.Tensor, state: Tensors) -> tf.Tensor:
        """Rescales a replica's guesses so that those of the whole batch come to meet the prior."""
        is_a_sample = everyones.shape[0] >= _FEWEST_PER_CLASS * everyones.shape[1]
        for _ in range(self.balance if is_a_sample else 0):
            mean = tf.reduce_mean(everyones, 0) + _EPSILON
            own, everyones = (normalize(rows * state["p_data"] / mean) for rows in (own, everyones))
        return own

    def _pool_offsets(self, state: Tensors) -> tf.Tensor | float:
        """Returns what a pool image's logits gain from the pool's proportions.

        These account for the skew, so the network need not (Menon et al., arXiv 2007.07314).
        """
        if "p_labels" not in state:
            return 0.0
        return self.debias * tf.math.log(
            (state["p_data"] + _RAREST) / (state["p_labels"] + _RAREST)
        )
