"""Finds more images of the classes that the user asks for."""

import csv
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy.special

from remixmatch_tf.labeling.picks import typical, uncertain
from remixmatch_tf.support.errors import UserError, did_you_mean
from remixmatch_tf.tables.descriptions import read_descriptions
from remixmatch_tf.tables.spelling import gist

_CLOSEST = 3  # close calls for each pick; a rare class has few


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


def named_classes(
    wanted: str | Sequence[str], describe: Path | None, labeled: Sequence[str]
) -> tuple[dict[str, str], list[int]]:
    """Without a model: every class with its description or "", and the numbers of the wanted ones.

    Names that differ from an earlier one only in case or spacing stand for that class.
    """
    asked = [(name, "") for name in listed_names(wanted)]
    asked += read_descriptions(describe).items() if describe else ()
    names, spelled, numbers = dict.fromkeys(labeled, ""), {gist(x): x for x in labeled}, []
    for name, description in asked:
        name = name if name in names else spelled.setdefault(gist(name), name)
        names[name] = description
        numbers.append(list(names).index(name))
    if len(names) < 2:
        raise UserError("Names are compared with each other. Give all classes, or give --model.")
    return names, list(dict.fromkeys(numbers))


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


def doubtful(
    points: np.ndarray, logits: np.ndarray, is_open: np.ndarray, classes: Sequence[int], count: int
) -> list[int]:
    """Images that a model only just takes for the classes, or nearly does.

    Those that it is sure of would teach it nothing. Half are the least sure of those that it does
    take for a class, since the closest calls may all belong to others.
    """
    is_open, picks = is_open.copy(), []
    for place, number in enumerate(classes[:count]):
        rivals = np.delete(logits, number, axis=1).max(1)
        share = len(range(place, count, len(classes)))
        margins = logits[:, number] - rivals
        taken = np.flatnonzero(is_open & (margins > 0))
        own = taken[np.argsort(margins[taken], kind="stable")[: (share + 1) // 2]].tolist()
        is_open[own] = False
        if rest := share - len(own):
            pair = np.stack([logits[:, number], rivals], 1)
            own += uncertain(points, pair, is_open, rest, _CLOSEST)
        is_open[own] = False
        picks += own
    return picks
