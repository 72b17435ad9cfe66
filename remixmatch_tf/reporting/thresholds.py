"""Coverage against error, for some values of --abstain_below."""

from typing import NamedTuple

import numpy as np

from remixmatch_tf.runs.assessment import RECOMMENDED
from remixmatch_tf.support.shares import Share

_LEVELS = (0, 0.5, RECOMMENDED["abstain_below"], 0.9, 0.99)


class Threshold(NamedTuple):
    """What giving no label under some confidence does to a trial's images."""

    confidence: float
    coverage: float
    """The percentage of the images that still get a label."""
    error: Share
    """The share of those labels that are wrong. Its `high` is the error that the report states."""


def thresholds(
    confidence: np.ndarray, hits: np.ndarray, groups: np.ndarray | None = None
) -> list[Threshold]:
    """Those at which some image still gets a label."""
    rows = []
    for least in _LEVELS:
        if (is_kept := confidence >= least).any():
            error = Share.of(~hits[is_kept], None if groups is None else groups[is_kept])
            rows.append(Threshold(least, 100 * float(is_kept.mean()), error))
    return rows


def recommended(rows: list[Threshold]) -> Threshold:
    """The exports' threshold; or none at all, for a model that is never that sure."""
    return next((x for x in rows if x.confidence == RECOMMENDED["abstain_below"]), rows[0])
