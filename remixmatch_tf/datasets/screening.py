"""Decides which of the user's images can tell how a model does on new ones."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import numpy as np

from remixmatch_tf.datasets.arrays import NO_LABEL, Audit, Data, Part
from remixmatch_tf.images import twins
from remixmatch_tf.support.console import counted

_FEWEST_SURVIVORS = 20
_PARTS = ("labeled", "valid", "test")


@dataclasses.dataclass(frozen=True)
class Outlines:
    """As much of some images as it takes to know their twins and groups."""

    thumbnails: np.ndarray
    names: np.ndarray
    """Each image's class; empty if unknown."""
    groups: np.ndarray
    """Each image's cell in a table's column `group`; empty if it has none."""

    @classmethod
    def of(cls, thumbnails: np.ndarray, names: Iterable[str], groups: Iterable[str] = ()) -> Self:
        groups = list(groups) or [""] * len(thumbnails)
        return cls(thumbnails, np.array(list(names), str), np.array(groups, str))


@dataclasses.dataclass(frozen=True)
class Verdicts:
    """What screening found for each image of one part."""

    groups: np.ndarray
    """Twins share a number, and so do the images of a table's group."""
    is_seen: np.ndarray
    """Whether it is held out, and yet in a group with a labelled image."""
    is_repeat: np.ndarray
    """Whether an earlier image of the part is its twin and has its label."""

    @classmethod
    def for_distinct(cls, count: int) -> Self:
        return cls(np.arange(count), np.zeros(count, bool), np.zeros(count, bool))

    @property
    def scored(self) -> np.ndarray:
        """The rows to score. A few survivors of a wide leak are likely to be missed twins."""
        rows = np.flatnonzero(~self.is_seen & ~self.is_repeat)
        is_too_few = self.is_seen.sum() > len(rows) < _FEWEST_SURVIVORS
        return rows[:0] if is_too_few else rows

    def remark(self, noun: str) -> str:
        """Says how many are left out, and why; empty if none is."""
        seen, repeats = int(self.is_seen.sum()), int(np.sum(self.is_repeat & ~self.is_seen))
        causes = [f"{seen:,} with a twin or a group among the labelled images"] if seen else []
        causes += [f"{repeats:,} with a twin among themselves"] if repeats else []
        if not causes:
            return ""
        remark = (
            f"Of {counted(len(self.groups), noun)}, the score leaves out {', and '.join(causes)}."
        )
        return remark if len(self.scored) else f"{remark} Too few remain for a figure."


def screen(labeled: Outlines, *held_out: Outlines) -> list[Verdicts]:
    """The verdicts on the labelled images, and then on each of the held-out parts."""
    parts = [labeled, *held_out]
    small, names, cells = (
        np.concatenate([getattr(part, field) for part in parts])
        for field in ("thumbnails", "names", "groups")
    )
    rows, labels = np.arange(len(names)), np.where(names == "", NO_LABEL, twins.firsts(names))
    first_twins = twins.find_twins(small, labels)
    first_in_group = np.where(cells == "", rows, twins.firsts(cells))
    groups = twins.joined(len(rows), np.hstack([[rows, first_twins], [rows, first_in_group]]))

    sizes = [len(part.names) for part in parts]
    is_seen = (rows >= sizes[0]) & np.isin(groups, groups[: sizes[0]])
    kinds = first_twins * (len(rows) + 1) + labels
    return [
        Verdicts(groups[own], is_seen[own], twins.firsts(kinds[own]) != np.arange(len(own)))
        for own in np.split(rows, np.cumsum(sizes)[:-1])
    ]


@dataclasses.dataclass(frozen=True)
class Screening:
    """A job's images, with the verdicts on them by the name of their part."""

    given: Data
    data: Data
    """With only those held-out images that may be scored."""
    verdicts: Mapping[str, Verdicts]
    labeled: Outlines | None
    """None for a named data set, which is scored on all its images as in the papers."""

    @classmethod
    def of(cls, data: Data) -> Self:
        if data.is_named:
            whole = {name: Verdicts.for_distinct(len(getattr(data, name))) for name in _PARTS}
            return cls(data, data, whole, None)
        parts = _outlines(data)
        # These two make and choose the model, so the others must have no say in their verdicts.
        found = screen(parts["labeled"], parts["valid"])
        is_judged = len(data.test) or data.audit
        found += screen(*parts.values())[2:] if is_judged else [Verdicts.for_distinct(0)]
        verdicts, kept = dict(zip(parts, found, strict=True)), data
        for name, own in verdicts.items():
            if name != "labeled" and len(own.scored) < len(own.groups):
                kept = kept.with_rows(name, own.scored)
        return cls(data, kept, verdicts, parts["labeled"])

    @functools.cached_property
    def fingerprint(self) -> str:
        """That of the data as it was given, so that no verdict makes a run start again."""
        return self.given.fingerprint()

    def remarks(self) -> list[str]:
        nouns = {"test": "test image", "audit": "audit image", "valid": "validation image"}
        found = [self.verdicts[name].remark(nouns[name]) for name in nouns if name in self.verdicts]
        labeled = self.verdicts["labeled"].groups
        if (count := len(np.unique(labeled))) < len(labeled):
            found.append(
                f"The {len(labeled):,} labelled images count as {count:,}, since twins and the "
                "images of one group count once."
            )
        return list(filter(None, found))


def _outlines(data: Data) -> dict[str, Outlines]:
    def outlines(part: Part | Audit, names: Iterable[str], paths: Sequence) -> Outlines:
        groups = [data.groups.get(path, "") for path in paths] if data.groups else ()
        return Outlines.of(twins.thumbnails(part.images), names, groups)

    known, parts = np.array([*data.class_names, ""]), {}  # NO_LABEL takes the last
    for name in _PARTS:
        part = getattr(data, name)
        parts[name] = outlines(part, known[part.labels], data.paths.get(name, ()))
    if data.audit:
        parts["audit"] = outlines(data.audit, data.audit.names, data.audit.paths)
    return parts
