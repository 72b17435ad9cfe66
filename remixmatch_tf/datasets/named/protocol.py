"""The flags of the long-tail and open-set protocols, and the class sizes that they ask for."""

import csv
import dataclasses
import hashlib
import io
import math
import numbers
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from remixmatch_tf.datasets.parts import NO_LABEL
from remixmatch_tf.support.errors import UserError, did_you_mean

_LARGEST_SKEW = 10**6
_LISTED_CLASSES = 20
_ROUNDING = 1e-9  # so that 4000 × (1/100) is 40 images, and not 39
_RANGE = re.compile(r"([0-9]{1,6})-([0-9]{1,6})")


@dataclasses.dataclass(frozen=True)
class Protocol:
    """How a run's split departs from its set's own classes. Each field is the flag of its name."""

    label_skew: str = ""
    pool_skew: str = ""
    pool_largest: int = 0
    known_classes: str = ""

    def __bool__(self) -> bool:
        return any(dataclasses.astuple(self))

    def __str__(self) -> str:
        """A short description, in which a hash stands for the list of known classes."""
        names, largest = _entries(self.known_classes), self.pool_largest
        digest = hashlib.sha256(self.known_classes.encode()).hexdigest()[:6]
        parts = [
            self.label_skew and f"labels {_as_ratio(self.label_skew)}",
            self.pool_skew and f"pool {_as_ratio(self.pool_skew)}",
            f"from {largest}" if largest else "",
            f"known {len(names)} #{digest}" if names else "",
        ]
        return " ".join(filter(None, parts))

    @property
    def slug(self) -> str:
        """The description as part of a folder's name."""
        joined = re.sub(r"\b([a-z]+) ", r"\1", str(self).replace(" #", "-"))
        return joined.replace(":", "to").replace(" ", "_")

    def known(self, class_names: Sequence[str]) -> np.ndarray:
        """The numbers of the known classes, in the set's order."""
        if not self.known_classes:
            return np.arange(len(class_names))
        entries = _entries(self.known_classes)
        if len(entries) == 1 and re.fullmatch("[0-9]{1,6}", entries[0]):
            if not 2 <= int(entries[0]) <= len(class_names):
                raise UserError(
                    f"--known_classes={self.known_classes} asks for that many classes. "
                    f"Give a number from 2 to {len(class_names)}, or list the classes."
                )
            return np.arange(int(entries[0]))
        names = {_comparable(name): number for number, name in enumerate(class_names)}
        names = {str(number): number for number in range(len(class_names))} | names
        wanted = [each for entry in entries for each in _expanded(_comparable(entry), names)]
        if stranger := next((name for name in wanted if name not in names), None):
            problem = f"names {stranger!r}, which is no class.{did_you_mean(stranger, class_names)}"
        elif len(known := np.unique([names[name] for name in wanted])) < len(wanted):
            problem = "names a class twice."
        elif len(known) < 2:
            problem = "leaves nothing to tell apart."
        else:
            return known
        listed = [f"{number} {name}" for number, name in enumerate(class_names[:_LISTED_CLASSES])]
        raise UserError(
            f"--known_classes={self.known_classes} {problem} Give two or more names or numbers of: "
            f"{', '.join(listed)}{', …' if class_names[_LISTED_CLASSES:] else '.'}"
        )


PROTOCOL_FLAGS = tuple(field.name for field in dataclasses.fields(Protocol))


def spelled_skew(value: Any) -> str:
    """One spelling for each ratio: 100:1 and 100.0 become 100, and 1:100 and 0.01 become 1/100."""
    if value == "":
        return ""
    ratio = _ratio(str(value))
    if not 1 / _LARGEST_SKEW <= ratio <= _LARGEST_SKEW:
        raise ValueError(
            "give the first class's size over the last one's, such as 100 for a long tail, 1 for "
            "equal classes or 1/100 for a reversed tail."
        )
    return f"{ratio:.7g}" if ratio >= 1 else f"1/{1 / ratio:.7g}"


def spelled_classes(value: Any) -> Any:
    """A program may give a number or a list where the command line has text."""
    if isinstance(value, numbers.Integral):
        return str(value)
    if not isinstance(value, list | tuple | range | np.ndarray):
        return value
    row = io.StringIO()
    csv.writer(row, lineterminator="").writerow(value)
    return row.getvalue()


def renumbered(labels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """With the known classes numbered from 0, and NO_LABEL for the others."""
    numbers = np.where(np.isin(labels, known), np.searchsorted(known, labels), NO_LABEL)
    return numbers.astype(np.int32)


def tail(skew: str, classes: int) -> np.ndarray:
    """Each class's size as a share of the largest one's. They change by a constant factor."""
    ratio = _ratio(skew)
    shares = max(ratio, 1 / ratio) ** -np.linspace(0, 1, classes)
    return shares if ratio >= 1 else shares[::-1]


def counts_from_largest(shares: np.ndarray, largest: float) -> np.ndarray:
    return np.floor(largest * shares + _ROUNDING).astype(np.int64)


def counts_from_total(shares: np.ndarray, total: int) -> np.ndarray:
    """Lets the largest size grow until the classes, each rounded down, hold `total` images.

    So whenever some size gives that total in `counts_from_largest`, the counts are the same.
    """
    counts = counts_from_largest(shares, total / shares.sum())
    while counts.sum() < total:
        counts[np.argmin((counts + 1) / shares)] += 1
    return counts


def largest_within(shares: np.ndarray, available: np.ndarray) -> int:
    """The greatest size of the largest class at which every class has enough images."""
    return math.ceil(np.min((available + 1 - 2 * _ROUNDING) / shares)) - 1


def _ratio(text: str) -> float:
    """NaN if the text is no ratio."""
    try:
        first, last = map(float, re.split("[:/]", text if re.search("[:/]", text) else f"{text}/1"))
        return first / last
    except (ValueError, ZeroDivisionError):
        return math.nan


def _as_ratio(skew: str) -> str:
    return skew.replace("/", ":") if "/" in skew else f"{skew}:1"


def _entries(text: str) -> list[str]:
    """A name that holds a comma is put in double quotes."""
    row = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True), [])
    return [entry.strip() for entry in row if entry.strip()]


def _comparable(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip()


def _expanded(entry: str, names: dict[str, int]) -> list[str]:
    """`2-7` stands for 2,3,4,5,6,7, unless a class has that name."""
    ends = None if entry in names else _RANGE.fullmatch(entry)
    if not ends or int(ends[1]) > int(ends[2]):
        return [entry]
    return [str(number) for number in range(int(ends[1]), int(ends[2]) + 1)]
