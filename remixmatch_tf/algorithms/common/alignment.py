"""Distribution alignment by a moving average, as the FixMatch family has it."""

import dataclasses
from typing import ClassVar, Self

import numpy as np
import tensorflow as tf

from remixmatch_tf.algorithms.base import Algorithm, Tensors, Whole
from remixmatch_tf.algorithms.common.prior import FROM_LABELS, PRIOR_WORDS, parse_prior, spelled_out
from remixmatch_tf.support.settings import setting

_EPSILON = 1e-6


def align_setting(default: bool) -> bool:
    return setting(
        default,
        "Rescale the guesses so that their classes have the expected proportions.",
        extension=True,
    )


def tracking_setting(default: float) -> float:
    return setting(
        default,
        "Decay of the moving averages that the method keeps of its guesses.",
        at_least=0,
        below=1,
        extension=True,
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class AligningAlgorithm(Algorithm):
    """An algorithm that can rescale its guesses so that their average meets a class prior."""

    align: bool = align_setting(False)
    p_unlabeled: str = setting(
        "",
        "Class proportions for --align, such as cat=1,dog=2, or 1,2 in class order. The word "
        "labels copies the labelled set's, and estimate surveys the pool. If empty, "
        "the method chooses.",
        extension=True,
    )
    tracking: float = tracking_setting(0.999)

    own_prior: ClassVar[str] = FROM_LABELS
    """The prior used when --p_unlabeled is empty. If this is empty too, it starts uniform."""
    tracks_more: ClassVar[bool] = False
    """Whether the algorithm keeps moving averages even without alignment."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.p_unlabeled not in PRIOR_WORDS:
            parse_prior(self.p_unlabeled)

    def idle_flags(self) -> set[str]:
        unaligned = {"p_unlabeled"} if self.tracks_more else {"p_unlabeled", "tracking"}
        return super().idle_flags() | (set() if self.align else unaligned)

    def reads_whole_batch(self) -> bool:
        return self.align

    def fitted(self, label_counts: np.ndarray) -> Self:
        prior = spelled_out(self.p_unlabeled or self.own_prior, label_counts)
        return dataclasses.replace(self, p_unlabeled=prior)

    def initial_state(self, class_count: int) -> dict[str, np.ndarray]:
        if not self.align:
            return {}
        uniform = np.full(class_count, 1 / class_count)
        prior = parse_prior(self.p_unlabeled, class_count) if self.p_unlabeled else uniform
        return {"p_data": prior, "p_model": np.zeros(class_count)}

    def tracked(self, average: tf.Tensor, newest: tf.Tensor) -> tf.Tensor:
        return self.tracking * average + (1 - self.tracking) * newest

    def aligned(
        self, logits: tf.Tensor, state: Tensors, whole: Whole
    ) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        """Returns logits for softmax(logits) · p_data / p_model, and the new p_model.

        `whole` is `Batch.whole`, so p_model takes in all replicas' guesses before it is used.
        """
        if not self.align:
            return logits, {}
        seen, before = tf.reduce_mean(whole(tf.nn.softmax(logits)), 0), state["p_model"]
        p_model = tf.where(tf.reduce_sum(before) > 0, self.tracked(before, seen), seen)
        ratio = (state["p_data"] + _EPSILON) / (p_model + _EPSILON)
        return logits + tf.math.log(ratio), {"p_model": p_model}
