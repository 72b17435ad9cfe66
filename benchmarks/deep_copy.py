"""Deep copies of a grey set beside the set itself: `python benchmarks/deep_copy.py SET FOLDER`.

SET is a folder of class folders. Each copy is written to FOLDER as 16-bit PNGs, with noise in the
added bits, and gets a whole job of the photos preset. Its test files are then sent to the export's
`serving_default`, as a server would send them.
"""

import argparse
from pathlib import Path

import numpy as np
import tensorflow as tf
from few_labels_protocol import Split, make_split, sample_set
from PIL import Image

import remixmatch_tf as rm

# name: the stored values of the 8-bit levels 0 and 255
COPIES = {"8 bits": (0, 255), "12 bits": (0, 4095), "a narrow band": (29_000, 30_000)}


def write_copy(
    paths: list[Path], split: Split, ends: tuple[int, int], folder: Path
) -> dict[str, Path]:
    random, (low, high) = np.random.default_rng(0), ends
    parts = {"labeled": split.labeled, "unlabeled": split.pool, "test": split.test}
    for part, rows in parts.items():
        for path in (paths[row] for row in rows):
            values = np.asarray(Image.open(path).convert("L"))
            if high > 255:
                levels = (values + random.uniform(-0.5, 0.5, values.shape)).clip(0, 255)
                values = np.round(low + levels / 255 * (high - low)).astype(np.uint16)
            target = folder / part / path.parent.name / f"{path.stem}.png"
            target.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(values).save(target, compress_level=1)
    return {part: folder / part for part in parts}


def served_accuracy(export: Path, test: Path) -> float:
    model = tf.saved_model.load(str(export))
    hits = []
    for folder in sorted(test.iterdir()):
        files = tf.constant([path.read_bytes() for path in folder.iterdir()])
        names = model.signatures["serving_default"](image_bytes=files)["class_names"].numpy()
        hits.extend(names == folder.name.encode())
    return 100 * float(np.mean(hits))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=600, help="use a sample of this many")
    parser.add_argument("--image_size", type=int, default=112)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    paths, classes = sample_set(options.set, options.images)
    split = make_split(classes, 2, "natural", options.seed)
    flags = rm.read_flags("--preset=photos", "--nocompare", f"--image_size={options.image_size}")
    print(f"{len(split.test):,} test images.\n| Copy | Value range | Accuracy |\n|---|---|---|")
    for name, ends in COPIES.items():
        folder = options.folder / name
        data = write_copy(paths, split, ends, folder)
        test = data.pop("test")
        places = {"run_dir": folder / "run", "cache_dir": options.folder / "cache"}
        result = rm.train(**flags | data | places, quiet=True)
        found = rm.load_model(result.export_dir).preparation.value_range
        print(f"| {name} | {found} | {served_accuracy(result.export_dir, test):.1f} |", flush=True)


if __name__ == "__main__":
    main()
