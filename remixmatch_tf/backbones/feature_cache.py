"""A backbone's features of images and of their augmented views, each computed once."""

import collections
import contextlib
import functools
import hashlib
import math
import os
import tempfile
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tensorflow as tf

from remixmatch_tf.augment.plan import Plan, Treatment
from remixmatch_tf.augment.views import make_views
from remixmatch_tf.backbones.backbone import Backbone
from remixmatch_tf.backbones.embedder import Embedder
from remixmatch_tf.images.pixel_file import Images, StoredImages, pixel_hash, pixel_hashes
from remixmatch_tf.support import files
from remixmatch_tf.support.console import Progress, warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.rng import Key
from remixmatch_tf.support.sharing import Message, shared

FORMAT = 1

PLAIN = (Treatment(), 0)

View = tuple[Treatment, int]
"""An augmentation, and which draw of it."""

_SECONDS_BETWEEN_FILES = 10
_MOST_HELD_BYTES = 2**29


class FeatureCache:
    """Images are known by their pixels, so runs with other labels, splits or paths share it.

    Files are only ever added, whole and under the hash of their content, so it needs no lock. The
    backbone's digest covers its precision, so each arithmetic has a folder of its own.
    """

    def __init__(self, backbone: Backbone, image_shape: tuple[int, int, int], root: Path) -> None:
        self._root, self._width, self._image_shape = root, backbone.width, image_shape
        self._identity = (FORMAT, backbone.digest, image_shape, backbone.reading_names)
        self.precision = backbone.precision
        self._embedder = Embedder(backbone, image_shape, root)
        self._shelves: dict[View, _Shelf] = {}
        self._augmenters: dict[Treatment, Callable] = {}
        self._is_writable = True
        self._images_done, self._seconds = 0, 0.0

    def seconds_for(self, count: int) -> float:
        """An estimate for computing this many features."""
        if count and not self._images_done:  # all so far came from files
            self._embedder.prepare()
            blank = np.zeros([self._embedder.batch, *self._image_shape], np.uint8)
            self._compute(self._embedder.task(blank, len(blank)))
        return count * self._seconds / max(self._images_done, 1)

    def missing(self, images: Images, view: View = PLAIN) -> int:
        names = pixel_hashes(images)
        return len(set(names) - self._shelf(view).fetch(names).keys())

    def features(
        self, images: Images, view: View = PLAIN, on_progress: Callable[[], None] = lambda: None
    ) -> np.ndarray:
        """Float32 (N, width)."""
        return np.asarray(self.rows(images, np.arange(len(images)), view, math.inf, on_progress))

    def rows(
        self,
        images: Images,
        rows: np.ndarray,
        view: View,
        deadline: float,
        on_progress: Callable[[], None],
    ) -> StoredImages:
        """The same for these rows, on disk if many, until time.monotonic() passes the deadline."""
        shelf, every = self._shelf(view), pixel_hashes(images)
        known = shelf.fetch(names := [every[row] for row in rows])
        todo = list({every[row]: row for row in rows if every[row] not in known}.items())
        if todo:
            self._embedder.prepare()
        fresh: dict[bytes, np.ndarray] = {}
        last_file, waiting = time.monotonic(), (name for name, _ in todo)
        try:
            with Progress(0, len(todo), "image", "Features") as progress:
                for result in shared("embed", self._compute, self._tasks(images, todo, view)):
                    fresh.update((next(waiting), row) for row in result["features"])
                    progress.advance(len(result["features"]))
                    on_progress()
                    if time.monotonic() >= deadline:
                        break
                    if time.monotonic() - last_file > _SECONDS_BETWEEN_FILES:
                        self.store(view, fresh)
                        fresh, last_file = {}, time.monotonic()
        finally:
            self.store(view, fresh)
        ready = next((i for i, name in enumerate(names) if name not in known), len(names))
        places = np.array([known[name] for name in names[:ready]], np.int64)
        return StoredImages(shelf, (self._width,), places, np.dtype(np.float32))

    def _tasks(
        self, images: Images, todo: list[tuple[bytes, int]], view: View
    ) -> Iterator[Message]:
        """Yields a task for each batch. The next is read and augmented in the meantime."""
        (treatment, draw), size = view, self._embedder.batch
        if treatment not in self._augmenters:
            augment = functools.partial(_augmented, treatment)
            self._augmenters[treatment] = tf.function(augment, autograph=False)

        def seen(name: bytes, row: int) -> np.ndarray:
            if view == PLAIN:
                return images[row]
            # Each image seeds its own view, which then doesn't depend on what else was missing.
            with tf.device("CPU:0"):
                return self._augmenters[treatment](images[row], np.array([_seed(name), draw]))[0]

        def prepare(start: int) -> Message:
            batch = np.stack([seen(*each) for each in todo[start : start + size]])
            return self._embedder.task(batch, len(todo))

        with ThreadPoolExecutor(1) as thread:
            waiting = collections.deque[Future]()
            for start in range(0, len(todo), size):
                waiting.append(thread.submit(prepare, start))
                if len(waiting) > 1:
                    yield waiting.popleft().result()
            yield from (each.result() for each in waiting)

    def _compute(self, task: Message) -> Message:
        began, result = time.monotonic(), self._embedder(task)
        self._seconds += time.monotonic() - began
        self._images_done += len(task["images"])
        return result

    def _shelf(self, view: View) -> "_Shelf":
        if view not in self._shelves:
            name = repr((self._identity, view)) + str(view[0].grey or "")
            folder = self._root / "features" / hashlib.sha256(name.encode()).hexdigest()[:16]
            self._shelves[view] = _Shelf(folder)
        return self._shelves[view]

    def store(self, view: View, fresh: dict[bytes, np.ndarray]) -> None:
        """Adds features, by the `pixel_hash` of their images."""
        if not fresh:
            return
        shelf, features = self._shelf(view), np.stack(list(fresh.values()))
        names = np.frombuffer(b"".join(fresh), np.uint8).reshape(len(fresh), -1)
        target = shelf.folder / f"{pixel_hash(names).hex()}.npz"
        try:
            if self._is_writable:
                with files.staged(target) as draft, draft.open("wb") as file:
                    np.savez(file, names=names, features=features)
        except UserError as error:
            self._is_writable = False
            warn(f"{error} The next run will compute the features again; see --cache_dir.")
        shelf.add(list(fresh), features)


