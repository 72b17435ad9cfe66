"""Reads a CSV of image paths and labels, as spreadsheets and `predict` save it."""

import csv
import dataclasses
import itertools
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from remixmatch_tf import receipts
from remixmatch_tf.data.own import spelling
from remixmatch_tf.errors import UserError

AUDIT, SKIP = "audit", "skip"
"""The values in a column named role that keep an image out of training."""

_DELIMITERS = ",;\t|"
_SAMPLE_LINES = 200
# Headings as `_heading` spells them.
_PATH_HEADINGS = {"path", "file", "filename", "filepath", "image", "imagepath", "photo"}
_LABEL_HEADINGS = {"label", "labels", "class", "classname", "category"}
IMAGE_NAME = re.compile(r"\.(jpe?g?|jfif|png|webp|bmp|tiff?|gif|hei[cf]|avif)$", re.IGNORECASE)
_ESCAPED_BYTE = re.compile(rb"\\x([0-9a-f]{2})")


@dataclasses.dataclass(frozen=True)
class Row:
    """An image's path and its label, which is empty if it has none. The file need not exist."""

    path: Path
    label: str
    role: str = ""
    """AUDIT, SKIP or empty."""


@dataclasses.dataclass(frozen=True)
class _Line:
    """A row of cells, with the number of the line on which it starts."""

    number: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def read(table: Path, *, with_labels: bool = True) -> list[Row]:
    """The rows in the file's order. Without `with_labels`, no label is read or checked.

    If `predict` wrote the table, it will not replace it from now on.
    """
    header, lines = _split_header(_parse(table))
    if lines:
        path_column = _path_column(table, header, lines)
        label_column = _label_column(table, header, lines, path_column) if with_labels else None
        lines = [line for line in lines if line.cell(path_column) or line.cell(label_column)]
    if not lines:
        raise UserError(
            f"{table} lists no images. Write the header path,label and then a row for each "
            "image, such as photos/1.jpg,cat."
        )
    for line in lines:
        _check_line(table, line, header, path_column, label_column)
    labels = [spelling.class_name(line.cell(label_column)) for line in lines]
    spelling.check_labels(table, [f"line {line.number}" for line in lines], labels)
    paths = locate(table, [line.cell(path_column) for line in lines])
    receipts.cancel(table)
    return list(map(Row, paths, labels, _roles(header, lines)))


def records(table: Path) -> list[dict[str, str]]:
    """The rows of a table that starts with its header, as cells by heading."""
    header, *lines = _parse(table)
    return [dict(zip(header.cells, line.cells, strict=False)) for line in lines]


def _roles(header: Sequence[str], lines: Sequence[_Line]) -> list[str]:
    column = header.index("role") if "role" in header else None
    cells = (line.cell(column).casefold() for line in lines)
    return [cell if cell in (AUDIT, SKIP) else "" for cell in cells]


def _parse(table: Path) -> list[_Line]:
    """The rows that are not blank, with their cells unpadded."""
    text = _text_lines(table)
    if text and (declared := re.match(r'"?sep=(.)', text[0], re.IGNORECASE)):
        delimiter, text[0] = declared[1], ""
    else:
        delimiter = max(_DELIMITERS, key=lambda each: _evidence(table, text[:_SAMPLE_LINES], each))
    # Strict, or a quote left open would swallow the rows below; but it must allow for padding.
    padded_quote = re.compile(rf'" +(?={re.escape(delimiter)}|\r?$)')
    unpadded = (padded_quote.sub('"', line) for line in text)
    reader = csv.reader(unpadded, delimiter=delimiter, skipinitialspace=True, strict=True)
    lines, number = [], 1
    try:
        for cells in reader:
            lines.append(_Line(number, [cell.strip() for cell in cells]))
            number = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{table}, line {number}: {error}. Check that its quotation marks come in pairs."
        ) from error
    return [line for line in lines if any(line.cells)]


def _text_lines(table: Path) -> list[str]:
    not_text = f'{table} is not a CSV file in UTF-8. Save the table as "CSV UTF-8".'
    try:
        with table.open(encoding="utf-8-sig") as file:
            text = list(file)
    except UnicodeDecodeError:
        raise UserError(not_text) from None
    except OSError as error:
        raise UserError(f"Cannot read {table}: {error.strerror}. Check the path.") from error
    if any("\0" in line for line in text):
        raise UserError(not_text)
    return text


def _evidence(table: Path, text: Sequence[str], delimiter: str) -> tuple[int, int, int]:
    """Scores a candidate delimiter.

    The score is whether it yields a header, then how many existing files and image names it finds.
    """
    try:
        split = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
        rows = [[cell.strip() for cell in cells] for cells in split]
    except csv.Error:
        return 0, 0, 0
    names = [(cell, len(row)) for row in rows for cell in row if IMAGE_NAME.search(cell)]
    return (
        any(map(_names_both_columns, rows)),
        sum(bool(_existing(table.parent, name)) for name, _ in names),
        sum(min(width, 2) for _, width in names),
    )


def _heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.casefold())


def _names_both_columns(cells: Sequence[str]) -> bool:
    headings = set(map(_heading, cells))
    return bool(headings & _PATH_HEADINGS and headings & _LABEL_HEADINGS)


