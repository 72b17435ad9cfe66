"""Lists the files and labels in the folder or table that a flag names."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from remixmatch_tf.images import image_files
from remixmatch_tf.support import console
from remixmatch_tf.support.console import counted, warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables import class_folders, label_studio, label_table
from remixmatch_tf.tables.hints import NO_HINTS, Hints, note
from remixmatch_tf.tables.label_table import AUDIT, SKIP, TEST, VALID, Row
from remixmatch_tf.tables.table_paths import Finder

_LISTED_FILES = 20
_COPY_NUMBER = r" ?\(\d+\)"


@dataclasses.dataclass(frozen=True)
class Listing:
    """What class folders or a table hold. An empty folder is still one of the `class_names`."""

    every_row: list[Row]
    class_names: tuple[str, ...] = ()

    def with_role(self, *roles: str) -> list[Row]:
        return [row for row in self.every_row if row.role in roles]

    @property
    def rows(self) -> list[Row]:
        """The labelled images that have no role."""
        return [row for row in self.with_role("") if row.label]

    @property
    def paths(self) -> list[Path]:
        return [row.path for row in self.rows]

    @property
    def without_label(self) -> list[Path]:
        return [row.path for row in self.with_role("") if not row.label]

    @property
    def audit(self) -> list[Row]:
        return self.with_role(AUDIT)

    @property
    def skipped(self) -> list[Row]:
        return self.with_role(SKIP)

    def only(self, *roles: str) -> "Listing":
        """The rows with these roles, as ordinary ones."""
        return Listing([row.in_split("") for row in self.with_role(*roles)])

    def first_role(self, *roles: str) -> str:
        """The first of the roles that has labels, or else any rows; "" if none has."""
        present = [role for role in roles if self.with_role(role)]
        return next(iter([role for role in present if self.only(role).rows] or present), "")


def read_labeled(path: Path, hints: Hints = NO_HINTS) -> list[Row]:
    """The labelled rows to score a model on: those held out from training, if there are any."""
    whole = list_labeled(path, hints)
    listing = whole.only(role := whole.first_role(TEST, AUDIT, VALID))
    if not listing.rows:
        raise UserError(
            f"The {role or 'unskipped'} rows of {path} have no labels yet, and no others may be "
            "scored. Label them. If you did that in a page, give the table that the page saved."
        )
    if role and whole.rows:
        warn(f"Scoring only the {role} rows of {path}, since its other rows are for training.")
    if listing.without_label:
        warn(left_out_warning(path, listing))
    return listing.rows


@contextlib.contextmanager
def blaming(flag: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"--{flag}: {error}") from error
    except OSError as error:
        raise UserError(
            f"--{flag}: Cannot read {error.filename}: {error.strerror}. Check the path."
        ) from error


def skipped_warning(unreadable: Sequence[image_files.Unreadable]) -> str | None:
    heading = f"Skipped {counted(len(unreadable), 'unreadable file')} of the pool:"
    return console.listing(heading, unreadable, _LISTED_FILES) if unreadable else None


def left_out_warning(table: Path, listing: Listing) -> str:
    rows = counted(len(listing.without_label), "image" if table.is_dir() else "row")
    return console.listing(f"Left out {rows} of {table} with no label:", listing.without_label)


def list_labeled(source: Path, hints: Hints = NO_HINTS, *, roles_suffice: bool = False) -> Listing:
    """With `roles_suffice`, a table may have no label yet, provided that a row has a role."""
    source = source.expanduser()
    if source.is_dir():
        rows, names = class_folders.read(source, hints)
    elif source.exists() and not image_files.has_image_suffix(source.name):
        rows = _read_table(source, hints, with_labels=True)
        names = {row.label for row in rows if not row.role} - {""}
        if not any(row.label or (roles_suffice and row.role) for row in rows):
            raise UserError(f"{source} has no labels. Fill in a column named label.")
    else:
        raise UserError(
            f"{source} {'is one image' if source.exists() else 'does not exist'}. "
            "Give a folder with a subfolder for each class, or a CSV file of path and label."
        )
    # A file that is listed twice counts once, unless its labels conflict, which `checks` reports.
    # One with a role may be listed again as a pool's row is, with neither a label nor a role.
    aside = {os.path.realpath(row.path): row for row in reversed(rows) if row.role}
    once: dict[tuple[str, str, str], Row] = {}
    for row in rows:
        first = aside.get(real := os.path.realpath(row.path), row)
        if (row.label, row.role) not in (("", ""), (first.label, first.role)):
            raise UserError(
                f"{source} has {row.path} twice, once with the role {first.role}. Keep only one."
            )
        once.setdefault((real, row.label, row.role), row)
    return Listing(list(once.values()), tuple(sorted(names)))


def list_pool(source: Path, hints: Hints = NO_HINTS) -> list[Path]:
    return [row.path for row in pool_rows(source, hints)]


def pool_rows(source: Path, hints: Hints) -> list[Row]:
    """A table's rows that have no role. One of nothing but test images gives those."""
    source = source.expanduser()
    if source.is_dir() or not source.exists() or image_files.has_image_suffix(source.name):
        paths = image_files.find_images(source)
        unwanted = class_folders.left_out(source, paths)
        return [Row(path, "") for path in paths if path not in unwanted]
    table = Listing(_read_table(source, hints, with_labels=False))
    return table.with_role("") or table.with_role(VALID, TEST)


def _read_table(table: Path, hints: Hints, *, with_labels: bool) -> list[Row]:
    reader = label_studio if label_studio.is_export(table) else label_table
    rows = reader.read(table, hints, with_labels=with_labels)
    # A browser saves a table again under a name such as "x (1).csv".
    stem = re.sub(rf"{_COPY_NUMBER}$", "", table.stem)
    numbered = re.compile(re.escape(stem) + _COPY_NUMBER + re.escape(table.suffix))
    copies = [x for x in table.parent.glob("*)*") if numbered.fullmatch(x.name) and x.is_file()]
    if (newest := max([table, *copies], key=lambda file: file.stat().st_mtime_ns)) != table:
        note(table, f"{newest} is newer than {table.name}. If it has your latest labels, give it.")
    if not any(os.path.exists(row.path) for row in rows):
        start = os.path.join(hints.image_root or table.parent, "")
        written = [[str(row.path).removeprefix(start)] for row in rows]
        remedy = Finder(table, hints.image_root).remedy(written)
        raise UserError(f"None of the files in {table} exists, such as {rows[0].path}. {remedy}")
    return rows


def drawn(paths: Sequence[Path], count: int) -> list[Path]:
    """The same random sample every time. A larger one includes a smaller one."""
    return [paths[row] for row in np.sort(np.random.default_rng(0).permutation(len(paths))[:count])]


def distinct(paths: Sequence[Path]) -> dict[str, Path]:
    """Each file's first mention, by its real path."""
    first: dict[str, Path] = {}
    for path in paths:
        first.setdefault(os.path.realpath(path), path)
    return first


def cache_key(part: str, source: Path) -> str:
    """A table counts as its folder, so that saving it under a new name costs no decoding."""
    source = source.expanduser().resolve()
    return f"{part} {source if source.is_dir() else source.parent}"
