"""DASO: Oh, Kim and Kweon, 2022, arXiv 2106.05682, with USB's constants.

python train.py --preset=usb/fixmatch_cifar10_long_tail --algorithm=examples/methods/daso.py:DASO

USB blends each guess with the similarities of the batch before, which has different images. Here
they are the same image's, as in the paper.
"""

import dataclasses
from typing import ClassVar

import numpy as np
import tensorflow as tf

import remixmatch_tf as rm
from remixmatch_tf.algorithms import FixMatch
from remixmatch_tf.losses import cross_entropy, hard_labels


@dataclasses.dataclass(frozen=True, kw_only=True)
class DASO(rm.Algorithm):
    """A method that blends a guess with the nearest prototypes' vote, most for common classes."""

    confidence: float = rm.setting(0.95, "Use a guess only if it is at least this likely.")
    uratio: int = rm.setting(2, "Unlabelled images for each labelled one.", at_least=1)
    wu: float = rm.setting(1.0, "Weight of the unlabelled loss.")
    w_align: float = rm.setting(1.0, "Weight of the loss that gives two views the same vote.")
    queue: int = rm.setting(256, "A prototype is the mean of so many embeddings.", at_least=1)
    T_vote: float = rm.setting(0.05, "Temperature of the prototypes' vote.", above=0)
    T_counts: float = rm.setting(1.5, "Temperature of the classes' counts.", above=0)
    period: int = rm.setting(100, "Count the guesses over so many updates.", at_least=1)
    plain_updates: int = rm.setting(5120, "Train as FixMatch for so many updates first.")

    defaults: ClassVar[dict] = FixMatch.defaults

    def views(self) -> rm.Views:
        return rm.Views(2, self.uratio)

    def reads_whole_batch(self) -> bool:
        return True

    def initial_banks(self, sizes: rm.Sizes) -> dict[str, np.ndarray]:
        return {
            "queues": np.zeros((sizes.classes, self.queue, sizes.embedding)),
            "counts": np.ones(sizes.classes),
            "counting": np.zeros(sizes.classes),
            "updates": np.zeros(()),
        }

    def loss(self, net: rm.Network, batch: rm.Batch, context: rm.Context) -> rm.Loss:
        state, batches = context.state, [batch.images, *batch.views]
        averaged = net.outputs(batch.images, averaged=True).embedding
        queues = _enqueued(state["queues"], batch.whole(averaged), batch.whole(batch.labels))
        prototypes = tf.math.l2_normalize(tf.reduce_sum(queues, 1), 1)

        outputs = net.outputs(tf.concat(batches, 0), update_statistics=True)
        likeness = tf.math.l2_normalize(outputs.embedding, 1) @ tf.transpose(prototypes)
        sizes = [images.shape[0] for images in batches]
        logits, weak, strong = tf.split(outputs.logits, sizes)
        _, weak_vote, strong_vote = tf.split(likeness / self.T_vote, sizes)
        linear, vote = (tf.stop_gradient(tf.nn.softmax(each)) for each in (weak, weak_vote))

        updates = tf.round(state["updates"]) + 1
        commonness = (state["counts"] / tf.reduce_max(state["counts"])) ** (1 / self.T_counts)
        blend = tf.gather(commonness, tf.argmax(linear, 1))[:, None]
        blend *= tf.cast(updates > self.plain_updates, tf.float32)
        guess = (1 - blend) * linear + blend * vote
        mask = tf.cast(tf.reduce_max(linear, 1) >= self.confidence, tf.float32)

        labeled = tf.reduce_mean(cross_entropy(batch.labels, logits))
        unlabeled = tf.reduce_mean(mask * cross_entropy(hard_labels(guess), strong))
        aligned = tf.reduce_mean(cross_entropy(vote, strong_vote))
        aligned *= tf.cast(updates >= self.plain_updates, tf.float32)

        counting = state["counting"] + tf.reduce_sum(batch.whole(hard_labels(guess)), 0)
        is_due = updates % self.period == 0
        return rm.Loss(
            labeled + self.wu * unlabeled + self.w_align * aligned,
            {"losses/xe": labeled, "losses/xeu": unlabeled, "losses/align": aligned},
            {
                "queues": queues,
                "counts": tf.where(is_due, counting, state["counts"]),
                "counting": tf.where(is_due, 0.0, counting),
                "updates": updates,
            },
            guess,
            mask,
        )


def _enqueued(queues: tf.Tensor, embeddings: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
    """Each class's queue with its new embeddings in front, the newest first."""
    length, newest_first = queues.shape[1], tf.transpose(labels[::-1])
    places = tf.cast(tf.cumsum(newest_first, 1) * newest_first, tf.int32) - 1
    arrived = tf.einsum("cnq,nd->cqd", tf.one_hot(places, length), embeddings[::-1])
    sources = tf.range(length) - tf.cast(tf.reduce_sum(labels, 0), tf.int32)[:, None]
    moved = tf.gather(queues, tf.maximum(sources, 0), batch_dims=1)
    return tf.where(sources[..., None] < 0, arrived, moved)
