"""A data set before it is split: labels at hand, and images that are decoded on request."""

import dataclasses
from collections.abc import Callable

import numpy as np

from remixmatch_tf.data.images.pixel_file import Images, Shape
from remixmatch_tf.errors import UserError


@dataclasses.dataclass(frozen=True)
class Records:
    """`read` takes distinct record numbers and returns their uint8 images in that order."""

    labels: np.ndarray
    read: Callable[[np.ndarray], Images]

    @classmethod
    def empty(cls, shape: Shape) -> "Records":
        return cls(np.empty(0, np.int32), lambda _: np.empty((0, *shape), np.uint8))


@dataclasses.dataclass(frozen=True)
class Source:
    """`folds` are the set's official choices of labelled training records, if it has any."""

    train: Records
    test: Records
    class_names: tuple[str, ...]
    folds: tuple[np.ndarray, ...] = ()


def check_shape_flags(image_size: int, channels: int) -> None:
    if image_size < 0:
        raise UserError(f"--image_size={image_size} is negative. Give a side in pixels, or 0.")
    if channels not in (0, 1, 3):
        raise UserError(f"--channels={channels} is not possible. Give 1 (grey), 3 (colour) or 0.")
