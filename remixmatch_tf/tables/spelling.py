"""Turns class names into a table's cells and back, and catches labels that are no class.

The labelling page's script applies the same rules to a new class, and a test compares the two.
"""

import collections
import decimal
import re
import statistics
import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path

from remixmatch_tf.images.folder_walk import composed
from remixmatch_tf.support.cells import looks_like_formula, text_cell
from remixmatch_tf.support.console import counted
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables.hints import Hints, note

NUMBER = re.compile(r"[+-]?[0-9]+([.,][0-9]+)?")
PLACEHOLDERS = {"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", r"\N", "<NA>"}
"""What R, pandas, databases and failed formulas write where they have no value."""
PLACEHOLDERS |= {"#N/A", "#NAME?", "#REF!", "#VALUE!"}
NO_LABEL = re.compile(
    r"\?+|(un|no[nt]?)[ _-]?(labell?ed|annotated)([ _-]?(data|images|pool))?|no[ _-]?labels?",
    re.IGNORECASE,
)
"""What people call the images that have no label."""
JOINED = re.compile(r".[;|].|^\[[^,]*,.*\]$")
"""What marks several labels, whatever the other classes are."""

_SENTENCE_WORDS = 4
_AS_CLASS = "rename the class, or put it between apostrophes"


def label_cells(names: Sequence[str]) -> dict[str, str]:
    """For each class, a cell that reads back as that class.

    A name that would be misread, or refused as doubtful, stands between apostrophes.
    """
    gists = collections.Counter(map(gist, set(names)))
    cells, several = {}, joined(names)
    for name in names:
        cell = text_cell(name)
        is_doubtful = name in PLACEHOLDERS or NO_LABEL.fullmatch(name) or gists[gist(name)] > 1
        is_kept = _name_in(cell.strip()) == name and not re.search(r"[\x00-\x1f]", name)
        if not is_kept or ((is_doubtful or name in several) and cell == name):
            cell = "'" + re.sub(r"[\x00-\x1f\\]", lambda x: f"\\x{ord(x[0]):02x}", name) + "'"
        cells[name] = cell
    return cells


def read_labels(
    table: Path, places: Sequence[str], cells: Sequence[str], hints: Hints
) -> list[str]:
    """The class in each cell, or "". `places[i]` says where `cells[i]` stands, as in "line 3"."""
    counts = collections.Counter(cells)
    names = {cell: _name_in(cell) for cell in counts}
    # One guarded cell settles a name for the whole table, so that new rows need no apostrophes.
    settled = {name for cell, name in names.items() if composed(cell) != name} | hints.class_names
    for cell, name in names.items():
        if NO_LABEL.fullmatch(name) and name not in settled:
            names[cell] = ""
            note(
                table,
                f"In {table}, {name} is taken to mean no label, in {counted(counts[cell], 'row')}. "
                f"If it is a class, {_AS_CLASS}, as in {name!r}.",
            )
    labels = [names[cell] for cell in cells]
    first_places: dict[str, str] = {}
    for place, label in zip(places, labels, strict=True):
        if label:
            first_places.setdefault(label, place)
    _check_labels(table, first_places, settled)
    return labels


def _name_in(cell: str) -> str:
    if len(cell) > 2 and cell[0] == cell[-1] == "'":
        return re.sub(r"\\x([01][0-9a-f]|5c)", lambda x: chr(int(x[1], 16)), cell[1:-1])
    return composed(cell[1:] if cell[:1] == "'" and looks_like_formula(cell[1:]) else cell)


def _check_labels(table: Path, places: dict[str, str], settled: set[str]) -> None:
    spellings = {gist(label): label for label in places if label in settled}
    several = joined(places)
    for label, place in places.items():
        if re.search("[\ud800-\udfff]", label):
            raise UserError(f"{table}, {place}: the label {label!a} is not text. Retype it.")
        if label in settled:
            continue
        # Beside classes that count from 0, -1 is scikit-learn's mark of an unlabelled sample.
        if label in PLACEHOLDERS or (label == "-1" and "0" in places):
            raise UserError(
                f"{table}, {place}: {label!r} could be a class or a missing label. Empty such "
                f"cells if the images are unlabelled. Otherwise {_AS_CLASS} in one cell."
            )
        if label in several:
            raise UserError(
                f"{table}, {place}: {label!r} looks like several labels, but an image has one. "
                f"Keep one in each cell. If it is a single class, {_AS_CLASS} in one cell."
            )
        twin = spellings.setdefault(gist(label), label)
        if twin != label:
            raise UserError(
                f"{table}, {place}: {label!r} is nearly {twin!r} of {places[twin]}. Spell them "
                "alike if they are one class. Otherwise put both between apostrophes."
            )


def joined(names: Collection[str]) -> set[str]:
    """The names that are several labels: marked as a list, or made of other classes' names."""
    found, known = set(filter(JOINED.search, names)), set(names)
    for separator in (r" ?[,/+&] ?| and ", r"\s+"):
        parts = {name: set(re.split(separator, name)) - {""} for name in names}
        # A label may never occur alone. But words recur in the names of single classes too.
        uses = collections.Counter(x for own in parts.values() for x in own if "," in separator)
        labels = known | {part for part, count in uses.items() if count > 1}
        found |= {name for name, own in parts.items() if len(own) > 1 and own <= labels}
    return found


def are_sentences(labels: Sequence[str]) -> bool:
    return statistics.median(len(label.split()) for label in labels) >= _SENTENCE_WORDS


def gist(label: str) -> str | decimal.Decimal:
    """A key that ignores a label's case, spacing, final full stop and number format."""
    plain = unicodedata.normalize("NFKC", label).casefold()
    plain = "".join(c for c in plain if not c.isspace() and unicodedata.category(c) != "Cf")
    plain = plain.rstrip(".") or plain
    return decimal.Decimal(plain.replace(",", ".")) if NUMBER.fullmatch(plain) else plain
