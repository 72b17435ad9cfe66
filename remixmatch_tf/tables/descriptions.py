"""Reads the table of `label,description` that --describe names."""

import re
from collections.abc import Sequence
from pathlib import Path

from remixmatch_tf.support.console import warn
from remixmatch_tf.support.errors import UserError, did_you_mean
from remixmatch_tf.tables import spelling, table_lines
from remixmatch_tf.tables.hints import NO_HINTS
from remixmatch_tf.tables.listing import blaming

_COLUMNS = ("label", "description")


def read_descriptions(table: Path) -> dict[str, str]:
    """Each label's sentence, which is empty if its name is to be read instead."""
    with blaming("describe"):
        lines = [x.removeprefix("\ufeff") + "\n" for x in table_lines.text_of(table).split("\n")]
        headers = (re.search(r'label"? *([,;\t|])|([,;\t|]) *"?label', x, re.I) for x in lines)
        delimiter = next((found[1] or found[2] for found in headers if found), ",")
        rows = [x for x in table_lines.csv_lines(table, lines, delimiter) if any(x.cells)]
        titles = [[cell.casefold() for cell in row.cells] for row in rows]
        header = next((own for own in titles if set(own) >= set(_COLUMNS)), None)
        if header is None:
            raise UserError(
                f"{table} has no header. Write label,description and then a row for each class, "
                "such as NG3,a steel plate with a long scratch."
            )
        rows = [row for row, own in zip(rows, titles, strict=True) if own != header]
        rows = [row for row in rows if len(row.cells) > header.index("label")]
        label, text = map(header.index, _COLUMNS)
        end = None if text == len(header) - 1 else text + 1  # a last cell may have bare commas
        places = [f"line {row.number}" for row in rows]
        labels = spelling.read_labels(table, places, [row.cells[label] for row in rows], NO_HINTS)
        described: dict[str, str] = {}
        for name, row in zip(labels, rows, strict=True):
            sentence = f"{delimiter} ".join(filter(None, row.cells[text:end]))
            if name and described.setdefault(name, sentence) != sentence:
                raise UserError(f"{table}, line {row.number} describes {name!r} again. Keep one.")
        return described


def descriptions_of(table: Path, class_names: Sequence[str]) -> dict[str, str]:
    """The sentences for these classes. A label's case and spacing need not match."""
    by_gist, found = {spelling.gist(name): name for name in class_names}, {}
    for label, sentence in read_descriptions(table).items():
        if not (name := label if label in class_names else by_gist.get(spelling.gist(label))):
            warn(
                f"{table} describes {label!r}, which is no class.{did_you_mean(label, class_names)}"
            )
        elif sentence:
            found[name] = sentence
    return found
