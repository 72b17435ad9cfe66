"""Links images into a folder for each class. It only ever adds links."""

import collections
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path

from remixmatch_tf.support import files, paths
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
        self._linked = {os.path.realpath(x) for x in root.glob("*/*") if x.is_symlink()}
        self._numbers = collections.defaultdict[Path, itertools.count](lambda: itertools.count(2))

    def add(self, image: Path, class_name: str | None) -> None:
        """Without a class, the image goes among the doubtful ones."""
        if (real := os.path.realpath(image)) in self._linked:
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
        self._linked.add(real)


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
