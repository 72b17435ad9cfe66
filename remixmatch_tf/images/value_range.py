"""Brings deep images to 8 bits with one range of values, and estimates that range."""

import math
from collections.abc import Sequence

import numpy as np

from remixmatch_tf.images.picture import Picture, RefusalError
from remixmatch_tf.images.preparation import ValueRange

WHOLE_TYPES = ((0, 1), (0, 255), (0, 65535))
"""The ranges in which an image looks as its 8-bit copy would, whatever program made that."""

NEEDS_A_RANGE = (
    "save it with 8 bits like the training images, or train with --value_range=LOW,HIGH to say "
    "which values are black and white"
)

_STRAY_PIXELS = 0.005
_STRAY_IMAGES = 0.02
_HEADROOM = 0.05
_MOST_VALUES = 2**16


def to_8_bits(picture: Picture, value_range: ValueRange | None) -> np.ndarray:
    """uint8 grey or RGB, with any alpha. Two bands become red and green."""
    pixels = picture.values
    if picture.is_deep:
        pixels = scaled(pixels, value_range or _own_range(picture))
    if picture.zero_is_white:
        pixels = 255 - pixels
    if pixels.shape[2] == 2:
        pixels = np.dstack([pixels, np.zeros_like(pixels[..., 0])])
    return pixels if picture.alpha is None else np.dstack([pixels, picture.alpha])


def scaled(values: np.ndarray, value_range: ValueRange) -> np.ndarray:
    """The values as uint8. Those outside the range are clipped, and missing ones are black.

    Whole numbers are rounded down in 256 equal steps, so a range of whole bits keeps the top byte.
    """
    low, high = value_range
    if np.ma.is_masked(values):
        return np.where(np.ma.getmaskarray(values), 0, scaled(np.ma.getdata(values), value_range))
    if values.dtype == np.uint16:
        return scaled(np.arange(2**16, dtype=np.int32), value_range)[values]
    with np.errstate(all="ignore"):
        if values.dtype.kind == "f":
            exact = values.astype(np.promote_types(values.dtype, np.float32))
            levels = np.nan_to_num(np.round((exact - low) / (high - low) * 255))
        else:
            levels = (values.astype(np.float64) - low) * 256 / (high - low)
    return levels.clip(0, 255).astype(np.uint8)


def _own_range(picture: Picture) -> ValueRange:
    """The whole range of the picture's type, unless that would leave little of the picture.

    `decoding` applies the same rule to 16-bit PNGs.
    """
    values, top = np.ma.masked_invalid(picture.values), picture.full_scale
    low, high = (float(values.min()), float(values.max())) if values.count() else (0, 0)
    if top is None or low < 0 or high > top:
        trouble = "have no agreed black and white"
    elif (high < top / 4 or 0 < high - low < top / 16) and not _is_widened(picture):
        trouble = f"fill little of 0 to {top:g}"
    else:
        return 0, top
    raise RefusalError(f"its values, {low:g} to {high:g}, {trouble}; {NEEDS_A_RANGE}")


def _is_widened(picture: Picture) -> bool:
    """Whether these are 8-bit values, spread evenly over a deeper type."""
    levels = picture.values * (255 / (picture.full_scale or 1))
    return bool(np.abs(levels - np.round(levels)).max() < 1e-3)


def typical_values(values: np.ndarray) -> np.ndarray:
    """An evenly spread sample of the values that are not missing, in no order."""
    step = math.ceil(math.sqrt(values.size / _MOST_VALUES))
    return np.ma.masked_invalid(values[::step, ::step]).compressed().astype(np.float64)


def extent(values: np.ndarray) -> ValueRange | None:
    """An image's darkest and brightest values, apart from dead and hot pixels.

    A value counts if it is not rare, or if it fills a patch of 2×2, as a small bright cell does.
    """
    sample = np.sort(typical_values(values))
    if not len(sample):
        return None
    strays = min(max(int(len(sample) * _STRAY_PIXELS), 2), len(sample) // 8)
    low, high = sample[strays], sample[-1 - strays]
    if min(values.shape[:2]) > 1:
        known = np.ma.masked_invalid(values).filled(sample[len(sample) // 2].astype(values.dtype))
        corners = [known[1:, 1:], known[1:, :-1], known[:-1, 1:], known[:-1, :-1]]
        low = min(low, np.maximum.reduce(corners).min())
        high = max(high, np.minimum.reduce(corners).max())
    return float(low), float(high)


def estimate(extents: Sequence[ValueRange]) -> ValueRange:
    """One range for images with these extents.

    It is a whole number of bits if the values fill that well. It is rounded in any case, so that
    a few more images seldom change it, and cached pixels and features stay valid.
    """
    strays = int(len(extents) * _STRAY_IMAGES)
    low = sorted(low for low, _ in extents)[strays]
    high = sorted(high for _, high in extents)[-1 - strays]
    span = high - low
    tops = (1, *(2**bits - 1 for bits in (*range(8, 15), 16)))
    top = next((top for top in tops if high <= top), math.inf)
    if low >= 0 and span >= top / (4 if top in (1, 65535) else 2):
        return 0, top
    if not span:
        return (0, top) if low >= 0 and top < math.inf else (low - abs(low), high + abs(high))
    digits, margin = -math.floor(math.log10(span / 10)), span * _HEADROOM
    step = 10.0**-digits * next((n for n in (5, 2) if n * 10.0**-digits <= span / 10), 1)
    lowest = round(math.floor((low - margin) / step) * step, digits)
    highest = round(math.ceil((high + margin) / step) * step, digits)
    return max(lowest, 0) if low >= 0 else lowest, highest
