"""Writes files so that they appear whole or not at all."""

import contextlib
import json
import os
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from remixmatch_tf.support.errors import UserError

TAG = "remixmatch-tf"
"""Part of the name of every hidden helper file, so that none can be mistaken for a user's."""

DAMAGED = (OSError, EOFError, ValueError, KeyError, TypeError, AttributeError, zipfile.BadZipFile)
"""What reading a missing or damaged JSON or .npz file may raise."""


def check_writable(target: Path, flag: str) -> None:
    """Refuses, before any slow work, a place where `staged` would be unable to write."""
    folder = next(filter(os.path.lexists, target.parents), target)
    if not os.path.isdir(folder):
        raise UserError(f"{flag}={target}: {folder} is not a folder. Give another path.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise UserError(f"Cannot write {target}. Give {flag} a folder that you may write to.")


def hidden_beside(target: Path, purpose: str) -> Path:
    """The path of a hidden helper file that belongs to `target`."""
    return target.with_name(f".{target.name}.{TAG}.{purpose}")


@contextlib.contextmanager
def staged(target: Path, draft: Path | None = None) -> Iterator[Path]:
    """Yields a path for a file or folder that replaces `target` if the block succeeds."""
    draft = draft or hidden_beside(target, "partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _restore_previous(target)
        _remove(draft)
        yield draft
        _publish(draft, target)
    except OSError as error:
        raise UserError(
            f"Cannot write {target}: {error.strerror or error}. "
            "Free some space or choose a folder that you may write to."
        ) from error
    finally:
        with contextlib.suppress(OSError):
            _remove(draft)


def write_text(target: Path, text: str) -> None:
    with staged(target) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(target: Path, value: Any) -> None:
    write_text(target, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def discard(target: Path) -> None:
    """Deletes a folder without ever leaving a part of it under its name."""
    aside = hidden_beside(target.with_name("old"), "discarded")
    _remove(aside)
    _remove(target.rename(aside))


def _publish(draft: Path, target: Path) -> None:
    if draft.is_file():
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
    if draft.is_dir() and target.is_dir():
        # A rename cannot replace a folder that has content, so the old one steps aside first.
        previous = hidden_beside(target, "previous")
        _remove(previous)
        try:
            target.rename(previous)
            draft.rename(target)
        finally:
            _restore_previous(target)
        _remove(previous)
    else:
        draft.replace(target)


def _restore_previous(target: Path) -> None:
    """Brings back a folder that stepped aside for a replacement which never arrived."""
    previous = hidden_beside(target, "previous")
    if os.path.isdir(previous) and not os.path.lexists(target):
        previous.rename(target)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
