"""What a person is asked to label, and the CSV file that holds it."""

import csv
import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from remixmatch_tf import cells, files
from remixmatch_tf.data.own.label_table import AUDIT, Row
from remixmatch_tf.data.own.spelling import gist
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
    def of(cls, picks: Mapping[Path, str], known: Sequence[Row], names: Sequence[str]) -> Self:
        """`picks` has each image's guess or "". Of nearly equal `names`, the first is kept."""
        spelled = {gist(name): name for name in reversed(names)}
        waiting = [row for row in known if _is_waiting(row)]
        return cls(
            [*(Row(path, "") for path in picks), *waiting],
            {path: spelled[gist(guess)] for path, guess in picks.items() if guess},
            [row for row in known if not _is_waiting(row)],
            sorted(spelled.values(), key=str.casefold),
        )

    @property
    def rows(self) -> list[Row]:
        return self.questions + self.settled


def check_target(output: Path) -> None:
    if os.path.lexists(output):
        raise UserError(f"{output} exists, and may hold your labels. Give a new name as --output.")
    files.check_writable(output, "--output")


def write(sheet: Sheet, output: Path) -> None:
    """With the byte order mark that Excel needs, and paths from the file's own folder."""
    width = 3 if any(row.role for row in sheet.rows) else 2
    with files.staged(output) as draft, draft.open("w", encoding="utf-8-sig", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(["path", "label", "role"][:width])
        for row in sheet.rows:
            path = path_cell(relative(row.path, output))
            writer.writerow([path, cells.text_cell(row.label), row.role][:width])


def absolute(path: Path) -> Path:
    """A link to an image keeps its own name."""
    return path.parent.resolve() / path.name


def relative(path: Path, output: Path) -> Path:
    return Path(os.path.relpath(absolute(path), output.resolve().parent))


def path_cell(path: Path) -> str:
    """A cell that is read back as this path, though readers strip spaces and refuse line breaks."""
    cell = re.sub(r"[\r\n]", lambda found: f"\\x{ord(found[0]):02x}", cells.path_cell(path))
    return f"./{cell}" if cell[0].isspace() else cell


def _is_waiting(row: Row) -> bool:
    return row.role == AUDIT and not row.label