class _Shelf:
    """The features of one folder that are in use, in a temporary file if they are many."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._unread = sorted(folder.glob("*.npz"))
        self._places: dict[bytes, int] = {}
        # The system's temporary folder may be in memory, so it serves only a read-only cache.
        is_writable = os.access(next(filter(os.path.exists, (folder, *folder.parents))), os.W_OK)
        place = str(folder) if is_writable else None
        self._file = tempfile.SpooledTemporaryFile(_MOST_HELD_BYTES, dir=place)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def fetch(self, names: Sequence[bytes]) -> dict[bytes, int]:
        """Takes in the stored files that have any of these, and returns every known name's row."""
        wanted, unread = set(names) - self._places.keys(), []
        with Progress(0, len(self._unread), "file", "Stored features") as progress:
            for path in self._unread:
                own, features = _content(path, wanted)
                if features is None:
                    unread.append(path)
                else:
                    self.add(own, features)
                progress.advance()
        self._unread = unread
        return self._places

    def add(self, names: Sequence[bytes], features: np.ndarray) -> None:
        try:
            first = self._file.seek(0, 2) // features[0].nbytes
            self._file.write(features.tobytes())
        except OSError as error:
            raise UserError(
                f"Cannot write to {self.folder}: {error.strerror}. Give a --cache_dir with room "
                "for the features twice over."
            ) from error
        self._places.update(zip(names, range(first, first + len(names)), strict=True))

    def read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)


def _content(path: Path, wanted: set[bytes]) -> tuple[list[bytes], np.ndarray | None]:
    """A file's names and features, if it is sound and has any of the `wanted` names."""
    if wanted:
        with contextlib.suppress(*files.DAMAGED), path.open("rb") as file:
            archive = np.load(file, allow_pickle=False)
            if not wanted.isdisjoint(names := list(map(bytes, archive["names"]))):
                return names, archive["features"]
    return [], None


def _seed(name: bytes) -> int:
    return int.from_bytes(name[:4])


def _augmented(treatment: Treatment, image: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
    key = Key.of(seeds[0], seeds[1])
    return make_views(Plan(treatment, ()), image[None], None, None, key, static=False)["images"]
