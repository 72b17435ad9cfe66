"""Whole jobs of the photos preset on one set: `python benchmarks/whole_set.py SET FOLDER`.

SET is a folder of class folders. A split holds out a fifth of each class for the test. The splits
share a cache, so only the first computes features. Other flags go to the preset.
"""

import argparse
import csv
import json
from pathlib import Path

import numpy as np
from few_labels_protocol import sample_set
from mnist5k import timed_training

TEST_SHARE = 0.2


def write_table(table: Path, paths: list[Path]) -> Path:
    table.parent.mkdir(parents=True, exist_ok=True)
    with table.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([("path", "label"), *((x, x.parent.name) for x in paths)])
    return table


def split_flags(options: argparse.Namespace, split: int, folder: Path) -> list[str]:
    paths, classes = sample_set(options.set.resolve(), options.images)
    random, parts = np.random.default_rng(split), {"test": [], "labeled": [], "unlabeled": []}
    for each in np.unique(classes):
        rows = random.permutation(np.flatnonzero(classes == each))
        ends = np.cumsum([round(TEST_SHARE * len(rows)), options.labels_per_class])
        for part, own in zip(parts.values(), np.split(rows, ends), strict=True):
            part.extend(paths[row] for row in own)
    return [f"--{name}={write_table(folder / f'{name}.csv', own)}" for name, own in parts.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--labels_per_class", type=int, default=2)
    parser.add_argument("--images", type=int, default=10**9, help="use a sample of this many")
    options, flags = parser.parse_known_args()
    root, scores = options.folder.resolve(), []
    for split in options.splits:
        run = root / str(split) / "run"
        if not (run / "report.html").exists():
            data = split_flags(options, split, run.parent)
            timed_training(["--preset=photos", *data, f"--cache_dir={root}/cache", *flags], run)
        files = [each / "stats" / "accuracy.json" for each in (run, run / "labels_only")]
        scores.append([json.loads(file.read_text())["last01"] for file in files if file.exists()])
    for name, own in zip(("photos preset", "labels only"), np.transpose(scores), strict=False):
        print(f"{name}: mean {own.mean():.1f}% of {own.round(1).tolist()}")


if __name__ == "__main__":
    main()
