"""The table of labels that `label` keeps up to date. Its owner may edit it at any time."""

import dataclasses
import json
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from remixmatch_tf.labeling import sheet
from remixmatch_tf.support import files, paths
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables import label_table
from remixmatch_tf.tables.hints import Hints
from remixmatch_tf.tables.label_table import Row, answers_beside

FORMAT = 1

_NUMBER = "answer_number"
_SECONDS_TO_SAVE = 0.2


class AnswerTable:
    """Each answer is numbered, and a hidden file has a second copy of them all.

    A spreadsheet that was opened earlier saves the table without the newest answers. The numbers
    show which those are, so they come back, while the spreadsheet's own edits stand.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.rows: dict[str, Row] = {}
        """By their files' real paths, in the order in which they were first answered."""
        self.classes: list[str] = []
        """In the order of their keys. Some may have no label yet."""
        self._content: bytes | None = None
        self._take_in(self._stored_content())

    def refresh(self) -> bool:
        """Takes in any edit from outside, and says whether there was one."""
        if (content := self._stored_content()) == self._content:
            return False
        time.sleep(_SECONDS_TO_SAVE)
        if content != self._stored_content():  # another program is still writing it
            return self.refresh()
        if content is None:
            self._write(self.rows, self.classes)
        else:
            self._take_in(content)
        return True

    def _take_in(self, content: bytes | None) -> None:
        classes, copies = self._read_copy()
        if content is None and copies:  # its owner has deleted it, to start again
            classes, copies = [], []
        found = (
            label_table.read(self.path, Hints(class_names=frozenset(classes))) if content else []
        )
        rows = _by_file(self.path, found)
        newest, lost = max(map(_number, found), default=0), {}
        for label, role, number, path in copies:
            key = os.path.realpath(path)
            if number > newest and (newest or not is_answered(rows.get(key))):
                lost[key] = _numbered(rows.get(key, Row(path, "")), label, role, number)
        rows |= lost
        before, now = {label for label, *_ in copies}, _classes_of(rows.values())
        classes = [*dict.fromkeys([*(x for x in classes if x in now or x not in before), *now])]
        if lost:
            self._write(rows, classes)
        else:
            self.rows, self.classes, self._content = rows, classes, content

    def change(self, answers: Iterable[Row], classes: Sequence[str]) -> None:
        """Gives these files these labels and roles. When it returns, they are on disk."""
        rows, number = dict(self.rows), max(map(_number, self.rows.values()), default=0) + 1
        for answer in answers:
            key = os.path.realpath(answer.path)
            rows[key] = _numbered(rows.get(key, answer), answer.label, answer.role, number)
        self._write(rows, [*dict.fromkeys([*classes, *_classes_of(rows.values())])])

    def _write(self, rows: dict[str, Row], classes: list[str]) -> None:
        listed = list(rows.values())
        if listed:
            sheet.write(sheet.Sheet([], {}, listed, classes), self.path)
        self.rows, self.classes, self._content = rows, classes, self._stored_content()
        ways = paths.of_files((row.path for row in listed), self.path.parent)
        copies = [[x.label, x.role, _number(x), str(y)] for x, y in zip(listed, ways, strict=True)]
        copy = {"format": FORMAT, "classes": classes, "answers": copies}
        files.write_text(answers_beside(self.path), json.dumps(copy))

    def _stored_content(self) -> bytes | None:
        try:
            return self.path.read_bytes() if self.path.exists() else None
        except OSError as error:
            raise UserError(f"Cannot read {self.path}: {error.strerror}.") from error

    def _read_copy(self) -> tuple[list[str], list[tuple[str, str, int, Path]]]:
        if not (file := answers_beside(self.path)).exists():
            return [], []
        try:
            copy = json.loads(file.read_bytes())
            start = self.path.parent
            return copy["classes"], [(a, b, n, start / way) for a, b, n, way in copy["answers"]]
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise UserError(f"{file} is damaged. It is only a copy, so delete it.") from error


def is_answered(row: Row | None) -> bool:
    return bool(row and (row.label or row.role in (label_table.OTHER, label_table.SKIP)))


def _by_file(table: Path, rows: Iterable[Row]) -> dict[str, Row]:
    found: dict[str, Row] = {}
    for row in rows:
        first = found.setdefault(key := os.path.realpath(row.path), row)
        if not (first.label or first.role):
            found[key] = row
        elif (row.label, row.role) not in (("", ""), (first.label, first.role)):
            raise UserError(f"{table} has two answers for {row.path}. Keep only one.")
    return found


def _classes_of(rows: Iterable[Row]) -> dict[str, None]:
    return dict.fromkeys(row.label for row in rows if row.label)


def _number(row: Row) -> int:
    cell = dict(row.others).get(_NUMBER, "").removesuffix(".0")  # as pandas writes a number
    return int(cell) if cell.isdecimal() else 0


def _numbered(row: Row, label: str, role: str, number: int) -> Row:
    others = tuple((dict(row.others) | {_NUMBER: str(number)}).items())
    return dataclasses.replace(row, label=label, role=role, others=others)
