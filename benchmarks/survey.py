"""How well the pool's survey works, without training: `python benchmarks/survey.py DATA_DIR`.

DATA_DIR is as for fast.py. Each case is surveyed on several splits, and compared with the pool's
hidden labels. The pool is cut to a sample, to save time.
"""

import argparse
import dataclasses
from pathlib import Path

import remixmatch_tf  # noqa: F401 - it picks TensorFlow's kernels, so it must load first

# isort: split
import numpy as np

from remixmatch_tf.cli.arguments import expand
from remixmatch_tf.cli.train import resolve
from remixmatch_tf.datasets.arrays import NO_LABEL, Data, Part
from remixmatch_tf.datasets.survey.survey import survey_pool

POOL = 3000
CASES = {
    "CIFAR-10, 250 labels": "--dataset=cifar10.{}@250-1",
    "… with a 100:1 pool": "--dataset=cifar10.{}@250-1 --pool_skew=100",
    "… with a 5:1 pool": "--dataset=cifar10.{}@250-1 --pool_skew=5",
    "… with 4 unknown classes": "--dataset=cifar10.{}@150-1 --known_classes=2-7",
    "EuroSAT, 100 labels, equal pool": "--dataset=eurosat.{}@100-1 --image_size=32 --pool_skew=1",
    "… with a 50:1 pool": "--dataset=eurosat.{}@100-1 --image_size=32 --pool_skew=50",
    "mnist5k, 100 labels": "--dataset=mnist5k.{}@100-1",
    "… with a 50:1 pool of digits": "--dataset=mnist5k.{}@100-1 --pool_skew=50",
}


def loaded(flags: list[str]) -> Data:
    data = resolve(expand(flags)).config.data.load(tell=lambda _: None)
    rows = np.random.default_rng(0).permutation(len(data.unlabeled))[:POOL]
    pool = Part(data.unlabeled.images[rows], data.unlabeled.labels[rows])
    return dataclasses.replace(data, unlabeled=pool)


def misplaced(shares: np.ndarray, labels: np.ndarray) -> float:
    """Percent of the known images that a prior has no room for in their own class."""
    counts = np.bincount(labels[labels != NO_LABEL], minlength=len(shares))
    return 50 * np.abs(shares - counts / counts.sum()).sum()


def measures(data: Data) -> list[float]:
    survey, labels, counts = survey_pool(data), data.unlabeled.labels, data.label_counts()
    drawn = labels if survey.rows is None else labels[survey.rows]
    return [
        survey.rows is not None,
        survey.is_easy,
        misplaced(counts / counts.sum(), labels),
        misplaced(survey.shares, drawn),
        100 * np.mean(labels == NO_LABEL),
        100 * np.mean(drawn == NO_LABEL),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--splits", type=int, nargs="+", default=[1, 2, 3])
    options = parser.parse_args()
    print("| Case | Found to differ | Easy | Prior's error, before and after | Strangers drawn |")
    print("|---" * 5 + "|")
    for name, flags in CASES.items():
        splits = (flags.format(split).split() for split in options.splits)
        results = [measures(loaded([*each, f"--data_dir={options.data_dir}"])) for each in splits]
        found, easy, before, after, strangers, drawn = np.mean(results, 0)
        cells = [name, *(f"{x * len(results):.0f} of {len(results)}" for x in (found, easy))]
        cells += [f"{before:.0f}% → {after:.0f}%"]
        cells += [f"{strangers:.0f}% → {drawn:.0f}%" if strangers else ""]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
