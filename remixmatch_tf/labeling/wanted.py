"""Finds more images of the classes that the user asks for."""

import csv
import unicodedata
from collections.abc import Sequence

import numpy as np
import scipy.special

from remixmatch_tf.labeling.picks import typical
from remixmatch_tf.support.errors import UserError, did_you_mean


def listed_names(wanted: str | Sequence[str]) -> list[str]:
    """Text is read as a row of a CSV file, so a name with a comma needs quotation marks."""
    given = next(csv.reader([wanted], skipinitialspace=True)) if isinstance(wanted, str) else wanted
    names = (unicodedata.normalize("NFC", str(name)).strip() for name in given)
    return list(dict.fromkeys(filter(None, names)))


def class_numbers(wanted: str | Sequence[str], class_names: Sequence[str]) -> list[int]:
    names = listed_names(wanted)
    for name in names:
        if name not in class_names:
            raise UserError(
                f"--classes: the model has no class {name!r}.{did_you_mean(name, class_names)} "
                "To add a class, label one of its images first."
            )
    return [class_names.index(name) for name in names]


def likely(
    points: np.ndarray, logits: np.ndarray, is_open: np.ndarray, classes: Sequence[int], count: int
) -> list[int]:
    """Varied images that probably belong to the classes, which share the `count` evenly."""
    chances, is_open = scipy.special.log_softmax(logits.astype(float), 1), is_open.copy()
    picks: list[int] = []
    for place, number in enumerate(classes):
        if not (share := len(range(place, count, len(classes)))):
            break
        ranked = np.argsort(-chances[:, number], kind="stable")
        ranked = ranked[is_open[ranked]]
        # A class with few labels loses images to the others, so near misses make up the number.
        shortlist = ranked[: max(np.sum(chances[ranked].argmax(1) == number), share)]
        is_listed = is_open[shortlist]
        own = shortlist[typical(points[shortlist], is_listed, ~is_listed, share)]
        is_open[own] = False
        picks += own.tolist()
    return picks
