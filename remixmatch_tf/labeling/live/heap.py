"""The images that `label` shows, and their features, which arrive while a person works."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from remixmatch_tf.backbones.backbone import Backbone
from remixmatch_tf.backbones.feature_cache import FeatureCache
from remixmatch_tf.backbones.hub import feature_precision
from remixmatch_tf.graph.guide import Guide
from remixmatch_tf.images import image_files, twins
from remixmatch_tf.images.pixel_file import pixel_hash
from remixmatch_tf.images.preparation import Preparation
from remixmatch_tf.photos.guide import name_vectors, read_guide, sample_size

_FIRST_BATCH, _LARGEST_BATCH = 32, 256
_READ_BEFORE_GUIDE = 2000


class Heap:
    """An image is known by its row in `paths`. One thread calls `work`, and others only read."""

    def __init__(
        self,
        paths: Sequence[Path],
        reading: Preparation,
        backbone: str,
        guide: str,
        cache_dir: Path,
    ) -> None:
        self.paths, self.reading, self.cache_dir = paths, reading, cache_dir
        self.backbone_source, self.guide_source = backbone, guide
        self.backbone: Backbone | None = None
        self.doing = "Loading the pretrained model"
        self.features = np.zeros((len(paths), 0), np.float32)
        self.thumbnails = np.zeros((len(paths), 8, 8, reading.shape[2]), np.float32)
        self.is_read, self.is_unreadable = np.zeros((2, len(paths)), bool)
        self.first_copy = np.arange(len(paths))
        """The first row that was found to have the same pixels."""
        self._rows_by_hash: dict[bytes, int] = {}
        self._guide: Guide | None = None
        self._names: dict[str, np.ndarray | None] = {}

    @property
    def unread(self) -> np.ndarray:
        return np.flatnonzero(~self.is_read & ~self.is_unreadable)

    def guide(self, classes: Sequence[str]) -> Guide | None:
        names = {x: vector for x in classes if (vector := self._names.get(x)) is not None}
        return self._guide and Guide(self._guide.features, self._guide.vectors, names)

    def work(self, is_urgent: np.ndarray, classes: Mapping[str, str]) -> bool:
        """Does the next piece of work, if there is any. `classes` has their descriptions."""
        unread, done = self.unread, int(self.is_read.sum())
        new_names = {name: text for name, text in classes.items() if name not in self._names}
        is_guide_due = done and (done >= _READ_BEFORE_GUIDE or not len(unread))
        if not self.backbone:
            self._load()
        elif self.guide_source and not self._guide and is_guide_due:
            self.doing = "Preparing the model that reads class names"
            self._read_guide()
        elif self._guide and new_names:
            self.doing = "Reading the classes' names"
            vectors = name_vectors(self.guide_source, new_names)
            self._names |= dict.fromkeys(new_names) | dict(zip(new_names, vectors, strict=False))
        elif len(unread):
            self.doing = f"Reading the images: {done:,} of {len(self.paths):,}"
            order = np.argsort(~is_urgent[unread], kind="stable")
            self._read(unread[order[: np.clip(done // 2, _FIRST_BATCH, _LARGEST_BATCH)]])
        else:
            self.doing = ""
        return bool(self.doing)

    def _load(self) -> None:
        source = self.backbone_source
        backbone = Backbone(source, self.reading.shape[0], "depths", feature_precision(source))
        self._cache = FeatureCache(backbone, self.reading.shape, self.cache_dir)
        self.features = np.zeros((len(self.paths), backbone.width), np.float32)
        self.backbone = backbone

    def _read(self, asked: np.ndarray) -> None:
        batch = image_files.read_all([self.paths[row] for row in asked], self.reading)
        rows = asked[[self.paths[row] in batch.paths for row in asked]]
        if len(rows):
            self.features[rows] = self._cache.features(batch.images)
            self.thumbnails[rows] = twins.thumbnails(batch.images)
        for row, image in zip(rows, batch.images, strict=True):
            self.first_copy[row] = self._rows_by_hash.setdefault(pixel_hash(image), row)
        self.is_read[rows] = True
        self.is_unreadable[np.setdiff1d(asked, rows)] = True

    def _read_guide(self) -> None:
        """It takes the lowest hashes as training does, which then finds their vectors stored."""
        rows = [row for _, row in sorted(self._rows_by_hash.items())[: sample_size()]]
        images = image_files.read_all([self.paths[row] for row in rows], self.reading).images
        try:
            self._guide = read_guide(self.guide_source, images, self._cache, self.cache_dir, {})
        except Exception:
            self.guide_source = ""
            raise
