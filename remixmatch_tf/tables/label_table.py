"""Reads a table of image paths and labels, as spreadsheets, `predict` and other tools save it."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from remixmatch_tf.support import receipts
from remixmatch_tf.support.console import counted
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables import short_paths, spelling, splits, table_lines
from remixmatch_tf.tables.hints import NO_HINTS, Hints, note
from remixmatch_tf.tables.table_kinds import IF_PIXELS
from remixmatch_tf.tables.table_lines import SAMPLE_LINES, Evidence, Line
from remixmatch_tf.tables.table_paths import IMAGE_NAME, Finder

AUDIT, TEST, VALID, SKIP = ROLES = "audit", "test", "valid", "skip"
"""What keeps an image out of training. An audit is a random sample to score a model on."""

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

_ID_COLUMNS = 20  # looking for a file for every cell of a wide table would take minutes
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


def read(table: Path, hints: Hints = NO_HINTS, *, with_labels: bool = True) -> list[Row]:
    """The rows in the file's order. Without `with_labels`, no label is read or checked.

    If `predict` wrote the table, it will not replace it from now on.
    """
    finder = Finder(table, hints.image_root)
    titles, lines, path_column = _parse(table, finder)
    header = list(map(_heading, titles))
    roles = _split_columns(table, header, lines, path_column)
    columns = _label_columns(table, header, lines, path_column, roles) if with_labels else []
    lines = [line for line in lines if any(map(line.cell, [path_column, *columns]))]
    if not lines:
        raise _no_images(table)
    if len(columns) > 1:
        cells = [_hot_title(table, line, titles, columns) for line in lines]
    else:
        cells = [line.cell(columns[0]) if columns else "" for line in lines]
    for line, cell in zip(lines, cells, strict=True):
        _check_line(table, line, header, line.cell(path_column), cell)
    if len(columns) == 1 and not set(header) & _LABEL_HEADINGS:
        _check_not_captions(table, cells, Line(0, titles).cell(columns[0]), hints)
    labels = spelling.read_labels(table, [f"line {x.number}" for x in lines], cells, hints)
    written, are_short = [line.cell(path_column) for line in lines], short_paths.are_in(table)
    paths = short_paths.found(table, written, finder.locate(written), hints, are_short=are_short)
    receipts.cancel(table)
    groups = _groups(table, titles, lines, {path_column, *columns})
    used = {path_column, *columns, *_named_columns(header, "label", _LABEL_HEADINGS)}
    used |= set() if with_labels else roles.keys()
    further = [
        i for i, heading in enumerate(header) if i not in used and heading not in ("", "role")
    ]
    rows = []
    for line, path, label, group in zip(lines, paths, labels, groups, strict=True):
        named = (meant[line.cell(i)] for i, meant in roles.items() if line.cell(i) in meant)
        # A split of "unlabeled" is not handed on, since it would hide a label that is given later.
        hiding = {i for i, meant in roles.items() if meant.get(line.cell(i)) == "unlabeled"}
        others = tuple((titles[i], "" if i in hiding else line.cell(i)) for i in further)
        rows.append(Row(path, label, "", group, others).in_split(next(named, "")))
    return rows


def records(table: Path) -> list[dict[str, str]]:
    """The rows of a table that starts with its header, as cells by heading."""
    lines = list(table_lines.parse(table, functools.partial(_evidence, Finder(table).finds)))
    return [dict(zip(lines[0].cells, line.cells, strict=False)) for line in lines[1:]]


def _parse(table: Path, finder: Finder) -> tuple[list[str], list[Line], int]:
    """The header's cells, if it has any; the rows of data; and the column of paths."""
    finds = functools.cache(finder.finds)
    rest = table_lines.parse(table, functools.partial(_evidence, finds))
    sample = list(itertools.islice(rest, SAMPLE_LINES))
    has_names = any(_image_names(line.cells) for line in sample)
    names_in = _image_names if has_names else functools.partial(_ids, finds)
    has_heading = any(set(map(_heading, line.cells)) & _PATH_HEADINGS for line in sample)
    if not has_heading and not any(names_in(line.cells) for line in sample):
        raise _no_path_column(table, sample, finder) if sample[1:] else _no_images(table)
    titles, lines = _split_header([*sample, *rest], names_in)
    if not lines:
        raise _no_images(table)
    header = list(map(_heading, titles))
    columns = _named_columns(header, "path", _PATH_HEADINGS)
    if not columns and has_names:
        columns = sorted({i for line in lines for i in _image_names(line.cells)})
    elif not columns:
        columns = _id_columns(header, lines[:SAMPLE_LINES], finds)
    if not columns:
        raise _no_path_column(table, sample, finder)
    return titles, lines, _only(table, lines, columns, "path")


def _no_images(table: Path) -> UserError:
    return UserError(
        f"{table} lists no images. Write the header path,label and then a row for each image, "
        "such as photos/1.jpg,cat."
    )


