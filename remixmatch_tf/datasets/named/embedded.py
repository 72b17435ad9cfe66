"""mnist5k, the 5,000 handwritten digits that ship in the package. NOTICE has their credit."""

import importlib.resources

import numpy as np

from remixmatch_tf.datasets.named.source import Records, Source, refuse_bands
from remixmatch_tf.images.decoding import fit
from remixmatch_tf.images.preparation import ImageFlags
from remixmatch_tf.images.shape import Shape
from remixmatch_tf.images.storage import check_memory

NAME = "mnist5k"
_SIDE = 28
_BATCH = 250  # resizing works in float32, so all at once would take several times the memory


def open_set(flags: ImageFlags) -> Source:
    refuse_bands(NAME, flags)
    shape = (flags.image_size or _SIDE, flags.image_size or _SIDE, flags.channels or 1)
    resource = importlib.resources.files(__package__) / "mnist5k.npz"
    with resource.open("rb") as file, np.load(file) as arrays:
        train, test = (
            _records(arrays[f"{part}_images"], arrays[f"{part}_labels"], shape)
            for part in ("train", "test")
        )
    check_memory(NAME, len(train.labels) + len(test.labels), shape)
    return Source(train, test, tuple("0123456789"), flags.at(shape))


def _records(images: np.ndarray, labels: np.ndarray, shape: Shape) -> Records:
    def read(numbers: np.ndarray) -> np.ndarray:
        fitted = np.empty((len(numbers), *shape), np.uint8)
        for start in range(0, len(numbers), _BATCH):
            fitted[start : start + _BATCH] = fit(images[numbers[start : start + _BATCH]], shape)
        return fitted

    return Records(labels.astype(np.int32), read)
