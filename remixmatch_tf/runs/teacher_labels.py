"""teacher_labels.npz: what a teacher hands on to its student."""

import dataclasses
import math
import zipfile
from pathlib import Path
from typing import Self

import numpy as np

from remixmatch_tf.support import files
from remixmatch_tf.support.errors import UserError

FORMAT = 1


@dataclasses.dataclass(frozen=True)
class TeacherLabels:
    """Rows of the pool with the classes that a teacher gave them. A row may be repeated."""

    rows: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(
        cls, guesses: np.ndarray, certainty: np.ndarray, label_counts: np.ndarray, keep: float
    ) -> Self:
        """Each class's surest guesses, repeated if need be to match the labelled proportions."""
        quotas = keep * len(guesses) * label_counts / label_counts.sum()
        ranked = np.argsort(-certainty, kind="stable")
        queues = [ranked[guesses[ranked] == label] for label in range(len(quotas))]
        pairs = zip(queues, quotas, strict=True)
        rows = np.concatenate([np.resize(own, math.ceil(n) * bool(len(own))) for own, n in pairs])
        if not len(rows):
            raise UserError(
                "The teacher guesses none of the classes that have labelled images. Train it for "
                "longer, or choose another."
            )
        return cls(rows.astype("int64"), guesses[rows].astype("int64"))

    def save(self, path: Path) -> None:
        with files.staged(path) as draft, draft.open("wb") as stream:
            np.savez_compressed(stream, format=FORMAT, rows=self.rows, labels=self.labels)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with np.load(path, allow_pickle=False) as stored:
                if stored["format"] <= FORMAT:
                    return cls(stored["rows"], stored["labels"])
        except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise UserError(
                f"{path} is damaged. Restore it, or delete it to have the teacher label again."
            ) from error
        raise UserError(f"{path} was written by a later version. Upgrade remixmatch-tf.")
