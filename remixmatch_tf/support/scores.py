"""Measures of a classifier for unequal classes, and for images of classes that it lacks."""

import dataclasses
from collections.abc import Mapping
from typing import Self

import numpy as np

UNKNOWN_ABOVE = 0.5
"""An image counts as unknown if its score exceeds this, as in OpenMatch (arXiv 2105.14148)."""

TITLES = {
    "accuracy": "accuracy",
    "mean_recall": "mean recall",
    "auroc": "AUROC",
    "open_recall": "open-set recall",
}


def unknown_score(outputs: Mapping[str, np.ndarray]) -> np.ndarray:
    """For each image, from 0 to 1, how strongly a model's outputs suggest an unknown class."""
    if "unknown" in outputs:
        return np.asarray(outputs["unknown"])
    return 1 - np.asarray(outputs["probabilities"]).max(1)


@dataclasses.dataclass(frozen=True)
class Scores:
    """Percentages for one set of labelled images. A measure without a meaning there is None."""

    accuracy: float | None = None
    """On the images of known classes, which makes it the closed-set accuracy."""
    mean_recall: float | None = None
    """The mean of the accuracies on those known classes that have images."""
    auroc: float | None = None
    """The chance that an unknown image has a higher `unknown_score` than a known one."""
    open_recall: float | None = None
    """The mean recall when all unknown images are one more class, which the model may answer."""

    @classmethod
    def of(
        cls,
        labels: np.ndarray,
        guesses: np.ndarray,
        unknown_scores: np.ndarray,
        is_refused: np.ndarray | None = None,
    ) -> Self:
        """A negative label is an unknown class. `is_refused` replaces the rule UNKNOWN_ABOVE."""
        is_known = labels >= 0
        if not is_known.any():
            return cls()
        accuracy = 100 * int(np.sum(guesses == labels)) / int(is_known.sum())
        mean_recall = mean_recall_of(labels[is_known], guesses[is_known])
        if is_known.all():
            return cls(accuracy, mean_recall)
        is_refused = unknown_scores > UNKNOWN_ABOVE if is_refused is None else is_refused
        open_recall = mean_recall_of(np.maximum(labels, -1), np.where(is_refused, -1, guesses))
        auroc = _auroc(unknown_scores[is_known], unknown_scores[~is_known])
        return cls(accuracy, mean_recall, auroc, open_recall)

    def beyond_accuracy(self) -> dict[str, float]:
        """The other measures that have a value."""
        values = dataclasses.asdict(self).items()
        return {name: value for name, value in values if name != "accuracy" and value is not None}


def mean_recall_of(labels: np.ndarray, guesses: np.ndarray) -> float:
    """In percent, over the classes that occur in `labels`."""
    _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    # Rounded, so that equal means are equal whichever classes the hits fall in.
    return round(100 * float(np.mean(np.bincount(classes, guesses == labels) / sizes)), 10)


def _auroc(known: np.ndarray, unknown: np.ndarray) -> float:
    import scipy.stats  # late, since it would add half a second to the start of `summarize`

    pairs_won = scipy.stats.mannwhitneyu(unknown, known, method="asymptotic").statistic
    return 100 * float(pairs_won) / (len(known) * len(unknown))
