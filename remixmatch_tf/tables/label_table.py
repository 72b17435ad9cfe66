"""Reads a table of image paths and labels, as spreadsheets, `predict` and other tools save it."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from remixmatch_tf.support import receipts
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.files import hidden_beside
from remixmatch_tf.tables import short_paths, spelling, splits, table_lines
from remixmatch_tf.tables.hints import NO_HINTS, Hints, note
from remixmatch_tf.tables.table_lines import IF_PIXELS, SAMPLE_LINES, Line
from remixmatch_tf.tables.table_paths import ID_COLUMNS, IMAGE_NAME, Finder

AUDIT, TEST, VALID, OTHER, SKIP = ROLES = "audit", "test", "valid", "other", "skip"
"""What keeps an image from being a labelled or a pool image.

An audit is a random sample to score a model on. `other` is an example of "none of these".
"""

# Headings as `_heading` spells them.
_PATH_HEADINGS = {"path", "file", "filename", "filepath", "image", "imagepath", "photo"}
_SPLIT_HEADINGS = {"role", "split", "partition", "set", "subset", "dataset", "usage", "phase"}
_LABEL_HEADINGS = {"label", "labels", "class", "classname", "category"}
_CAPTION_HEADINGS = {"caption", "captions", "text", "description", "prompt"}
# What several images may show, the larger groups first. A bare "animal" could be a species.
_GROUP_HEADINGS = [
    *(f"{x}(id|no|number|name)?" for x in ("group", "patient", "subject", "participant", "video")),
    *(
        f"{x}(id|no|number)"
        for x in ("person", "animal", "case", "study", "slide", "lesion", "clip")
    ),
]
_INDEX_HEADINGS = {"", "unnamed0"}  # what pandas and R write above their row numbers

_HOT = {"1", "1.0", "true"}
_MARKS = {*_HOT, "0", "0.0", "false", ""}
_LEAST_SHARE_OF_MARKS = 2 / 3  # above this, the other cells are reported as faults


@dataclasses.dataclass(frozen=True)
class Row:
    """An image's path and its label, which is empty if it has none. The file need not exist."""

    path: Path
    label: str
    role: str = ""
    """One of ROLES, or empty."""
    group: str = ""
    """Images that share a group, such as a patient, stay on one side of every split."""
    others: tuple[tuple[str, str], ...] = dataclasses.field(default=(), compare=False)
    """The titles and cells of its table's further columns, which `suggest` hands on."""

    def in_split(self, split: str) -> "Row":
        """The row as a role or a flag's name, such as "unlabeled", says to use it."""
        label = "" if split == "unlabeled" else self.label
        return Row(self.path, label, split if split in ROLES else "", self.group, self.others)


@dataclasses.dataclass(frozen=True, eq=False)
class _Column:
    place: int
    title: str
    cells: dict[int, str]
    """Those that are not empty, by the number of their line."""

    @property
    def heading(self) -> str:
        return _heading(self.title)

    @property
    def sample(self) -> list[str]:
        return list(itertools.islice(self.cells.values(), SAMPLE_LINES))

    @property
    def repeats(self) -> bool:
        """Whether its values recur as classes do, unlike ids, captions and measurements."""
        return 2 * len(set(self.cells.values())) <= len(self.cells)


