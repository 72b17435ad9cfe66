"""Reads TIFFs, which may hold deep values, stacks of pages or many bands."""

import itertools
import logging
import math
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from remixmatch_tf.images import pixel_budget
from remixmatch_tf.images.picture import Picture, RefusalError, check_bands

_MOST_PAGES = 1000
_PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_USUAL_NO_DATA = -9999  # maps often have it without the tag that says so
_CHOOSE = "choose up to three by training with --bands, such as --bands=1,2,3"

# Its remarks on odd tags would otherwise be printed, once for every file.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def read(file: BinaryIO, bands: Sequence[int]) -> Picture | None:
    """The first page, with the bands of all pages that are like it, one after another.

    There is no picture if it needs a palette or a colour space, which Pillow knows.
    """
    with tifffile.TiffFile(file) as tiff:
        every: list[Any] = list(itertools.islice(tiff.pages, max([_MOST_PAGES, *bands])))
        if not every:
            raise RefusalError("it is a damaged TIFF, without a readable page")
        pages = [page.aspage() for page in every]
        first = pages[0]
        if first.is_dng or (first.is_reduced and (first.subifds or len(pages) > 1)):
            raise RefusalError(
                "it is a camera's raw file, or begins with a thumbnail; convert it to a plain TIFF"
            )
        if not _holds_plain_values(first):
            return None
        others = (page for page in pages[1:] if not (page.is_reduced or page.is_mask))
        return _picture([first, *(x for x in others if _layout(x) == _layout(first))], bands)


def _layout(page: tifffile.TiffPage) -> tuple:
    return page.shaped, page.dtype, page.photometric


def _holds_plain_values(page: tifffile.TiffPage) -> bool:
    """Whether the values are brightnesses, and not a palette's entries, inks or single bits."""
    if page.dtype is None or page.dtype.kind not in "uif":
        return False
    if page.photometric == PHOTOMETRIC.PALETTE:
        return page.dtype.itemsize > 1  # microscopes tint their deep values with one
    return page.photometric in _PLAIN and page.bitspersample >= 8


def _band_count(page: tifffile.TiffPage) -> int:
    return page.samplesperpixel * page.imagedepth


def _has_alpha(page: tifffile.TiffPage) -> bool:
    is_declared = bool(page.extrasamples) and page.extrasamples[-1] in _ALPHAS
    return is_declared and _band_count(page) in (2, 4)


def _picture(stack: Sequence[tifffile.TiffPage], bands: Sequence[int]) -> Picture:
    first, alpha = stack[0], None
    count, full_scale = len(stack) * _band_count(first), _full_scale(first)
    if bands:
        values = _read_bands(stack, bands if count > 1 or max(bands) > 3 else [1] * len(bands))
    elif count <= 3 or (count == 4 and len(stack) == 1):
        values = _read_bands(stack, range(1, count + 1))
        if len(stack) == 1 and _has_alpha(first):
            values, alpha = _split_alpha(values, first, full_scale)
        elif count == 4 and values[..., 3].min() == values[..., 3].max():
            values = values[..., :3]  # some programs pad each pixel to four values
        elif count == 4:
            raise RefusalError(
                f"it has a fourth band that is not marked as transparency; {_CHOOSE}"
            )
    else:
        amount = f"{count:,} or more" if len(stack) >= _MOST_PAGES else f"{count:,}"
        place = " in a stack of pages" if len(stack) > 1 else ""
        raise RefusalError(f"it has {amount} bands{place}, and a network takes 1 or 3; {_CHOOSE}")
    if values.itemsize > 1 and "GDAL_NODATA" in first.tags and (values == first.nodata).any():
        values = np.ma.masked_equal(values, first.nodata)
    elif values.itemsize > 1 and values.dtype.kind in "if" and values.min() == _USUAL_NO_DATA:
        values = np.ma.masked_equal(values, _USUAL_NO_DATA)
    zero_is_white = first.photometric == PHOTOMETRIC.MINISWHITE
    return Picture(values, alpha, full_scale, zero_is_white)


def _full_scale(page: tifffile.TiffPage) -> float | None:
    kind, bits = np.dtype(page.dtype).kind, page.bitspersample
    return 1.0 if kind == "f" else 2**bits - 1 if kind == "u" and bits <= 16 else None


def _read_bands(stack: Sequence[tifffile.TiffPage], bands: Sequence[int]) -> np.ndarray:
    """Upright (height, width, bands). Only the pages that hold them are decoded."""
    first, each = stack[0], _band_count(stack[0])
    check_bands(bands, len(stack) * each)
    places = [divmod(band - 1, each) for band in bands]
    needed = {number: stack[number] for number, _ in places}
    # Up to four bands count as one pixel, as they do in a photo.
    pixels = first.imagelength * first.imagewidth * len(needed) * math.ceil(each / 4)
    pixel_budget.claim(max(pixels, *(math.prod(page.chunks) // 4 for page in needed.values())))
    decoded = {
        number: np.moveaxis(page.asarray(squeeze=False, maxworkers=1), (2, 3), (0, 1)).reshape(
            first.imagelength, first.imagewidth, each
        )
        for number, page in needed.items()
    }
    values = np.dstack([decoded[number][..., band] for number, band in places])
    orientation = int(first.tags.valueof("Orientation", 1))
    if orientation in (5, 6, 7, 8):
        values = values.swapaxes(0, 1)
    down, across = (-1 if orientation in kinds else 1 for kinds in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return values[::down, ::across]


def _split_alpha(
    values: np.ndarray, page: tifffile.TiffPage, full_scale: float | None
) -> tuple[np.ndarray, np.ndarray]:
    if values.dtype == np.uint8 and page.extrasamples[-1] == EXTRASAMPLE.UNASSALPHA:
        return values[..., :-1], values[..., -1:]  # as floats, a large photo would take gigabytes
    opaque = full_scale or np.iinfo(values.dtype).max
    colour, opacity = values[..., :-1], np.nan_to_num(values[..., -1:] / opaque).clip(0, 1)
    if page.extrasamples[-1] == EXTRASAMPLE.ASSOCALPHA:  # the colours are multiplied by it
        colour = np.minimum(colour / np.where(opacity > 0, opacity, 1), opaque).astype(values.dtype)
    return colour, np.round(opacity * 255).astype(np.uint8)
