"""Finds the files that a table's cells name."""

import collections
import itertools
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from remixmatch_tf.images import folder_walk
from remixmatch_tf.support.cells import unescaped_path
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables import splits

IMAGE_ENDING = r"\.(?:jpe?g?|jfif|mpo|png|webp|bmp|tiff?|gif|hei[cf]|hif|avif|p[bgnp]m)"
IMAGE_NAME = re.compile(rf"{IMAGE_ENDING}$", re.IGNORECASE)
OWN_FOLDERS = "Put each table into the folder of its images, and leave out --image_root."
ID_COLUMNS = 20  # looking for a file for every cell of a wide table would take minutes

_FROM_ELSEWHERE = re.compile(r"([A-Za-z]:|~|\.\.)?[/\\]")
_MOST_FOLDERS_TRIED = 50
_CELLS_TRIED = 50  # enough to tell where the others start


class Finder:
    """Looks for files from --image_root, the table's folder and the working directory, in turn.

    `predict` writes paths from the last of these. A cell may be an id: a name less its extension.
    """

    def __init__(self, table: Path, image_root: Path | None = None) -> None:
        if image_root and not os.path.isdir(image_root):
            raise UserError(
                f"--image_root={image_root} is not a folder. Give the folder in which the paths "
                f"of {table} start."
            )
        self._table, self._image_root = table, image_root
        self._starts = list(dict.fromkeys([image_root or table.parent, table.parent, Path()]))
        self._names: dict[Path, dict[str, list[Path]]] = {}

    def finds_any(self, cells: Iterable[str]) -> bool:
        tried = filter(None, itertools.islice(cells, ID_COLUMNS))
        return any(self._matches(start, cell) for cell in tried for start in self._starts)

    def locate(self, cells: Sequence[str]) -> list[Path]:
        """The file of each cell, which may not exist.

        One start serves all, so that a missing file cannot be taken for its namesake elsewhere.
        """
        far = [cell for cell in cells if _FROM_ELSEWHERE.match(cell)]
        near = [cell for cell in cells if not _FROM_ELSEWHERE.match(cell)]
        fitting = (x for x in self._starts if any(self._matches(x, cell) for cell in near or far))
        start, moved = next(fitting, self._starts[0]), {}
        if far and not any(self._matches(start, cell) for cell in far):
            moved = dict(zip(far, self.moved(far, self._starts), strict=False))
        if near and start == self._image_root:
            self._check_own_split(start, near)
        return [moved.get(cell) or self._only_match(start, cell) for cell in cells]

    def moved(self, cells: Sequence[str], starts: Sequence[Path]) -> list[Path]:
        """The files of paths from another machine or place; none if they are not found.

        Folders that all the paths begin with may be absent here. As few as possible are dropped.
        """
        # A backslash comes from Windows, unless a file here has it in its name.
        names = (x if os.path.exists(starts[0] / x) else _slashed(x) for x in cells)
        parts = [PurePosixPath(name.lstrip("/")).parts for name in names]
        shared = len(Path(os.path.commonpath([Path(*each[:-1]) for each in parts])).parts)
        tried = parts[:: len(parts) // _CELLS_TRIED + 1]
        hits = {
            (start, cut): sum(bool(self._matches(start, "/".join(x[cut:]))) for x in tried)
            for cut in range(shared + 1)
            for start in starts
        }
        start, cut = max(hits, key=hits.__getitem__)
        return [self._only_match(start, "/".join(x[cut:])) for x in parts if hits[start, cut]]

    def remedy(self, rows: Iterable[Sequence[str]]) -> str:
        """What to do if none of these rows leads to a file. A folder where one does is named."""
        cells = [cell for row in rows for cell in row[:ID_COLUMNS]]
        if any(re.match(r"(https?|s3|gs):/", cell) for cell in cells):
            return "Nothing is downloaded: fetch the images, and list their paths."
        tried = list(dict.fromkeys(filter(None, cells)))[: 4 * _CELLS_TRIED]
        near = _subfolders(self._starts[0])
        for folder in [*near, *(inner for outer in near for inner in _subfolders(outer)[:2])]:
            if any(self._matches(folder, cell) for cell in tried):
                return f"Its images seem to be in {folder}: give --image_root={folder}."
        if self._image_root:
            return f"Check that its paths or ids start at --image_root={self._image_root}."
        return "If its paths or ids start in another folder, give that as --image_root."

    def _check_own_split(self, root: Path, cells: Sequence[str]) -> None:
        """--image_root serves every table, but train/0.png and test/0.png may both exist."""
        own = _split_of(self._table.stem) or _split_of(self._table.parent.name)
        for folder in _subfolders(root.parent) if own and _split_of(root.name) != own else ():
            if _split_of(folder.name) == own and all(self._matches(folder, x) for x in cells):
                raise UserError(
                    f"The images of {self._table} could be those in {root} or their namesakes in "
                    f"{folder}. {OWN_FOLDERS}"
                )

    def _only_match(self, start: Path, cell: str) -> Path:
        first, *others = self._matches(start, cell) or [start / _slashed(cell)]
        if others:
            raise UserError(
                f"In {self._table}, {cell!r} could be {first} or {others[0]}. Add the extension "
                "to the table, or move one of the files away."
            )
        return first

    def _matches(self, start: Path, cell: str) -> list[Path]:
        """Whichever slash it has. Failing an exact match, case and Unicode form don't count."""
        name, escaped = _slashed(cell), [unescaped_path(cell)] if "\\x" in cell else []
        for spelling in dict.fromkeys([*escaped, name, cell]):
            if os.path.exists(path := start / spelling) and not os.path.isdir(path):
                return [path]
        found = [start / PurePosixPath(name).anchor]
        for part in PurePosixPath(name.lstrip("/")).parts:
            found = [path for folder in found for path in self._named(folder, part)]
        return [path for path in found if not os.path.isdir(path)]

    def _named(self, folder: Path, name: str) -> list[Path]:
        """What a name or an id may mean in a folder."""
        if folder not in self._names:
            self._names[folder] = collections.defaultdict(list)
            for own in itertools.chain(*_entries(folder)):
                for key in {own, IMAGE_NAME.sub("", own)}:
                    self._names[folder][folder_walk.composed(key).casefold()].append(folder / own)
        found = self._names[folder].get(folder_walk.composed(name).casefold(), [])
        exact = [x for x in found if name in (x.name, x.stem)]
        return [folder / name] if name == ".." else exact or found


def _split_of(name: str) -> str:
    return splits.FLAGS.get(splits.parse(name)[0], "")


def _slashed(cell: str) -> str:
    return cell.replace("\\", "/")


def _entries(folder: Path) -> tuple[list[str], list[str]]:
    try:
        return folder_walk.entries(folder)
    except (UserError, ValueError):  # any cell may be tried as a path
        return [], []


def _subfolders(folder: Path) -> list[Path]:
    return [folder / name for name in _entries(folder)[0][:_MOST_FOLDERS_TRIED]]
