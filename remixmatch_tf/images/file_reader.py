"""Reads one image file, with the library that suits its content."""

import contextlib
import dataclasses
import functools
import io
import math
import struct
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import tensorflow as tf
from PIL import ExifTags, Image, UnidentifiedImageError

from remixmatch_tf.images import decoding, file_kinds, pixel_budget, tiff
from remixmatch_tf.images.picture import TOO_LARGE, Picture, RefusalError
from remixmatch_tf.images.preparation import JPEG_RATIOS

_PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "PPM")
_STRIP_PIXELS = 2**18
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclasses.dataclass(frozen=True)
class Unreadable:
    """A file that could not be read as an image, and the reason."""

    path: Path
    reason: str

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


def read(
    path: Path, bands: Sequence[int] = (), content: bytes | None = None, jpeg_side: int = 0
) -> Picture | Unreadable:
    """The file's first frame, by a `Preparation`'s rules. With `content`, `path` is a name."""
    kind = None
    try:
        with file_kinds.open_regular(path) if content is None else io.BytesIO(content) as file:
            head = file.read(file_kinds.HEAD_BYTES)
            kind = file_kinds.kind_of(head)
            if kind not in file_kinds.READABLE:
                return Unreadable(path, _what_it_is(kind, head))
            file.seek(0)
            if kind == "PNG":
                return _png(file, head, bands)
            if kind == "TIFF":
                return tiff.read(file, bands) or _with_pillow(file, bands)
            if kind == "HEIC":
                return _heic(file, bands)
            if kind == "PPM or PGM":
                return _netpbm(file, bands)
            return _with_pillow(file, bands, jpeg_side)
    except Image.DecompressionBombError:
        return Unreadable(path, TOO_LARGE)
    except (UnidentifiedImageError, tf.errors.OpError):
        return Unreadable(path, f"it is a damaged or unusual {kind} file; save it again")
    except Exception as error:  # damaged files make the libraries raise nearly anything
        reason = getattr(error, "strerror", None) or str(error).strip()
        if kind and not isinstance(error, RefusalError):
            reason = f"it is a damaged or unusual {kind} file ({reason or type(error).__name__})"
        return Unreadable(path, reason)


def from_pillow(image: Image.Image, bands: Sequence[int]) -> Picture:
    """The current frame of an image that a program has opened or made."""
    image.load()
    is_deep = image.mode.startswith(("I", "F"))
    plain = image if is_deep else _eight_bit(image)
    if (turn := _UPRIGHT.get(_orientation(image))) is not None:
        plain = plain.transpose(turn)
    return Picture.from_channels(np.asarray(plain) if is_deep else _as_array(plain), bands)


def plain_size(path: Path) -> tuple[int, int] | None:
    """The upright height and width of a JPEG or an opaque 8-bit PNG, without decoding it."""
    with contextlib.suppress(Exception), file_kinds.open_regular(path) as file:
        head = file.read(26)
        with Image.open(file, formats=("JPEG", "PNG")) as image:
            if image.format != "PNG" or not (head[24] == 16 or image.has_transparency_data):
                return image.size if _orientation(image) in (5, 6, 7, 8) else image.size[::-1]
    return None


def libraries_quiet() -> contextlib.AbstractContextManager:
    """Silences warnings about odd metadata and values, and about sizes below our own limit."""
    return warnings.catch_warnings(action="ignore")


def _what_it_is(kind: str | None, head: bytes) -> str:
    if not head:
        return "it is an empty file"
    if kind is None:
        return f"it is not a readable {file_kinds.READABLE_NAMES} file"
    return f"its format, {kind}, is not read; replace it with a PNG, JPEG or TIFF"


def _png(file: BinaryIO, head: bytes, bands: Sequence[int]) -> Picture:
    """TensorFlow reads what Pillow cannot: all 16 bits of colour, and megabytes of text."""
    is_deep = head[24:25] == b"\x10"
    if not is_deep:
        try:
            return _with_pillow(file, bands)
        except ValueError as error:
            if "MAX_TEXT" not in str(error):
                raise
    pixel_budget.claim(int.from_bytes(head[16:20]) * int.from_bytes(head[20:24]))
    file.seek(0)
    with tf.device("CPU:0"):
        pixels = _traced_png(is_deep)(tf.constant(file.read())).numpy()
    return Picture.from_channels(pixels, bands, 65535 if is_deep else 255)


