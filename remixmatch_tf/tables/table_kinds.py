"""Refuses a file that is no table of text, before it is read."""

import os
from pathlib import Path

from remixmatch_tf.images import file_kinds
from remixmatch_tf.support.errors import UserError

IF_PIXELS = "If it holds the images themselves, save them in class folders or use Data.from_arrays."

_MOST_BYTES = 10**9
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".zst", ".7z", ".rar")


def check_is_table(file: Path) -> None:
    try:
        with file_kinds.open_regular(file) as stream:
            head, size = stream.read(file_kinds.HEAD_BYTES), os.fstat(stream.fileno()).st_size
    except OSError as error:
        reason = error.strerror or error
        raise UserError(f"Cannot read {file}: {reason}. Check the path.") from error
    if file.suffix.lower() in _ARCHIVES:
        raise UserError(f"{file} is an archive. Unpack it, and give the folder or table inside.")
    if b"\0" in head:
        raise not_text(file)
    if size > _MOST_BYTES:
        raise UserError(
            f"{file} has {size / 1e9:.1f} GB, and a table may have {_MOST_BYTES / 1e9:.0f} GB. "
            f"Keep only its columns of paths and labels. {IF_PIXELS}"
        )


def not_text(file: Path) -> UserError:
    return UserError(
        f"{file} is not a folder or a CSV file in UTF-8. If it is a workbook or another table of "
        f'paths, save it as "CSV UTF-8". {IF_PIXELS}'
    )
