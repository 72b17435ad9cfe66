"""Shares of images, with intervals that say how surely they are known."""

from typing import NamedTuple

import numpy as np
import scipy.special

_TAIL = 0.025


class Share(NamedTuple):
    """Percentages: an estimate and its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, hits: np.ndarray, groups: np.ndarray | None = None) -> "Share":
        """With Clopper and Pearson's interval, towards which each of the `groups` counts once.

        Wilson's is a little narrower, but misses the truth too often when that is close to 100%.
        """
        right, wrong = _worth(groups) * np.array([hits.sum(), len(hits) - hits.sum()])
        low = scipy.special.betaincinv(right, wrong + 1, _TAIL) if right else 0.0
        high = scipy.special.betaincinv(right + 1, wrong, 1 - _TAIL) if wrong else 1.0
        return cls(100 * int(hits.sum()) / len(hits), 100 * float(low), 100 * float(high))

    @classmethod
    def gain(cls, own: np.ndarray, other: np.ndarray, groups: np.ndarray | None = None) -> "Share":
        """The lead of one model's hits on the same images, with Bonett and Price's interval."""
        counts = np.sum(own & ~other), np.sum(other & ~own), len(own)
        wins, losses, count = _worth(groups) * np.array(counts)
        up, down = (wins + 1) / (count + 2), (losses + 1) / (count + 2)
        margin = 1.96 * np.sqrt((up + down - (up - down) ** 2) / (count + 2))
        ends = np.clip([up - down - margin, up - down + margin], -1, 1)
        return cls(float(100 * (wins - losses) / count), *(100 * ends).tolist())

    def as_change(self) -> str:
        return f"{self.value:+.1f} points (95% interval {self.low:+.1f} to {self.high:+.1f})"

    def __str__(self) -> str:
        return f"{self.value:.1f}% ({self.low:.1f} to {self.high:.1f})"


def _worth(groups: np.ndarray | None) -> float:
    """How many independent images one image is worth, if a group's are all right or all wrong.

    Together they are worth Kish's effective sample size: the number of groups, or less if unequal.
    """
    if groups is None:
        return 1.0
    return len(groups) / float(np.sum(np.unique(groups, return_counts=True)[1] ** 2))
