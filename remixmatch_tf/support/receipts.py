"""Remembers which CSV files `predict` wrote, so that it may replace those and no others.

A CSV file has no place for metadata. Its receipt is a hidden file beside it that holds a hash of
its content, and so stops matching as soon as someone corrects a label.
"""

import contextlib
import hashlib
import os
from pathlib import Path

from remixmatch_tf.support import files


def issue(table: Path) -> None:
    files.write_text(_receipt(table), _digest(table))


def matches(table: Path) -> bool:
    """Whether the table is as `predict` wrote it, and no command has since read it as input."""
    receipt = _receipt(table)
    return receipt.is_file() and receipt.read_bytes() == _digest(table).encode()


def cancel(table: Path) -> None:
    """Makes the table the user's own, because a run may now depend on its content.

    The receipt is emptied, not deleted, as it also shows that its folder is not a class.
    """
    receipt = _receipt(Path(os.path.realpath(table)))
    with contextlib.suppress(OSError):  # most tables have none, and the folder may be read-only
        if not receipt.is_symlink():
            os.truncate(receipt, 0)


def _receipt(table: Path) -> Path:
    return files.hidden_beside(table, "receipt")


def _digest(table: Path) -> str:
    with table.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