def _split_header(lines: list[_Line]) -> tuple[list[str], list[_Line]]:
    """The headings, if any is known, and the rows of data. Title rows are dropped."""
    for index, line in enumerate(lines[:_SAMPLE_LINES]):
        if _names_both_columns(line.cells):
            return _under_header(lines, index)
    above = list(itertools.takewhile(lambda x: not any(map(IMAGE_NAME.search, x.cells)), lines))
    for index, line in reversed(list(enumerate(above))):
        if set(map(_heading, line.cells)) & (_PATH_HEADINGS | _LABEL_HEADINGS):
            return _under_header(lines, index)
    # A row that shares a value with those below is no title, but data with a mistyped path.
    below = lines[len(above) :]
    values = {cell for line in below for cell in line.cells if cell}
    return [], [line for line in above if values.intersection(line.cells)] + below


def _under_header(lines: list[_Line], index: int) -> tuple[list[str], list[_Line]]:
    """The headings in line `index`, and all rows of data.

    Sorting a sheet can put rows above its header, and joining files repeats the header.
    """
    header = list(map(_heading, lines[index].cells))
    above = [
        line
        for line in lines[:index]
        if sum(map(bool, line.cells)) > 1 and any(map(IMAGE_NAME.search, line.cells))
    ]
    below = [line for line in lines[index:] if list(map(_heading, line.cells)) != header]
    return header, above + below


def _named_columns(header: Sequence[str], name: str, synonyms: set[str]) -> list[int]:
    accepted = {name} if name in header else synonyms
    return [column for column, heading in enumerate(header) if heading in accepted]


def _path_column(table: Path, header: Sequence[str], lines: Sequence[_Line]) -> int:
    columns = _named_columns(header, "path", _PATH_HEADINGS) or sorted(
        {i for line in lines for i, cell in enumerate(line.cells) if IMAGE_NAME.search(cell)}
    )
    if not columns:
        raise UserError(f"{table} has no column of image files. Add one with the heading path.")
    return _only(table, lines, columns, "path")


def _label_column(
    table: Path, header: Sequence[str], lines: Sequence[_Line], path_column: int
) -> int | None:
    if named := _named_columns(header, "label", _LABEL_HEADINGS):
        return _only(table, lines, named, "label")
    filled = {i for line in lines for i, cell in enumerate(line.cells) if cell} - {path_column}
    if not filled:
        return None
    column = _only(table, lines, sorted(filled), "label")
    first = next(line for line in lines if line.cell(column))
    if header and spelling.NUMBER.fullmatch(
        first.cell(column)
    ):  # such as a confidence or a row number
        raise UserError(
            f"{table}, line {first.number}: {first.cell(column)!r} (column {column + 1}) may not "
            "be a label. In the header row, name the column of classes label."
        )
    return column


def _only(table: Path, lines: Sequence[_Line], columns: Sequence[int], role: str) -> int:
    if len(columns) > 1:
        line = max(lines, key=lambda each: sum(bool(each.cell(i)) for i in columns))
        choices = " or ".join(f"{line.cell(i)!r} (column {i + 1})" for i in columns[:4])
        raise UserError(
            f"{table}, line {line.number}: the {role} could be {choices}. "
            f"In a header row, name exactly one column {role}."
        )
    return columns[0]


def _check_line(
    table: Path, line: _Line, header: Sequence[str], path_column: int, label_column: int | None
) -> None:
    path, label = line.cell(path_column), line.cell(label_column)
    if header and (extra := next(filter(None, line.cells[len(header) :]), None)):
        problem = (
            f"{extra!r} lies beyond the header's last column. Give that column a name, or put "
            "quotation marks around a value that contains the separator."
        )
    elif not path:
        problem = f"the label {label!r} has no path. Add the path or delete the row."
    elif broken := next((cell for cell in (path, label) if "\n" in cell), None):
        problem = f"{broken[:80]!r} runs over several lines. Remove the line break or the quotes."
    else:
        return
    raise UserError(f"{table}, line {line.number}: {problem}")


def _slashed(cell: str) -> str:
    return cell.replace("\\", "/")


def locate(table: Path, cells: Sequence[str]) -> list[Path]:
    """The files that the cells name.

    Relative paths start at the table's folder or else, as `predict`'s do, at the working directory.
    One start serves all rows, so that a missing file cannot be taken for its namesake elsewhere.
    """
    relative = [cell for cell in cells if not os.path.isabs(_slashed(cell))]
    starts = (table.parent, Path())
    start = next((s for s in starts if any(_existing(s, cell) for cell in relative)), table.parent)
    return [_existing(start, cell) or start / _slashed(cell) for cell in cells]


def _existing(start: Path, cell: str) -> Path | None:
    """The file that a cell names, if it exists, whichever Unicode form its accents have."""
    name = _slashed(cell)
    spellings = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name), cell)
    return next(filter(os.path.exists, (start / x for x in (*spellings, _unescaped(cell)))), None)


def _unescaped(cell: str) -> str:
    r"""The name whose bytes a cell gives as \xff, since they are no text or would end a line."""
    return os.fsdecode(_ESCAPED_BYTE.sub(lambda x: bytes([int(x[1], 16)]), os.fsencode(cell)))
