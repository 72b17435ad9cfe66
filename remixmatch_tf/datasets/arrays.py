"""The images and labels of one run, as the trainer takes them."""

import dataclasses
import hashlib
import json
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from remixmatch_tf.datasets.parts import NO_LABEL, Audit, Part, Parts
from remixmatch_tf.images.pixel_file import Images, batches
from remixmatch_tf.images.preparation import AUTO, WHOLE_PICTURE
from remixmatch_tf.support.console import counting

__all__ = ["NO_LABEL", "Audit", "Data", "Part"]

_CHUNK_BYTES = 2**22


@dataclasses.dataclass(frozen=True)
class Data(Parts):
    """The images to train on and to score, with the names of their classes.

    Any part but `labeled` may be empty. Labels in `unlabeled` are only used for monitoring.

    The parts are `labeled`, `unlabeled`, `valid` and `test`, each with `images` and `labels`. They
    get the augmentation for your own images, even if `load_data` made them.
    """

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
        hidden_labels: Any = None,
        name: str = "",
    ) -> "Data":
        """Checks and wraps your arrays, or lists of Pillow images; uint8 arrays are not copied.

        Images have values from 0 to 255, and are shaped (N, height, width) or (N, height, width,
        1 or 3). Labels are names, or numbers from 0. `valid` and `test` are (images, labels).
        `hidden_labels` are the true classes of `unlabeled`, which nothing learns from.
        `name` is what tables call the data.

        Names are numbered in alphabetical order, unless `class_names` gives another. That is also
        needed if some class has no labelled image. If you padded or scaled the arrays yourself,
        give `train` that `framing` or `value_range`, and the export treats files alike.
        """
        from remixmatch_tf.datasets import given

        pairs = given.pairs(images, labels, unlabeled, hidden_labels, valid, test)
        return cls._named(given.from_arrays(pairs, class_names), name)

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
        hidden_labels: Any = None,
        name: str = "",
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

        shaping = {"image_size": image_size, "channels": channels, "framing": framing}
        flags = given.image_flags(**shaping, value_range=value_range, bands=bands)
        pairs = given.pairs(paths, labels, unlabeled, hidden_labels, valid, test)
        return cls._named(given.from_files(pairs, class_names, flags), name)

    @classmethod
    def from_dataset(
        cls,
        labeled: Any,
        unlabeled: Any = None,
        *,
        valid: Any = None,
        test: Any = None,
        class_names: Sequence[str] | None = None,
        name: str = "",
        image_size: int = 0,
        framing: str = WHOLE_PICTURE,
    ) -> "Data":
        """Like `from_arrays`, with a tf.data.Dataset for each part. They are read into memory.

        Their elements, batched or not, are (image, label) or dicts with those keys. `unlabeled`
        needs no labels. Images that differ in size need an `image_size`.

        A part may have 8 GiB of pixels. Don't shuffle or augment it, since a run resumes only on
        the same images in the same order. So give `keras.utils.image_dataset_from_directory`, whose
        class names are kept, `shuffle=False`.
        """
        from remixmatch_tf.datasets import given

        parts = {"labeled": labeled, "unlabeled": unlabeled, "valid": valid, "test": test}
        flags = given.image_flags(image_size=image_size, framing=framing)
        return cls._named(given.from_datasets(parts, class_names, flags), name)

    @classmethod
    def _named(cls, parts: Parts, name: str) -> "Data":
        return cls(**vars(dataclasses.replace(parts, name=str(name))))

    def with_protocol(
        self,
        *,
        label_skew: float | str = "",
        pool_skew: float | str = "",
        pool_largest: int = 0,
        known_classes: Any = "",
        seed: int = 0,
    ) -> "Data":
        """A copy with long tails or unknown classes, as the flags of these names give a --dataset.

        Images are only left out, so `label_skew` keeps the longest tail that the labels allow.
        `pool_skew` needs `hidden_labels`. `seed` decides which images stay.
        """
        from remixmatch_tf.datasets import given_protocol

        protocol = given_protocol.checked(label_skew, pool_skew, pool_largest, known_classes)
        return type(self)(**vars(given_protocol.applied(self, protocol, seed)))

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
            for chunk in counting(_chunks(part.images), "block", "Fingerprint"):
                digest.update(chunk.data)
        for chunk in () if self.other is None else _chunks(self.other):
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
