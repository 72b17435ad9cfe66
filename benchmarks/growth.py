"""How a whole job's time and memory grow: `python benchmarks/growth.py STUDY`.

`classes` trains ReMixMatch briefly with folds and a comparison, on random images.
`pool SET FOLDER` runs the photos preset on stored features, which are random blends of two
same-class images of SET. FOLDER is that of few_labels.py.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import remixmatch_tf as rm

BACKBONE = "hf://facebook/dinov2-small"
SHAPE = (14, 14, 3)
TEST_IMAGES, LABELS_PER_CLASS = 1000, 2


def stand_ins(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (count, *SHAPE), np.uint8)


def train_classes(classes: int, folder: Path) -> None:
    images, labels = stand_ins(2 * classes), np.arange(2 * classes) % classes
    flags = {"arch": "quick", "filters": 8, "K": 1, "batch": 16, "train_steps": 200}
    flags |= {"ema_span": 0.05, "bn_span": 0.05, "compare": True, "folds": 2, "use_dm": True}
    data = rm.Data.from_arrays(images, labels, images)
    rm.train("remixmatch", data=data, run_dir=folder, quiet=True, **flags)


def store_features(count: int, folder: Path, source: Path, cache: Path) -> None:
    from few_labels import ImageSet

    from remixmatch_tf.backbones.feature_cache import PLAIN, FeatureCache
    from remixmatch_tf.images.pixel_file import pixel_hash

    own, random = ImageSet.read(source.parent, source.name, cache), np.random.default_rng(0)
    backbone, classes, real = own.backbone, own.classes, own.own.features
    images = stand_ins(count + TEST_IMAGES)
    labels = np.arange(len(images)) % (classes.max() + 1)
    np.save(folder / "labels.npy", labels)
    stored = FeatureCache(backbone, SHAPE, folder)
    for each in np.unique(labels):
        own, rows = real[classes == each], np.flatnonzero(labels == each)
        first, second = own[random.integers(len(own), size=(2, len(rows)))]
        blends = first + random.random((len(rows), 1), np.float32) * (second - first)
        stored.store(PLAIN, dict(zip(map(pixel_hash, images[rows]), blends, strict=True)))


def train_pool(count: int, folder: Path) -> None:
    images, labels = stand_ins(count + TEST_IMAGES), np.load(folder / "labels.npy")
    known = LABELS_PER_CLASS * (labels.max() + 1)
    test = images[count:], labels[count:]
    data = rm.Data.from_arrays(images[:known], labels[:known], images[:count], test=test)
    flags = rm.read_flags("--preset=photos", "--guide=")  # it would only read the stand-ins
    rm.train(**flags, data=data, cache_dir=folder, run_dir=folder / "run")


def with_peak_memory(work: Callable[..., None], *arguments: object) -> float:
    work(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def in_new_process(work: Callable[..., None], *arguments: object) -> str:
    began = time.monotonic()
    with multiprocessing.get_context("spawn").Pool(1) as process:
        gigabytes = process.apply(with_peak_memory, (work, *arguments))
    return f"{time.monotonic() - began:.0f} s, {gigabytes:.2f} GB"


def main(study: str, *paths: str) -> None:
    for size in {"classes": (100, 1000, 10_000), "pool": (20_000, 200_000)}[study]:
        with tempfile.TemporaryDirectory() as folder:
            if study == "pool":
                in_new_process(store_features, size, Path(folder), *map(Path, paths))
            work = train_pool if study == "pool" else train_classes
            print(f"{study} {size:,}: {in_new_process(work, size, Path(folder))}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
