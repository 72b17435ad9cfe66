"""Lists the files under a folder, and tells the images from the rest."""

import collections
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from remixmatch_tf.images import file_kinds
from remixmatch_tf.support import pictures
from remixmatch_tf.support.errors import UserError

# JPEG XL and JPEG 2000 are listed so that they are reported as unreadable.
_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"),
    *(".heic", ".heif", ".avif", ".ppm", ".pgm", ".jxl", ".jp2"),
    *(".mpo", ".hif", ".pnm", ".pbm"),
)
# These begin as a TIFF or a JPEG does, but what follows is a thumbnail or a sensor's raw values.
_RAW_SUFFIXES = (".dng", ".nef", ".nrw", ".cr2", ".cr3", ".arw", ".pef", ".srw", ".3fr", ".iiq")
_SIDECAR_SUFFIXES = (".thm", ".ovr", ".msk")
# Hidden files, and what systems and network drives add. A class may be called recycle, or #1.
_LITTER = re.compile(
    r"\..*|[#@$~](recycle|(recently-)?snapshot|eaDir|sharebin|tmp|_+thumb).*|__MACOSX|found\.\d{3}|"
    r"recycler|lost\+found|System Volume Information|Network Trash Folder|Thumbs\.db|desktop\.ini|"
    r"Icon\r",
    re.IGNORECASE | re.DOTALL,
)
_NOT_PICTURES = (None, "HTML, XML or SVG")
_MOST_NESTED_LINKS = 16  # the system follows only 32 or 40 in one path


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def is_image(path: Path) -> bool:
    """Whether a file is meant as an image, by its name or else by its content."""
    if has_image_suffix(path.name):
        return True
    is_lookalike = path.name.lower().endswith(_RAW_SUFFIXES + _SIDECAR_SUFFIXES)
    return not is_lookalike and file_kinds.kind_at(path) in file_kinds.READABLE


def images_among(paths: Iterable[Path]) -> Iterator[Path]:
    """The user's images, which leaves out the pictures that this product has drawn."""
    return (path for path in paths if is_image(path) and not pictures.is_stamped(str(path)))


def walk(root: Path, outside: Path | None = None) -> Iterator[Path]:
    """Yields the files at any depth. It follows links, but enters no folder twice, nor `outside`.

    A folder that lies under `root` goes by its own name, even if a link leads to it first.
    """
    top = Path(os.path.realpath(root))
    seen = {Path(os.path.realpath(outside))} - {top} if outside else set()
    pending = [(root, 0)]
    while pending:
        folder, links = pending.pop()
        real = Path(os.path.realpath(folder))
        if real in seen:
            continue
        seen.add(real)
        links += folder.is_symlink()
        if real.is_relative_to(top):
            folder, links = root / real.relative_to(top), 0
        elif links > _MOST_NESTED_LINKS:
            folder, links = real, 0
        folders, files = entries(folder)
        yield from (folder / name for name in files)
        pending += [(folder / name, links) for name in reversed(folders)]


def entries(folder: Path) -> tuple[list[str], list[str]]:
    """The names of the subfolders and of the files, sorted alike on every system."""
    folders: list[str] = []
    files: list[str] = []
    try:
        with os.scandir(folder) as found:
            for entry in found:
                if not _LITTER.fullmatch(entry.name):
                    # Asking the entry about a link that points at itself would raise an error.
                    is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                    (folders if is_folder else files).append(entry.name)
    except OSError as error:
        raise UserError(
            f"Cannot list {folder}: {error.strerror}. Make it readable or move it away."
        ) from error
    return sorted(sorted(folders), key=composed), sorted(sorted(files), key=composed)


def composed(name: str) -> str:
    """The name in one Unicode form: macOS stores é as two characters, other systems as one."""
    return unicodedata.normalize("NFC", name)


def other_kinds(paths: Iterable[Path], pictures_only: bool = False) -> collections.Counter[str]:
    """Counts the files that are not read as images, by a name for their kind."""
    counts: collections.Counter[str] = collections.Counter()
    for path in paths:
        if is_image(path):
            continue
        is_raw = path.name.lower().endswith(_RAW_SUFFIXES)
        kind = "camera raw" if is_raw else file_kinds.kind_at(path)
        if kind not in (*_NOT_PICTURES, *file_kinds.READABLE):
            counts[str(kind)] += 1
        elif not pictures_only:
            suffix = path.suffix.lower() or "without an extension"
            counts[suffix if os.path.exists(path) else "broken link"] += 1
    return counts
