"""A backbone's features of images and of their augmented views, each computed once."""

import collections
import functools
import hashlib
import math
import time
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tensorflow as tf

from remixmatch_tf.augment.plan import Plan, Treatment
from remixmatch_tf.augment.views import make_views
from remixmatch_tf.backbones.backbone import Backbone
from remixmatch_tf.images.pixel_file import Images, pixel_hash
from remixmatch_tf.support import files
from remixmatch_tf.support.console import Progress, warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.rng import Key

FORMAT = 1

PLAIN = (Treatment(), 0)

View = tuple[Treatment, int]
"""An augmentation, and which draw of it."""

_PIXELS_PER_BATCH, _PIXELS_PER_GPU_BATCH = 2**19, 2**22
_SECONDS_BETWEEN_FILES = 10
_FEWEST_BATCHES_TO_COMPILE = 20  # which then repay the few seconds that it takes


class FeatureCache:
    """Images are known by their pixels, so runs with other labels, splits or paths share it.

    Files are only ever added, whole and under the hash of their content, so it needs no lock.
    """

    def __init__(self, backbone: Backbone, image_shape: tuple[int, int, int], root: Path) -> None:
        self._backbone, self._root = backbone, root
        self._identity = (FORMAT, backbone.digest, image_shape, backbone.reading_names)
        pixels = (
            _PIXELS_PER_GPU_BATCH if tf.config.get_visible_devices("GPU") else _PIXELS_PER_BATCH
        )
        self._batch = max(pixels // (image_shape[0] * image_shape[1]), 1)
        self._known: dict[View, dict[bytes, np.ndarray]] = {}
        self._augmenters: dict[Treatment, Callable] = {}
        self._is_writable = True
        self._image_shape = image_shape
        self._is_compiling = False
        self._images_done, self._seconds = 0, 0.0

    @functools.cached_property
    def _embed(self) -> Callable:
        """Tracing takes a second or two, which a job whose features are all stored is spared."""
        traced = tf.function(self._backbone, autograph=False)
        return traced.get_concrete_function(tf.TensorSpec([None, *self._image_shape]))

    @functools.cached_property
    def _embed_compiled(self) -> Callable:
        return tf.function(self._embed, autograph=False, jit_compile=True)

    def seconds_for(self, count: int) -> float:
        """An estimate for computing this many features."""
        if count and not self._images_done:  # all so far came from files
            self._compute(tf.zeros([self._batch, *self._image_shape]))
        return count * self._seconds / max(self._images_done, 1)

    def missing(self, images: Images, view: View = PLAIN) -> int:
        return len(set(map(pixel_hash, images)) - self._stored(view).keys())

    def features(
        self,
        images: Images,
        view: View = PLAIN,
        deadline: float = math.inf,
        on_progress: Callable[[], None] = lambda: None,
    ) -> np.ndarray:
        """Float32 (N, width). It is cut short once time.monotonic() passes the `deadline`."""
        known, names = self._stored(view), list(map(pixel_hash, images))
        todo = list({name: row for row, name in enumerate(names) if name not in known}.items())
        fresh: dict[bytes, np.ndarray] = {}
        last_file = time.monotonic()
        if len(todo) >= _FEWEST_BATCHES_TO_COMPILE * self._batch:
            self._is_compiling = self._backbone.is_worth_compiling
        try:
            with Progress(0, len(todo), "image", "Features") as progress:
                for batch, inputs in self._prepared(images, todo, view):
                    fresh.update(zip(batch, self._compute(inputs), strict=True))
                    progress.advance(len(batch))
                    on_progress()
                    if time.monotonic() >= deadline:
                        break
                    if time.monotonic() - last_file > _SECONDS_BETWEEN_FILES:
                        self.store(view, fresh)
                        fresh, last_file = {}, time.monotonic()
        finally:
            self.store(view, fresh)
        ready = next((i for i, name in enumerate(names) if name not in known), len(names))
        rows = [known[name] for name in names[:ready]]
        return np.array(rows, np.float32).reshape(ready, self._backbone.width)

    def _prepared(
        self, images: Images, todo: list[tuple[bytes, int]], view: View
    ) -> Iterator[tuple[list[bytes], tf.Tensor]]:
        """Yields batches of names and inputs. The next is read and augmented in the meantime."""
        treatment, draw = view
        if treatment not in self._augmenters:
            augment = functools.partial(_augmented, treatment)
            self._augmenters[treatment] = tf.function(augment, autograph=False)

        def prepare(start: int) -> tuple[list[bytes], tf.Tensor]:
            batch = dict(todo[start : start + self._batch])
            # Each image seeds its own view, which then doesn't depend on what else was missing.
            with tf.device("CPU:0"):
                views = [
                    self._augmenters[treatment](images[row], np.array([_seed(name), draw]))
                    for name, row in batch.items()
                ]
                return list(batch), tf.concat(views, 0)

        with ThreadPoolExecutor(1) as thread:
            waiting = collections.deque[Future]()
            for start in range(0, len(todo), self._batch):
                waiting.append(thread.submit(prepare, start))
                if len(waiting) > 1:
                    yield waiting.popleft().result()
            yield from (each.result() for each in waiting)

    def _compute(self, inputs: tf.Tensor) -> np.ndarray:
        # A short last batch would be compiled all over again.
        is_compiled = self._is_compiling and len(inputs) == self._batch
        embed, began = self._embed_compiled if is_compiled else self._embed, time.monotonic()
        features = embed(inputs).numpy()[:, 0, 0]
        self._seconds += time.monotonic() - began
        self._images_done += len(features)
        return features

    def _folder(self, view: View) -> Path:
        name = repr((self._identity, view)) + str(view[0].grey or "")
        digest = hashlib.sha256(name.encode()).hexdigest()
        return self._root / "features" / digest[:16]

    def _stored(self, view: View) -> dict[bytes, np.ndarray]:
        if view not in self._known:
            self._known[view] = {}
            for path in sorted(self._folder(view).glob("*.npz")):
                try:
                    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                        names = map(bytes, archive["names"])
                        self._known[view].update(zip(names, archive["features"], strict=True))
                except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
                    continue  # its images count as missing
        return self._known[view]

    def store(self, view: View, fresh: dict[bytes, np.ndarray]) -> None:
        """Adds features, by the `pixel_hash` of their images."""
        self._stored(view).update(fresh)
        if not (fresh and self._is_writable):
            return
        names = np.frombuffer(b"".join(fresh), np.uint8).reshape(len(fresh), -1)
        target = self._folder(view) / f"{pixel_hash(names).hex()}.npz"
        try:
            with files.staged(target) as draft, draft.open("wb") as file:
                np.savez(file, names=names, features=np.stack(list(fresh.values())))
        except UserError as error:
            self._is_writable = False
            warn(f"{error} The next run will compute the features again; see --cache_dir.")


def _seed(name: bytes) -> int:
    return int.from_bytes(name[:4])


def _augmented(treatment: Treatment, image: tf.Tensor, seeds: tf.Tensor) -> tf.Tensor:
    key = Key.of(seeds[0], seeds[1])
    return make_views(Plan(treatment, ()), image[None], None, None, key, static=False)["images"]
