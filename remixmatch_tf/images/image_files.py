"""Finds sets of image files, and reads them as a viewer shows them."""

import collections
import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf
from PIL import Image

from remixmatch_tf.images import colors, file_reader, folder_walk, pixel_budget, value_range
from remixmatch_tf.images.decoding import fit
from remixmatch_tf.images.file_kinds import READABLE_NAMES
from remixmatch_tf.images.file_reader import Unreadable
from remixmatch_tf.images.folder_walk import has_image_suffix as has_image_suffix
from remixmatch_tf.images.picture import Picture, RefusalError
from remixmatch_tf.images.preparation import Preparation
from remixmatch_tf.images.remarks import FileRemarks, LevelRemarks, Traits
from remixmatch_tf.images.shape import Shape
from remixmatch_tf.support.console import Progress, counted, counting, warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.sharing import Message, shared

Item = TypeVar("Item")

MAX_NATIVE_SIDE = 512

_ANY_SHAPE = Preparation((0, 0, 0))
_METADATA_TABLES = ("metadata.jsonl", "metadata.csv", "_classes.csv")  # Hugging Face, Roboflow
_KEPT_EMPTY = {".DS_Store", ".gitkeep", ".keep", "Thumbs.db", "desktop.ini"}
_SIZED_IMAGES = 15
_SAMPLE_SIZE = 100
_LISTED_FILES = 20
_LISTED_KINDS = 8
_MAX_THREADS = 32  # `pixel_budget` bounds what they hold together


@dataclasses.dataclass(frozen=True)
class Batch:
    """The result of reading several files.

    `images[i]` was read from `paths[i]`. The other files asked for are in `unreadable`.
    """

    paths: list[Path]
    images: np.ndarray
    unreadable: list[Unreadable]
    traits: list[Traits]

    @classmethod
    def of(cls, asked: Sequence[Path], images: np.ndarray, found: Sequence[Any]) -> "Batch":
        """From what `read_each` returns."""
        pairs = list(zip(asked, found, strict=True))
        unreadable = [Unreadable(path, each) for path, each in pairs if isinstance(each, str)]
        good = [(path, Traits(*each)) for path, each in pairs if not isinstance(each, str)]
        return cls([path for path, _ in good], images, unreadable, [each for _, each in good])


def find_images(root: Path) -> list[Path]:
    """The file `root`, or the image files at any depth under it, in a fixed order."""
    return list(counting(iter_images(root), "file", "Listing"))


def iter_images(root: Path) -> Iterator[Path]:
    """Like `find_images`, but it holds only one folder's names in memory at a time."""
    if not root.exists():
        raise UserError(f"{root} does not exist. Give the path of an image or a folder of images.")
    paths = folder_walk.images_among(folder_walk.walk(root)) if root.is_dir() else iter([root])
    first = next(paths, None)
    if first is None:
        raise UserError(f"{root} holds no images{_only(root)}. Give {READABLE_NAMES} files.")
    return itertools.chain([first], paths)


def find_labeled(root: Path) -> dict[str, list[Path]]:
    """Each class folder's name and images, sorted by name.

    An empty folder is still a class. One that holds only other files, such as a run, is not.
    """
    layout = f"Give one folder for each class, as in {root / 'cat' / '1.jpg'}."
    if not root.is_dir():
        raise UserError(f"{root} {'is a file' if root.exists() else 'does not exist'}. {layout}")
    folders, files = folder_walk.entries(root)
    if tables := [name for name in files if name in _METADATA_TABLES]:
        layout = f"To use the labels in {root / tables[0]}, give that file instead of its folder."
    loose = list(folder_walk.images_among(root / name for name in files))
    classes: dict[str, list[Path]] = collections.defaultdict(list)
    for folder in folders:
        images = list(folder_walk.images_among(folder_walk.walk(root / folder, root)))
        if not images and set(os.listdir(root / folder)) - _KEPT_EMPTY:
            continue
        try:
            folder.encode()
        except UnicodeEncodeError:
            raise UserError(f"The name {folder!a} in {root} is not UTF-8. Rename it.") from None
        classes[folder_walk.composed(folder)] += images
    if not any(classes.values()):
        raise UserError(
            f"{root} has no class folders with {READABLE_NAMES} files{_only(root)}. {layout}"
        )
    if loose:
        raise UserError(
            f"{loose[0]} lies beside the class folders, so it has no label. "
            f"Move such images ({len(loose)} in all) into a class folder or out of {root}."
        )
    return dict(classes)


def left_out_warning(root: Path, has_classes: bool) -> str | None:
    """Counts the files that are not read as images, if `root` is a folder and has any.

    In class folders every such file counts. Elsewhere only pictures and videos do.
    """
    if not os.path.isdir(root):
        return None
    kinds: collections.Counter[str] = collections.Counter()
    for folder in [root / name for name in folder_walk.entries(root)[0]] if has_classes else [root]:
        is_class = has_classes and any(folder_walk.images_among(folder_walk.walk(folder, root)))
        kinds += folder_walk.other_kinds(folder_walk.walk(folder, root), pictures_only=not is_class)
    if not kinds:
        return None
    return (
        f"Left out {counted(kinds.total(), 'file')} in {root}: {_listed(kinds)}. "
        "To use any that are images, convert them to PNG, JPEG or TIFF."
    )


