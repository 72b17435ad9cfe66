"""Lists the files and labels in the folder or table that a flag names."""

import contextlib
import dataclasses
import functools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from remixmatch_tf.console import counted, warn
from remixmatch_tf.data.images import image_files
from remixmatch_tf.data.own import checks, class_folders, label_studio, label_table, table_kinds
from remixmatch_tf.data.own.hints import NO_HINTS, Hints
from remixmatch_tf.data.own.label_table import AUDIT, SKIP, Row
from remixmatch_tf.data.own.table_paths import Finder
from remixmatch_tf.errors import UserError

_LISTED_FILES = 20
_COPY_NUMBER = r" ?\(\d+\)"


@dataclasses.dataclass(frozen=True)
class Listing:
    """What class folders or a table hold. An empty folder is still one of the `class_names`."""

    rows: list[Row]
    """The labelled images that have no role."""
    without_label: list[Path]
    class_names: tuple[str, ...]
    audit: list[Row] = dataclasses.field(default_factory=list)
    """A random sample to score a model on. Some may still wait for their labels."""
    skipped: list[Row] = dataclasses.field(default_factory=list)
    groups: dict[str, str] = dataclasses.field(default_factory=dict)
    """The group of each file that has one, by its real path."""

    @property
    def paths(self) -> list[Path]:
        return [row.path for row in self.rows]

    def set_aside(self) -> set[str]:
        """The real paths of the files that are neither trained on nor suggested."""
        return {os.path.realpath(row.path) for row in (*self.audit, *self.skipped)}

    def for_scoring(self) -> "Listing":
        """With the audit as ordinary rows, which is what they are where nothing is trained."""
        return Listing(
            self.rows + [row for row in self.audit if row.label],
            self.without_label + [row.path for row in self.audit if not row.label],
            self.class_names,
            groups=self.groups,
        )


def read_labeled(path: Path, hints: Hints = NO_HINTS) -> list[Row]:
    """The rows to score a model on, less any rows without a label.

    If a table has an audit, that alone is scored, since its other rows are for training.
    """
    listing = list_labeled(path, hints)
    if listing.audit and not any(row.label for row in listing.audit):
        raise UserError(
            f"The audit in {path} has no labels yet, and its other rows are for training. Label "
            "the audit. If you did that in its page, give the table that the page saved."
        )
    if listing.rows and listing.audit:
        warn(f"Scoring only the audit rows of {path}, since its other rows are for training.")
        listing = Listing([], [], (), listing.audit)
    listing = listing.for_scoring()
    if not listing.rows:
        raise UserError(f"{path} has labels only in rows with the role skip. Label other images.")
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
    return checks.listing(heading, unreadable, _LISTED_FILES) if unreadable else None


def left_out_warning(table: Path, listing: Listing) -> str:
    rows = counted(len(listing.without_label), "image" if table.is_dir() else "row")
    return checks.listing(f"Left out {rows} of {table} with no label:", listing.without_label)


def list_labeled(source: Path, hints: Hints = NO_HINTS, *, roles_suffice: bool = False) -> Listing:
    """With `roles_suffice`, a table may have no label yet, provided that a row has a role."""
    source = source.expanduser()
    if source.is_dir():
        classes = class_folders.read(source, hints, _noting(source))
        rows = [Row(path, name) for name, paths in classes.items() for path in paths]
        names = set(classes) - {""}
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
    once: dict[tuple[str, str, str], Row] = {}
    for row in rows:
        once.setdefault((os.path.realpath(row.path), row.label, row.role), row)
    rows = list(once.values())
    _check_one_role(source, rows)
    ordinary = [row for row in rows if not row.role]
    return Listing(
        [row for row in ordinary if row.label],
        [row.path for row in ordinary if not row.label],
        tuple(sorted(names)),
        [row for row in rows if row.role == AUDIT],
        [row for row in rows if row.role == SKIP],
        groups_of(rows),
    )


def groups_of(rows: Sequence[Row]) -> dict[str, str]:
    return {os.path.realpath(row.path): row.group for row in rows if row.group}


def _check_one_role(table: Path, rows: Sequence[Row]) -> None:
    """An image with a role may be listed again, as a pool's row is, but not with another label."""
    aside = {os.path.realpath(row.path): row for row in reversed(rows) if row.role}
    for row in rows if aside else ():
        first = aside.get(os.path.realpath(row.path), row)
        if first is not row and (row.label or row.role):
            raise UserError(
                f"{table} lists {row.path} twice, once with the role {first.role}. Delete one of "
                "the two rows."
            )


def list_pool(source: Path, hints: Hints = NO_HINTS) -> list[Path]:
    return [row.path for row in pool_rows(source, hints)]


def pool_rows(source: Path, hints: Hints) -> list[Row]:
    source = source.expanduser()
    if source.is_dir() or not source.exists() or image_files.has_image_suffix(source.name):
        return [Row(path, "") for path in image_files.find_images(source)]
    return [row for row in _read_table(source, hints, with_labels=False) if not row.role]


def _read_table(table: Path, hints: Hints, *, with_labels: bool) -> list[Row]:
    table_kinds.check_is_table(table, may_hold_ids=hints.image_root is not None)
    reader, note = label_studio if label_studio.is_export(table) else label_table, _noting(table)
    rows = reader.read(table, hints, with_labels=with_labels, note=note)
    for later in _later_downloads(table):
        note(later)
    if not any(os.path.exists(row.path) for row in rows):
        remedy = Finder(table, hints.image_root).remedy(_as_written(table, hints, rows))
        raise UserError(
            f"None of the files in {table} exists; the first would be {rows[0].path}. {remedy}"
        )
    return rows


def _as_written(table: Path, hints: Hints, rows: Sequence[Row]) -> list[str]:
    start = hints.image_root or table.parent
    paths = (row.path for row in rows)
    return [str(x.relative_to(start) if x.is_relative_to(start) else x) for x in paths]


def _later_downloads(table: Path) -> list[str]:
    """A note, if a browser has since saved the table again under a name such as "x (1).csv"."""
    stem = re.sub(rf"{_COPY_NUMBER}$", "", table.stem)
    numbered = re.compile(re.escape(stem) + _COPY_NUMBER + re.escape(table.suffix))
    copies = [x for x in table.parent.glob("*)*") if numbered.fullmatch(x.name) and x.is_file()]
    newest = max([table, *copies], key=lambda file: file.stat().st_mtime_ns)
    if newest == table:
        return []
    return [f"{newest} is newer than {table.name}. If it has your latest labels, give it instead."]


def _noting(source: Path) -> Callable[[str], None]:
    """One command lists a source several times, but gives each note on it once."""
    version = source.resolve(), source.stat().st_mtime_ns
    return lambda note: _warn_once(note, version)


@functools.cache
def _warn_once(note: str, version: object) -> None:
    warn(note)


def drawn(paths: Sequence[Path], count: int) -> list[Path]:
    """The same random sample every time. A larger one includes a smaller one."""
    return [paths[row] for row in np.sort(np.random.default_rng(0).permutation(len(paths))[:count])]


def distinct(paths: Sequence[Path]) -> dict[str, Path]:
    """Each file's first mention, by its real path."""
    first: dict[str, Path] = {}
    for path in paths:
        first.setdefault(os.path.realpath(path), path)
    return first


def cache_key(part: str, source: Path | None) -> str:
    """A table counts as its folder, so that saving it under a new name costs no decoding."""
    if source is None:
        return part
    source = source.expanduser().resolve()
    return f"{part} {source if source.is_dir() else source.parent}"
