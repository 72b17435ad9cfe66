"""Splits a table's text into rows of cells: CSV, `path label` lists and JSON lines."""

import csv
import dataclasses
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables.spelling import NUMBER
from remixmatch_tf.tables.table_kinds import not_text
from remixmatch_tf.tables.table_paths import IMAGE_ENDING

SAMPLE_LINES = 200
"""A table's form is judged from this many lines."""
NO_TEXT = re.compile("[\0\ud800-\udc7f\udd00-\udfff]")
"""What JSON can spell, but no file name can hold."""

_DELIMITERS = ",;\t|"
_SAMPLE_WIDTH = 10_000
_LONGEST_LINE = 2**20
_JSON_LINES = re.compile(r"\s*\{.*\}\s*\n\s*\{")
_PATH_AND_REST = re.compile(rf'"?(.*?{IMAGE_ENDING})"?(?:\s+"?(.*?)"?)?', re.IGNORECASE)


class Evidence(NamedTuple):
    """How much some rows look like a table of images. Earlier fields count for more."""

    has_header: bool
    files: tuple[int, ...]
    split_rows: int


_Judge = Callable[[list[list[str]]], Evidence]


@dataclasses.dataclass(frozen=True)
class Line:
    """A row of cells, with the number of the line on which it starts."""

    number: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def is_json_lines(table: Path, head: str) -> bool:
    is_named_so = table.suffix.lower() in (".jsonl", ".ndjson")
    return bool(_JSON_LINES.match(head)) or (is_named_so and not head.lstrip().startswith("["))


def parse(table: Path, evidence: _Judge) -> Iterator[Line]:
    """The rows that are not blank, with their cells unpadded. A CSV file is read as needed."""
    rest = _text_lines(table)
    sample = list(itertools.islice(rest, SAMPLE_LINES))
    text = itertools.chain(sample, rest)
    if is_json_lines(table, "".join(sample)):
        lines = _json_lines(table, text)
    elif sample and (declared := re.match(r'"?sep=([^\n" ])', sample[0], re.IGNORECASE)):
        sample[0] = ""
        lines = _csv_lines(table, text, declared[1])
    elif delimiter := _delimiter([line[:_SAMPLE_WIDTH] for line in sample], evidence):
        lines = _csv_lines(table, text, delimiter)
    else:
        lines = (Line(number, _listed(line)) for number, line in enumerate(text, 1))
    return (line for line in lines if any(line.cells))


def _text_lines(table: Path) -> Iterator[str]:
    try:
        with table.open(encoding="utf-8-sig") as file:
            for line in iter(lambda: file.readline(_LONGEST_LINE + 1), ""):
                if "\0" in line or len(line) > _LONGEST_LINE:
                    raise not_text(table)
                yield line.removeprefix("\ufeff")  # left where two files were joined
    except UnicodeDecodeError:
        raise not_text(table) from None


def _delimiter(sample: Sequence[str], evidence: _Judge) -> str | None:
    """None for a `path label` list."""
    scores = {each: evidence(_loosely_split(sample, each)) for each in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    # Any title or label may have spaces, so only the files that they reveal count for them.
    return None if evidence(list(map(_listed, sample))).files > scores[best].files else best


def _loosely_split(sample: Sequence[str], delimiter: str) -> list[list[str]]:
    try:
        rows = csv.reader(sample, delimiter=delimiter, skipinitialspace=True)
        return [[cell.strip() for cell in cells] for cells in rows]
    except csv.Error:
        return []


def _csv_lines(table: Path, text: Iterable[str], delimiter: str) -> Iterator[Line]:
    # Strict, or a quote left open would swallow the rows below; but it must allow for padding.
    mark = re.escape(delimiter)
    quoted = re.compile(rf'((?:^|{mark}) *+"(?:[^"]|"")*+") *+(?={mark}|$)')
    unpadded = (quoted.sub(r"\1", line) if '" ' in line else line for line in text)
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
    yield Line(1, columns)
    for number, record in records.items():
        yield Line(number, [record.get(key, "") for key in columns])


def _cell(value: Any) -> str:
    if isinstance(value, list) and len(value) <= 1:
        value = value[0] if value else None
    cell = "" if value is None else value.strip() if isinstance(value, str) else json.dumps(value)
    if NO_TEXT.search(cell):
        raise ValueError(cell)
    return cell
