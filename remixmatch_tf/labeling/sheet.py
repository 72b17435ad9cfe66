"""What a person is asked to label, and the CSV file that holds it."""

import collections
import csv
import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from remixmatch_tf import files
from remixmatch_tf.cells import path_cell
from remixmatch_tf.data.own.label_table import AUDIT, Row
from remixmatch_tf.data.own.spelling import gist, label_cells
from remixmatch_tf.errors import UserError


@dataclasses.dataclass(frozen=True)
class Sheet:
    """The images to ask about, and all that was settled before."""

    questions: list[Row]
    """The picks, and then the audit's images that have no label."""
    guesses: dict[Path, str]
    """A model's class for each pick, if there is a model. An audit's image never has one."""
    settled: list[Row]
    class_names: list[str]

    @classmethod
    def of(
        cls,
        picks: Mapping[Path, str],
        known: Sequence[Row],
        names: Sequence[str],
        model_names: Sequence[str] = (),
    ) -> Self:
        """`picks` has each image's guess or "". `names` are the classes of the labels so far."""
        spelled = _respelled(model_names, names)
        waiting = [row for row in known if _is_waiting(row)]
        return cls(
            [*(Row(path, "") for path in picks), *waiting],
            {path: spelled.get(guess, guess) for path, guess in picks.items() if guess},
            [row for row in known if not _is_waiting(row)],
            sorted(dict.fromkeys([*names, *spelled.values()]), key=str.casefold),
        )

    @functools.cached_property
    def label_cells(self) -> dict[str, str]:
        """What to write for each label, so that it reads back."""
        used = [row.label for row in self.settled if row.label]
        return label_cells([*self.class_names, *used]) | {"": ""}

    @property
    def rows(self) -> list[Row]:
        return self.questions + self.settled


def check_target(output: Path) -> None:
    if os.path.lexists(output):
        raise UserError(
            f"{output} exists, and may hold your labels. Give a new name as --output. If you have "
            "labelled its images, also give those labels as --labeled, or they won't carry over."
        )
    files.check_writable(output, "--output")


def write(sheet: Sheet, output: Path) -> None:
    """With the byte order mark that Excel needs, and paths from the file's own folder."""
    width = 3 if any(row.role for row in sheet.rows) else 2
    with files.staged(output) as draft, draft.open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(["path", "label", "role"][:width])
        for row in sheet.rows:
            path = path_cell(relative(row.path, output))
            writer.writerow([path, sheet.label_cells[row.label], row.role][:width])


def absolute(path: Path) -> Path:
    """A link to an image keeps its own name."""
    return path.parent.resolve() / path.name


def relative(path: Path, output: Path) -> Path:
    return Path(os.path.relpath(absolute(path), output.resolve().parent))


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
