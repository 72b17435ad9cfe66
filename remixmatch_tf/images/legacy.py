"""Which files a run from before --value_range trained on. It resumes only with the same ones."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from remixmatch_tf.images import file_kinds, file_reader
from remixmatch_tf.images.folder_walk import LEGACY_SUFFIXES
from remixmatch_tf.support.console import counted

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF")


def was_listed(path: Path) -> bool:
    """Whether such a run found this file in a folder, where it went by names alone."""
    return path.name.lower().endswith(LEGACY_SUFFIXES)


def was_skipped(path: Path) -> bool:
    """Whether this is an image that such a run's pool skipped as unreadable."""
    if file_kinds.kind_at(path) not in set(file_kinds.READABLE) - {"JPEG"}:
        return False
    try:
        with file_reader.libraries_quiet(), Image.open(path, formats=_FORMATS):
            return False
    except Exception:  # Pillow raises nearly anything
        return True


def warnings(left_out: Sequence[Path]) -> list[str]:
    if not left_out:
        return []
    return [
        f"Left out {counted(len(left_out), 'image')} that this run's release could not read, such "
        f"as {left_out[0]}. To use them, start a new run with --value_range=auto."
    ]
