"""Keeps TensorBoard's curves from doubling back when a run resumes."""

import contextlib
import os
from pathlib import Path

import tensorflow as tf

from remixmatch_tf.support.errors import UserError

_FRAME_BYTES = 16  # a record's length and two checksums


def forget_after(folder: Path, step: int) -> None:
    """Cuts the event files at the first event beyond `step`, or at one that a kill has torn."""
    for path in folder.glob("events.out.tfevents.*"):
        kept = 0
        with contextlib.suppress(tf.errors.DataLossError):
            for record in tf.compat.v1.io.tf_record_iterator(str(path)):
                if tf.compat.v1.Event.FromString(record).step > step:
                    break
                kept += len(record) + _FRAME_BYTES
        try:
            os.truncate(path, kept)
        except OSError as error:
            raise UserError(f"Cannot write {path}: {error.strerror}. Make it writable.") from error


def discard(folder: Path) -> None:
    """A start that saved no weights left curves, which those of the next start would cross."""
    for path in folder.glob("events.out.tfevents.*"):
        path.unlink()
