"""Remembers which files a command wrote, so that it may replace those and no others.

A file's receipt is a hidden file beside it. It holds a hash of the file's content, and so stops
matching as soon as someone corrects a label or edits a picture.
"""

import contextlib
import hashlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from remixmatch_tf.support import files
from remixmatch_tf.support.errors import UserError


def check_replaceable(target: Path, flag: str, purpose: str) -> None:
    """Refuses an output file that cannot be written, or whose content would be lost.

    `flag` named the file, and `purpose` is a noun for what it will hold, such as "preview".
    """
    files.check_writable(target, flag)
    try:
        status = target.lstat()
        if not stat.S_ISREG(status.st_mode):
            problem = "is a link" if target.is_symlink() else "is not a file"
        elif not status.st_size or _matches(target):
            return
        else:
            problem = (
                f"already exists and is not an unchanged {purpose} that remixmatch may replace"
            )
    except FileNotFoundError:
        return
    except OSError as error:
        problem = f"cannot be checked ({error.strerror})"
    raise UserError(
        f"{flag}={target} {problem}, so it was left alone. Give another name, or move it away."
    )


@contextlib.contextmanager
def writing(target: Path, flag: str, purpose: str) -> Iterator[Path]:
    """Yields a draft, which replaces `target` and gets a receipt when the block ends."""
    with files.staged(target) as draft:
        yield draft
        entry = _digest(draft)
        check_replaceable(target, flag, purpose)  # the user may have saved corrections meanwhile
    files.write_text(_receipt(target), entry)


def cancel(table: Path) -> None:
    """Makes the table the user's own, because a run may now depend on its content.

    The receipt is emptied, not deleted, as it also shows that its folder is not a class.
    """
    receipt = _receipt(Path(os.path.realpath(table)))
    with contextlib.suppress(OSError):  # most tables have none, and the folder may be read-only
        if not receipt.is_symlink():
            os.truncate(receipt, 0)


def _matches(path: Path) -> bool:
    receipt = _receipt(path)
    return receipt.is_file() and receipt.read_bytes() == _digest(path).encode()


def _receipt(path: Path) -> Path:
    return files.hidden_beside(path, "receipt")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
