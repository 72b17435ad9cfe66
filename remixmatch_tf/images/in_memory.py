"""Turns the arrays and Pillow images that a program holds into 8-bit pixels."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from remixmatch_tf.images import file_reader, image_files, value_range
from remixmatch_tf.images.picture import Picture, RefusalError
from remixmatch_tf.images.pixel_file import StoredImages
from remixmatch_tf.images.preparation import AUTO, Preparation
from remixmatch_tf.support.console import counted, warn
from remixmatch_tf.support.errors import UserError

_LOWEST_WHITE = 32  # fractions that stay under this are measurements, and not resized pixels
_TO_BYTES = ".round().astype('uint8')"


class Levels:
    """Rounds values to bytes as they come, and in the end says whether they were pixels.

    The verdict is on a whole set, since one dark image tells nothing of the scale.
    """

    def __init__(self, name: str) -> None:
        self._name, self._kind = name, ""
        self._low, self._high, self._are_whole = math.inf, -math.inf, True

    def rounded(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == np.uint8:
            return values
        if not np.isfinite(values).all():
            raise UserError(
                f"`{self._name}` holds NaN or infinite values. Replace them, as np.nan_to_num does."
            )
        nearest = np.rint(values.astype(np.promote_types(values.dtype, np.float32)))
        self._kind = values.dtype.name
        self._low = min(self._low, float(values.min()))
        self._high = max(self._high, float(values.max()))
        self._are_whole = self._are_whole and np.array_equal(nearest, values)
        return nearest.clip(0, 255).astype(np.uint8)

    def check(self) -> None:
        if self._kind and (advice := self._advice()):
            raise UserError(
                f"`{self._name}` holds {self._kind} values from {self._low:.4g} to "
                f"{self._high:.5g}, not pixels from 0 to 255. {advice}"
            )

    def _advice(self) -> str | None:
        low, high, is_integer = self._low, self._high, "int" in self._kind
        if low >= 0 and 0 < high < 1.001 and not is_integer:
            return f"Pass (x * 255.0){_TO_BYTES}."
        if low >= 0 and high < 255.5 and (self._are_whole or high > _LOWEST_WHITE):
            return None
        if -1.001 < low < -0.25 and high < 1.001 and not is_integer:
            return f"If -1 is black and 1 is white, pass ((x + 1) * 127.5){_TO_BYTES}."
        if low < -1 and max(-low, high) < _LOWEST_WHITE and not is_integer:
            return "They look standardised. Pass them as they were before that step."
        return (
            "Scale them with one range for all your images, as in "
            f"np.interp(x, [{low:g}, {high:g}], [0, 255]){_TO_BYTES}."
        )


def as_batch(given: Any, name: str, for_paths: str) -> np.ndarray:
    """uint8 (N, height, width, 1 or 3), from images of one size. A uint8 array is not copied."""
    images = _as_sequence(given, name, for_paths)
    if not len(images):
        return np.empty(0, np.uint8)
    if not isinstance(images, list) and images.dtype == np.uint8:
        batch = np.asarray(images)
    else:
        levels = Levels(name)
        batch = stacked([levels.rounded(values_of(each, name)) for each in images], name)
        levels.check()
    if batch.shape[3] not in (1, 3):
        raise UserError(f"`{name}` has {batch.shape[3]} channels. Pass 1 or 3, with no alpha.")
    return batch


def stacked(images: Sequence[np.ndarray], name: str, remedy: str = "") -> np.ndarray:
    """Grey images among colour ones get three channels too."""
    sizes = list(dict.fromkeys(image.shape[:2] for image in images))
    if len(sizes) > 1:
        raise UserError(
            f"The images in `{name}` differ in size: {sizes[0]} and {sizes[1]}. "
            + (remedy or "Resize them to one size, or give their files to Data.from_files.")
        )
    channels = {image.shape[2] for image in images}
    if channels == {1, 3}:
        images = [np.broadcast_to(image, (*sizes[0], 3)) for image in images]
    elif len(channels) > 1:
        raise UserError(f"Some images in `{name}` have an alpha channel. Remove it.")
    return np.stack(images)


def model_batches(given: Any, preparation: Preparation, size: int) -> Iterator[np.ndarray]:
    """uint8 batches for a model, or one empty batch. Deep values are scaled as its files were."""
    name, shape = "images", tuple(getattr(given, "shape", ()))
    if len(shape) == 3 and shape[2] in (1, 3, 4) and shape[1:] != preparation.shape[:2]:
        raise UserError(f"`images` has the shape {shape} of one image. Put it in a list.")
    images = _as_sequence(given, name, "Label files with remixmatch_tf.predict(model, paths).")
    levels, ends = Levels(name), preparation.value_range
    flattened = 0

    def prepared(image: Any) -> np.ndarray:
        nonlocal flattened
        values = values_of(image, name, preparation.bands, preparation.background)
        if ends and values.dtype != np.uint8:
            stored, values = values, value_range.scaled(values, ends)
            flattened += bool(values.min() == values.max() and stored.min() != stored.max())
        if values.shape[2] == len(preparation.bands) == 2:
            values = value_range.to_8_bits(Picture(values), ends)
        return image_files.fitted(levels.rounded(values), preparation)

    for start in range(0, len(images) or 1, size):
        part = images[start : start + size]
        if not isinstance(part, list) and part.dtype == np.uint8 and len(part):
            yield np.asarray(part)  # the export fits these itself, all at once
        else:
            yield np.array(list(map(prepared, part)), np.uint8).reshape(-1, *preparation.shape)
    levels.check()
    if flattened:
        warn(
            f"The model's value range, {preparation.range_flag}, leaves nothing but one flat "
            f"colour of {flattened:,} of {counted(len(images), 'image')}. Pass the values as "
            "their files store them, without scaling them."
        )


def values_of(
    image: Any, name: str, bands: Sequence[int] = (), background: str = AUTO
) -> np.ndarray:
    """One image as (height, width, 1 to 4). A Pillow image is read as its file would be."""
    if isinstance(image, Image.Image):
        return _from_pillow(image, name, bands, background)
    values = _numbers(image, name)
    if values.ndim not in (2, 3) or not values.size or np.atleast_3d(values).shape[2] > 4:
        raise UserError(
            f"An image in `{name}` has the shape {values.shape}. Pass each as (height, width) or "
            "(height, width, channels): channels come last."
        )
    return np.atleast_3d(values)


def listed(given: Any, name: str, wanted: str) -> list:
    """The items of a list, an array, a table's column or a generator."""
    is_scalar = getattr(given, "ndim", 1) == 0
    if is_scalar or isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise UserError(f"`{name}` is of the type {type(given).__name__}. Pass {wanted}.")
    return list(given)


