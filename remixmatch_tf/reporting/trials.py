"""A model's results on images whose labels it was not trained on."""

import collections
import dataclasses
import enum
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from remixmatch_tf.datasets.arrays import NO_LABEL
from remixmatch_tf.support.console import counted
from remixmatch_tf.support.opinions import Opinions
from remixmatch_tf.support.scores import TITLES, Scores
from remixmatch_tf.support.shares import Share

FEWEST_TO_MEASURE = 5
"""With fewer images, a class's recall has an interval of over 60 points whatever happens."""

_CONFIDENCE_BINS = np.array([0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 1])


class Kind(enum.Enum):
    """Where a trial's images come from. The values are stored in exports."""

    TEST = "test"
    AUDIT = "audit"
    VALIDATION = "validation"
    FOLDS = "cross-validation"


_MEANINGS = {
    Kind.TEST: "These images influenced nothing, so the figure holds for images like them. It "
    "cannot tell how the model does on images that were collected in another way.",
    Kind.AUDIT: "These images were drawn at random and never trained on, so the figure holds for "
    "the pool that they came from, less what has no class. It says little about rare classes, and "
    "nothing about images that are unlike that pool.",
    Kind.VALIDATION: "These images were not trained on. With your own images they also help to "
    "choose the model, which flatters it a little.",
    Kind.FOLDS: "This can compare two methods and find wrong labels. It cannot tell the accuracy "
    "on your other images, unless you picked the labelled ones at random: typical or clear images "
    "make it too high, and hard ones too low. Each fold also had fewer labels than the "
    "exported model, and a class with one label is left out.",
}


class Bin(NamedTuple):
    """The images whose confidence lies in one range, and how often they are right."""

    low: float
    high: float
    images: int
    confidence: float
    accuracy: Share


@dataclasses.dataclass(frozen=True)
class Trial:
    """The models' opinions of some images, beside the truth."""

    kind: Kind
    labels: np.ndarray
    """NO_LABEL stands for a class that the model lacks, on which it is always wrong."""
    own: Opinions
    labels_only: Opinions | None = None
    scores: Scores | None = None
    labels_only_scores: Scores | None = None
    unknown: int = 0
    """Further images, of classes that were withheld on purpose. Only the scores count them."""
    groups: np.ndarray | None = None
    """Images that share a number, such as one patient's, count once towards an interval."""
    lacking: Sequence[str] = ()
    """The class of each image that has NO_LABEL."""
    rows: Sequence[int] = ()
    """Each image's row in its part of the data."""

    @classmethod
    def held_out(
        cls,
        kind: Kind,
        labels: np.ndarray,
        own: Opinions,
        scores: Scores,
        groups: np.ndarray,
        lacking: Sequence[str] = (),
    ) -> Self:
        """An audit keeps its images of other classes, since those will be met in use."""
        if kind is Kind.AUDIT:
            return cls(kind, labels, own, groups=groups, lacking=lacking)
        known = labels != NO_LABEL
        unknown, groups = int(np.sum(~known)), groups[known]
        return cls(kind, labels[known], own[known], scores=scores, unknown=unknown, groups=groups)

    def beside(self, labels_only: "Trial") -> Self:
        """With the results of the labels-only model on the same images."""
        opinions, scores = labels_only.own, labels_only.scores
        return dataclasses.replace(self, labels_only=opinions, labels_only_scores=scores)

    @property
    def images(self) -> str:
        """How many images there are and of what kind, in words."""
        noun = "image" if len(self.labels) == 1 else "images"
        if self.groups is not None and (count := len(np.unique(self.groups))) < len(self.labels):
            noun += f" in {counted(count, 'group')}"
        if self.kind is Kind.FOLDS:
            return f"{len(self.labels):,} labelled {noun}, by cross-validation"
        return f"{len(self.labels):,} {self.kind.value} {noun}" + (
            " of known classes" if self.unknown else ""
        )

    def measures(self) -> list[tuple[str, float, float | None]]:
        """The title of each measure beyond accuracy, with its value and that of labels-only."""
        own = self.scores.beyond_accuracy() if self.scores else {}
        alone = self.labels_only_scores.beyond_accuracy() if self.labels_only_scores else {}
        return [(TITLES[name], value, alone.get(name)) for name, value in own.items()]

    @property
    def meaning(self) -> str:
        """What this kind of estimate can and cannot tell."""
        return _MEANINGS[self.kind]

    @property
    def is_fair_sample(self) -> bool:
        """Whether the images can stand for those that the exported model will meet."""
        return self.kind is not Kind.FOLDS

    @property
    def hits(self) -> np.ndarray:
        return self.own.guesses == self.labels

    def accuracy(self, opinions: Opinions | None = None, rows: np.ndarray | None = None) -> Share:
        among = slice(None) if rows is None else rows
        hits = (opinions or self.own).guesses[among] == self.labels[among]
        return Share.of(hits, None if self.groups is None else self.groups[among])

    def recalls(self, opinions: Opinions | None = None) -> dict[int, Share]:
        """The accuracy on each of the model's classes that has enough images to measure it."""
        order = np.argsort(self.labels, kind="stable")
        classes, starts = np.unique(self.labels[order], return_index=True)
        return {
            number: self.accuracy(opinions, rows)
            for number, rows in zip(classes.tolist(), np.split(order, starts[1:]), strict=True)
            if len(rows) >= FEWEST_TO_MEASURE and number != NO_LABEL
        }

    def gain(self) -> Share | None:
        """Points above labels-only."""
        if self.labels_only is None:
            return None
        return Share.gain(self.hits, self.labels_only.guesses == self.labels, self.groups)

    def found(self, class_number: int) -> str:
        """How many of a class's images were recognised, such as "7 of 10"."""
        hits = self.hits[self.labels == class_number]
        return f"{hits.sum():,} of {len(hits):,}"

    def truths(self, class_names: Sequence[str]) -> list[str]:
        lacking = iter(self.lacking)
        return [next(lacking) if n == NO_LABEL else class_names[n] for n in self.labels]

    def confusion(self, class_names: Sequence[str]) -> collections.Counter[tuple[str, str]]:
        """The number of images with each pair of a true class and a guess."""
        guesses = (class_names[number] for number in self.own.guesses)
        return collections.Counter(sorted(zip(self.truths(class_names), guesses, strict=True)))

    def calibration(self) -> list[Bin]:
        confidence = self.own.confidence
        places = np.digitize(confidence, _CONFIDENCE_BINS[1:-1])
        return [
            Bin(
                100 * _CONFIDENCE_BINS[place],
                100 * _CONFIDENCE_BINS[place + 1],
                int(np.sum(places == place)),
                100 * confidence[places == place].mean(),
                self.accuracy(rows=places == place),
            )
            for place in np.unique(places)
        ]
