"""Decoded images in one file, from which any rows can be read without holding the rest.

The file has the raw uint8 array (N, height, width, channels), a JSON index, the array's size in
bytes, and a CRC-32 of all that comes before.
"""

import contextlib
import dataclasses
import hashlib
import json
import math
import os
import struct
import weakref
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import filelock
import numpy as np

from remixmatch_tf.images.shape import Shape
from remixmatch_tf.support import files
from remixmatch_tf.support.console import counting
from remixmatch_tf.support.errors import UserError

FORMAT = 3  # raise it when the layout changes, or the pixels that a file decodes to

_TRAILER = struct.Struct("<QI")
_CHUNK_BYTES = 2**22
_UINT8 = np.dtype(np.uint8)


class Readable(Protocol):
    def read(self, start: int, size: int) -> bytes: ...


class _OpenFile:
    """A file held open, which stays readable even if another run replaces or deletes it.

    Reading leaves no pages mapped, so a process's memory doesn't grow as it goes through the file.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self.size = os.fstat(self._descriptor).st_size

    def read(self, start: int, size: int) -> bytes:
        content = os.pread(self._descriptor, size, start)
        if len(content) < size:
            raise UserError(f"{self.path} was cut short. Run the same command to rebuild it.")
        return content

    def checksum(self, size: int) -> int:
        checksum = 0
        for start in counting(range(0, size, _CHUNK_BYTES), "block", "Checking the cache"):
            checksum = zlib.crc32(self.read(start, min(_CHUNK_BYTES, size - start)), checksum)
        return checksum


@dataclasses.dataclass(frozen=True, eq=False)
class StoredImages:
    """Images, or their features, on disk that behave like a read-only array.

    Choosing rows reads nothing from the disk; `np.asarray` reads them.
    """

    file: Readable
    image_shape: tuple[int, ...]
    rows: np.ndarray
    dtype: np.dtype = _UINT8
    hashes: dict[int, bytes] = dataclasses.field(default_factory=dict)
    """Those known so far, by the file's row. Every choice of rows shares them."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.image_shape)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        rows = self.rows[index]
        return dataclasses.replace(self, rows=rows) if rows.ndim else self._image(int(rows))

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self._image(int(row)) for row in self.rows)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        images = np.empty(self.shape, dtype or self.dtype)
        for number, image in enumerate(self):
            images[number] = image
        return images

    def _image(self, row: int) -> np.ndarray:
        size = math.prod(self.image_shape) * self.dtype.itemsize
        return np.ndarray(self.image_shape, self.dtype, self.file.read(row * size, size))


Images = np.ndarray | StoredImages


def batches(images: Images, size: int) -> Iterator[np.ndarray]:
    """Yields the images as arrays of up to `size`, or one empty array if there are none."""
    return (np.asarray(images[start : start + size]) for start in range(0, len(images) or 1, size))


def load(path: Path, shape: Shape) -> tuple[str, StoredImages] | None:
    """The file's stamp and images, or None if it is missing, damaged or of another format."""
    try:
        file = _OpenFile(path)
        body = file.size - _TRAILER.size
        size, checksum = _TRAILER.unpack(file.read(body, _TRAILER.size))
        if size < body and file.checksum(body) == checksum:
            index = json.loads(file.read(size, body - size))
            if index["format"] == FORMAT and tuple(index["shape"]) == shape:
                rows = np.arange(size // math.prod(shape))
                return index["stamp"], StoredImages(file, shape, rows)
    except (OSError, ValueError, KeyError, TypeError):
        pass
    return None


class Writer:
    """Appends images to a new pixel file.

    Set `stamp` to a text from which a later reader can tell whether the images are up to date.
    """

    images: StoredImages
    """All the images that were added. It is set once the file is complete."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.stamp, self.checksum = "", 0

    def add(self, images: np.ndarray) -> None:
        """Appends one image, or a batch of them."""
        self._stream.write(content := images.tobytes())
        self.checksum = zlib.crc32(content, self.checksum)


@contextlib.contextmanager
def writing(path: Path, shape: Shape) -> Iterator[Writer]:
    """Yields a writer. The file appears whole when the block ends, or not at all."""
    with files.staged(path) as draft, draft.open("wb") as stream:
        writer = Writer(stream)
        yield writer
        size = stream.tell()
        index = json.dumps({"format": FORMAT, "shape": shape, "stamp": writer.stamp}).encode()
        stream.write(index + _TRAILER.pack(size, zlib.crc32(index, writer.checksum)))
        file = _OpenFile(draft)
    file.path = path
    writer.images = StoredImages(file, shape, np.arange(size // math.prod(shape)))


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Lets one process fill the file while others wait for it. A read-only folder needs no lock."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError, NotImplementedError):
            stack.enter_context(filelock.FileLock(path.with_suffix(".lock")))
        yield


def pixel_hash(image: np.ndarray) -> bytes:
    return hashlib.sha256(image.tobytes()).digest()[:16]


def pixel_hashes(images: Images) -> list[bytes]:
    """Stored images are read for this only once."""
    if not isinstance(images, StoredImages):
        return list(map(pixel_hash, images))
    rows, known = images.rows.tolist(), images.hashes
    for row in counting(sorted(set(rows) - known.keys()), "image", "Hashing"):
        known[row] = pixel_hash(images._image(row))
    return [known[row] for row in rows]
