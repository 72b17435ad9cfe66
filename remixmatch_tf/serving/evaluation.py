"""What `evaluate` returns and prints."""

import dataclasses
import math
import statistics
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from remixmatch_tf.support.console import counted, listing
from remixmatch_tf.support.paths import as_text
from remixmatch_tf.support.scores import UNKNOWN_ABOVE
from remixmatch_tf.support.shares import Share

_LISTED_MISTAKES = 50


class Mistake(NamedTuple):
    """A file whose label the model knows, and did not give."""

    path: Path
    label: str
    guess: str

    def __str__(self) -> str:
        return f"{as_text(self.path)}: {self.label}, taken for {self.guess}"


@dataclasses.dataclass(frozen=True)
class Contest:
    """Two models on the images whose class both of them have. Neither may abstain."""

    count: int
    accuracy: float
    other_accuracy: float
    gain: Share
    """The first model's lead in points, with its paired 95% interval."""
    left_out: int = 0
    """Further images, on which the models cannot be compared because their classes differ."""

    @classmethod
    def of(
        cls, own_hits: np.ndarray, other_hits: np.ndarray, groups: np.ndarray, left_out: int
    ) -> Self:
        own, other = (100 * float(hits.mean()) for hits in (own_hits, other_hits))
        return cls(len(own_hits), own, other, Share.gain(own_hits, other_hits, groups), left_out)

    def __str__(self) -> str:
        verdict = "Too close to tell which is better"
        if self.gain.low > 0 or self.gain.high < 0:
            verdict = f"--model is {'better' if self.gain.low > 0 else 'worse'}"
        differing = (
            f"The models' classes differ, which leaves out {counted(self.left_out, 'image')}.\n"
        )
        return (differing if self.left_out else "") + (
            f"On the same {counted(self.count, 'image')}, --model has {self.accuracy:.2f}% and "
            f"--against {self.other_accuracy:.2f}%.\n{verdict}: {self.gain.as_change()}."
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Evaluation:
    """A model's results on labelled images.

    `confusion[i, j]` counts the images of class i that were taken for class j, refused or not.
    It leaves out the `strangers`, whose classes the model lacks.
    """

    class_names: tuple[str, ...]
    confusion: np.ndarray
    may_abstain: bool = False
    refused: int = 0
    """Images of the model's own classes that got no label."""
    refused_right: int = 0
    """Those of them whose label would have been right."""
    strangers: int = 0
    strangers_refused: int = 0
    against: Contest | None = None
    auroc: float | None = None
    """With strangers, the chance in percent that one seems stranger than another image does."""
    open_recall: float | None = None
    """With strangers, the mean recall when they are one more class, whose answer is a refusal."""
    left_out: int = 0
    """Images that count nowhere, as twins of labelled images or of each other."""
    why_left_out: str = ""
    mistakes: tuple[Mistake, ...] = ()
    """Of the files that were scored."""

    @property
    def count(self) -> int:
        return int(self.confusion.sum())

    @property
    def correct(self) -> int:
        return int(self.confusion.trace())

    @property
    def accuracy(self) -> float:
        """The share of the images of the model's classes that it guessed right, in percent."""
        return _percent(self.correct, self.count)

    @property
    def coverage(self) -> float:
        """The share of the images of the model's classes that got a label, in percent."""
        return _percent(self.count - self.refused, self.count)

    @property
    def error(self) -> float:
        """The share of the labels given that are wrong, in percent. Any stranger's is wrong."""
        return _percent(self._labels_wrong, self._labels_given)

    @property
    def recall(self) -> dict[str, float]:
        """The share of each class's images that were classified correctly, in percent.

        Classes without images are left out.
        """
        hits, counts = self.confusion.diagonal().tolist(), self.confusion.sum(axis=1).tolist()
        rows = zip(self.class_names, hits, counts, strict=True)
        return {name: 100 * right / count for name, right, count in rows if count}

    @property
    def mean_recall(self) -> float:
        """The mean of `recall`, in which every class weighs the same."""
        return statistics.fmean(self.recall.values()) if self.count else math.nan

    @property
    def _labels_given(self) -> int:
        return self.count - self.refused + self.strangers - self.strangers_refused

    @property
    def _labels_wrong(self) -> int:
        return self._labels_given - (self.correct - self.refused_right)

    def __str__(self) -> str:
        lines = [self.why_left_out] if self.why_left_out else []
        lines += [listing("Mistakes:", self.mistakes, _LISTED_MISTAKES)] if self.mistakes else []
        lines += self._accuracy_lines() if self.count else []
        if self.may_abstain or self.strangers:
            lines += self._coverage_lines()
        if self.auroc is not None:
            rule = (
                "" if self.may_abstain else f", were images refused at a score over {UNKNOWN_ABOVE}"
            )
            lines.append(f"AUROC {self.auroc:.2f}% (for telling the strangers from the others)")
            lines.append(f"open-set recall {self.open_recall:.2f}%{rule}")
        return "\n".join([*lines, *([str(self.against)] if self.against else [])])

    def _accuracy_lines(self) -> list[str]:
        counts = dict(zip(self.class_names, self.confusion.sum(axis=1), strict=True))
        # Names come last, where their width in any script cannot upset the columns.
        rows = [f"{value:6.2f}% {counts[name]:7,}  {name}" for name, value in self.recall.items()]
        total = f"accuracy {self.accuracy:.2f}% ({self.correct:,} of {self.count:,} images)"
        return [" recall  images  class", *rows, f"mean recall {self.mean_recall:.2f}%", total]

    def _coverage_lines(self) -> list[str]:
        rows = [
            ("coverage", self.count - self.refused, self.count, "images got a label"),
            ("error", self._labels_wrong, self._labels_given, "labels are wrong"),
            ("strangers refused", self.strangers_refused, self.strangers, "images"),
        ]
        return [
            f"{name} {_percent(part, whole):.2f}% ({part:,} of {whole:,} {what})"
            for name, part, whole, what in rows
            if whole
        ]


def _percent(part: int, whole: int) -> float:
    return 100 * part / whole if whole else math.nan
