"""Names a file that is no table of images, from its first bytes alone."""

import os
import re
from pathlib import Path

from remixmatch_tf.data.images import file_kinds
from remixmatch_tf.data.own.table_paths import IMAGE_ENDING
from remixmatch_tf.errors import UserError

MOST_BYTES = 10**9

_HEAD_BYTES = 2**22  # a header that names each pixel of a photo takes half of this

_UNPACK = "Unpack it, and give the folder or table that it holds."
_SAVE_AS_CSV = 'Save its table of paths and labels as "CSV UTF-8".'
_WRITE_IMAGES = (
    "Save its images as files, in a folder for each class, or load them in Python and use "
    "Data.from_arrays."
)
_EITHER = (
    "If it holds paths, save it as a CSV file. If it holds images, save them in class folders."
)
_LIST_FILES = "Give a folder of images, or a CSV file that lists them."

# A pattern for the file's start, what such a file is, and the remedy. The first match wins.
_KINDS = [
    (rb"PK\x03\x04.{26}[^\0]*\.npy", "a NumPy archive", _WRITE_IMAGES),
    (rb"PK\x03\x04.{26}(\[Content_Types]|_rels/|docProps/|xl/)", "a workbook", _SAVE_AS_CSV),
    (rb"PK\x03\x04.{26}mimetype|\xd0\xcf\x11\xe0", "a workbook", _SAVE_AS_CSV),
    (rb"PK(\x03\x04|\x05\x06|\x07\x08)", "a zip archive", _UNPACK),
    (rb".{257}ustar[\0 ][0 ][0\0]", "a tar archive", _UNPACK),
    (rb"\x1f\x8b|BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd", "a compressed file", _UNPACK),
    (rb"7z\xbc\xaf|Rar!\x1a", "an archive", _UNPACK),
    (rb"PAR1\x15|ARROW1\0|\xff{4}", "a Parquet or Arrow file", _EITHER),
    (rb"SQLite format 3\0", "a database", _SAVE_AS_CSV),
    (rb"\x93NUMPY|\x89HDF|MATLAB \d.\d MAT|\0\0\x08[\x01\x03]", "a file of arrays", _WRITE_IMAGES),
    (rb"\x80[\x02-\x05]", "a Python pickle, which is never opened", _WRITE_IMAGES),
]
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".ods", ".numbers")
_NUMBER_RUN = re.compile(rb"(?<![^\s,;\"\[])(?:-?\d[\d.e+-]{0,30}+[,; \t]++){64}")
_BASE64_RUN = re.compile(rb"(?<![A-Za-z0-9+/])(?:iVBORw0KGgo|/9j/)[A-Za-z0-9+/]{64}")
_IMAGE_WORD = re.compile(rf"{IMAGE_ENDING}\b".encode(), re.IGNORECASE)


def check_is_table(file: Path, may_hold_ids: bool) -> None:
    """With `may_hold_ids`, a row of many numbers and no file name is not taken for pixels."""
    try:
        with file_kinds.open_regular(file) as stream:
            head, size = stream.read(_HEAD_BYTES), os.fstat(stream.fileno()).st_size
    except OSError as error:
        reason = error.strerror or error
        raise UserError(f"Cannot read {file}: {reason}. Check the path.") from error
    if found := _kind(file, head):
        raise UserError(f"{file} is {found[0]}, not a folder or a CSV file. {found[1]}")
    if not may_hold_ids and _holds_pixels(head):
        raise UserError(
            f"{file} is a table of pixels, and names no image files. {_WRITE_IMAGES} If its rows "
            "do have the ids of files, give their folder as --image_root."
        )
    if size > MOST_BYTES:
        raise UserError(
            f"{file} has {size / 1e9:.1f} GB, and a table may have {MOST_BYTES / 1e9:.0f} GB. Keep "
            "only its columns of paths and labels, or give the images as folders."
        )


def _kind(file: Path, head: bytes) -> tuple[str, str] | None:
    if head.startswith(b"PK\x03\x04") and file.suffix.lower() in _WORKBOOK_SUFFIXES:
        return "a workbook", _SAVE_AS_CSV
    if re.search(r"\.tfrec(ords?)?\b", file.name):  # such a file has no mark of its own
        return "a TFRecord file", _WRITE_IMAGES
    for start, kind, remedy in _KINDS:
        if re.match(start, head[: file_kinds.HEAD_BYTES], re.DOTALL):
            return kind, remedy
    kind = file_kinds.kind_of(head[: file_kinds.HEAD_BYTES]) or ""
    # These are told by marks that text can have too.
    is_text = b"\0" not in head and kind not in ("PDF", "Git LFS pointer", "HTML, XML or SVG")
    return (f"a file of the kind {kind}", _LIST_FILES) if kind and not is_text else None


def _holds_pixels(head: bytes) -> bool:
    if _IMAGE_WORD.search(head):
        return False
    # One-hot columns are a long run of numbers too, but only of zeros and ones.
    runs = _NUMBER_RUN.finditer(head)
    return any(re.search(rb"[2-9]", run[0]) for run in runs) or bool(_BASE64_RUN.search(head))