def _no_path_column(table: Path, sample: Sequence[Line], finder: Finder) -> UserError:
    rows = counted(len(sample) - 1, "row") + (" or more" if len(sample) == SAMPLE_LINES else "")
    remedy = finder.remedy([cell for line in sample for cell in line.cells[:_ID_COLUMNS]])
    return UserError(
        f"{table} has {rows} below its first, but no column of image files, by path or by id. "
        f"{remedy} {IF_PIXELS}"
    )


def _image_names(cells: Sequence[str]) -> list[int]:
    return [column for column, cell in enumerate(cells) if IMAGE_NAME.search(cell)]


def _ids(finds: Callable[[str], bool], cells: Sequence[str]) -> list[int]:
    return [column for column, cell in enumerate(cells[:_ID_COLUMNS]) if finds(cell)]


def _evidence(finds: Callable[[str], bool], rows: list[list[str]]) -> Evidence:
    names = [(row[i], len(row)) for row in rows for i in _image_names(row)]
    has_names = bool(names)  # which outweighs ids, since any word may happen to be a file's
    names = names or [(row[i], len(row)) for row in rows for i in _ids(finds, row)]
    found, widths = sum(finds(x) for x, _ in names), sum(min(width, 2) for _, width in names)
    return Evidence(
        has_header=any(map(_names_both_columns, rows)),
        files=(has_names, found, widths),
        split_rows=0 if names else sum(len(row) > 1 for row in rows),
    )


def _groups(table: Path, titles: list[str], lines: list[Line], taken: set[int]) -> list[str]:
    free = {_heading(title): i for i, title in enumerate(titles) if i not in taken}
    found = (i for pattern in _GROUP_HEADINGS for x, i in free.items() if re.fullmatch(pattern, x))
    if (column := next(found, None)) is not None and column != free.get("group"):
        note(table, f"In {table}, images with the same {titles[column]} count as one group.")
    return ["" if x.cell(column) in spelling.PLACEHOLDERS else x.cell(column) for x in lines]


def _split_columns(
    table: Path, header: Sequence[str], lines: Sequence[Line], path_column: int
) -> dict[int, dict[str, str]]:
    """The columns that say how to use each row, role first, with the split that each cell means."""
    found, others = {}, {path_column, *_named_columns(header, "label", _LABEL_HEADINGS)}
    headings = dict(enumerate(header or [""] * len(lines[0].cells)))
    for i, heading in sorted(headings.items(), key=lambda column: column[1] != "role"):
        cells = {x.cell(i) for x in lines if i not in others} - {"", *spelling.PLACEHOLDERS}
        asked = splits.flag_of(heading[2:]) if heading[:2] == "is" else ""  # as in is_valid
        if asked:
            other = TEST if asked == "labeled" else "labeled"
            known = dict.fromkeys([*_MARKS, "no"], other) | dict.fromkeys([*_HOT, "yes"], asked)
            meant = {cell: known.get(cell.lower(), "") for cell in cells}
        else:
            meant = {x: x.lower() if x.lower() in ROLES else splits.flag_of(x) for x in cells}
        # Headings such as set have other meanings too, and a column of splits may have any heading.
        is_named = heading in _SPLIT_HEADINGS and any(meant.values())
        is_named = is_named or bool(asked) or heading in ("split", "partition")
        if cells and all(meant.values()) and (is_named or "labeled" in meant.values()):
            found[i] = {cell: split for cell, split in meant.items() if split != "labeled"}
        elif cells and is_named:
            line = next(x for x in lines if meant.get(x.cell(i)) == "")
            raise UserError(
                f"{table}, line {line.number}: {line.cell(i)!r} does not say how to use the image. "
                f"Write {'0 or 1' if asked else 'train, valid or test'}, or rename the column."
            )
    return found


def _heading(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.casefold())


def _names_both_columns(cells: Sequence[str]) -> bool:
    headings = set(map(_heading, cells))
    return bool(headings & _PATH_HEADINGS and headings & _LABEL_HEADINGS)


def _split_header(
    lines: list[Line], names_in: Callable[[Sequence[str]], list[int]]
) -> tuple[list[str], list[Line]]:
    """The header's cells, if there is one, and the rows of data. Title rows are dropped."""
    for index, line in enumerate(lines[:SAMPLE_LINES]):
        if _names_both_columns(line.cells):
            return _under_header(lines, index)
    above = list(itertools.takewhile(lambda line: not names_in(line.cells), lines))
    for index, line in reversed(list(enumerate(above))):
        if set(map(_heading, line.cells)) & (_PATH_HEADINGS | _LABEL_HEADINGS):
            return _under_header(lines, index)
    # A row that shares a value with those below is no title, but data with a mistyped path.
    below = lines[len(above) :]
    values = {cell for line in below for cell in line.cells if cell}
    width = max((len(line.cells) for line in below), default=0)
    titles = [line for line in above if values.isdisjoint(line.cells)]
    full = [line for line in titles if len(line.cells) == width > 1 and all(line.cells[1:])]
    if full and not _image_names(below[0].cells):  # the id of a missing file looks like a title
        return _under_header(lines, above.index(full[0]))
    data = [line for line in above if values.intersection(line.cells)] + below
    return full[-1].cells if full else [], data


