"""The parts that a run's images are divided into."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from remixmatch_tf.images.pixel_file import Images
from remixmatch_tf.images.preparation import Preparation

NO_LABEL = -1


@dataclasses.dataclass(frozen=True)
class Part:
    """One part of the data, such as the labelled images or the test set.

    Images are uint8 (N, height, width, 1 or 3). Labels are int32 (N,), and NO_LABEL if unknown.
    Streamed images stay on disk until they are indexed one by one, or given to `np.asarray`.
    """

    images: Images
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def known(self) -> "Part":
        """Without the images that have NO_LABEL, which in a test set are of unknown classes."""
        rows = np.flatnonzero(self.labels != NO_LABEL)
        return self if len(rows) == len(self) else Part(self.images[rows], self.labels[rows])


@dataclasses.dataclass(frozen=True)
class Audit:
    """A random sample of the user's images, which a model is scored on and never trained on."""

    images: Images
    names: tuple[str, ...]
    """Each image's class, which the model may lack; empty while it waits for its label."""
    paths: Sequence[Path]

    @property
    def waiting(self) -> int:
        return self.names.count("")

    @property
    def is_fair(self) -> bool:
        """Whether nine tenths are labelled. The images left for later tend to be the hard ones."""
        return 10 * self.waiting <= len(self.names)

    def labeled(self, class_names: Sequence[str]) -> Part:
        """The images that have their labels. One of a class that the model lacks has NO_LABEL."""
        numbers = {name: number for number, name in enumerate(class_names)}
        labels = [numbers.get(name, NO_LABEL) for name in self.names if name]
        rows = np.flatnonzero([bool(name) for name in self.names])
        return Part(self.images[rows], np.array(labels, np.int32))


@dataclasses.dataclass(frozen=True)
class Parts:
    """The fields of a `Data`, for the code that its constructors call."""

    labeled: Part
    unlabeled: Part
    valid: Part
    test: Part
    class_names: tuple[str, ...]
    paths: Mapping[str, Sequence[Path]] = dataclasses.field(default_factory=dict, repr=False)
    """The file of each row of each part, if the images are the user's own files."""
    audit: Audit | None = dataclasses.field(default=None, repr=False)
    """No part of the fingerprint, so that labelling an audit doesn't make a run start again."""
    preparation: Preparation | None = dataclasses.field(default=None, repr=False)
    """How files became these pixels; None for a program's own arrays."""
    groups: Mapping[Path, str] = dataclasses.field(default_factory=dict, repr=False)
    """What a table's column `group` says of the files in `paths` and in the audit."""
    is_named: bool = dataclasses.field(default=False, repr=False)
    """Whether this is a --dataset, which is scored on all its test images as in the papers."""
    other: Images | None = dataclasses.field(default=None, repr=False)
    """Examples of "none of these". The model learns to give their like no label."""
    descriptions: Mapping[str, str] = dataclasses.field(default_factory=dict, repr=False)
    """A sentence for each of the classes that --describe explains."""
    name: str = dataclasses.field(default="", repr=False)
    """What tables call these images. Runs on data of one name count as its splits."""

    @property
    def image_shape(self) -> tuple[int, int, int]:
        height, width, channels = self.labeled.images.shape[1:]
        return height, width, channels

    @property
    def has_valid(self) -> bool:
        """Holding out one image is how the original's data set names ask for no validation."""
        return len(self.valid) > 1

    def label_counts(self) -> np.ndarray:
        return np.bincount(self.labeled.labels, minlength=len(self.class_names))
