"""Spells paths so that they survive a move of the project, and don't give away its owner."""

import functools
import os
from collections.abc import Iterable
from pathlib import Path


def relative(path: Path, start: Path) -> Path:
    """The way from the folder `start` to `path` that climbs least.

    Links in `path` keep their names unless following them shortens the climb. So a link from a
    project to another disk stays within the project, and moves with it.
    """
    path, origin = path.expanduser().absolute(), os.path.realpath(start)
    spellings = [
        Path(os.path.realpath(folder), path.relative_to(folder))
        for folder in reversed(path.parents)
    ]
    plain = [each for each in spellings if ".." not in each.parts] or [path.resolve()]
    return min((Path(os.path.relpath(each, origin)) for each in plain), key=climb)


def of_files(files: Iterable[Path], start: Path) -> list[Path]:
    """The way to each file. A link to a file keeps its own name."""
    way_to = functools.cache(lambda folder: relative(folder, start))
    return [way_to(file.parent) / file.name for file in files]


def climb(path: Path) -> int:
    """How many folders a relative path goes up."""
    return path.parts.count("..")


def as_typed(path: Path) -> str | None:
    """How to type the path in the working directory; None if that would spell out its whole way."""
    here, home = Path.cwd(), home_folder()
    way = relative(path, here)
    if not _is_above_everything([here, *here.parents][climb(way)], home):
        return as_text(way)
    way = relative(path, home)
    return None if climb(way) or home == home.parent else as_text("~" / way)


def as_text(path: Path | str) -> str:
    """Bytes that are no text are shown as escapes."""
    return os.fsencode(path).decode(errors="backslashreplace")


def home_folder() -> Path:
    return Path(os.path.realpath(os.path.expanduser("~")))


def _is_above_everything(folder: Path, home: Path) -> bool:
    return folder == folder.parent or folder in home.parents