def read(table: Path, hints: Hints = NO_HINTS, *, with_labels: bool = True) -> list[Row]:
    """The rows in the file's order. Without `with_labels`, no label is read or checked.

    If `predict` wrote the table, it will not replace it from now on.
    """
    finder = Finder(table, hints.image_root)
    files, columns = _parse(table, finder)
    named = _named(columns, "label", _LABEL_HEADINGS)
    roles = _split_columns(table, [x for x in columns if x not in named])
    labeling, cells = [], {}
    if with_labels:
        labeling = named or _unnamed_labels(columns, roles)
        cells = _label_cells(table, labeling, files, hints)
    _check_lines(table, files.cells, cells)
    places = [f"line {number}" for number in files.cells]
    labels = spelling.read_labels(table, places, [cells.get(n, "") for n in files.cells], hints)
    written, are_short = list(files.cells.values()), short_paths.are_in(table)
    paths = short_paths.found(table, written, finder.locate(written), hints, are_short=are_short)
    receipts.cancel(table)

    used = [*named, *(labeling if with_labels else roles)]
    further = [x for x in columns if x not in used and x.heading not in ("", "role")]
    groups, rows = _groups(table, further), []
    for number, path, label in zip(files.cells, paths, labels, strict=True):
        said = {column: meant[number] for column, meant in roles.items() if number in meant}
        # A split of "unlabeled" is not handed on, since it would hide a label that is given later.
        others = tuple(
            (x.title, "" if said.get(x) == "unlabeled" else x.cells.get(number, ""))
            for x in further
        )
        row = Row(path, label, "", groups.get(number, ""), others)
        rows.append(row.in_split(next(iter(said.values()), "")))
    return rows


def answers_beside(table: Path) -> Path:
    """The hidden file in which `label` keeps a second copy of its answers."""
    return hidden_beside(table, "answers")


def _parse(table: Path, finder: Finder) -> tuple[_Column, list[_Column]]:
    """The column of paths, and the others."""
    rest = table_lines.parse(table, finder)
    sample = list(itertools.islice(rest, SAMPLE_LINES))
    # Names outweigh ids, since any word may happen to be a file's.
    has_names = any(_names_an_image(line.cells) for line in sample)
    has_file = _names_an_image if has_names else finder.finds_any
    if not any(has_file(line.cells) or _headings(line) & _PATH_HEADINGS for line in sample):
        raise _no_images(table, sample, finder)
    titles, lines = _split_header([*sample, *rest], has_file)
    columns = _columns(table, titles, lines)
    found = _named(columns, "path", _PATH_HEADINGS)
    found = found or [x for x in columns if _names_an_image(x.sample)]
    found = found or _id_columns(columns[:ID_COLUMNS], finder)
    if not any(x.cells for x in found):
        raise _no_images(table, sample, finder)
    files = _only(table, found, "path")
    return files, [x for x in columns if x is not files]


def _no_images(table: Path, sample: Sequence[Line], finder: Finder) -> UserError:
    return UserError(
        f"{table} lists no images, by path or by id. Write the header path,label and then a row "
        "for each image, such as photos/1.jpg,cat. "
        f"{finder.remedy([line.cells for line in sample])} {IF_PIXELS}"
    )


def _names_an_image(cells: Collection[str]) -> bool:
    return any(map(IMAGE_NAME.search, cells))


def _heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.casefold())


def _headings(line: Line) -> set[str]:
    return set(map(_heading, line.cells))


def _split_header(
    lines: list[Line], has_file: Callable[[Collection[str]], bool]
) -> tuple[list[str], list[Line]]:
    """The header's cells, if there is one, and the rows of data. Title rows are dropped."""
    above = list(itertools.takewhile(lambda line: not has_file(line.cells), lines))
    below = lines[len(above) :]
    values = {cell for line in below for cell in line.cells if cell}
    width = max((len(line.cells) for line in below), default=0)
    # A row that shares a value with those below is no title, but data with a mistyped path.
    mistyped = [line for line in above if values.intersection(line.cells)]
    full = [
        x for x in above if x not in mistyped and len(x.cells) == width > 1 and all(x.cells[1:])
    ]
    candidates = [
        *(x for x in lines[:SAMPLE_LINES] if _names_both_columns(x)),
        *(x for x in reversed(above) if _headings(x) & (_PATH_HEADINGS | _LABEL_HEADINGS)),
        # The id of a missing file looks like a title, so above ids the first such row is taken.
        *(reversed(full) if has_file is _names_an_image else full),
    ]
    if not candidates:
        return [], mistyped + below
    # Sorting a sheet can put rows above its header, and joining files repeats the header.
    header, headings = candidates[0], _headings(candidates[0])
    higher = [x for x in lines if x.number < header.number and sum(map(bool, x.cells)) > 1]
    lower = [x for x in lines if x.number > header.number and _headings(x) != headings]
    return header.cells, [x for x in higher if _names_an_image(x.cells)] + lower


