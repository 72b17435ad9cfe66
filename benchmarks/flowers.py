"""The photo studies in docs/results.md: `python benchmarks/flowers.py STUDY FLOWERS FOLDER`.

FLOWERS holds TensorFlow's flower_photos as class folders. A split holds out 500 test photos.
"""

import argparse
import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from mnist5k import ROOT, timed_training

STUDIES = ("2_labels", "random_10", "suggested_10")
TEST_PHOTOS = 500


def write_table(table: Path, paths: list[Path]) -> Path:
    table.parent.mkdir(parents=True, exist_ok=True)
    with table.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([("path", "label"), *((x, x.parent.name) for x in paths)])
    return table


def suggested(pool: Path, cache: Path) -> list[Path]:
    output = pool.with_name("suggested.csv")
    output.unlink(missing_ok=True)
    flags = [f"--images={pool}", f"--output={output}", f"--cache_dir={cache}"]
    subprocess.run([sys.executable, "-m", "remixmatch_tf", "suggest", *flags], check=True, cwd=ROOT)
    with output.open(encoding="utf-8-sig") as stream:
        return [(output.parent / row["path"]).resolve() for row in csv.DictReader(stream)]


def split_flags(options: argparse.Namespace, split: int, folder: Path, cache: Path) -> list[str]:
    generator = np.random.default_rng(split)
    photos = sorted(options.flowers.resolve().glob("*/*.jpg"))
    photos = [photos[index] for index in generator.permutation(len(photos))]
    test, pool = photos[:TEST_PHOTOS], photos[TEST_PHOTOS:]
    classes = sorted({path.parent for path in photos})
    labeled = [x for name in classes for x in [p for p in pool if p.parent == name][:2]]
    pool_table = write_table(folder / "pool.csv", pool)
    if options.study.endswith("_10"):
        labeled = pool[:10] if options.study == "random_10" else suggested(pool_table, cache)
    # The model cannot name a class that no label shows, so its photos count as wrong.
    known = [path for path in test if path.parent in {each.parent for each in labeled}]
    (folder / "share.json").write_text(json.dumps(len(known) / len(test)))
    tables = write_table(folder / "labeled.csv", labeled), write_table(folder / "test.csv", known)
    return [f"--labeled={tables[0]}", f"--unlabeled={pool_table}", f"--test={tables[1]}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("flowers", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument(
        "--cache", type=Path, help="a shared cache; by default each run starts cold"
    )
    options, flags = parser.parse_known_args()
    scores = []
    for split in options.splits:
        folder = options.folder.resolve() / options.study / str(split)
        run, cache = folder / "run", (options.cache or folder / "cache").resolve()
        if not (run / "report.html").exists():
            data = [*split_flags(options, split, folder, cache), f"--cache_dir={cache}"]
            timed_training(["--preset=photos", *data, *flags], run)
        files = [each / "stats" / "accuracy.json" for each in (run, run / "labels_only")]
        share = json.loads((folder / "share.json").read_text())
        scores.append([share * json.loads(file.read_text())["last01"] for file in files])
    for name, own in zip(("photos preset", "labels only"), np.transpose(scores), strict=True):
        print(f"{options.study}, {name}: mean {own.mean():.1f}% of {own.round(1).tolist()}")


if __name__ == "__main__":
    main()
