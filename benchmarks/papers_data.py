"""CIFAR-10's loader on the real images: `python benchmarks/papers_data.py IMAGES DATA_DIR`.

IMAGES has `train` and `test`, with lossless files named INDEX_CLASS.png, where INDEX is the record
number in the original archive. They are packed in that archive's layout, and the
tensorflow-datasets builder prepares it into DATA_DIR. Nothing is downloaded. Every split in
papers_splits.json is then loaded as a run would load it, and compared pixel by pixel with the files
that Google's scripts pick.
"""

import argparse
import hashlib
import io
import json
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

import remixmatch_tf as rm
from remixmatch_tf.datasets.arrays import Part
from remixmatch_tf.datasets.named import tfds_builders, tfds_download

SIZES = {"train": 50_000, "test": 10_000}
CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
ARCHIVE = "cifar-10-binary.tar.gz"
ORIGINAL = json.loads(Path(__file__).with_name("papers_splits.json").read_text(encoding="utf-8"))


def record_files(folder: Path) -> list[Path]:
    """The files of `train` or `test`, in the order of their record numbers."""
    paths, size = (
        {path.name.partition("_")[0]: path for path in folder.glob("*_*.png")},
        SIZES[folder.name],
    )
    if paths.keys() != set(map(str, range(size))):
        sys.exit(f"{folder} must hold {size:,} files named INDEX_CLASS.png, with INDEX from 0.")
    return [paths[str(number)] for number in range(size)]


def read_records(folder: Path) -> Part:
    paths = record_files(folder)
    labels = [CLASSES.index(path.stem.partition("_")[2]) for path in paths]
    images = [np.asarray(Image.open(path).convert("RGB")) for path in paths]
    return Part(np.stack(images), np.array(labels, np.int32))


def write_archive(train: Part, test: Part, target: Path) -> None:
    """A record is its label's byte, then the red, green and blue planes."""

    def records(part: Part) -> np.ndarray:
        planes = part.images.transpose(0, 3, 1, 2).reshape(len(part), -1)
        return np.column_stack([part.labels.astype(np.uint8), planes])

    batches = enumerate(np.split(records(train), 5), 1)
    members = {f"data_batch_{number}.bin": batch.tobytes() for number, batch in batches}
    members["test_batch.bin"] = records(test).tobytes()
    members["batches.meta.txt"] = "".join(f"{name}\n" for name in CLASSES).encode()
    with tarfile.open(target, "w:gz", compresslevel=0) as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


def prepare(train: Part, test: Part, data_dir: Path) -> None:
    """Gives the builder the archive as a file that was fetched by hand."""
    from tensorflow_datasets.core.download import checksums  # after tfds_builders has set TFDS up

    data_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=data_dir) as scratch:
        archive = Path(scratch, "downloads", "manual", "cifar10", ARCHIVE)
        archive.parent.mkdir(parents=True)
        write_archive(train, test, archive)
        builder = tfds_builders.find("cifar10", Path(scratch))
        # The records are the real ones, but a tar's dates and compression cannot be reproduced.
        expected = {url: checksums.compute_url_info(archive) for url in builder.url_infos}
        with mock.patch.dict(builder.url_infos, expected):
            tfds_download.prepare(builder)
        Path(scratch, "cifar10").rename(data_dir / "cifar10")


def has_records(part: Part, source: Part, numbers: np.ndarray) -> bool:
    return np.array_equal(part.labels, source.labels[numbers]) and np.array_equal(
        part.images, source.images[numbers]
    )


def compare(name: str, train: Part, test: Part, data_dir: Path) -> dict[str, bool]:
    data = rm.load_data(name, data_dir=data_dir, stream=False)
    split, _, held_out = name.rpartition("-")
    labeled = np.array(ORIGINAL["labeled"][split])
    # The pool's order is too long to store, so it is recovered from the pixels and then hashed.
    number_of = {image.tobytes(): number for number, image in enumerate(train.images)}
    pool = np.array([number_of[image.tobytes()] for image in data.unlabeled.images], "<i4")
    valid = np.setdiff1d(np.arange(len(train)), [*pool, *labeled])
    loaded_valid = sorted(number_of[image.tobytes()] for image in data.valid.images)
    return {
        "labelled": has_records(data.labeled, train, labeled),
        "pool": hashlib.sha256(pool.tobytes()).hexdigest() == ORIGINAL["pool_sha256"][held_out]
        and has_records(data.unlabeled, train, pool),
        "validation": loaded_valid == valid.tolist(),
        "test": has_records(data.test, test, np.arange(len(test))) and data.class_names == CLASSES,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("data_dir", type=Path)
    options = parser.parse_args()
    train, test = (read_records(options.images / part) for part in SIZES)
    if not (options.data_dir / "cifar10").exists():
        prepare(train, test, options.data_dir)
    print("| Split | Labelled | Pool, in order | Validation | Test |\n|---|---|---|---|---|")
    agrees = True
    for name in ORIGINAL["splits"]:
        parts = compare(name, train, test, options.data_dir).values()
        print(f"| `{name}` |", *("same |" if same else "DIFFERENT |" for same in parts), flush=True)
        agrees &= all(parts)
    sys.exit(0 if agrees else "The loader's splits are not the original's.")


if __name__ == "__main__":
    main()
