"""Splits a table's text into rows of cells: CSV, `path label` lists and JSON lines."""

import contextlib
import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables.spelling import NUMBER
from remixmatch_tf.tables.table_paths import IMAGE_ENDING, IMAGE_NAME, Finder

SAMPLE_LINES = 200
"""A table's form is judged from this many lines."""
NO_TEXT = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")
"""What JSON can spell, but no file name can hold."""
IF_PIXELS = "If it holds the images themselves, save them in class folders or use Data.from_arrays."

_MOST_BYTES = 10**9
_DELIMITERS = ",;\t|"
_JSON_LINES = re.compile(r"\s*\{.*\}\s*\n\s*\{")
_PATH_AND_REST = re.compile(rf'"?(.*?{IMAGE_ENDING})"?(?:\s+"?(.*?)"?)?', re.IGNORECASE)


class Line(NamedTuple):
    """A row of cells, with the number of the line on which it starts."""

    number: int
    cells: list[str]


def text_of(table: Path) -> str:
    try:
        if table.is_file() and table.stat().st_size <= _MOST_BYTES:
            text = table.read_text(encoding="utf-8-sig")
            if "\0" not in text:
                return text
    except OSError as error:
        raise UserError(f"Cannot read {table}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError:
        pass
    raise UserError(
        f"{table} is not a folder, or a CSV file in UTF-8 of up to {_MOST_BYTES / 1e9:.0f} GB. "
        f'Unpack an archive, and save a workbook or another table as "CSV UTF-8". {IF_PIXELS}'
    )


def is_json_lines(table: Path, text: str) -> bool:
    return table.suffix.lower() in (".jsonl", ".ndjson") or bool(_JSON_LINES.match(text))


def parse(table: Path, finder: Finder) -> Iterator[Line]:
    """The rows that are not blank, with their cells unpadded."""
    text = text_of(table)
    # Where two files were joined, the second one's byte order mark starts a line.
    written = [line.removeprefix("\ufeff") + "\n" for line in text.split("\n")]
    if is_json_lines(table, text):
        lines = _json_lines(table, written)
    elif delimiter := _delimiter(written[:SAMPLE_LINES], finder):
        lines = csv_lines(table, written, delimiter)
    else:
        lines = (Line(number, _listed(line)) for number, line in enumerate(written, 1))
    return (line for line in lines if any(line.cells))


def _delimiter(sample: Sequence[str], finder: Finder) -> str | None:
    """The one that best sets the images apart; None for a `path label` list.

    csv.Sniffer goes by the counts of characters, which a title or a decimal comma upsets.
    """

    def evidence(rows: list[list[str]]) -> tuple[bool, int]:
        has_names = any(IMAGE_NAME.search(cell) for row in rows for cell in row)
        return has_names, sum(map(finder.finds_any, rows))

    scores = {}
    for delimiter in _DELIMITERS:
        with contextlib.suppress(csv.Error):
            reader = csv.reader(sample, delimiter=delimiter, skipinitialspace=True)
            rows = [[cell.strip() for cell in cells] for cells in reader]
            scores[delimiter] = evidence(rows), sum(len(row) > 1 for row in rows)
    best = max(scores, key=scores.__getitem__, default=",")
    # Any title or label may have spaces, so only the files that they reveal count for them.
    return None if scores and evidence(list(map(_listed, sample))) > scores[best][0] else best


def csv_lines(table: Path, text: Iterable[str], delimiter: str) -> Iterator[Line]:
    # Strict, or a quote left open would swallow the rows below; but it must allow for padding.
    mark = re.escape(delimiter)
    quoted = re.compile(rf'((?:^|{mark}) *+"(?:[^"]|"")*+") *+(?={mark}|$)')
    unpadded = (quoted.sub(r"\1", line) for line in text)
    reader = csv.reader(unpadded, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            yield Line(number, [cell.strip() for cell in cells])
            number = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{table}, line {number}: {error}. Check that its quotation marks come in pairs."
        ) from error


def _listed(line: str) -> list[str]:
    """The path ends with its extension, if it has one. So it and the label may both have spaces."""
    found = _PATH_AND_REST.fullmatch(line.strip())
    cells = [found[1], found[2] or ""] if found else line.strip().split(maxsplit=1)
    words = cells[1].split() if cells[1:] else []
    return [*cells[:1], *words] if all(map(NUMBER.fullmatch, words)) else cells


def _json_lines(table: Path, text: Iterable[str]) -> Iterator[Line]:
    """The keys make the header."""
    records = {}
    for number, line in enumerate(text, 1):
        try:
            if line.strip():
                records[number] = {key: _cell(value) for key, value in json.loads(line).items()}
        except (ValueError, AttributeError, RecursionError) as error:
            raise UserError(
                f"{table}, line {number} is not a JSON object of text. Write one on each line, "
                'such as {"file_name": "1.jpg", "label": "cat"}.'
            ) from error
    columns = list(dict.fromkeys(key for record in records.values() for key in record))
    yield Line(0, columns)
    for number, record in records.items():
        yield Line(number, [record.get(key, "") for key in columns])


def _cell(value: Any) -> str:
    if isinstance(value, list) and len(value) <= 1:
        value = value[0] if value else None
    cell = "" if value is None else value.strip() if isinstance(value, str) else json.dumps(value)
    if NO_TEXT.search(cell):
        raise ValueError(cell)
    return cell
