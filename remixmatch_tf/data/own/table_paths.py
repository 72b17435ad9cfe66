"""Finds the files that a table's cells name."""

import collections
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from remixmatch_tf.cells import unescaped_path
from remixmatch_tf.errors import UserError

IMAGE_ENDING = r"\.(?:jpe?g?|jfif|mpo|png|webp|bmp|tiff?|gif|hei[cf]|hif|avif|p[bgnp]m)"
IMAGE_NAME = re.compile(rf"{IMAGE_ENDING}$", re.IGNORECASE)

_MOST_FOLDERS_TRIED = 50
_MOST_CELLS_TRIED = 200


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
        self._ids: dict[Path, dict[str, list[Path]]] = {}

    def finds(self, cell: str) -> bool:
        return bool(cell) and any(self._matches(start, cell) for start in self._starts)

    def locate(self, cells: Sequence[str]) -> list[Path]:
        """The file of each cell, which may not exist.

        One start serves all, so that a missing file cannot be taken for its namesake elsewhere.
        """
        relative = [cell for cell in cells if not os.path.isabs(_slashed(cell))]
        fitting = (x for x in self._starts if any(self._matches(x, cell) for cell in relative))
        start = next(fitting, self._starts[0])
        return [self._only_match(start, cell) for cell in cells]

    def remedy(self, cells: Sequence[str]) -> str:
        """What to do if none of these cells leads to a file. A folder where one does is named."""
        if any(re.match(r"(https?|s3|gs):/", cell) for cell in cells):
            return "Nothing is downloaded: fetch the images, and list their paths."
        tried = [cell for cell in dict.fromkeys(cells) if cell][:_MOST_CELLS_TRIED]
        near = _subfolders(self._starts[0])
        for folder in [*near, *(inner for outer in near for inner in _subfolders(outer)[:2])]:
            if any(self._matches(folder, cell) for cell in tried):
                return f"Its images seem to be in {folder}: give --image_root={folder}."
        if self._image_root:
            return f"Check that its paths or ids start at --image_root={self._image_root}."
        return (
            "If its paths or ids start in another folder than its own, give that as --image_root."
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
        """Whichever Unicode form the accents have, and whichever slash."""
        name = _slashed(cell)
        forms = (unicodedata.normalize(form, name) for form in ("NFC", "NFD"))
        escaped = [unescaped_path(cell)] if "\\x" in cell else []
        for spelling in dict.fromkeys([*escaped, name, *forms, cell]):
            if os.path.exists(path := start / spelling) and not os.path.isdir(path):
                return [path]
        if IMAGE_NAME.search(name):
            return []
        folder, _, stem = name.rpartition("/")
        return self._ids_in(start / folder).get(unicodedata.normalize("NFC", stem), [])

    def _ids_in(self, folder: Path) -> dict[str, list[Path]]:
        if folder not in self._ids:
            self._ids[folder] = collections.defaultdict(list)
            for name in _names_in(folder):
                if ending := IMAGE_NAME.search(name):
                    stem = unicodedata.normalize("NFC", name[: ending.start()])
                    self._ids[folder][stem].append(folder / name)
        return self._ids[folder]


def _slashed(cell: str) -> str:
    return cell.replace("\\", "/")


def _names_in(folder: Path) -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except (OSError, ValueError):  # any cell may be tried as a path
        return []


def _subfolders(folder: Path) -> list[Path]:
    paths = (folder / name for name in _names_in(folder) if not IMAGE_NAME.search(name))
    return list(filter(os.path.isdir, paths))[:_MOST_FOLDERS_TRIED]
