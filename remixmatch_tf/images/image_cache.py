"""Keeps decoded images on disk, so that a file is decoded again only once it has changed."""

import dataclasses
import functools
import hashlib
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from remixmatch_tf.images import image_files, pixel_file
from remixmatch_tf.images.image_files import Unreadable
from remixmatch_tf.images.pixel_file import Images, StoredImages
from remixmatch_tf.images.preparation import Preparation
from remixmatch_tf.images.shape import Shape
from remixmatch_tf.images.storage import Storage
from remixmatch_tf.support.errors import UserError

_BATCH_SIZE = 256
_STAMP_LENGTH = 24

_Result = np.ndarray | Unreadable


@dataclasses.dataclass(frozen=True)
class Decoded:
    """The images of some files, from the cache or freshly decoded.

    `images[i]` was read from `paths[i]`. The other files asked for are in `unreadable`.
    """

    paths: list[Path]
    images: Images
    unreadable: list[Unreadable]


class ImageCache:
    """A reader that prepares image files in one way and keeps the pixels on disk.

    If the cache folder could not be written, `warning` says why.
    """

    def __init__(
        self, storage: Storage, preparation: Preparation | Shape, streams: bool = False
    ) -> None:
        self._storage, self._streams = storage, streams
        self._preparation = Preparation.of(preparation)
        self._shape = self._preparation.shape
        self._entries: list[tuple[str, StoredImages]] = []  # lend their rows to later reads
        self.warning: str | None = None

    def read(self, key: str, paths: Sequence[Path]) -> Decoded:
        """The images of `paths`, which replace what was stored under `key`.

        Unreadable files are tried again each time, as a folder's permission may be mended.
        """
        file = self._storage.file(key + self._preparation.key, self._shape)
        try:
            with pixel_file.locked(file):
                decoded = self._read_through(file, paths)
        except UserError as error:
            if self._streams:
                raise UserError(f"--cache_dir: {error}") from error
            self.warning = self._storage.unwritable_warning(error)
            return self._read_past(paths)
        if self._streams:
            return decoded
        return dataclasses.replace(decoded, images=np.asarray(decoded.images))

    def _read_through(self, file: Path, paths: Sequence[Path]) -> Decoded:
        stored = pixel_file.load(file, self._shape)
        known = _Known([*self._entries, *filter(None, [stored])])
        # Stamped before decoding, so that a change meanwhile is noticed next time.
        real_folder = functools.cache(os.path.realpath)  # it asks the disk about every level
        stamps = [_stamp(path, real_folder) for path in paths]
        is_known = [stamp in known for stamp in stamps]
        new = [path for path, is_old in zip(paths, is_known, strict=True) if not is_old]
        fresh = self._decode(new)
        unreadable: list[Unreadable] = []
        for result in fresh:  # until one shows that there is something new to store
            if not isinstance(result, Unreadable):
                fresh = itertools.chain([*unreadable, result], fresh)
                break
            unreadable.append(result)
        else:
            if stored and stored[0] == "".join(itertools.compress(stamps, is_known)):
                self._entries.append(stored)
                return Decoded(list(itertools.compress(paths, is_known)), stored[1], unreadable)
            fresh = iter(unreadable)
        results = (known.image(stamp) if stamp in known else next(fresh) for stamp in stamps)
        return self._store(file, paths, stamps, results)

    def _store(
        self, file: Path, paths: Sequence[Path], stamps: list[str], results: Iterator[_Result]
    ) -> Decoded:
        is_good, unreadable = [], []
        with pixel_file.writing(file, self._shape) as writer:
            for result in results:
                is_good.append(not isinstance(result, Unreadable))
                if isinstance(result, Unreadable):
                    unreadable.append(result)
                else:
                    writer.add(result)
            writer.stamp = "".join(itertools.compress(stamps, is_good))
        self._entries.append((writer.stamp, writer.images))
        return Decoded(list(itertools.compress(paths, is_good)), writer.images, unreadable)

    def _read_past(self, paths: Sequence[Path]) -> Decoded:
        images, unreadable = np.empty((len(paths), *self._shape), np.uint8), []
        good: list[Path] = []
        for path, result in zip(paths, self._decode(paths), strict=True):
            if isinstance(result, Unreadable):
                unreadable.append(result)
            else:
                images[len(good)] = result
                good.append(path)
        return Decoded(good, images[: len(good)], unreadable)

    def _decode(self, paths: Sequence[Path]) -> Iterator[_Result]:
        remaining = iter(paths)
        for batch in image_files.read_batches(paths, self._preparation, _BATCH_SIZE, len(paths)):
            images, failed = iter(batch.images), {file.path: file for file in batch.unreadable}
            for path in itertools.islice(remaining, _BATCH_SIZE):
                yield failed[path] if failed and path in failed else next(images)


class _Known:
    """An index of the images that are already in the cache, by their files' stamps."""

    def __init__(self, entries: Sequence[tuple[str, StoredImages]]) -> None:
        self._places = {
            joined[start : start + _STAMP_LENGTH]: (images, row)
            for joined, images in entries
            for row, start in enumerate(range(0, len(joined), _STAMP_LENGTH))
        }

    def __contains__(self, stamp: str) -> bool:
        return stamp in self._places

    def image(self, stamp: str) -> np.ndarray:
        images, row = self._places[stamp]
        return images[row]


def _stamp(path: Path, real_folder: Callable[[str], str]) -> str:
    """A hash that changes whenever the path leads to other content; empty if the file is missing.

    Size and date are not enough, as cameras and archives give many files the same ones. The inode
    tells apart files that were swapped, or whose folders were. The ctime, which no program can set
    back, reveals a file that was overwritten.
    """
    try:
        status = path.stat()
    except OSError:
        return ""
    folder, name = os.path.split(path)
    is_link = os.path.islink(path)
    real = os.path.realpath(path) if is_link else os.path.join(real_folder(folder), name)
    facts = (real, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:_STAMP_LENGTH]
