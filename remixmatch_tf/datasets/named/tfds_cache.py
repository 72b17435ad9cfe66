"""Keeps a decoded TFDS set in the cache, so that a later run needs neither its records nor TFDS.

Loading that library and decoding CIFAR-10 would take as long as all the rest of a run's start.
"""

import dataclasses
import functools
import importlib.metadata
import json
from pathlib import Path

import numpy as np

from remixmatch_tf.datasets.named.source import Records, Source
from remixmatch_tf.images import pixel_file
from remixmatch_tf.images.pixel_file import Images
from remixmatch_tf.images.preparation import ImageFlags, Preparation
from remixmatch_tf.images.storage import Storage
from remixmatch_tf.support.console import warn
from remixmatch_tf.support.errors import UserError

FORMAT = 1


@dataclasses.dataclass(frozen=True)
class TfdsCache:
    """One set under one way of reading it. Its pixel file's stamp holds all but the images."""

    set_name: str
    data_dir: Path
    flags: ImageFlags
    storage: Storage

    def stored(self) -> Source | None:
        """The set, if it is in the cache and its files are unchanged."""
        for shape in self.storage.shapes(self._key):
            if not (found := pixel_file.load(self.storage.file(self._key, shape), shape)):
                continue
            index, images = json.loads(found[0]), found[1]
            is_current = index["files"] == _listing(Path(index["folder"]))
            if is_current and self.storage.caches_whole(self.set_name, len(images), shape):
                train, test = (np.array(index[part], np.int32) for part in ("train", "test"))
                return Source(
                    Records(train, functools.partial(_rows, images)),
                    Records(test, functools.partial(_rows, images[len(train) :])),
                    tuple(index["class_names"]),
                    Preparation.from_json(shape, index["preparation"]),
                )
        return None

    def storing(self, source: Source, folder: Path) -> Source:
        """The set that TFDS keeps in `folder`. Its first reading puts all of it into the cache."""
        count = len(source.train.labels) + len(source.test.labels)
        if not self.storage.caches_whole(self.set_name, count, source.preparation.shape):
            return source
        # The folder above has the set's other versions, of which TFDS would take a newer one.
        decoded = functools.cache(lambda: self._store(source, folder.parent.resolve()))
        return dataclasses.replace(
            source,
            train=Records(source.train.labels, lambda wanted: decoded()[0][wanted]),
            test=Records(source.test.labels, lambda wanted: decoded()[1][wanted]),
        )

    def _store(self, source: Source, folder: Path) -> list[Images]:
        """Returns the training and the test images, whether or not they could be stored."""
        index = {
            "folder": str(folder),
            "files": _listing(folder),
            "train": source.train.labels.tolist(),
            "test": source.test.labels.tolist(),
            "class_names": source.class_names,
            "preparation": source.preparation.to_json(),
        }
        parts = [each.read(np.arange(len(each.labels))) for each in (source.train, source.test)]
        shape = source.preparation.shape
        file = self.storage.file(self._key, shape)
        try:
            with pixel_file.locked(file), pixel_file.writing(file, shape) as writer:
                writer.stamp = json.dumps(index)
                for images in parts:
                    for batch in pixel_file.batches(images, 1024):
                        writer.add(batch)
        except UserError as error:
            warn(self.storage.unwritable_warning(error))
        return parts

    @property
    def _key(self) -> str:
        library = importlib.metadata.version("tensorflow-datasets")
        return f"tfds {FORMAT} {library} {self.data_dir.resolve()} {self.set_name} {self.flags}"


def _rows(images: Images, wanted: np.ndarray) -> np.ndarray:
    return np.asarray(images[wanted])


def _listing(folder: Path) -> list[str]:
    """Each file's path, size and time of change."""
    statuses = ((path, path.stat()) for path in sorted(folder.glob("*/*")) if path.is_file())
    return [f"{path} {status.st_size} {status.st_mtime_ns}" for path, status in statuses]
