"""ReFixMatch: Nguyen and Yang, 2023, in the form that USB has.

python train.py --preset=usb/fixmatch_cifar10 --algorithm=examples/methods/refixmatch.py:ReFixMatch
"""

import dataclasses

import tensorflow as tf

import remixmatch_tf as rm
from remixmatch_tf.algorithms import FixMatch
from remixmatch_tf.losses import kl_divergence


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReFixMatch(FixMatch):
    """FixMatch that also learns, softly, from the guesses that its threshold rejects."""

    kl_temperature: float = rm.setting(0.5, "Temperature of both sides of the KL term.", above=0)

    def unlabeled_loss(self, guess: tf.Tensor, mask: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        # USB treats the guess's probabilities as logits here, which makes a flat target.
        gaps = kl_divergence(guess / self.kl_temperature, logits / self.kl_temperature)
        return super().unlabeled_loss(guess, mask, logits) + tf.reduce_mean((1 - mask) * gaps)
