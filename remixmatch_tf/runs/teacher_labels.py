"""teacher_labels.npz: what a teacher hands on to its student."""

import dataclasses
import math
from pathlib import Path
from typing import Self

import numpy as np

from remixmatch_tf.runs import stored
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
        stored.write(path, FORMAT, vars(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        remedy = "Restore it, or delete it to have the teacher label again."
        with stored.opened(path, FORMAT, remedy) as content:
            return cls(**content)
