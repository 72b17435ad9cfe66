"""The images and labels of one run, as the trainer takes them."""

import dataclasses
import hashlib
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from remixmatch_tf.images.pixel_file import Images, batches
from remixmatch_tf.images.preparation import AUTO, WHOLE_PICTURE, Preparation

NO_LABEL = -1

_CHUNK_BYTES = 2**22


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
class Data:
    """The images to train on and to score, with the names of their classes.

    Any part but `labeled` may be empty. Labels in `unlabeled` are only used for monitoring.
    """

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

    @classmethod
    def from_arrays(
        cls,
        images: Any,
        labels: Any,
        unlabeled: Any = None,
        *,
        valid: tuple[Any, Any] | None = None,
        test: tuple[Any, Any] | None = None,
        class_names: Sequence[str] | None = None,
    ) -> "Data":
        """Checks and wraps your arrays, or lists of Pillow images; uint8 arrays are not copied.

        Images have values from 0 to 255, and are shaped (N, height, width) or (N, height, width,
        1 or 3). Labels are names, or numbers from 0. `valid` and `test` are (images, labels).
        """
        from remixmatch_tf.datasets import given

        return given.from_arrays(given.pairs(images, labels, unlabeled, valid, test), class_names)

    @classmethod
    def from_files(
        cls,
        paths: Iterable[str | os.PathLike[str]],
        labels: Any,
        unlabeled: Iterable[str | os.PathLike[str]] | None = None,
        *,
        valid: tuple[Any, Any] | None = None,
        test: tuple[Any, Any] | None = None,
        class_names: Sequence[str] | None = None,
        image_size: int = 0,
        channels: int = 0,
        framing: str = WHOLE_PICTURE,
        value_range: str = AUTO,
        bands: str = "",
    ) -> "Data":
        """Like `from_arrays`, with lists of image files. They are read into memory.

        The last five arguments are the flags of those names, and the export applies them too.
        """
        from remixmatch_tf.datasets import given

        reading = {"image_size": image_size, "channels": channels, "framing": framing}
        reading |= {"value_range": value_range, "bands": bands}
        pairs = given.pairs(paths, labels, unlabeled, valid, test)
        return given.from_files(pairs, class_names, reading)

    @classmethod
    def from_dataset(
        cls,
        labeled: Any,
        unlabeled: Any = None,
        *,
        valid: Any = None,
        test: Any = None,
        class_names: Sequence[str] | None = None,
        image_size: int = 0,
        framing: str = WHOLE_PICTURE,
    ) -> "Data":
        """Like `from_arrays`, with a tf.data.Dataset for each part. They are read into memory.

        Their elements, batched or not, are (image, label) or dicts with those keys. `unlabeled`
        needs no labels. Images that differ in size need an `image_size`.
        """
        from remixmatch_tf.datasets import given

        parts = {"labeled": labeled, "unlabeled": unlabeled, "valid": valid, "test": test}
        reading = {"image_size": image_size, "framing": framing}
        return given.from_datasets(parts, class_names, reading)

    @property
    def image_shape(self) -> tuple[int, int, int]:
        height, width, channels = self.labeled.images.shape[1:]
        return height, width, channels

    def label_counts(self) -> np.ndarray:
        return np.bincount(self.labeled.labels, minlength=len(self.class_names))

    def with_labeled(self, rows: np.ndarray) -> "Data":
        """A copy whose labelled part has only these rows."""
        kept = Part(self.labeled.images[rows], self.labeled.labels[rows])
        return dataclasses.replace(self, labeled=kept, paths={})

    def with_rows(self, name: str, rows: np.ndarray) -> "Data":
        """A copy whose part `valid`, `test` or `audit` has only these rows."""
        part, paths = getattr(self, name), dict(self.paths)
        if isinstance(part, Audit):
            names, files = tuple(part.names[n] for n in rows), [part.paths[n] for n in rows]
            return dataclasses.replace(self, audit=Audit(part.images[rows], names, files))
        if name in paths:
            paths[name] = [paths[name][row] for row in rows]
        kept: dict[str, Any] = {name: Part(part.images[rows], part.labels[rows])}
        return dataclasses.replace(self, paths=paths, **kept)

    def fingerprint(self) -> str:
        """A hash of every pixel, label and class name, and of the part that each image is in."""
        parts = (self.labeled, self.unlabeled, self.valid, self.test)
        layout = [self.class_names, self.image_shape, [len(part) for part in parts]]
        digest = hashlib.sha256(json.dumps(layout).encode())
        for part in parts:
            digest.update(part.labels.astype("<i4").tobytes())
            for chunk in _chunks(part.images):
                digest.update(chunk.data)
        return digest.hexdigest()[:16]

    def channel_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """Mean and deviation per channel of the labelled and unlabelled pixels, scaled to [-1, 1].

        A constant channel gets a deviation of 1, so that it can be divided by.
        """
        channels = self.image_shape[-1]
        counts = np.zeros((channels, 256), np.int64)
        for part in (self.labeled, self.unlabeled):
            for chunk in _chunks(part.images):
                for channel in range(channels):
                    counts[channel] += np.bincount(chunk[..., channel].ravel(), minlength=256)
        shares = counts / counts.sum(axis=1, keepdims=True)
        levels = np.linspace(-1, 1, 256)
        mean = shares @ levels
        deviation = np.sqrt((shares * (levels - mean[:, None]) ** 2).sum(axis=1))
        return mean.astype(np.float32), np.where(deviation > 0, deviation, 1).astype(np.float32)


def _chunks(images: Images) -> Iterator[np.ndarray]:
    rows = max(1, _CHUNK_BYTES // math.prod(images.shape[1:]))
    return map(np.ascontiguousarray, batches(images, rows))
