"""The neighbour graph in the role of a teacher."""

import dataclasses
from typing import Self

import numpy as np

from remixmatch_tf.photos.graph.guesses import PoolGuesses, guess_pool
from remixmatch_tf.runs.teacher_labels import TeacherLabels
from remixmatch_tf.training.feeds.features import Features


@dataclasses.dataclass(frozen=True)
class GraphTeacher:
    """Guesses for the pool, together with the features that they were made from."""

    features: Features
    reading_widths: tuple[int, ...]
    guesses: PoolGuesses

    @classmethod
    def of(cls, features: Features, reading_widths: tuple[int, ...]) -> Self:
        data, valid = features.plain, features.plain.valid.known()
        guesses = guess_pool(
            features.labeled[:, 0],
            data.labeled.labels,
            features.pool[:, 0],
            len(data.class_names),
            reading_widths,
            (valid.images[:, 0, 0], valid.labels),
        )
        return cls(features, reading_widths, guesses)

    @property
    def teaches(self) -> bool:
        """Whether there are guesses to learn, and no evidence that they hurt."""
        return bool(len(self.guesses.taught_rows)) and not self.guesses.evidence.hurts

    def with_labeled(self, rows: np.ndarray) -> Self:
        """Guesses again from only these labels, so that a fold learns nothing of the others."""
        return self.of(self.features.with_labeled(rows), self.reading_widths)

    def for_images(self) -> TeacherLabels:
        """The guesses to learn, by their rows in the whole pool."""
        rows = self.features.pool_rows[self.guesses.taught_rows]
        return TeacherLabels(rows, self.guesses.taught_labels.astype("int64"))

    def for_head(self) -> tuple[Features, TeacherLabels]:
        """The features that a head needs, and the guesses by their rows in those.

        The trainer keeps a copy of its pool, so the images that it will never draw are left out.
        """
        used, rows = np.unique(self.guesses.taught_rows, return_inverse=True)
        features = dataclasses.replace(
            self.features,
            pool=self.features.pool[used],
            pool_rows=self.features.pool_rows[used],
            moments=(self.guesses.mean, self.guesses.std),
        )
        return features, TeacherLabels(rows, self.guesses.taught_labels.astype("int64"))
