"""Image classification sets from tensorflow-datasets (TFDS), the papers' in their own order."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds
from tensorflow_datasets.core import hashing

from remixmatch_tf.datasets.arrays import NO_LABEL
from remixmatch_tf.datasets.named import tfds_builders, tfds_download
from remixmatch_tf.datasets.named.names import DatasetName
from remixmatch_tf.datasets.named.source import Records, Source, refuse_bands
from remixmatch_tf.datasets.named.tfds_builders import Builder
from remixmatch_tf.datasets.named.tfds_cache import TfdsCache
from remixmatch_tf.images.decoding import fit
from remixmatch_tf.images.preparation import ImageFlags, Preparation
from remixmatch_tf.images.shape import Shape
from remixmatch_tf.images.storage import Storage
from remixmatch_tf.support.errors import UserError

_BATCH_BYTES = 2**23


@dataclasses.dataclass(frozen=True)
class _Recipe:
    """How a set's training records come from a builder. `first_class` becomes class 0."""

    builder: str
    splits: tuple[str, ...] = ("train",)
    first_class: int = 0
    file_order: bool = True


_PAPERS = {
    "cifar10": _Recipe("cifar10"),
    "cifar100": _Recipe("cifar100"),
    # SVHN's files label the digits 1 to 10, and the original subtracts one.
    "svhn": _Recipe("svhn_cropped", ("train", "extra"), first_class=1),
    "svhn_noextra": _Recipe("svhn_cropped", first_class=1),
    "stl10": _Recipe("stl10", ("train", "unlabelled")),
}


def names() -> list[str]:
    return [*_PAPERS, *tfds_builders.names()]


def open_set(
    name: DatasetName, data_dir: Path, flags: ImageFlags, storage: Storage
) -> Source | None:
    """Opens a set, downloading it if need be. Returns None if TFDS has no such set.

    Every check that needs no data is made before the download.
    """
    base, colon, version = name.set.partition(":")
    recipe = _PAPERS.get(base, _Recipe(base, file_order=False))
    full_name = recipe.builder + colon + version
    builder = tfds_builders.find(full_name, data_dir)
    if builder is None:
        return None
    keys = _supervised_keys(builder)
    shape = _shape(name.set, builder.info.features[keys[0]].shape, flags.image_size, flags.channels)
    refuse_bands(name.set, flags)
    if not tfds_download.is_prepared(builder):
        tfds_download.prepare(builder)
        # Another process may have done the preparing, which leaves this builder's info blank.
        builder = tfds_builders.find(full_name, data_dir)
        assert builder is not None

    sizes = {split: info.num_examples for split, info in builder.info.splits.items()}
    if not all(sizes.get(split) for split in recipe.splits):
        raise UserError(
            f"--dataset: {name.set} has no train split, only {', '.join(sizes)}. "
            f"{tfds_builders.EXPORT_REMEDY}"
        )
    reader = _Reader(builder, recipe, *keys, flags.at(shape))
    tests = [(split,) for split in ("test", "validation", "valid", "val") if sizes.get(split)]
    # Competition sets withhold their test labels.
    tested = next((x for x in tests if NO_LABEL not in reader.records(x).labels), ())
    train, test = reader.records(recipe.splits), reader.records(tested)
    classes = builder.info.features[keys[1]].names
    class_names = (*classes[recipe.first_class :], *classes[: recipe.first_class])
    source = Source(train, test, class_names, reader.preparation)
    cache = TfdsCache(name.set, data_dir, flags, storage)
    return cache.store(source, Path(builder.data_dir), reader.images(recipe.splits + tested))


@dataclasses.dataclass(frozen=True)
class _Reader:
    """Reads the labels and images of a prepared TFDS set."""

    builder: Builder
    recipe: _Recipe
    image_key: str
    label_key: str
    preparation: Preparation

    def records(self, splits: tuple[str, ...]) -> Records:
        labels = np.empty(sum(self.builder.info.splits[x].num_examples for x in splits), np.int32)
        for numbers, batch in self._batches(splits, self.label_key, tf.identity, 4096):
            labels[numbers] = batch
        known = labels != NO_LABEL
        classes = self.builder.info.features[self.label_key].num_classes
        labels[known] = (labels[known] - self.recipe.first_class) % classes

        def read(wanted: np.ndarray) -> np.ndarray:
            row_of = np.full(len(labels), -1)
            row_of[wanted] = np.arange(len(wanted))
            images = np.empty((len(wanted), *self.preparation.shape), np.uint8)
            for numbers, batch in self.images(splits):
                rows = row_of[numbers]
                images[rows[rows >= 0]] = batch[rows >= 0]
            return images

        return Records(labels, read)

    def images(self, splits: tuple[str, ...]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        size = max(1, _BATCH_BYTES // math.prod(self.preparation.shape))
        return self._batches(splits, self.image_key, self._fit, size)

    def _fit(self, image: tf.Tensor) -> tf.Tensor:
        wanted = self.preparation
        return fit(image, wanted.shape, wanted.framing, wanted.background)

    def _batches(
        self,
        splits: tuple[str, ...],
        key: str,
        convert: Callable[[tf.Tensor], tf.Tensor],
        size: int,
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """One feature of the splits in stored order, each batch with its records' numbers."""
        start = 0
        try:
            for split in splits:
                count = self.builder.info.splits[split].num_examples
                own = _file_positions(split, count) if self.recipe.file_order else np.arange(count)
                numbers, start = start + own, start + count
                examples = self.builder.as_dataset(
                    split=split,
                    decoders=tfds.decode.PartialDecoding({key: True}),
                    # By default TFDS interleaves its shards, and keeps a copy in memory.
                    read_config=tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False),
                )
                values = examples.map(lambda example: convert(example[key]), tf.data.AUTOTUNE)
                for batch in values.batch(size).as_numpy_iterator():
                    yield numbers[: len(batch)], batch
                    numbers = numbers[len(batch) :]
        except (tf.errors.OpError, NotImplementedError) as error:
            raise UserError(
                f"Cannot read {self.builder.data_dir}: {tfds_builders.summary(error)} "
                "Delete that folder and run again to prepare the set anew."
            ) from error


@functools.cache
def _file_positions(split: str, count: int) -> np.ndarray:
    """Each stored example's position in the set's source files.

    TFDS sorts examples by a hash of their keys, and the papers' sets' keys are 0, 1, 2…
    """
    return np.array(sorted(range(count), key=hashing.Hasher(split).hash_key))


def _supervised_keys(builder: Builder) -> tuple[str, str]:
    image_key, label_key = (builder.info.supervised_keys or ("image", "label"))[:2]
    features = builder.info.features
    by_key = dict(features.items()) if isinstance(features, tfds.features.FeaturesDict) else {}
    # A supervised key may be a nested structure, which names no single feature.
    image, label = (by_key.get(str(key)) for key in (image_key, label_key))
    if not (
        isinstance(image, tfds.features.Image)
        and image.np_dtype == np.uint8
        and isinstance(label, tfds.features.ClassLabel)
    ):
        raise tfds_builders.not_classification(builder.name)
    return image_key, label_key


def _shape(set_name: str, own: tuple[Any, ...], image_size: int, channels: int) -> Shape:
    height, width = (image_size, image_size) if image_size else own[:2]
    if not (height and width):
        raise UserError(
            f"The images of {set_name} differ in size. Give --image_size, such as --image_size=96."
        )
    return height, width, channels or (1 if own[2] == 1 else 3)
