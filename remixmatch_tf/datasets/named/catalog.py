"""From a --dataset name to its images."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np

from remixmatch_tf.datasets.arrays import NO_LABEL, Data, Part
from remixmatch_tf.datasets.named import embedded, folders, protocol_splits, splits, stl10
from remixmatch_tf.datasets.named.names import DatasetName
from remixmatch_tf.datasets.named.protocol import Protocol, renumbered
from remixmatch_tf.datasets.named.source import Source
from remixmatch_tf.datasets.named.tfds_cache import TfdsCache
from remixmatch_tf.images.preparation import ImageFlags
from remixmatch_tf.images.storage import Storage
from remixmatch_tf.support.errors import UserError, did_you_mean

_IN_MEMORY = Storage(Path(), stream=False)
_AS_STORED = ImageFlags()
_PLAIN = Protocol()


def load(
    name: DatasetName,
    data_dir: Path,
    storage: Storage = _IN_MEMORY,
    *,
    flags: ImageFlags = _AS_STORED,
    labeled_in_pool: bool = True,
    protocol: Protocol = _PLAIN,
    tell: Callable[[str], None] | None = None,
) -> Data:
    """Splits and decodes a set. `tell` gets the class sizes that a `protocol` leads to.

    Without `labeled_in_pool` the unlabelled part leaves out the labelled images, as in Google's
    mixmatch repository.
    """
    source = _open(name, Path(data_dir).expanduser(), flags, storage)
    if not protocol:
        labels, folds = source.train.labels, source.folds
        return _decode(
            source, splits.split(name, labels, labeled_in_pool=labeled_in_pool, folds=folds)
        )
    split = protocol_splits.split(name, source, protocol, labeled_in_pool)
    known = protocol.known(source.class_names)
    if tell:
        tell(protocol_splits.counts_table(source, split, known))
    return _decode(_knowing(source, known), split)


def _knowing(source: Source, known: np.ndarray) -> Source:
    """With only these classes. The images of the others stay, and lose their labels."""
    train, test = (
        dataclasses.replace(records, labels=renumbered(records.labels, known))
        for records in (source.train, source.test)
    )
    class_names = tuple(source.class_names[number] for number in known)
    return dataclasses.replace(source, train=train, test=test, class_names=class_names)


def _open(name: DatasetName, data_dir: Path, flags: ImageFlags, storage: Storage) -> Source:
    if name.set == embedded.NAME:
        return embedded.open_set(flags)
    try:
        if folders.is_set(data_dir / name.set):
            return folders.open_set(data_dir / name.set, flags, storage)
    except OSError as error:
        raise UserError(
            f"Cannot read {error.filename}: {error.strerror}. Check --data_dir and --dataset."
        ) from error

    if source := TfdsCache(name.set, data_dir, flags, storage).stored():
        return _with_folds(source, name, data_dir)

    # Imported only now, to spare the other sources its start-up time.
    from remixmatch_tf.datasets.named import tfds_sets

    if source := tfds_sets.open_set(name, data_dir, flags, storage):
        return _with_folds(source, name, data_dir)
    if (data_dir / name.set).is_dir():
        raise UserError(
            f"--dataset={name}: {data_dir / name.set} has no train folder. Arrange its images as "
            "train/<class>/… and test/<class>/…, or give a folder of classes as --labeled."
        )
    own = [train.parent.name for train in data_dir.glob("*/train")]
    raise UserError(
        f"--dataset={name} names no known set: {name.set} is not {embedded.NAME}, there is no "
        f"folder {data_dir / name.set / 'train'} (see --data_dir), and tensorflow-datasets has no "
        f"such name.{did_you_mean(name.set.lower(), [embedded.NAME, *own, *tfds_sets.names()])}"
    )


def _with_folds(source: Source, name: DatasetName, data_dir: Path) -> Source:
    if name.set.partition(":")[0] != "stl10":
        return source
    labeled = int(np.count_nonzero(source.train.labels != NO_LABEL))
    return dataclasses.replace(source, folds=stl10.folds(name, data_dir, labeled))


def _decode(source: Source, split: splits.Split) -> Data:
    """Decodes each record once, into an order that makes the large parts views of one array."""
    others = np.setdiff1d(np.concatenate([split.labeled, split.valid]), split.unlabeled)
    order = np.concatenate([split.unlabeled, others])
    images = source.train.read(order)
    row_of = np.empty(len(source.train.labels), np.int64)
    row_of[order] = np.arange(len(order))

    def part(records: np.ndarray) -> Part:
        leads = np.array_equal(records, order[: len(records)])
        rows = slice(len(records)) if leads else row_of[records]
        return Part(images[rows], source.train.labels[records])

    test = Part(source.test.read(np.arange(len(source.test.labels))), source.test.labels)
    labeled, unlabeled, valid = map(part, (split.labeled, split.unlabeled, split.valid))
    return Data(labeled, unlabeled, valid, test, source.class_names, preparation=source.preparation)
