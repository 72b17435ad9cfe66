"""How a whole job's time and memory grow: `python benchmarks/growth.py STUDY`.

`classes` trains ReMixMatch briefly with folds and a comparison, on random images.
`pool SET FOLDER` runs the photos preset on stored features, each a blend of three images
of one class of SET. FOLDER is that of few_labels.py.
`files` loads a whole pool of tiny files as a photos job does before its features, and then again.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

import remixmatch_tf as rm

BACKBONE = "hf://facebook/dinov2-small"
SHAPE = (14, 14, 1)
TEST_IMAGES, LABELS_PER_CLASS = 1000, 2
SIZES = {"classes": (100, 1000, 10_000), "pool": (20_000, 200_000, 2_000_000), "files": (10**6,)}
ROWS_A_FILE, FILES_A_FOLDER = 20_000, 1000


def stand_ins(count: int, channels: int = SHAPE[2]) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, (count, *SHAPE[:2], channels), np.uint8)


def train_classes(classes: int, folder: Path) -> None:
    images, labels = stand_ins(2 * classes, 3), np.arange(2 * classes) % classes
    flags = {"arch": "quick", "filters": 8, "K": 1, "batch": 16, "train_steps": 200}
    flags |= {"ema_span": 0.05, "bn_span": 0.05, "compare": True, "folds": 2, "use_dm": True}
    data = rm.Data.from_arrays(images, labels, images)
    rm.train("remixmatch", data=data, run_dir=folder, quiet=True, **flags)


def store_features(count: int, folder: Path, source: Path, cache: Path) -> None:
    from few_labels import ImageSet

    from remixmatch_tf.backbones.backbone import Backbone
    from remixmatch_tf.backbones.feature_cache import PLAIN, FeatureCache
    from remixmatch_tf.images.pixel_file import pixel_hash

    own, random = ImageSet.read(source.parent, source.name, cache, "int8"), np.random.default_rng(0)
    backbone, classes, real = Backbone(BACKBONE, SHAPE[0], "depths"), own.classes, own.own.features
    images = stand_ins(count + TEST_IMAGES)
    labels = np.arange(len(images)) % (classes.max() + 1)
    np.save(folder / "labels.npy", labels)
    for each in np.unique(labels):
        own, members = real[classes == each], np.flatnonzero(labels == each)
        for rows in np.array_split(members, len(members) // ROWS_A_FILE + 1):
            first, second, third = own[random.integers(len(own), size=(3, len(rows)))]
            # Points between two images would be near copies, which the graph counts as one.
            blends = first + 0.7 * (second - third)
            named = dict(zip(map(pixel_hash, images[rows]), blends, strict=True))
            FeatureCache(backbone, SHAPE, folder).store(PLAIN, named)


def train_pool(count: int, folder: Path) -> None:
    images, labels = stand_ins(count + TEST_IMAGES), np.load(folder / "labels.npy")
    known = LABELS_PER_CLASS * (labels.max() + 1)
    test = images[count:], labels[count:]
    data = rm.Data.from_arrays(images[:known], labels[:known], images[:count], test=test)
    # A guide would only read the stand-ins, and no backbone runs, so int8 has nothing to gain.
    flags = rm.read_flags("--preset=photos", "--guide=", "--precision=float32")
    rm.train(**flags, data=data, cache_dir=folder, run_dir=folder / "run")


def write_files(count: int, folder: Path) -> None:
    for number, image in enumerate(stand_ins(count)):
        name = f"labeled/{number}" if number < 2 else f"pool/{number // FILES_A_FOLDER}"
        (folder / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image[..., 0]).save(folder / name / f"{number}.jpg")


def load_files(count: int, folder: Path) -> None:
    from remixmatch_tf.cli.arguments import expand
    from remixmatch_tf.cli.train import resolve
    from remixmatch_tf.config import loading

    flags = ["--preset=photos", f"--image_size={SHAPE[0]}", f"--cache_dir={folder}/cache"]
    flags += [f"--pool_sample={count}", f"--labeled={folder}/labeled", f"--unlabeled={folder}/pool"]
    print(f"Fingerprint: {loading.load(resolve(expand(flags)).config)[1].fingerprint}")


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
    works = {"classes": [train_classes], "pool": [train_pool], "files": [load_files] * 2}[study]
    for size in SIZES[study]:
        with tempfile.TemporaryDirectory() as folder:
            if prepare := {"pool": store_features, "files": write_files}.get(study):
                in_new_process(prepare, size, Path(folder), *map(Path, paths))
            for work in works:
                print(f"{study} {size:,}: {in_new_process(work, size, Path(folder))}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
