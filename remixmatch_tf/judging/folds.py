"""Divides the labelled images for a cross-validation."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Self

import numpy as np

from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.screening import Screening
from remixmatch_tf.images import twins
from remixmatch_tf.support.opinions import Opinions

FEWEST_LABELS = 20
"""With fewer, cross-validation's 95% interval would span over 30 points."""

_FEWEST_GROUPS = 10


@dataclasses.dataclass(frozen=True)
class Folds:
    """`count` is 0 if a job does no cross-validation."""

    count: int
    labels: np.ndarray
    groups: np.ndarray
    """Labelled images that share a number are held out together."""

    @classmethod
    def of(cls, config: Config, screening: Screening, is_possible: bool = True) -> Self:
        given = screening.given
        wanted = cls(config.run.folds, given.labeled.labels, screening.verdicts["labeled"].groups)
        is_needed = not (config.data.dataset or len(given.valid) or len(given.test))
        is_fair = not config.self_training.is_student  # a teacher has seen every label
        is_done = is_needed and is_fair and is_possible and wanted.has_enough_labels
        return wanted if is_done else dataclasses.replace(wanted, count=0)

    @property
    def has_enough_labels(self) -> bool:
        groups = len(np.unique(self.groups))
        return len(self.labels) >= FEWEST_LABELS and groups >= max(_FEWEST_GROUPS, self.count)

    @functools.cached_property
    def numbers(self) -> np.ndarray:
        """The fold that holds out each image. Every class's groups are dealt out evenly."""
        leaders, places = np.unique(twins.firsts(self.groups), return_inverse=True)
        shuffled = np.random.default_rng(0).permutation(len(leaders))
        by_class = shuffled[np.argsort(self.labels[leaders][shuffled], kind="stable")]
        return (np.argsort(by_class) % self.count)[places]

    def held_out(self) -> list[np.ndarray]:
        """For each fold, whether it holds out each image."""
        return [self.numbers == fold for fold in range(self.count)]

    def joined(self, by_fold: Sequence[Opinions]) -> Opinions | None:
        """Each fold's opinions of the images that it held out, in the order of the labels."""
        if not by_fold:
            return None
        return Opinions.joined(by_fold)[np.argsort(np.argsort(self.numbers, kind="stable"))]