def _names_both_columns(line: Line) -> bool:
    return bool(_headings(line) & _PATH_HEADINGS and _headings(line) & _LABEL_HEADINGS)


def _columns(table: Path, titles: Sequence[str], lines: Sequence[Line]) -> list[_Column]:
    width = len(titles) or max(len(line.cells) for line in lines)
    columns = [_Column(i + 1, titles[i] if titles else "", {}) for i in range(width)]
    for number, cells in lines:
        if extra := next(filter(None, cells[width:]), None):
            raise UserError(
                f"{table}, line {number}: {extra!r} lies beyond the header's last column. Give "
                "that column a name, or put quotation marks around a value with the separator."
            )
        for column, cell in zip(columns, cells, strict=False):
            if cell:
                column.cells[number] = cell
    # pandas writes an index of file names under no heading too, and that is no row's number.
    is_numbered = len(titles) > 2 and columns[0].heading in _INDEX_HEADINGS
    return columns[1:] if is_numbered and not _names_an_image(columns[0].sample) else columns


def _named(columns: Sequence[_Column], name: str, synonyms: set[str]) -> list[_Column]:
    exact = [x for x in columns if x.heading == name]
    return exact or [x for x in columns if x.heading in synonyms]


def _id_columns(columns: Sequence[_Column], finder: Finder) -> list[_Column]:
    """If ids are numbers, a label may match a file too. But labels repeat."""
    labels = _named(columns, "label", _LABEL_HEADINGS)
    found = [x for x in columns if x not in labels and any(finder.finds_any([y]) for y in x.sample)]
    return [x for x in found if not x.repeats] or [x for x in found if x.heading.endswith("id")]


def _only(table: Path, columns: Sequence[_Column], role: str) -> _Column:
    if len(columns) > 1:
        number = max((min(x.cells) for x in columns if x.cells), default=1)
        choices = " or ".join(
            f"{x.cells.get(number, '')!r} (column {x.place})" for x in columns[:4]
        )
        raise UserError(
            f"{table}, line {number}: the {role} could be {choices}. "
            f"In a header row, name exactly one column {role}."
        )
    return columns[0]


def _groups(table: Path, columns: Sequence[_Column]) -> dict[int, str]:
    found = [x for pattern in _GROUP_HEADINGS for x in columns if re.fullmatch(pattern, x.heading)]
    if found and found[0].heading != "group":
        note(table, f"In {table}, images with the same {found[0].title} count as one group.")
    return _values(found[0]) if found else {}


def _values(column: _Column) -> dict[int, str]:
    return {number: x for number, x in column.cells.items() if x not in spelling.PLACEHOLDERS}


def _split_columns(table: Path, columns: Sequence[_Column]) -> dict[_Column, dict[int, str]]:
    """The columns that say how to use the rows, role first, with the split of each line."""
    found = {}
    for column in sorted(columns, key=lambda column: column.heading != "role"):
        heading, cells = column.heading, _values(column)
        texts = set(cells.values())
        asked = splits.flag_of(heading[2:]) if heading[:2] == "is" else ""  # as in is_valid
        if asked:
            other = TEST if asked == "labeled" else "labeled"
            known = dict.fromkeys([*_MARKS, "no"], other) | dict.fromkeys([*_HOT, "yes"], asked)
            meant = {x: known.get(x.lower(), "") for x in texts}
        else:
            roles = set(ROLES) - {"" if heading == "role" else OTHER}  # elsewhere a common word
            meant = {x: x.lower() if x.lower() in roles else splits.flag_of(x) for x in texts}
        # Headings such as set have other meanings too, and a column of splits may have any heading.
        is_named = heading in _SPLIT_HEADINGS and any(meant.values())
        is_named = is_named or bool(asked) or heading in ("split", "partition")
        if cells and all(meant.values()) and (is_named or "labeled" in meant.values()):
            found[column] = {n: meant[x] for n, x in cells.items() if meant[x] != "labeled"}
        elif cells and is_named:
            number = next(n for n, x in cells.items() if not meant[x])
            raise UserError(
                f"{table}, line {number}: {cells[number]!r} does not say how to use the image. "
                f"Write {'0 or 1' if asked else 'train, valid or test'}, or rename the column."
            )
    return found


