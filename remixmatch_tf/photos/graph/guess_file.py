"""guesses.npz: the graph's guesses, kept so that a resumed run learns from the same ones."""

import dataclasses
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from remixmatch_tf.photos.graph.guesses import PoolGuesses
from remixmatch_tf.photos.graph.pool_check import PoolEvidence
from remixmatch_tf.support import files
from remixmatch_tf.support.errors import UserError

FORMAT = 1


def save(guesses: PoolGuesses, path: Path) -> None:
    arrays: dict[str, Any] = vars(guesses) | {"evidence": dataclasses.astuple(guesses.evidence)}
    with files.staged(path) as draft, draft.open("wb") as stream:
        np.savez_compressed(stream, format=FORMAT, **arrays)


def load(path: Path) -> PoolGuesses:
    try:
        with np.load(path, allow_pickle=False) as archive:
            stored = dict(archive)
        if stored.pop("format") <= FORMAT:
            stored["evidence"] = PoolEvidence(*stored["evidence"].tolist())
            stored["teacher_share"] = float(stored["teacher_share"])
            return PoolGuesses(**stored)
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise UserError(
            f"{path} is damaged. Restore it, or delete it to have the pool guessed again."
        ) from error
    raise UserError(f"{path} was written by a later version. Upgrade remixmatch-tf.")
