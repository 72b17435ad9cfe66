"""Catches labels that are no class, or that are a second spelling of one.

The labelling page's script applies the same rules to a new class, and a test compares the two.
"""

import decimal
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from remixmatch_tf.cells import looks_like_formula
from remixmatch_tf.errors import UserError

NUMBER = re.compile(r"[+-]?[0-9]+([.,][0-9]+)?")
PLACEHOLDERS = {"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", r"\N", "<NA>"}
"""What R, pandas, databases and failed formulas write where they have no value."""
PLACEHOLDERS |= {"#N/A", "#NAME?", "#REF!", "#VALUE!"}


def class_name(cell: str) -> str:
    """The label in a cell, without the apostrophe that `text_cell` puts before a formula."""
    guarded = cell.startswith("'") and looks_like_formula(cell[1:])
    return unicodedata.normalize("NFC", cell[1:] if guarded else cell)


def check_labels(table: Path, places: Sequence[str], labels: Sequence[str]) -> None:
    """`places[i]` says where in the table `labels[i]` stands, as in "line 3"."""
    first_places: dict[str, str] = {}
    for place, label in zip(places, labels, strict=True):
        if label:
            first_places.setdefault(label, place)
    spellings: dict[str | decimal.Decimal, str] = {}
    for label, place in first_places.items():
        # Beside classes that count from 0, -1 is scikit-learn's mark of an unlabelled sample.
        if label in PLACEHOLDERS or (label == "-1" and "0" in first_places):
            raise UserError(
                f"{table}, {place}: {label!r} could be a class or a missing label. "
                "Empty such cells if the images are unlabelled, or else rename the class."
            )
        twin = spellings.setdefault(gist(label), label)
        if twin != label:
            raise UserError(
                f"{table}, {place}: {label!r} is nearly {twin!r} of {first_places[twin]}. "
                "Spell them alike if they are one class, or else rename one."
            )


def gist(label: str) -> str | decimal.Decimal:
    """A key that ignores a label's case, spacing, final full stop and number format."""
    plain = unicodedata.normalize("NFKC", label).casefold()
    plain = "".join(c for c in plain if not c.isspace() and unicodedata.category(c) != "Cf")
    plain = plain.rstrip(".") or plain
    return decimal.Decimal(plain.replace(",", ".")) if NUMBER.fullmatch(plain) else plain
