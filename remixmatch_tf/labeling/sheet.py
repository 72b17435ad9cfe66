"""What a person is asked to label, and the CSV file that holds it."""

import collections
import csv
import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from remixmatch_tf.support import files, paths
from remixmatch_tf.support.cells import path_cell
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables import short_paths
from remixmatch_tf.tables.label_table import AUDIT, Row
from remixmatch_tf.tables.spelling import gist, label_cells


@dataclasses.dataclass(frozen=True)
class Sheet:
    """The images to ask about, and all that was settled before."""

    questions: list[Row]
    """The picks, and then the audit's images that have no label."""
    guesses: dict[Path, str]
    """A model's class for each pick, if there is a model. An audit's image never has one."""
    settled: list[Row]
    class_names: list[str]
    """In the order of their keys in the page, which is that of their first rows."""
    pool: Path | None = None
    """The folder or table that the picks are from."""

    @classmethod
    def of(
        cls,
        picks: Mapping[Path, str],
        known: Sequence[Row],
        names: Sequence[str],
        model_names: Sequence[str] = (),
        pool: Path | None = None,
    ) -> Self:
        """`picks` has each image's guess or "". `names` are the classes of the labels so far.

        A pick that is also among the `known` rows takes its other cells from there.
        """
        spelled = _respelled(model_names, names)
        earlier = {row.path: row for row in known}
        waiting = [row for row in known if _is_waiting(row)]
        return cls(
            [*(earlier.get(path, Row(path, "")) for path in picks), *waiting],
            {path: spelled.get(guess, guess) for path, guess in picks.items() if guess},
            [row for row in known if not (_is_waiting(row) or row.path in picks)],
            list(dict.fromkeys([*names, *spelled.values()])),
            pool,
        )

    @functools.cached_property
    def label_cells(self) -> dict[str, str]:
        """What to write for each label, so that it reads back."""
        used = [row.label for row in self.settled if row.label]
        return label_cells([*self.class_names, *used]) | {"": ""}

    @property
    def rows(self) -> list[Row]:
        return self.questions + self.settled

    @property
    def images(self) -> list[Path]:
        return [row.path for row in self.rows]

    def short_paths(self, output: Path) -> list[str]:
        """The rows' paths for the files that are sent on."""
        return short_paths.shortened(self.images, output, self.pool)

    @functools.cached_property
    def other_columns(self) -> dict[str, list[str]]:
        """The user's further columns by title, with a cell for each of the `rows`."""
        cells = [dict(row.others) for row in self.rows]
        titles = dict.fromkeys(title for own in cells for title in own)
        columns = {title: [own.get(title, "") for own in cells] for title in titles}
        # Rows from two tables may have had their groups under different titles.
        groups = [row.group for row in self.rows]
        if not any(_holds(column, groups) for column in columns.values()) and any(groups):
            columns["group"] = groups
        return columns


def check_target(output: Path) -> None:
    if os.path.lexists(output):
        raise UserError(
            f"{output} exists, and may hold your labels. Give a new name as --output. If you have "
            "labelled its images, also give those labels as --labeled, or they won't carry over."
        )
    files.check_writable(output, "--output")


def write(sheet: Sheet, output: Path) -> None:
    """With the byte order mark that Excel needs, and paths from the file's own folder."""
    columns = {
        "path": [path_cell(way) for way in paths.of_files(sheet.images, output.parent)],
        "label": [sheet.label_cells[row.label] for row in sheet.rows],
        **({"role": [row.role for row in sheet.rows]} if any(x.role for x in sheet.rows) else {}),
        **sheet.other_columns,
    }
    with files.staged(output) as draft, draft.open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerows([columns, *zip(*columns.values(), strict=True)])


def _holds(column: Sequence[str], groups: Sequence[str]) -> bool:
    return all(cell == group for cell, group in zip(column, groups, strict=True) if group)


def _respelled(model_names: Sequence[str], names: Sequence[str]) -> dict[str, str]:
    """A model's Cat is the labels' cat, unless either side has both as classes."""
    sides = [collections.Counter(map(gist, set(side))) for side in (model_names, names)]
    own = {gist(name): name for name in names}
    return {
        name: own[gist(name)] if all(side[gist(name)] == 1 for side in sides) else name
        for name in model_names
    }


def _is_waiting(row: Row) -> bool:
    return row.role == AUDIT and not row.label