@functools.cache
def _traced_png(is_deep: bool) -> Callable[[tf.Tensor], tf.Tensor]:
    return tf.function(
        lambda content: decoding.upright_png(content, tf.uint16 if is_deep else tf.uint8),
        input_signature=[tf.TensorSpec([], tf.string)],
        autograph=False,
    )


def _heic(file: BinaryIO, bands: Sequence[int]) -> Picture:
    try:
        import pi_heif
    except ImportError:
        raise RefusalError(
            'it is a HEIC file, which needs pi-heif; in a checkout, run pip install ".[heic]"'
        ) from None
    # The library turns it upright, and brings deep colour to 8 bits but deep grey to 16.
    image = pi_heif.open_heif(file)
    pixel_budget.claim(image.size[0] * image.size[1])
    pixels = np.array(image)
    return Picture.from_channels(pixels, bands, np.iinfo(pixels.dtype).max)


def _netpbm(file: BinaryIO, bands: Sequence[int]) -> Picture:
    """Pillow would rescale deep values by the file's own maximum, and colour to 8 bits."""
    image = Image.open(file, formats=["PPM"])
    codec, _, start, arguments = image.tile[0]
    maximum = arguments[-1] if isinstance(arguments, tuple) else 65535 if image.mode == "I" else 255
    if maximum <= 255:
        return _with_pillow(file, bands)
    pixel_budget.claim(image.width * image.height)
    shape = (image.height, image.width, len(image.getbands()))
    file.seek(start)
    dtype, separator = ("u2", " ") if codec == "ppm_plain" else (">u2", "")
    values = np.fromfile(file, dtype, math.prod(shape), separator)
    return Picture.from_channels(values.astype(np.uint16).reshape(shape), bands, maximum)


def _with_pillow(file: BinaryIO, bands: Sequence[int], jpeg_side: int = 0) -> Picture:
    with Image.open(file, formats=_PILLOW_FORMATS) as image:
        pixel_budget.claim(image.width * image.height)
        if ratio := max(
            (x for x in JPEG_RATIOS if 0 < x * jpeg_side <= min(image.size)), default=0
        ):
            image.draft(None, (image.width // ratio, image.height // ratio))  # only a JPEG can
        return from_pillow(image, bands)


def _as_array(image: Image.Image) -> np.ndarray:
    """Copies an 8-bit image in strips, as Pillow would hold two copies of the whole at once."""
    pixels = np.empty((image.height, image.width, len(image.getbands())), np.uint8)
    rows = _STRIP_PIXELS // image.width + 1
    for top in range(0, image.height, rows):
        strip = image.crop((0, top, image.width, min(top + rows, image.height)))
        pixels[top : top + rows] = np.atleast_3d(np.asarray(strip))
    return pixels


def _orientation(image: Image.Image) -> int:
    """The orientation that EXIF gives, which is all that browsers and `decode` consult.

    Pillow has already turned a TIFF while loading it.
    """
    tags = Image.Exif()
    with contextlib.suppress(SyntaxError, struct.error):  # the pixels may still be sound
        tags.load(image.info.get("exif", b""))
    return tags.get(ExifTags.Base.Orientation, 1)


def _eight_bit(image: Image.Image) -> Image.Image:
    """Grey or RGB, with alpha if the file has any."""
    if image.mode == "CMYK":
        return Image.fromarray(_from_inks(image))
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode == "L" else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _from_inks(image: Image.Image) -> np.ndarray:
    """CMYK as RGB, rounded down as TensorFlow does it."""
    # Pillow undoes Adobe's inversion of the inks even in a JPEG that lacks Adobe's marker.
    inverted = image.format == "JPEG" and "adobe" not in image.info
    light = (np.asarray(image) if inverted else 255 - np.asarray(image)).astype(np.uint16)
    return (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)
