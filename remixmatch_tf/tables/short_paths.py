"""Paths for a labelling page or a task that is sent on, and how their files are found again.

A short path names no folder above the project or the pool. The table that comes back may be saved
anywhere, so its paths are looked for above the folders that the command knows.
"""

import collections
import os
import re
from collections.abc import Sequence
from pathlib import Path

from remixmatch_tf.support import paths
from remixmatch_tf.support.cells import path_cell, unescaped_path
from remixmatch_tf.tables.hints import Hints

_OWN_HEADER = "\ufeffpath,label".encode()
_CLIMB = re.compile(r"^(\.\./)+")
_MOST_TRIED = 50


def shortened(images: Sequence[Path], table: Path, pool: Path | None) -> list[str]:
    """A cell for each image, from the nearest folder above it that holds the table or the pool."""
    own = Path(os.path.realpath(table.parent))
    starts = {own, *own.parents, paths.home_folder()}
    if pool and paths.climb(way := paths.relative(pool, own)):
        starts.update(Path(os.path.normpath(own / way)).parents)
    elif pool and way == Path() and own not in (Path.cwd(), paths.home_folder()):
        starts.remove(own)  # a name without a folder says too little to be looked for
    files = [Path(os.path.normpath(own / way)) for way in paths.of_files(images, own)]
    chosen = {
        folder: max(filter(folder.is_relative_to, starts), key=lambda start: len(start.parts))
        for folder in {file.parent for file in files}
    }
    # All the paths that begin with one name must have one start.
    tops = {(folder.relative_to(start).parts[:1], start) for folder, start in chosen.items()}
    if len(dict(tops)) < len(tops):
        chosen = dict.fromkeys(chosen, Path(os.path.commonpath([*chosen.values()])))
    return [path_cell(file.relative_to(chosen[file.parent])) for file in files]


def are_in(table: Path) -> bool:
    """Whether the table begins as those of `suggest` and its page do."""
    with table.open("rb") as file:
        return file.read(len(_OWN_HEADER)) == _OWN_HEADER


def found(
    table: Path, cells: Sequence[str], files: Sequence[Path], hints: Hints, *, are_short: bool
) -> list[Path]:
    """The `files` of the cells, with those of any folder that is wholly missing looked for anew.

    In another tool's table that is done only for paths that climb, as from a project that has moved
    away from its images. Its images/1.png may be another file than the pool's images/1.png.
    """
    folders: dict[str, dict[int, Path]] = collections.defaultdict(dict)
    for number, cell in enumerate(cells):
        way = Path(unescaped_path(_CLIMB.sub("", cell)))
        if (are_short or _CLIMB.match(cell)) and way.parts[1:] and not way.is_absolute():
            folders[way.parts[0]][number] = way
    files, starts = list(files), _starts(table, hints)
    for ways in folders.values():
        if any(os.path.exists(files[number]) for number in ways):
            continue
        tried = list(ways.values())[:_MOST_TRIED]
        hits = {start: sum(os.path.exists(start / way) for way in tried) for start in starts}
        if hits[best := max(hits, key=hits.__getitem__)]:
            for number, way in ways.items():
                files[number] = best / way
    return files


def _starts(table: Path, hints: Hints) -> list[Path]:
    """Nearest folders first, so that a copy of a project finds its own images."""
    known = filter(None, [*hints.other_folders.values(), hints.cache_dir, table])
    above = [folder for each in known for folder in Path(os.path.abspath(each)).parents]
    return [*above, Path.cwd(), *Path.cwd().parents, paths.home_folder()]
