"""Whether a run's decoded images are held in memory or streamed from disk."""

import dataclasses
import hashlib
import math
import os
import re
import shutil
from pathlib import Path

import psutil

from remixmatch_tf.images.shape import Shape
from remixmatch_tf.support.errors import UserError

_MOST_READ_ONCE = 2**26  # bytes


@dataclasses.dataclass(frozen=True)
class Storage:
    """Where decoded images are cached, and whether they are streamed from there."""

    cache_dir: Path
    stream: bool | None = None
    """If None, the images are streamed when they would fill over a quarter of the memory."""
    is_read_once: bool = False
    """Only their features are needed for long, so all but a few images are streamed."""

    def streams(self, set_name: str, count: int, shape: Shape) -> bool:
        """Decides whether to stream, and refuses images that would not fit where they go."""
        if not self.must_stream(count, shape):
            check_memory(set_name, count, shape)
            is_optional = self.is_read_once and self.stream is None
            return is_optional and _MOST_READ_ONCE < count * math.prod(shape) < self._disk_room(
                shape
            )
        room = self._disk_room(shape)
        _check_room(set_name, count, shape, room, f"there is room for in {self.cache_dir}")
        return True

    def must_stream(self, count: int, shape: Shape) -> bool:
        is_large = count * math.prod(shape) > psutil.virtual_memory().total // 4
        return is_large if self.stream is None else self.stream

    def caches_whole(self, set_name: str, count: int, shape: Shape) -> bool:
        """Whether a named set is kept in the cache although it is held in memory.

        Filling the cache takes a second copy, for which a set under --nostream may leave no room.
        """
        return self.stream is None and not self.streams(set_name, count, shape)

    def unwritable_warning(self, error: UserError) -> str:
        cause = getattr(error.__cause__, "strerror", None) or error
        return (
            f"Cannot write to {self.cache_dir} ({cause}), so the next run will decode the images "
            "again. Choose another --cache_dir."
        )

    def check_disk(self, count: int, shape: Shape, remedy: str) -> None:
        if (needed := count * math.prod(shape)) > self._disk_room(shape):
            raise UserError(
                f"The {count:,} decoded images take {needed / 2**30:,.1f} GiB, more than there is "
                f"room for in {self.cache_dir}. {remedy}"
            )

    def _disk_room(self, shape: Shape) -> int:
        folder = next(path for path in (self.cache_dir, *self.cache_dir.parents) if path.exists())
        stored = sum(file.stat().st_size for file in self.cache_dir.glob(f"*{_suffix(shape)}"))
        return shutil.disk_usage(folder).free + stored

    def file(self, key: str, shape: Shape) -> Path:
        return self.cache_dir / (_stem(key) + _suffix(shape))

    def shapes(self, key: str) -> list[Shape]:
        """The shapes for which this key has a file."""
        names = (path.name for path in sorted(self.cache_dir.glob(f"{_stem(key)}-*")))
        found = filter(None, (re.search(r"-(\d+)x(\d+)x(\d)\.pixels$", name) for name in names))
        return [(int(each[1]), int(each[2]), int(each[3])) for each in found]


def check_memory(set_name: str, count: int, shape: Shape) -> None:
    """Refuses images that need over half of the memory, as training may hold a second copy."""
    room = psutil.virtual_memory().total // 2
    _check_room(set_name, count, shape, room, "half of this machine's memory")


def _check_room(set_name: str, count: int, shape: Shape, room: int, place: str) -> None:
    if (needed := count * math.prod(shape)) > room:
        height, width, channels = shape
        raise UserError(
            f"At {height}×{width} pixels the {count:,} images of {set_name} take "
            f"{needed / 2**30:,.1f} GiB, more than {place}. "
            f"Give --image_size={math.isqrt(room // (count * channels))} or less, or train with "
            "--stream and a --cache_dir on a large disk."
        )


def _stem(key: str) -> str:
    return hashlib.sha256(os.fsencode(key)).hexdigest()[:16]


def _suffix(shape: Shape) -> str:
    return f"-{'x'.join(map(str, shape))}.pixels"
