"""The images and labels of one run, as the trainer takes them."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from remixmatch_tf.data.images.pixel_file import Images, batches
from remixmatch_tf.data.images.preparation import Preparation
from remixmatch_tf.errors import UserError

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

    @classmethod
    def from_arrays(
        cls,
        images: ArrayLike,
        labels: ArrayLike,
        unlabeled: ArrayLike | None = None,
        *,
        valid: tuple[ArrayLike, ArrayLike] | None = None,
        test: tuple[ArrayLike, ArrayLike] | None = None,
        class_names: Sequence[str] | None = None,
    ) -> "Data":
        """Checks and wraps your arrays; uint8 images are not copied.

        Images are whole numbers from 0 to 255, shaped (N, height, width) or (N, height, width,
        1 or 3). Labels count from 0. `valid` and `test` are pairs of images and labels.
        """
        pixels = _as_images(images, "images")
        labeled = Part(pixels, _as_labels(labels, len(pixels), "labels"))
        shape = pixels.shape[1:]
        pool = _as_images([] if unlabeled is None else unlabeled, "unlabeled", shape)
        data = cls(
            labeled,
            Part(pool, np.full(len(pool), NO_LABEL, np.int32)),
            _as_part(valid, "valid", shape),
            _as_part(test, "test", shape),
            _as_class_names(class_names, labeled.labels),
        )
        for name, part in (("labels", data.labeled), ("valid", data.valid), ("test", data.test)):
            if part.labels.max(initial=0) >= len(data.class_names):
                raise UserError(
                    f"`{name}` has the label {part.labels.max()}, but the classes are 0 to "
                    f"{len(data.class_names) - 1}. Count from 0, or list all in `class_names`."
                )
        return data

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


def _as_part(pair: tuple[ArrayLike, ArrayLike] | None, name: str, shape: tuple[int, ...]) -> Part:
    if pair is None:
        pair = ([], [])
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise UserError(f"`{name}` is not a pair. Pass {name}=(images, labels).")
    images = _as_images(pair[0], name, shape)
    return Part(images, _as_labels(pair[1], len(images), name))


def _as_images(value: ArrayLike, name: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """`shape` is that of the labelled images, which the other parts must share."""
    images = _as_array(value, name, "Resize the images to one size and pass them as one array.")
    if images.shape[:1] == (0,):
        if shape is None:
            raise UserError(f"`{name}` is empty. Pass at least one labelled image per class.")
        return np.empty((0, *shape), np.uint8)
    if images.dtype.kind not in "iu":
        raise UserError(
            f"`{name}` holds {images.dtype.name} values, not pixels from 0 to 255. Pass uint8: "
            "for floats from 0 to 1, that is (x * 255).round().astype('uint8')."
        )
    received = images.shape
    if images.ndim == 3:
        images = images[..., None]
    if images.ndim != 4 or images.shape[-1] not in (1, 3) or not images.size:
        raise UserError(
            f"`{name}` has the shape {received}. Pass (N, height, width) or "
            "(N, height, width, 1 or 3): channels come last, with no alpha."
        )
    if shape and images.shape[1:] != shape:
        raise UserError(
            f"The images in `{name}` are {images.shape[1:]}, but the labelled ones are {shape}. "
            "Give all images one size and channel count."
        )
    if images.dtype != np.uint8 and (images.min() < 0 or images.max() > 255):
        raise UserError(
            f"`{name}` has pixels from {images.min()} to {images.max()}. Scale them to 0 to 255."
        )
    return images.astype(np.uint8, copy=False)


def _as_labels(value: ArrayLike, count: int, name: str) -> np.ndarray:
    labels = _as_array(value, name, "Pass one class number per image.")
    if labels.shape not in ((count,), (count, 1)):  # keras.datasets gives CIFAR's as a column
        hint = " For one-hot labels, that is argmax(axis=1)." if labels.ndim == 2 else ""
        raise UserError(
            f"`{name}` has labels of shape {labels.shape} for {count} images. "
            f"Pass one class number per image.{hint}"
        )
    if count and labels.dtype.kind not in "iub":
        raise UserError(
            f"`{name}` has {labels.dtype.name} labels, not class numbers. Number them with "
            "class_names, labels = np.unique(labels, return_inverse=True)."
        )
    if count and (labels.min() < 0 or labels.max() > np.iinfo(np.int32).max):
        raise UserError(
            f"`{name}` has labels from {labels.min()} to {labels.max()}. Number the classes from "
            "0, and pass images without a label as `unlabeled`."
        )
    return labels.reshape(count).astype(np.int32)


def _as_array(value: ArrayLike, name: str, remedy: str) -> np.ndarray:
    try:
        return np.asarray(value)
    except ValueError as error:
        raise UserError(f"The items of `{name}` differ in shape. {remedy}") from error


def _as_class_names(given: Sequence[str] | None, labels: np.ndarray) -> tuple[str, ...]:
    if given is None:
        present = np.unique(labels)
        if present[-1] >= len(present):
            missing = np.argmax(present != np.arange(len(present)))
            raise UserError(
                f"`labels` goes up to {present[-1]} but has no image of class {missing}. "
                "Number the classes from 0 without gaps, or list all in `class_names`."
            )
        given = list(present)
    names = tuple(map(str, given))
    if len(names) < 2:
        raise UserError("There are fewer than two classes. Pass labelled images of two or more.")
    if len(set(names)) < len(names):
        raise UserError("`class_names` repeats a name. Give each class its own.")
    return names
