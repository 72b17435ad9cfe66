"""What is known of a trained model, with the statistics that say how surely."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.stats

from remixmatch_tf.reporting.opinions import Opinions

_CONFIDENCE_BINS = np.array([0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 1])
_COLLAPSED_BELOW = 0.6  # of the labels' effective number of classes
_FEWEST_GUESSES_PER_CLASS = 5


class Share(NamedTuple):
    """Percentages: an estimate and its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, hits: np.ndarray) -> "Share":
        """With Wilson's interval, which holds for few images and near 100%."""
        interval = scipy.stats.binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
        return cls(100 * hits.mean(), 100 * interval.low, 100 * interval.high)

    def __str__(self) -> str:
        return f"{self.value:.1f}% ({self.low:.1f} to {self.high:.1f})"


class Bin(NamedTuple):
    """The images whose confidence lies in one range, and how often they are right."""

    low: float
    high: float
    images: int
    confidence: float
    accuracy: Share


class Picture(NamedTuple):
    """An image that the report shows, with the model's opinion of it."""

    pixels: np.ndarray
    name: str
    label: str
    guess: str
    confidence: float


class Foreign(NamedTuple):
    """The pool images that seem to belong to no labelled class."""

    images: int
    examined: int
    examples: list[Picture]


@dataclasses.dataclass(frozen=True)
class Trial:
    """The models' opinions of images whose labels they were not trained on."""

    images: str
    """What those images are, in words."""
    labels: np.ndarray
    own: Opinions
    labels_only: Opinions | None
    caveat: str = ""

    def accuracy(self, opinions: Opinions) -> Share:
        return Share.of(opinions.guesses == self.labels)

    def recalls(self, opinions: Opinions) -> dict[int, Share]:
        """The accuracy on each class that has images."""
        order = np.argsort(self.labels, kind="stable")
        classes, starts = np.unique(self.labels[order], return_index=True)
        hits = np.split((opinions.guesses == self.labels)[order], starts[1:])
        return dict(zip(classes.tolist(), map(Share.of, hits), strict=True))

    def gain(self) -> Share | None:
        """Points above labels-only, with Bonett and Price's interval for paired proportions."""
        if self.labels_only is None:
            return None
        own, other = (each.guesses == self.labels for each in (self.own, self.labels_only))
        wins, losses, count = np.sum(own & ~other), np.sum(other & ~own), len(own)
        up, down = (wins + 1) / (count + 2), (losses + 1) / (count + 2)
        margin = 1.96 * np.sqrt((up + down - (up - down) ** 2) / (count + 2))
        ends = np.clip([up - down - margin, up - down + margin], -1, 1)
        return Share(100 * (wins - losses) / count, *(100 * ends))

    def confusion(self) -> collections.Counter[tuple[int, int]]:
        """The number of images with each pair of a true class and a guess."""
        pairs = zip(self.labels.tolist(), self.own.guesses.tolist(), strict=True)
        return collections.Counter(sorted(pairs))

    def calibration(self) -> list[Bin]:
        confidence, hits = self.own.confidence, self.own.guesses == self.labels
        places = np.digitize(confidence, _CONFIDENCE_BINS[1:-1])
        return [
            Bin(
                100 * _CONFIDENCE_BINS[place],
                100 * _CONFIDENCE_BINS[place + 1],
                int(np.sum(places == place)),
                100 * confidence[places == place].mean(),
                Share.of(hits[places == place]),
            )
            for place in np.unique(places)
        ]


@dataclasses.dataclass(frozen=True)
class Findings:
    """Everything that the report says."""

    method: str
    class_names: Sequence[str]
    label_counts: np.ndarray
    guess_counts: np.ndarray
    """How many images of the pool, or of a sample of it, are guessed to be in each class."""
    trial: Trial | None
    why_no_trial: str
    is_calibrated: bool
    uncertain: list[Picture]
    suspects: list[Picture]
    second_opinion: str
    facts: dict[str, str]
    warnings: list[str]
    foreign: Foreign | None = None
    """None if the method doesn't look for such images. Otherwise `guess_counts` leaves them out."""
    why_labels_only: str = ""
    """Says so if the run was meant to use the pool, and decided against it."""

    def verdict(self) -> str:
        if self.why_labels_only:
            return self.why_labels_only
        if self.trial is None:
            return self.why_no_trial
        if (gain := self.trial.gain()) is None:
            if self.method.startswith("supervised"):
                return "This run used the labels alone."
            return "Add --compare to learn whether the unlabelled images helped."
        change = f"{gain.value:+.1f} points (95% interval {gain.low:+.1f} to {gain.high:+.1f})"
        if gain.low > 0:
            return f"The unlabelled images helped: {change}."
        if gain.high < 0:
            return f"The unlabelled images hurt: {change}. Export the labels_only folder instead."
        return f"Too close to tell whether the unlabelled images helped: {change}."

    def summary(self) -> str:
        if (trial := self.trial) is None:
            return self.verdict()
        line = f"Accuracy on {len(trial.labels):,} {trial.images}: {trial.accuracy(trial.own)}"
        if trial.labels_only is not None:
            line += f"; labels only: {trial.accuracy(trial.labels_only)}"
        return f"{line}\n{self.verdict()}"


def collapse_warning(names: Sequence[str], labels: np.ndarray, guesses: np.ndarray) -> list[str]:
    """From each class's count among the labels, and among the guesses for the pool."""
    if guesses.sum() < _FEWEST_GUESSES_PER_CLASS * len(names):
        return []
    expected, found = (np.exp(scipy.stats.entropy(counts)) for counts in (labels, guesses))
    starved = np.flatnonzero(guesses / guesses.sum() < 0.1 * labels / labels.sum())
    if not len(starved) and found >= _COLLAPSED_BELOW * expected:
        return []
    listed = ", ".join(names[number] for number in starved[:5]) + (
        ", …" if starved[5:].size else ""
    )
    missed = f", and almost none to {listed}" if listed else ""
    return [
        f"Predictions have collapsed onto few classes: {guesses.max() / guesses.sum():.0%} of the "
        f"pool goes to {names[int(guesses.argmax())]}{missed}. "
        "Unless the pool really is so unequal, label more images, or check --p_unlabeled if the "
        "algorithm has it."
    ]
