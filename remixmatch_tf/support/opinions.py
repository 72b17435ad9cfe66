"""A model's answers for some images, in a size that doesn't grow with the number of classes."""

import dataclasses
from collections.abc import Iterable
from typing import Self

import numpy as np


@dataclasses.dataclass(frozen=True)
class Opinions:
    """What a model thinks of each of some images."""

    guesses: np.ndarray
    """The likeliest class."""
    confidence: np.ndarray
    """The probability of that class."""
    support: np.ndarray
    """The probability of the image's label, or of its guess where there is no label."""

    @classmethod
    def of(cls, probabilities: np.ndarray, labels: np.ndarray | None = None) -> Self:
        guesses, rows = probabilities.argmax(1), np.arange(len(probabilities))
        claimed = guesses if labels is None else labels
        return cls(guesses, probabilities[rows, guesses], probabilities[rows, claimed])

    @classmethod
    def joined(cls, parts: Iterable["Opinions"]) -> Self:
        columns = zip(*(dataclasses.astuple(part) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(self.guesses[rows], self.confidence[rows], self.support[rows])