def native_size(paths: Sequence[Path], asked: Preparation = _ANY_SHAPE) -> tuple[int, int]:
    """The height and width that an evenly spread sample of the files shares."""
    remedy = "Choose the size to train at with --image_size, such as --image_size=64."
    sizes: dict[tuple[int, ...], Path] = {}
    for path, picture in _sample(paths, asked):
        height, width = picture.values.shape[:2]
        sizes.setdefault((height, width), path)
        if len(sizes) > 1:
            examples = " but ".join(f"{file} is {w}×{h}" for (h, w), file in sizes.items())
            raise UserError(f"The images differ in size: {examples}. {remedy}")
        if max(height, width) > MAX_NATIVE_SIDE:
            raise UserError(
                f"{path} is {width}×{height}, and images over {MAX_NATIVE_SIDE} pixels a side "
                f"are not used at their own size unasked. {remedy}"
            )
    return height, width


def native_channels(paths: Sequence[Path], asked: Preparation = _ANY_SHAPE) -> int:
    """1 if an evenly spread sample of the files is all grey, however stored; otherwise 3."""
    return 1 if all(picture.is_grey for _, picture in _sample(paths, asked)) else 3


def typical_side(paths: Sequence[Path]) -> int:
    """The median short side of an evenly spread sample of the files; 0 if none is readable."""
    few = paths[:: max(len(paths) // _SIZED_IMAGES, 1)]
    first_band = dataclasses.replace(_ANY_SHAPE, bands=(1,))  # which every file has
    try:
        return int(np.median([min(each.values.shape[:2]) for _, each in _sample(few, first_band)]))
    except UserError:  # the full reading reports these files
        return 0


def spread(paths: Sequence[Path], most: int = _SAMPLE_SIZE) -> list[Path]:
    """An evenly spread sample."""
    chosen = np.linspace(0, len(paths) - 1, min(len(paths), most)).round().astype(int)
    return [paths[index] for index in chosen]


def thread_count() -> int:
    return min(os.cpu_count() or 1, _MAX_THREADS)


def read_images(paths: Sequence[Path], preparation: Preparation | Shape) -> np.ndarray:
    """uint8 images (N, *shape). Any unreadable file is an error that lists them all."""
    whole = read_all(paths, preparation)
    if whole.unreadable:
        raise unreadable_error(whole.unreadable)
    return whole.images


def read_all(paths: Sequence[Path], preparation: Preparation | Shape) -> Batch:
    """All the files as one batch, without ever holding a second copy of their pixels."""
    shape = Preparation.of(preparation).shape
    try:
        images = np.empty((len(paths), *shape), np.uint8)
    except MemoryError:
        raise UserError(
            f"{len(paths):,} images of {shape[1]}×{shape[0]} pixels do not fit in memory. "
            "Choose a smaller --image_size."
        ) from None
    read: list[Path] = []
    unreadable, traits = [], []
    for batch in read_batches(paths, preparation, batch_size=256, total=len(paths)):
        images[len(read) : len(read) + len(batch.paths)] = batch.images
        read += batch.paths
        unreadable += batch.unreadable
        traits += batch.traits
    return Batch(read, images[: len(read)], unreadable, traits)


def read_batches(
    paths: Iterable[Path], preparation: Preparation | Shape, batch_size: int, total: int
) -> Iterator[Batch]:
    """Reads `batch_size` files at a time, in order. `total` sizes the progress bar."""
    wanted = Preparation.of(preparation)
    for_tasks, for_results = itertools.tee(in_parts(paths, batch_size))
    reading = {"shape": wanted.shape, "preparation": wanted.to_json()}
    tasks = (reading | {"paths": list(map(os.fspath, asked))} for asked in for_tasks)
    with Progress(0, total, "image", "Images") as progress:
        for result, asked in zip(shared("read", read_task, tasks), for_results, strict=True):
            yield Batch.of(asked, result["images"], result["found"])
            progress.advance(len(asked))


def read_task(task: Message) -> Message:
    wanted = Preparation.from_json(tuple(task["shape"]), task["preparation"])
    images, found = read_each(task["paths"], wanted)
    return {"images": images, "found": found}


def read_each(paths: Sequence[str], wanted: Preparation) -> tuple[np.ndarray, list[Any]]:
    """The readable images; and for each file its `Traits` as a tuple, or why it is unreadable."""

    def read_share(share: Sequence[str]) -> list[tuple[np.ndarray, Traits] | Unreadable]:
        return [_prepare(Path(path), wanted, fitted) for path in share]

    # A task for each small file would cost as much as reading it.
    shares = in_parts(paths, -(-len(paths) // thread_count()))
    with file_reader.libraries_quiet(), ThreadPoolExecutor(thread_count()) as pool:
        results = list(itertools.chain.from_iterable(pool.map(read_share, shares)))
    images = np.array([x[0] for x in results if not isinstance(x, Unreadable)], np.uint8)
    found = [x.reason if isinstance(x, Unreadable) else x[1] for x in results]
    return images.reshape(-1, *wanted.shape), found


def in_parts(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while part := list(itertools.islice(remaining, size)):
        yield part


def read_for_model(
    paths: Iterable[Path], preparation: Preparation, batch_size: int, total: int
) -> Iterator[Batch]:
    """Like `read_batches`, and in the end it warns of what a model did not get to see."""
    files, levels = FileRemarks(preparation), LevelRemarks(preparation.framing)
    for batch in read_batches(paths, preparation, batch_size, total):
        files.add(batch.paths, batch.traits)
        levels.add(batch.images, batch.paths)
        yield batch
    for warning in (*files.warnings(), *levels.warnings()):
        warn(warning)


def fitted(pixels: np.ndarray, preparation: Preparation) -> np.ndarray:
    """One uint8 image in the preparation's shape and framing."""
    if pixels.shape == preparation.shape:
        return pixels
    fit_any = _traced_fit(preparation.shape, preparation.framing, preparation.background)
    with tf.device("CPU:0"):
        return fit_any(pixels).numpy()


def opaque(pixels: np.ndarray, background: str) -> np.ndarray:
    """One uint8 image without its alpha, if it has any."""
    if pixels.shape[2] in (1, 3):
        return pixels
    with tf.device("CPU:0"):
        return colors.opaque(tf.constant(pixels), background).numpy()


@pixel_budget.sharing()
def thumbnail(path: Path, preparation: Preparation, side: int) -> np.ndarray:
    """The whole image, no larger than `side`, for a person to look at: uint8 grey or RGB."""
    small = dataclasses.replace(preparation, shape=(side, side, 3), reduces_jpegs=True)
    with file_reader.libraries_quiet():
        result = _prepare(path, small, lambda pixels, how: opaque(pixels, how.background))
    if isinstance(result, Unreadable):
        raise unreadable_error([result])
    image = Image.fromarray(result[0][..., 0] if result[0].shape[2] == 1 else result[0])
    image.thumbnail((side, side))
    return np.atleast_3d(np.asarray(image))


def read_content(content: bytes, name: str, preparation: Preparation) -> np.ndarray:
    """The bytes of a file, as a model takes them."""
    result = _prepare(Path(name), preparation, fitted, content)
    if isinstance(result, Unreadable):
        raise UserError(f"Cannot read {result}.")
    return result[0]


def unreadable_error(files: Sequence[Unreadable]) -> UserError:
    lines = [f"  {file}" for file in files[:_LISTED_FILES]]
    if len(files) > _LISTED_FILES:
        lines.append(f"  and {len(files) - _LISTED_FILES:,} more")
    subject = "this image" if len(files) == 1 else f"these {len(files):,} images"
    return UserError("\n".join([f"Replace or remove {subject}, which cannot be read:", *lines]))


def _only(root: Path) -> str:
    kinds = folder_walk.other_kinds(folder_walk.walk(root))
    return f", only other files ({_listed(kinds)})" if kinds else ""


def _listed(kinds: collections.Counter[str]) -> str:
    named = [f"{count:,} {kind}" for kind, count in kinds.most_common(_LISTED_KINDS)]
    return ", ".join(named) + (", …" if len(kinds) > _LISTED_KINDS else "")


def _sample(paths: Sequence[Path], asked: Preparation) -> Iterator[tuple[Path, Picture]]:
    """Yields evenly spread images, and fails if none of them is readable.

    Other unreadable files are left for the full reading to report.
    """
    chosen, unreadable = spread(paths), []
    for path in chosen:
        with file_reader.libraries_quiet():
            picture = file_reader.read(path, asked.bands)
        if isinstance(picture, Unreadable):
            unreadable.append(picture)
        else:
            yield path, picture
    if len(unreadable) == len(chosen):
        raise unreadable_error(unreadable)


@pixel_budget.sharing()
def _prepare(
    path: Path,
    preparation: Preparation,
    finish: Callable[[np.ndarray, Preparation], np.ndarray],
    content: bytes | None = None,
) -> tuple[np.ndarray, Traits] | Unreadable:
    picture = file_reader.read(path, preparation.bands, content, preparation.jpeg_side)
    if isinstance(picture, Unreadable):
        return picture
    whole = (0, picture.full_scale) if preparation.is_full and picture.full_scale else None
    try:
        pixels = value_range.to_8_bits(picture, preparation.value_range or whole)
    except RefusalError as error:
        return Unreadable(path, str(error))
    return finish(pixels, preparation), Traits.of(picture)


@functools.cache
def _traced_fit(shape: Shape, framing: str, background: str) -> Callable[[np.ndarray], tf.Tensor]:
    signature = [tf.TensorSpec([None] * 3, tf.uint8)]
    return tf.function(lambda x: fit(x, shape, framing, background), signature, autograph=False)
