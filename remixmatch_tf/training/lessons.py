"""Self-training as in Noisy Student (Xie et al., arXiv 1911.04252): what a teacher hands on."""

import dataclasses
import math
import zipfile
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from remixmatch_tf import files
from remixmatch_tf.errors import UserError
from remixmatch_tf.settings import Settings, setting

FORMAT = 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class SelfTraining(Settings):
    heading: ClassVar[str] = "Self-training"

    teacher: str = setting("", "A run or an export that labels the pool for this one.")
    rounds: int = setting(1, "Trainings in a row, each teaching the next.", at_least=1, at_most=20)
    teacher_keep: float = setting(
        0.5, "Share of the pool that it labels, surest first.", above=0, at_most=1
    )
    teacher_share: float = setting(
        0.75, "Share of --batch that has the teacher's labels.", above=0, below=1
    )

    @property
    def is_student(self) -> bool:
        return bool(self.teacher) or self.rounds > 1

    def idle_flags(self) -> set[str]:
        return set() if self.is_student else {"teacher_keep", "teacher_share"}

    def taught(self, batch: int) -> int:
        """Images with the teacher's label. Both kinds are in every batch."""
        if not self.is_student:
            return 0
        if batch < 2:
            raise UserError(
                "A student needs two labelled images on each replica: one with your label, and one "
                "with its teacher's. Raise --batch."
            )
        return max(min(round(self.teacher_share * batch), batch - 1), 1)


@dataclasses.dataclass(frozen=True)
class Lesson:
    """Model-labelled rows of the pool."""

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