def _as_sequence(given: Any, name: str, for_paths: str) -> list | np.ndarray | StoredImages:
    """A list of single images, or else an array (N, height, width, 1 to 4)."""
    if isinstance(given, StoredImages):
        return given
    if isinstance(given, tf.data.Dataset):
        raise UserError(
            f"`{name}` is a tf.data.Dataset. Train on it with Data.from_dataset, and give a model "
            "one batch of its images at a time."
        )
    if isinstance(given, Image.Image | str | bytes | os.PathLike):
        given = [given]
    if hasattr(given, "__array__"):
        given = _array(given, name)
        if given.dtype.kind not in "OSU" and given.shape[:1] != (0,):
            batch = _numbers(given[..., None] if given.ndim == 3 else given, name)
            if batch.ndim != 4 or batch.shape[3] > 4 or not batch.size:
                raise UserError(
                    f"`{name}` has the shape {given.shape}. Pass (N, height, width) or "
                    "(N, height, width, channels): channels come last."
                )
            return batch
    images = listed(given, name, "an array of images, or a list of arrays or Pillow images")
    if any(isinstance(image, str | bytes | os.PathLike) for image in images):
        raise UserError(f"`{name}` holds paths or other text, not pixels. {for_paths}")
    return images


def _from_pillow(
    image: Image.Image, name: str, bands: Sequence[int], background: str
) -> np.ndarray:
    try:
        with file_reader.libraries_quiet():
            picture = file_reader.from_pillow(image, bands)
    except (OSError, ValueError, AttributeError, AssertionError, RefusalError) as error:
        raise UserError(
            f"A Pillow image in `{name}` cannot be read ({error or 'its file is closed'}). Pass "
            "images that are whole, and call load() on each before its file is closed."
        ) from error
    if picture.is_deep:
        return picture.values
    return image_files.opaque(value_range.to_8_bits(picture, None), background)


def _numbers(given: Any, name: str) -> np.ndarray:
    values = _array(given, name)
    if values.dtype.name == "bfloat16":
        return values.astype(np.float32)
    if values.dtype.kind not in "biuf":
        kind = type(given).__name__ if values.dtype == object else values.dtype.name
        raise UserError(f"`{name}` holds {kind} values, not pixels. Pass arrays or Pillow images.")
    return values


def _array(given: Any, name: str) -> np.ndarray:
    try:
        return np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise UserError(
            f"`{name}` does not convert to a NumPy array. Pass the images alone, without their "
            f"labels, and each with rows of one length. ({error})"
        ) from error
