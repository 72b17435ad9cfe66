"""The fast studies in docs/results.md: `python benchmarks/fast.py STUDY DATA_DIR FOLDER`.

DATA_DIR holds CIFAR-10, as papers_data.py prepares it, and eurosat/train as class folders.
Finished runs are skipped and stopped ones resume. Other flags are train.py's, for every run.
"""

import argparse
import statistics
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from mnist5k import reports, timed_training

PETA = 1e15
EFFICIENTMATCH_PFLOP, EFFICIENTMATCH_ACCURACY = (18, 31), 80
LABELS_ONLY = (
    "--algorithm=supervised --batch=32 --train_steps=2000 --strong_labeled --report_kimg=1024"
)


class Study(NamedTuple):
    dataset: str
    """With a place for the split."""
    methods: dict[str, str]
    shared: str = ""
    part: str = "test"


def beside_labels_only(pflop: float) -> dict[str, str]:
    return {"recipe": f"--train_pflop={pflop}", "labels_only": LABELS_ONLY}


CIFAR = "cifar10.{}@250-1"
TUNING = "cifar10.{}@250-5000"
SHORT = beside_labels_only(0.025)
ENDS_ONLY = "--report_kimg=1024"
STUDIES = {
    "cifar10": Study(CIFAR, beside_labels_only(0.16)),
    "long": Study(CIFAR, {"long": "--preset=fast_long"}),
    "rounds": Study(CIFAR, {"two_rounds": "--train_pflop=0.16 --rounds=2"}),
    "skewed": Study(CIFAR, SHORT, f"--pool_skew=100 {ENDS_ONLY}"),
    "open": Study("cifar10.{}@150-1", SHORT, f"--known_classes=2-7 {ENDS_ONLY}"),
    "mnist5k": Study("mnist5k.{}@100-1", beside_labels_only(0.01), f"--pool_skew=50 {ENDS_ONLY}"),
    "eurosat": Study(
        "eurosat.{}@100-3000", SHORT, f"--pool_skew=50 --image_size=32 {ENDS_ONLY}", "valid"
    ),
    "decay": Study(
        TUNING, {"recipe": "", "fixed": "--wd_span=0"}, f"--train_pflop=0.16 {ENDS_ONLY}", "valid"
    ),
    "ingredients": Study(
        TUNING,
        {
            "recipe": "",
            "another_seed": "--seed=1",
            "quick_network": "--arch=quick",
            "shifted_guesses": "--augment=d.d.d",
            "adam": "--optimizer=adam --lr=0.005",
            "rotation": "--w_rot=2",
            "no_mixup": "--beta=0",
            "no_alignment": "--noalign",
            "no_grey": "--grey=0",
        },
        f"--train_pflop=0.025 {ENDS_ONLY}",
        "valid",
    ),
}


def plot(folder: Path, path: Path) -> None:
    """Draws the finished runs of the `cifar10` and `long` studies."""
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel="training PFLOP", ylabel="test accuracy (%)", xscale="log")
    lines = {"fast_cpu": "cifar10/recipe", "fast_long": "long/long"}
    for number, (name, pattern) in enumerate(lines.items()):
        for order, run in enumerate(sorted(folder.glob(f"{pattern}/*"))):
            points = [(x["flops"] / PETA, x["test"]) for x in reports(run) if x["updates"] > 1]
            axes.plot(*zip(*points, strict=True), f"C{number}.-", label=None if order else name)
    published = [EFFICIENTMATCH_ACCURACY] * len(EFFICIENTMATCH_PFLOP)
    axes.plot(EFFICIENTMATCH_PFLOP, published, "kD", label="EfficientMatch, as published")
    axes.grid(alpha=0.3)
    axes.legend(title="one line a split", loc="lower right")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--plot", type=Path, help="a picture of test accuracy against FLOPs")
    parser.add_argument(
        "--splits", type=int, nargs="+", default=[1, 2, 3], help="tune on 10 and up"
    )
    options, others = parser.parse_known_args()
    study = STUDIES[options.study]
    shared = ["--preset=fast_cpu", f"--data_dir={options.data_dir}", *study.shared.split()]
    shared.append(f"--train_dir={options.folder}")
    for name, flags in study.methods.items():
        last = []
        for dataset in map(study.dataset.format, options.splits):
            run = options.folder / options.study / name / dataset
            if not (run / "export" / "1").exists():
                own = [f"--dataset={dataset}", *flags.split()]
                timed_training([*shared, *own, *others], run, study.part)
            last.append(reports(run)[-1])
        recalls = [each["scores"][study.part]["mean_recall"] for each in last]
        print(
            f"{name}: mean recall {statistics.fmean(recalls):.1f}%, of "
            f"{[round(each, 1) for each in recalls]}; {last[0]['updates']:,} updates and "
            f"{last[0]['flops'] / PETA:.3g} PFLOP",
            flush=True,
        )
    if options.plot:
        plot(options.folder, options.plot)


if __name__ == "__main__":
    main()
