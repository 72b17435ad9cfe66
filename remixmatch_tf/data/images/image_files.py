"""Finds image files and reads them as a viewer shows them."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import os
import struct
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import ExifTags, Image, UnidentifiedImageError

from remixmatch_tf import pictures
from remixmatch_tf.console import Progress
from remixmatch_tf.data.images import product_files
from remixmatch_tf.data.images.decoding import MAX_PIXELS, ImageShape, fit
from remixmatch_tf.errors import UserError

MAX_NATIVE_SIDE = 512

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF")
_FORMAT_NAMES = "JPEG, PNG, WebP, BMP, TIFF or GIF"
_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif")
# These count as images too, so that they are reported as unreadable instead of going missing.
_FOREIGN_SUFFIXES = (".heic", ".heif", ".avif", ".jxl", ".jp2", ".ppm", ".pgm")
_LITTER_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_TOO_LARGE = f"it has more than {MAX_PIXELS // 10**6} megapixels; save a smaller copy"
_SIZED_IMAGES = 15
_SAMPLE_SIZE = 100
_LISTED_FILES = 20
_MAX_THREADS = 8  # each may hold a whole decoded photo


@dataclasses.dataclass(frozen=True)
class Unreadable:
    """A file that could not be read as an image, and the reason."""

    path: Path
    reason: str

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


@dataclasses.dataclass(frozen=True)
class Batch:
    """The result of reading several files.

    `images[i]` was read from `paths[i]`. The other files asked for are in `unreadable`.
    """

    paths: list[Path]
    images: np.ndarray
    unreadable: list[Unreadable]


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES + _FOREIGN_SUFFIXES)


def find_images(root: Path) -> list[Path]:
    """The file `root`, or the image files at any depth under it, in a fixed order."""
    return list(iter_images(root))


def iter_images(root: Path) -> Iterator[Path]:
    """Like `find_images`, but it holds only one folder's names in memory at a time."""
    if not root.exists():
        raise UserError(f"{root} does not exist. Give the path of an image or a folder of images.")
    paths = _walk(root) if root.is_dir() else iter([root])
    first = next(paths, None)
    if first is None:
        raise UserError(f"{root} holds no images. Give a folder with {_FORMAT_NAMES} files.")
    return itertools.chain([first], paths)


def find_labeled(root: Path) -> dict[str, list[Path]]:
    """Each class folder's name and images, sorted by name.

    A folder without images is still a class, unless it holds this product's output.
    """
    layout = f"Give one folder for each class, as in {root / 'cat' / '1.jpg'}."
    if not root.is_dir():
        raise UserError(f"{root} {'is a file' if root.exists() else 'does not exist'}. {layout}")
    folders, loose = _list(root)
    classes: dict[str, list[Path]] = collections.defaultdict(list)
    for folder in folders:
        images = list(_walk(root / folder))
        if not images and product_files.holds_output(root / folder):
            continue
        try:
            folder.encode()
        except UnicodeEncodeError:
            raise UserError(f"The name {folder!a} in {root} is not UTF-8. Rename it.") from None
        classes[_composed(folder)] += images
    if not any(classes.values()):
        raise UserError(f"{root} has no class folders with {_FORMAT_NAMES} files. {layout}")
    if loose:
        raise UserError(
            f"{root / loose[0]} lies beside the class folders, so it has no label. "
            f"Move such images ({len(loose)} in all) into a class folder or out of {root}."
        )
    return dict(classes)


def native_shape(paths: Sequence[Path]) -> ImageShape:
    """The shape that an evenly spread sample of the files shares."""
    remedy = "Choose the size to train at with --image_size, such as --image_size=64."
    sizes: dict[tuple[int, ...], Path] = {}
    all_grey = True
    for path, pixels in _sample(paths):
        height, width = pixels.shape[:2]
        sizes.setdefault((height, width), path)
        if len(sizes) > 1:
            examples = " but ".join(f"{file} is {w}×{h}" for (h, w), file in sizes.items())
            raise UserError(f"The images differ in size: {examples}. {remedy}")
        if max(height, width) > MAX_NATIVE_SIDE:
            raise UserError(
                f"{path} is {width}×{height}, and images over {MAX_NATIVE_SIDE} pixels a side "
                f"are not used at their own size unasked. {remedy}"
            )
        all_grey = all_grey and _is_grey(pixels)
    return height, width, 1 if all_grey else 3


