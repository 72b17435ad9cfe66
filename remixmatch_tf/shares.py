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
    def of(cls, hits: np.ndarray) -> "Share":
        """With Clopper and Pearson's interval.

        Wilson's is a little narrower, but misses the truth too often when that is close to 100%.
        """
        right, wrong = int(hits.sum()), int(len(hits) - hits.sum())
        low = scipy.special.betaincinv(right, wrong + 1, _TAIL) if right else 0.0
        high = scipy.special.betaincinv(right + 1, wrong, 1 - _TAIL) if wrong else 1.0
        return cls(100 * right / len(hits), 100 * float(low), 100 * float(high))

    @classmethod
    def gain(cls, own: np.ndarray, other: np.ndarray) -> "Share":
        """The lead of one model's hits on the same images, with Bonett and Price's interval."""
        wins, losses, count = np.sum(own & ~other), np.sum(other & ~own), len(own)
        up, down = (wins + 1) / (count + 2), (losses + 1) / (count + 2)
        margin = 1.96 * np.sqrt((up + down - (up - down) ** 2) / (count + 2))
        ends = np.clip([up - down - margin, up - down + margin], -1, 1)
        return cls(float(100 * (wins - losses) / count), *(100 * ends).tolist())

    def as_change(self) -> str:
        return f"{self.value:+.1f} points (95% interval {self.low:+.1f} to {self.high:+.1f})"

    def __str__(self) -> str:
        return f"{self.value:.1f}% ({self.low:.1f} to {self.high:.1f})"
