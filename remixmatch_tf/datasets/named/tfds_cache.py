"""Keeps a decoded TFDS set in the cache, so that a later run needs neither its records nor TFDS.

Loading that library and decoding CIFAR-10 would take as long as all the rest of a run's start.
And TFDS's own files can only be read in order, while a streamed run may resume in the middle.
"""

import dataclasses
import importlib.metadata
import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from remixmatch_tf.datasets.named.source import Records, Source
from remixmatch_tf.images import pixel_file
from remixmatch_tf.images.pixel_file import Images, StoredImages
from remixmatch_tf.images.preparation import ImageFlags, Preparation
from remixmatch_tf.images.storage import Storage
from remixmatch_tf.support.console import Progress, warn
from remixmatch_tf.support.errors import UserError

FORMAT = 2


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
            if found := pixel_file.load(self.storage.file(self._key, shape), shape):
                index = json.loads(found[0])
                if index["files"] == _listing(Path(index["folder"])):
                    return self._source(index, found[1])
        return None

    def store(
        self, source: Source, folder: Path, batches: Iterable[tuple[np.ndarray, np.ndarray]]
    ) -> Source:
        """The set that TFDS keeps in `folder`, now read from the cache if it belongs there.

        `batches` has record numbers and their images. The test records follow the training ones.
        """
        count, shape = len(source.train.labels) + len(source.test.labels), source.preparation.shape
        streams = self.storage.streams(self.set_name, count, shape)
        if not (streams or self.storage.caches_whole(self.set_name, count, shape)):
            return source
        # The folder above has the set's other versions, of which TFDS would take a newer one.
        versions, file = folder.parent.resolve(), self.storage.file(self._key, shape)
        index = {
            "folder": str(versions),
            "files": _listing(versions),
            "train": source.train.labels.tolist(),
            "test": source.test.labels.tolist(),
            "class_names": source.class_names,
            "preparation": source.preparation.to_json(),
        }
        try:
            with pixel_file.locked(file):
                if stored := self.stored():  # by a run that started at the same time
                    return stored
                with (
                    pixel_file.writing(file, shape) as writer,
                    Progress(0, count, "image", "Images") as progress,
                ):
                    records: list[int] = []
                    for numbers, images in batches:
                        writer.add(images)
                        records += numbers.tolist()
                        progress.advance(len(images))
                    index["rows"] = np.argsort(records).tolist()
                    writer.stamp = json.dumps(index)
        except UserError as error:
            if streams:
                raise
            warn(self.storage.unwritable_warning(error))
            return source
        return self._source(index, writer.images)

    def _source(self, index: dict, images: StoredImages) -> Source:
        shape = images.shape[1], images.shape[2], images.shape[3]
        streams = self.storage.streams(self.set_name, len(images), shape)

        def records(part: str, rows: np.ndarray) -> Records:
            def read(wanted: np.ndarray) -> Images:
                return images[rows[wanted]] if streams else np.asarray(images[rows[wanted]])

            return Records(np.array(index[part], np.int32), read)

        train, test = np.split(np.array(index["rows"]), [len(index["train"])])
        names, preparation = (
            index["class_names"],
            Preparation.from_json(shape, index["preparation"]),
        )
        return Source(records("train", train), records("test", test), tuple(names), preparation)

    @property
    def _key(self) -> str:
        library = importlib.metadata.version("tensorflow-datasets")
        return f"tfds {FORMAT} {library} {self.data_dir.resolve()} {self.set_name} {self.flags}"


def _listing(folder: Path) -> list[str]:
    """Each file's path, size and time of change."""
    statuses = ((path, path.stat()) for path in sorted(folder.glob("*/*")) if path.is_file())
    return [f"{path} {status.st_size} {status.st_mtime_ns}" for path, status in statuses]
