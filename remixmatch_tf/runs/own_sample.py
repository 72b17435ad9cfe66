"""own_sample.npz: some of a run's images, against which its exports measure familiarity.

It holds the network's inputs and not their embeddings, so it serves any checkpoint, and a run that
was stopped can be exported without its data.
"""

import dataclasses
import zipfile
from pathlib import Path
from typing import Self

import numpy as np

from remixmatch_tf.support import files
from remixmatch_tf.support.errors import UserError

FORMAT = 2


@dataclasses.dataclass(frozen=True)
class OwnSample:
    """Different images that a run counts as its own."""

    inputs: np.ndarray
    """uint8 pixels; or float16 features (N, 1, 1, width), if the network reads cached ones."""
    appearances: np.ndarray
    counts_margins: bool = False
    """Whether the appearances include any padding, so that a new image's must too."""

    def save(self, path: Path) -> None:
        with files.staged(path) as draft, draft.open("wb") as stream:
            np.savez(stream, format=FORMAT, **vars(self))

    @classmethod
    def load(cls, path: Path) -> Self | None:
        """None for a run that has no sample, as release 0.1's have none."""
        if not path.exists():
            return None
        try:
            with np.load(path, allow_pickle=False) as archive:
                if archive["format"] <= FORMAT:
                    counts_margins = bool(archive.get("counts_margins", True))
                    return cls(archive["inputs"], archive["appearances"], counts_margins)
        except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
            raise UserError(
                f"{path} is damaged. Delete it, and run the training command again to have it "
                "written anew."
            ) from error
        raise UserError(f"{path} was written by a later version. Upgrade remixmatch-tf.")
