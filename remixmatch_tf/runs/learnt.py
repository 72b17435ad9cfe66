"""stats/learnt.npz: thumbnails of a run's labelled images, with their classes and groups."""

import zipfile
from pathlib import Path

import numpy as np

from remixmatch_tf.datasets.screening import Outlines
from remixmatch_tf.support import files
from remixmatch_tf.support.errors import UserError

FORMAT = 1


def save(outlines: Outlines, path: Path) -> None:
    with files.staged(path) as draft, draft.open("wb") as stream:
        np.savez(stream, format=FORMAT, **vars(outlines))


def load(path: Path) -> Outlines:
    try:
        with np.load(path, allow_pickle=False) as archive:
            if archive["format"] <= FORMAT:
                return Outlines(archive["thumbnails"], archive["names"], archive["groups"])
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise UserError(
            f"{path} is damaged. Run the training command again to have it written anew."
        ) from error
    raise UserError(f"{path} was written by a later version. Upgrade remixmatch-tf.")
