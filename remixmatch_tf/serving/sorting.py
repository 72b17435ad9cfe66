"""Links images into a folder for each class. It only ever adds links."""

import collections
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path

from remixmatch_tf.support import files, paths
from remixmatch_tf.support.console import counted
from remixmatch_tf.support.errors import UserError

DOUBTFUL = "no_label"
"""Training reads a folder of this name as unlabelled."""

_LONGEST_NAME = 60  # characters of up to four bytes, within a file system's 255


class SortedFolder:
    """An image that has a link here keeps it, since a person may have moved that to correct it."""

    def __init__(self, root: Path, class_names: Sequence[str], sources: Sequence[Path]) -> None:
        for source in sources:
            if root.resolve().is_relative_to(source.resolve()):
                raise UserError(
                    f"--sort_into={root} lies in {source}, whose links would be read as images. "
                    "Give a folder outside it."
                )
        files.check_writable(root / DOUBTFUL, "--sort_into")
        self._root, self._folders = root, _folder_names(class_names)
        self._linked = {os.path.realpath(x): x for x in root.glob("*/*") if x.is_symlink()}
        self.added = collections.Counter[str]()
        """The new links in each folder."""
        self._numbers = collections.defaultdict[Path, itertools.count](lambda: itertools.count(2))

    def add(self, image: Path, class_name: str | None) -> None:
        """Without a class, the image goes among the doubtful ones."""
        if earlier := self._linked.get(real := os.path.realpath(image)):
            if image.stat().st_mtime > earlier.lstat().st_ctime:
                raise UserError(
                    f"{image} has changed since it was linked as {earlier}, which may now be in "
                    "the wrong class. Give a new folder as --sort_into."
                )
            return
        folder = self._root / (DOUBTFUL if class_name is None else self._folders[class_name])
        link = wanted = folder / image.name
        while os.path.lexists(link):
            link = wanted.with_stem(f"{image.stem}-{next(self._numbers[wanted])}")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            link.symlink_to(paths.of_files([image], folder)[0])
        except OSError as error:
            raise UserError(
                f"Cannot make the link {link}: {error.strerror}. Give another --sort_into."
            ) from error
        self._linked[real] = link
        self.added[folder.name] += 1

    def __str__(self) -> str:
        added, doubtful = counted(self.added.total(), "link"), self.added[DOUBTFUL]
        return f"Added {added} to {self._root}, of which {doubtful:,} doubtful in {DOUBTFUL}."


def _folder_names(class_names: Sequence[str]) -> dict[str, str]:
    """They stay inside the root, visible, and apart even where case doesn't count."""
    folders, taken = {}, {DOUBTFUL}
    for name in class_names:
        folder = re.sub(r"^\.|[/\x00-\x1f]", "_", name[:_LONGEST_NAME]) or "_"
        numbered = (f"{folder}-{number}" for number in itertools.count(2))
        folder = next(x for x in itertools.chain([folder], numbered) if x.casefold() not in taken)
        taken.add(folder.casefold())
        folders[name] = folder
    return folders