def _under_header(lines: list[Line], index: int) -> tuple[list[str], list[Line]]:
    """The cells of line `index`, and all rows of data.

    Sorting a sheet can put rows above its header, and joining files repeats the header.
    """
    titles = lines[index].cells
    header = list(map(_heading, titles))
    above = [x for x in lines[:index] if sum(map(bool, x.cells)) > 1 and _image_names(x.cells)]
    below = [
        line
        for line in lines[index:]
        if len(line.cells) != len(header)
        or any(_heading(cell) != own for cell, own in zip(line.cells, header, strict=True))
    ]
    return titles, above + below


def _named_columns(header: Sequence[str], name: str, synonyms: set[str]) -> list[int]:
    accepted = {name} if name in header else synonyms
    return [column for column, heading in enumerate(header) if heading in accepted]


def _id_columns(
    header: Sequence[str], lines: Sequence[Line], finds: Callable[[str], bool]
) -> list[int]:
    """If ids are numbers, a label or a row's number may match a file too. But labels repeat."""
    others = {*_named_columns(header, "label", _LABEL_HEADINGS), *_index_column(header)}
    columns = sorted({column for line in lines for column in _ids(finds, line.cells)} - others)
    varied = [i for i in columns if 2 * len({line.cell(i) for line in lines}) > len(lines)]
    return varied or [i for i in columns if i < len(header) and header[i].endswith("id")]


def _index_column(header: Sequence[str]) -> set[int]:
    return {0} if len(header) > 2 and header[0] in _INDEX_HEADINGS else set()


def _label_columns(
    table: Path,
    header: Sequence[str],
    lines: Sequence[Line],
    path_column: int,
    roles: Collection[int],
) -> list[int]:
    """None, the one that holds the labels, or else one-hot columns."""
    if named := _named_columns(header, "label", _LABEL_HEADINGS):
        return [_only(table, lines, named, "label")]
    filled = {i for line in lines for i, cell in enumerate(line.cells) if cell}
    filled -= {path_column, *roles}
    groups = {i for i, x in enumerate(header) if re.fullmatch("group|patient(id)?|subjectid", x)}
    columns = sorted(filled - _index_column(header) - groups or (() if roles else filled))
    if not columns:
        return []
    if len(columns) > 1 and columns[-1] < len(header) and all(header[i] for i in columns):
        marks = sum(line.cell(i).casefold() in _MARKS for line in lines for i in columns)
        if marks >= _LEAST_SHARE_OF_MARKS * len(lines) * len(columns):
            return columns
    column = _only(table, lines, columns, "label")
    cells = [line.cell(column) for line in lines if line.cell(column)]
    # Classes may be numbered. But a confidence has fractions, and a row's number never repeats.
    are_whole = all(map(str.isdecimal, filter(spelling.NUMBER.fullmatch, cells)))
    are_codes = are_whole and 2 * len(set(cells)) <= len(cells)
    is_known = bool(set(header) & _PATH_HEADINGS)
    if is_known and spelling.NUMBER.fullmatch(cells[0]) and not are_codes:
        number = next(line.number for line in lines if line.cell(column))
        raise UserError(
            f"{table}, line {number}: {cells[0]!r} (column {column + 1}) may not be a label. In "
            "the header row, name the column of classes label."
        )
    return [column]


def _hot_title(table: Path, line: Line, titles: Sequence[str], columns: Sequence[int]) -> str:
    for column in columns:
        if line.cell(column).casefold() not in _MARKS:
            raise UserError(
                f"{table}, line {line.number}: the columns seem to mark classes with 0 and 1, but "
                f"{titles[column]!r} has {line.cell(column)[:80]!r}. Correct the cell, delete that "
                "column, or name the one column of classes label."
            )
    hot = [titles[column] for column in columns if line.cell(column).casefold() in _HOT]
    if len(hot) > 1:
        raise UserError(
            f"{table}, line {line.number} marks both {hot[0]!r} and {hot[1]!r}, but an image has "
            "one label. Keep one mark in each row, or name the one column of classes label."
        )
    return "".join(hot)


def _check_not_captions(table: Path, cells: Sequence[str], title: str, hints: Hints) -> None:
    texts = [cell for cell in cells if cell and not hints.vouches_for(cell)]
    are_varied = 2 * len(set(texts)) > max(len(texts), 2)
    if are_varied and (_heading(title) in _CAPTION_HEADINGS or spelling.are_sentences(texts)):
        raise UserError(
            f"{table} has no column named label, and cells such as {texts[0][:80]!r} look like "
            "captions: nearly every image would be its own class. Add a column named label, or "
            "give the table as --unlabeled."
        )


def _only(table: Path, lines: Sequence[Line], columns: Sequence[int], role: str) -> int:
    if len(columns) > 1:
        line = max(lines, key=lambda each: sum(bool(each.cell(i)) for i in columns))
        choices = " or ".join(f"{line.cell(i)!r} (column {i + 1})" for i in columns[:4])
        raise UserError(
            f"{table}, line {line.number}: the {role} could be {choices}. "
            f"In a header row, name exactly one column {role}."
        )
    return columns[0]


def _check_line(table: Path, line: Line, header: Sequence[str], path: str, label: str) -> None:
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