def _unnamed_labels(columns: Sequence[_Column], roles: Collection[_Column]) -> list[_Column]:
    """The columns that may hold the labels, if no heading says so."""
    filled = [x for x in columns if x.cells and x not in roles]
    ungrouped = [x for x in filled if not re.fullmatch("group|patient(id)?|subjectid", x.heading)]
    return ungrouped or ([] if roles else filled)


def _label_cells(
    table: Path, columns: Sequence[_Column], files: _Column, hints: Hints
) -> dict[int, str]:
    """The label of each line that has one."""
    if not columns:
        return {}
    if columns[0].heading in _LABEL_HEADINGS:
        return _only(table, columns, "label").cells
    if len(columns) > 1 and all(x.heading for x in columns):
        cells = [x.cells.get(number, "").casefold() for x in columns for number in files.cells]
        if sum(cell in _MARKS for cell in cells) >= _LEAST_SHARE_OF_MARKS * len(cells):
            return _marked_titles(table, columns)
    column = _only(table, columns, "label")
    number, first = next(iter(column.cells.items()))
    texts = [x for x in column.cells.values() if not hints.vouches_for(x)]
    are_captions = len(set(texts)) > 1 and not column.repeats
    are_captions = are_captions and (
        column.heading in _CAPTION_HEADINGS or spelling.are_sentences(texts)
    )
    # Classes may be numbered. But a confidence has fractions, and a row's number never repeats.
    are_whole = all(map(str.isdecimal, filter(spelling.NUMBER.fullmatch, column.cells.values())))
    are_amounts = spelling.NUMBER.fullmatch(first) and not (are_whole and column.repeats)
    if are_captions or (are_amounts and files.heading in _PATH_HEADINGS):
        raise UserError(
            f"{table}, line {number}: {first[:80]!r} may not be a label, since no column is named "
            f"label and this one looks like {'captions' if are_captions else 'amounts'}. Name the "
            "column of classes label, or give the table as --unlabeled."
        )
    return column.cells


def _marked_titles(table: Path, columns: Sequence[_Column]) -> dict[int, str]:
    """Reads one-hot columns."""
    titles: dict[int, str] = {}
    for column in columns:
        for number, cell in column.cells.items():
            if cell.casefold() not in _MARKS:
                raise UserError(
                    f"{table}, line {number}: the columns seem to mark classes with 0 and 1, but "
                    f"{column.title!r} has {cell[:80]!r}. Correct the cell, delete that column, or "
                    "name the one column of classes label."
                )
            if cell.casefold() in _HOT and titles.setdefault(number, column.title) != column.title:
                raise UserError(
                    f"{table}, line {number} marks both {titles[number]!r} and {column.title!r}, "
                    "but an image has one label. Keep one mark in each row, or name the one "
                    "column of classes label."
                )
    return titles


def _check_lines(table: Path, paths: dict[int, str], labels: dict[int, str]) -> None:
    for number, cell in [*paths.items(), *labels.items()]:
        if number not in paths:
            raise UserError(
                f"{table}, line {number}: the label {cell!r} has no path. Add the path or delete "
                "the row."
            )
        if "\n" in cell:
            raise UserError(
                f"{table}, line {number}: {cell[:80]!r} runs over several lines. Remove the line "
                "break or the quotes."
            )
