"""A data set before it is split: labels at hand, and images that are decoded on request."""

import dataclasses
from collections.abc import Callable

import numpy as np

from remixmatch_tf.images.pixel_file import Images
from remixmatch_tf.images.preparation import ImageFlags, Preparation
from remixmatch_tf.images.shape import Shape
from remixmatch_tf.support.errors import UserError


@dataclasses.dataclass(frozen=True)
class Records:
    """The training or test examples of a set, whose images are not decoded yet.

    `read` takes distinct record numbers and returns their uint8 images in that order.
    """

    labels: np.ndarray
    read: Callable[[np.ndarray], Images]

    @classmethod
    def empty(cls, shape: Shape) -> "Records":
        return cls(np.empty(0, np.int32), lambda _: np.empty((0, *shape), np.uint8))


@dataclasses.dataclass(frozen=True)
class Source:
    """A whole data set, before its training records are split.

    `folds` are the set's official choices of labelled training records, if it has any.
    """

    train: Records
    test: Records
    class_names: tuple[str, ...]
    preparation: Preparation
    folds: tuple[np.ndarray, ...] = ()


def refuse_bands(set_name: str, flags: ImageFlags) -> None:
    if flags.bands:
        raise UserError(f"--bands is for folders of image files, not for {set_name}. Drop it.")
