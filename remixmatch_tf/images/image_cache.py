"""Keeps decoded images on disk, so that a file is decoded again only once it has changed."""

import dataclasses
import functools
import hashlib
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
from remixmatch_tf.support.console import counting
from remixmatch_tf.support.errors import UserError

_BATCH_SIZE = 256
_STAMP_LENGTH = 24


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
        self._interruption: BaseException | None = None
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
            is_optional = self._storage.is_read_once and not self._storage.must_stream(
                len(paths), self._shape
            )
            if self._streams and not is_optional:
                raise UserError(f"--cache_dir: {error}") from error
            self.warning = self._storage.unwritable_warning(error)
            whole = image_files.read_all(paths, self._preparation)
            return Decoded(whole.paths, whole.images, whole.unreadable)
        if self._interruption:
            raise self._interruption
        if self._streams:
            return decoded
        return dataclasses.replace(decoded, images=np.asarray(decoded.images))

    def _read_through(self, file: Path, paths: Sequence[Path]) -> Decoded:
        stored = pixel_file.load(file, self._shape)
        known = {
            joined[start : start + _STAMP_LENGTH]: (images, row)
            for joined, images in filter(None, [*self._entries, stored])
            for row, start in enumerate(range(0, len(joined), _STAMP_LENGTH))
        }
        # Stamped before decoding, so that a change meanwhile is noticed next time.
        stamped = list(zip(paths, stamps(paths), strict=True))
        unreadable: list[Unreadable] = []
        fresh = self._decode([path for path, stamp in stamped if stamp not in known], unreadable)
        upcoming = next(fresh, None)
        kept = [(path, stamp) for path, stamp in stamped if stamp in known]
        if upcoming or not stored or stored[0] != "".join(stamp for _, stamp in kept):
            kept = []
            with pixel_file.writing(file, self._shape) as writer:
                for path, stamp in stamped:
                    if stamp in known:
                        images, row = known[stamp]
                        writer.add(images[row])
                    elif upcoming and upcoming[0] == path:
                        writer.add(upcoming[1])
                        upcoming = next(fresh, None)
                    else:
                        continue
                    kept.append((path, stamp))
                writer.stamp = "".join(stamp for _, stamp in kept)
            stored = writer.stamp, writer.images
        self._entries.append(stored)
        return Decoded([path for path, _ in kept], stored[1], unreadable)

    def _decode(
        self, paths: Sequence[Path], unreadable: list[Unreadable]
    ) -> Iterator[tuple[Path, np.ndarray]]:
        """Yields the readable files with their images, and adds the others to `unreadable`.

        Ctrl-C or a lost worker only ends it early, so that what has been decoded is kept.
        """
        batches = image_files.read_batches(paths, self._preparation, _BATCH_SIZE, len(paths))
        try:
            for batch in batches:
                unreadable += batch.unreadable
                yield from zip(batch.paths, batch.images, strict=True)
        except (UserError, KeyboardInterrupt) as error:
            self._interruption = error


def stamps(paths: Sequence[Path]) -> list[str]:
    real_folder = functools.cache(os.path.realpath)  # it asks the disk about every level
    return [_stamp(path, real_folder) for path in counting(paths, "file", "Checking")]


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
