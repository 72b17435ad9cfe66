"""Coverage against error, and the value of --abstain_below to recommend."""

import math
from typing import NamedTuple

import numpy as np

from remixmatch_tf.support.shares import Share

# Only a few are tried, because the best of many would owe its place to luck.
_COVERAGES = (0.9, 0.8, 0.7, 0.6, 0.5)
_LOW_ENOUGH = 5.0  # an error bound, in percent, that is not worth refusing more images for
_WORTH_A_TENTH = 1.0  # points off the bound that justify refusing another tenth of the images
_MOST_DIGITS = 6  # as many as `predict` writes


class Threshold(NamedTuple):
    """What giving no label under some confidence does to a trial's images."""

    confidence: float
    coverage: float
    """The percentage of the images that still get a label."""
    error: Share
    """The share of those labels that are wrong. Its `high` is the error that the report states."""

    @property
    def flag_value(self) -> str:
        return np.format_float_positional(self.confidence, trim="-")


def thresholds(
    confidence: np.ndarray, hits: np.ndarray, groups: np.ndarray | None = None
) -> list[Threshold]:
    """From labelling every image to labelling about half."""
    quantiles = np.quantile(confidence, 1 - np.array(_COVERAGES), method="higher")
    rows: dict[int, Threshold] = {}
    for least in [0.0, *map(_rounded_down, quantiles)]:
        is_kept = confidence >= least
        error = Share.of(~hits[is_kept], None if groups is None else groups[is_kept])
        row = Threshold(least, 100 * float(is_kept.mean()), error)
        rows.setdefault(int(is_kept.sum()), row)
    return list(rows.values())


def recommended(rows: list[Threshold]) -> Threshold:
    """The best bargain between a low bound on the error and a high coverage."""

    def cost(row: Threshold) -> float:
        return max(row.error.high, _LOW_ENOUGH) + _WORTH_A_TENTH * (100 - row.coverage) / 10

    return min(rows, key=cost)


def _rounded_down(confidence: float) -> float:
    """To two digits after its leading nines, so that it can be typed."""
    nines = -math.log10(max(1 - confidence, 1e-12))
    scale = 10 ** min(int(nines) + 2, _MOST_DIGITS)
    return math.floor(confidence * scale) / scale
