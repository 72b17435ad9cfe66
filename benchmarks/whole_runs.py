"""Short whole runs beside those of Google's code: `python benchmarks/whole_runs.py IMAGES FOLDER`.

IMAGES is the lossless CIFAR-10 that papers_data.py takes. whole_runs.json has the settings, the
labelled files and the original's results. Unlike the tests of single updates, these runs cover the
sampling, the augmentation, CTAugment's probe and the loop. Finished runs are not repeated.
"""

import argparse
import collections
import json
from pathlib import Path

import numpy as np
import tensorflow as tf
from papers_data import CLASSES, read_records, record_files

import remixmatch_tf as rm
from remixmatch_tf.config.defaults import configure
from remixmatch_tf.datasets.arrays import Part
from remixmatch_tf.job.task import Task
from remixmatch_tf.runs import checkpoints

REFERENCE = json.loads(Path(__file__).with_name("whole_runs.json").read_text(encoding="utf-8"))
SAMPLINGS = {"buffer": 8192, "passes": 0}
TEST_IMAGES_A_CLASS = 200
LAST_UPDATES = 256


def load(folder: Path) -> rm.Data:
    """At 16 pixels. The test images are each class's first, in order of file name."""
    train, test = (read_records(folder / part) for part in ("train", "test"))
    by_name = np.argsort([path.name for path in record_files(folder / "test")])
    tested = [by_name[test.labels[by_name] == n][:TEST_IMAGES_A_CLASS] for n in range(len(CLASSES))]

    def halved(part: Part, rows: np.ndarray) -> Part:
        blocks = part.images[rows].reshape(-1, 16, 2, 16, 2, 3).sum((2, 4), np.uint16)
        return Part(((blocks + 2) // 4).astype(np.uint8), part.labels[rows])

    labeled = halved(train, np.array(REFERENCE["labeled_records"]))
    pool = halved(train, np.delete(np.arange(len(train)), REFERENCE["held_out_record"]))
    no_valid = Part(labeled.images[:0], labeled.labels[:0])
    return rm.Data(labeled, pool, no_valid, halved(test, np.concatenate(tested)), CLASSES)


def last_losses(run_dir: Path, batch: int) -> dict[str, float]:
    """Each curve's mean over the last updates. A point is the mean since the point before it."""
    curves = collections.defaultdict(list)
    for path in sorted((run_dir / "tf").glob("events.out.tfevents.*")):
        for event in tf.compat.v1.train.summary_iterator(str(path)):
            for value in event.summary.value:
                if value.tag.startswith(("losses/", "monitors/mask")):
                    curves[value.tag].append((event.step // batch, tf.make_ndarray(value.tensor)))
    means = {}
    for tag, points in curves.items():
        updates, values = np.array(points, float).T
        covered = np.diff(np.maximum([0, *updates], updates[-1] - LAST_UPDATES))
        means[tag.partition("/")[2]] = float(np.average(values, weights=covered))
    return means


def measure(algorithm: str, flags: dict, data: rm.Data, run_dir: Path) -> dict[str, float]:
    result = rm.train(algorithm, data=data, run_dir=run_dir, quiet=True, **flags)
    state = checkpoints.load(checkpoints.listing(run_dir / "tf")[-1]).state
    config = configure(algorithm, {"dataset": "", **flags}).fitted(data.image_shape)
    kernels = state["weights"][: Task.of(config, data, None).classifier.weights.leading_size]
    return last_losses(run_dir, flags["batch"]) | {
        "kernels": float(np.sum(kernels**2) / 2),
        "rates": float(
            np.mean(np.concatenate([*config.plan.cta.named_rates(state["cta/rates"]).values()]))
        ),
        "accuracy": result.accuracy,
    }


def row(title: str, runs: list[dict[str, float]], columns: list[str]) -> str:
    cells = []
    for name in columns:
        values, digits = [run[name] for run in runs], {"kernels": 0, "accuracy": 1}.get(name, 2)
        ends = f" ({min(values):.{digits}f} to {max(values):.{digits}f})" if runs[1:] else ""
        cells.append(f"{np.mean(values):.{digits}f}{ends}")
    return f"| {title} | {len(runs)} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--algorithms", nargs="+", default=[*REFERENCE["runs"]], choices=REFERENCE["runs"]
    )
    parser.add_argument("--samplings", nargs="+", default=[*SAMPLINGS], choices=SAMPLINGS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2])
    options = parser.parse_args()
    data = load(options.images)
    for algorithm in options.algorithms:
        reference = REFERENCE["runs"][algorithm]
        columns = list(reference["original"][0])
        print(f"\n| {algorithm} | runs | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 2)}")
        print(row("Google's code", reference["original"], columns), flush=True)
        for sampling in options.samplings:
            flags, runs = reference["flags"] | {"shuffle_buffer": SAMPLINGS[sampling]}, []
            for seed in options.seeds:
                run_dir = options.folder / f"{algorithm}_{sampling}_{seed}"
                runs.append(measure(algorithm, flags | {"seed": seed}, data, run_dir))
            print(row(f"`--shuffle_buffer={SAMPLINGS[sampling]}`", runs, columns), flush=True)


if __name__ == "__main__":
    main()