def native_channels(paths: Sequence[Path]) -> int:
    """1 if an evenly spread sample of the files is all grey, however stored; otherwise 3."""
    return 1 if all(_is_grey(pixels) for _, pixels in _sample(paths)) else 3


def typical_side(paths: Sequence[Path]) -> int:
    """The median short side of an evenly spread sample of the files; 0 if none is readable."""
    few = paths[:: max(len(paths) // _SIZED_IMAGES, 1)]
    try:
        return int(np.median([min(pixels.shape[:2]) for _, pixels in _sample(few)]))
    except UserError:  # the full reading reports these files
        return 0


def read_images(paths: Sequence[Path], shape: ImageShape) -> np.ndarray:
    """uint8 images (N, *shape). Any unreadable file is an error that lists them all."""
    try:
        images = np.empty((len(paths), *shape), np.uint8)
    except MemoryError:
        raise UserError(
            f"{len(paths):,} images of {shape[1]}×{shape[0]} pixels do not fit in memory. "
            "Choose a smaller --image_size."
        ) from None
    filled = 0
    unreadable = []
    for batch in read_batches(paths, shape, batch_size=256, total=len(paths)):
        images[filled : filled + len(batch.images)] = batch.images
        filled += len(batch.images)
        unreadable += batch.unreadable
    if unreadable:
        raise unreadable_error(unreadable)
    return images


def read_batches(
    paths: Iterable[Path], shape: ImageShape, batch_size: int, total: int
) -> Iterator[Batch]:
    """Reads `batch_size` files at a time, in order. `total` sizes the progress bar."""
    fit_any = _traced_fit(tuple(shape))

    def read_share(share: Sequence[Path]) -> list[np.ndarray | Unreadable]:
        return [
            pixels if isinstance(pixels, Unreadable) or pixels.shape == shape else fit_any(pixels)
            for pixels in map(_read, share)
        ]

    remaining = iter(paths)
    threads = min(os.cpu_count() or 1, _MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool, Progress(0, total, "image", "Images") as progress:
        while asked := list(itertools.islice(remaining, batch_size)):
            # A task for each small file would cost as much as reading it.
            size = -(-len(asked) // threads)
            shares = [asked[start : start + size] for start in range(0, len(asked), size)]
            with _pillow_quiet():
                results = list(itertools.chain.from_iterable(pool.map(read_share, shares)))
            good = [i for i, result in enumerate(results) if not isinstance(result, Unreadable)]
            yield Batch(
                paths=[asked[i] for i in good],
                images=np.array([results[i] for i in good], np.uint8).reshape(-1, *shape),
                unreadable=[result for result in results if isinstance(result, Unreadable)],
            )
            progress.advance(len(asked))


def unreadable_error(files: Sequence[Unreadable]) -> UserError:
    lines = [f"  {file}" for file in files[:_LISTED_FILES]]
    if len(files) > _LISTED_FILES:
        lines.append(f"  and {len(files) - _LISTED_FILES:,} more")
    subject = "this image" if len(files) == 1 else f"these {len(files):,} images"
    return UserError("\n".join([f"Replace or remove {subject}, which cannot be read:", *lines]))


def _walk(folder: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yields the images at any depth. It follows links, except those that lead in a circle."""
    real = folder.resolve()
    if real not in ancestors:
        folders, files = _list(folder)
        yield from (folder / name for name in files)
        for name in folders:
            yield from _walk(folder / name, (*ancestors, real))


def _list(folder: Path) -> tuple[list[str], list[str]]:
    """The names of the subfolders and of the user's images, sorted alike on every system."""
    folders, files = [], []
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith(".") or entry.name in _LITTER_FOLDERS:
                    continue
                if entry.is_dir():
                    folders.append(entry.name)
                elif has_image_suffix(entry.name) and not pictures.is_stamped(entry.path):
                    files.append(entry.name)
    except OSError as error:
        raise UserError(
            f"Cannot list {folder}: {error.strerror}. Make it readable or move it away."
        ) from error
    return sorted(sorted(folders), key=_composed), sorted(sorted(files), key=_composed)


def _composed(name: str) -> str:
    """The name in one Unicode form: macOS stores é as two characters, other systems as one."""
    return unicodedata.normalize("NFC", name)


def _sample(paths: Sequence[Path]) -> Iterator[tuple[Path, np.ndarray]]:
    """Yields evenly spread images, and fails if none of them is readable.

    Other unreadable files are left for the full reading to report.
    """
    chosen = np.linspace(0, len(paths) - 1, min(len(paths), _SAMPLE_SIZE)).round().astype(int)
    unreadable = []
    for index in chosen:
        with _pillow_quiet():
            pixels = _read(paths[index])
        if isinstance(pixels, Unreadable):
            unreadable.append(pixels)
        else:
            yield paths[index], pixels
    if len(unreadable) == len(chosen):
        raise unreadable_error(unreadable)


def _is_grey(pixels: np.ndarray) -> bool:
    return pixels.shape[2] < 3 or bool((pixels[..., 1:3] == pixels[..., :1]).all())


@functools.cache
def _traced_fit(shape: ImageShape) -> Callable[[np.ndarray], np.ndarray]:
    @tf.function(input_signature=[tf.TensorSpec([None] * 3, tf.uint8)], autograph=False)
    def fit_any(pixels: tf.Tensor) -> tf.Tensor:
        return fit(pixels, shape)

    def on_cpu(pixels: np.ndarray) -> np.ndarray:
        with tf.device("CPU:0"):
            return fit_any(pixels).numpy()

    return on_cpu


def _pillow_quiet() -> contextlib.AbstractContextManager:
    """Silences Pillow's warnings about odd metadata, and about sizes below our own limit."""
    return warnings.catch_warnings(action="ignore")


def _read(path: Path) -> np.ndarray | Unreadable:
    """Upright uint8 pixels (height, width, 1 to 4 channels) of the file's first frame."""
    try:
        with path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                return Unreadable(path, _TOO_LARGE)
            image.load()
            turn = _UPRIGHT.get(_orientation(image))
            plain = _eight_bit(image)
            return np.atleast_3d(np.asarray(plain if turn is None else plain.transpose(turn)))
    except Image.DecompressionBombError:
        return Unreadable(path, _TOO_LARGE)
    except UnidentifiedImageError:
        return Unreadable(path, f"it is not a readable {_FORMAT_NAMES} file")
    except Exception as error:  # damaged files make Pillow raise nearly anything
        return Unreadable(path, getattr(error, "strerror", None) or str(error))


def _orientation(image: Image.Image) -> int:
    """The orientation that EXIF gives, which is all that browsers and `decode` consult.

    Pillow has already turned a TIFF while loading it.
    """
    tags = Image.Exif()
    with contextlib.suppress(SyntaxError, struct.error):  # the pixels may still be sound
        tags.load(image.info.get("exif", b""))
    return tags.get(ExifTags.Base.Orientation, 1)


def _eight_bit(image: Image.Image) -> Image.Image:
    """Grey or RGB, with alpha if the file has any. Pillow's own conversion clips deep grey."""
    if image.mode.startswith(("I", "F")):
        return Image.fromarray(_deep_grey(image))
    if image.mode == "CMYK":
        return Image.fromarray(_from_inks(image))
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode == "L" else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _deep_grey(image: Image.Image) -> np.ndarray:
    values = np.asarray(image)
    tags = getattr(image, "tag_v2", {})
    if image.mode.startswith("I;16"):
        (bits,) = tags.get(ExifTags.Base.BitsPerSample, (16,))
        grey = (values >> (bits - 8)).astype(np.uint8)
    elif image.mode == "F" and values.min() >= 0 and values.max() <= 1:
        grey = np.round(values * 255).astype(np.uint8)
    else:
        raise ValueError("its values have no agreed black and white; save it with 8 or 16 bits")
    zero_is_white = tags.get(ExifTags.Base.PhotometricInterpretation) == 0
    grey = 255 - grey if zero_is_white else grey
    return (
        np.where(values == image.info["transparency"], 255, grey)
        if image.has_transparency_data
        else grey
    )


def _from_inks(image: Image.Image) -> np.ndarray:
    """CMYK as RGB, rounded down as TensorFlow does it."""
    # Pillow undoes Adobe's inversion of the inks even in a JPEG that lacks Adobe's marker.
    inverted = image.format == "JPEG" and "adobe" not in image.info
    light = (np.asarray(image) if inverted else 255 - np.asarray(image)).astype(np.uint16)
    return (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)
