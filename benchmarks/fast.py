"""The studies in docs/fast.md: `python benchmarks/fast.py STUDY DATA_DIR FOLDER`.

DATA_DIR holds cifar10_jpeg/{train,test} and flowers/train as class folders. For `ingredients`,
leave out the test folder: scoring it would use up the budget. Finished runs are skipped.
"""

import argparse
import statistics
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from mnist5k import reports, timed_training

SPLITS = (1, 2, 3)
NOISED = "--algorithm=supervised --batch=32 --train_steps=2000 --strong_labeled --precision=float32"
THRESHOLDS = ("fixmatch", "flexmatch", "freematch", "softmatch", "adamatch")


class Study(NamedTuple):
    methods: dict[str, str]
    datasets: list[str]
    part: str = "test"
    shared: str = ""


CIFAR = [f"cifar10_jpeg.{split}@250-1" for split in SPLITS]
TUNING = ["cifar10_jpeg.10@250-5000"]
BOTH = {"recipe": "", "supervised": NOISED}
STUDIES = {
    "cifar10": Study(BOTH, CIFAR),
    "rounds": Study({"recipe": "", "two_rounds": "--rounds=2"}, CIFAR[:1]),
    "mnist5k": Study(
        BOTH | {"recipe": "--time_budget=2m"}, [f"mnist5k.{split}@40-1" for split in SPLITS]
    ),
    "flowers": Study(
        BOTH, [f"flowers.{split}@50-500" for split in SPLITS], "valid", "--image_size=32"
    ),
    "ingredients": Study(
        {
            "recipe": "",
            "another_seed": "--seed=1",
            "adam": "--optimizer=adam --lr=0.005",
            "constant_rate": "--lr_schedule=constant",
            "no_rotation": "--w_rot=0",
            "no_mixup": "--beta=0",
            "no_alignment": "--noalign",
            "no_average": "--ema=0",
            "no_grey": "--grey=0",
            "no_randaugment": "--strong=none",
            "remixmatch": "--algorithm=remixmatch --K=2 --batch=32 --warmup_kimg=8",
            **{name: f"--algorithm={name} --uratio=4" for name in THRESHOLDS},
        },
        TUNING,
        "valid",
        "--time_budget=5m --report_kimg=1024",
    ),
}


def plot(runs: dict[str, list[Path]], path: Path) -> None:
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.add_subplot(
        xlabel="minutes since the command started", ylabel="test accuracy (%)"
    )
    for number, (name, own) in enumerate(runs.items()):
        for run in own:
            # The first report is of an untrained model.
            points = [(each["seconds"] / 60, each["test"]) for each in reports(run)[1:]]
            label = name if run == own[0] else None
            axes.plot(*zip(*points, strict=True), f"C{number}.-", label=label)
    axes.set_xlim(left=0)
    axes.grid(alpha=0.3)
    axes.legend(title="one line a split", loc="lower right")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--plot", type=Path, help="a picture of test accuracy against time")
    parser.add_argument("--splits", type=int, help="stop after this many")
    options = parser.parse_args()
    study = STUDIES[options.study]
    shared = ["--preset=fast_cpu", f"--data_dir={options.data_dir}", *study.shared.split()]
    datasets = study.datasets[: options.splits]
    runs = {name: [options.folder / name / x for x in datasets] for name in study.methods}
    for name, flags in study.methods.items():
        for run in runs[name]:
            if not (run / "export" / "1").exists():
                timed_training([*shared, f"--dataset={run.name}", *flags.split()], run, study.part)
    for name, own in runs.items():
        last = [reports(run)[-1] for run in own]
        scores = [round(each[study.part], 1) for each in last]
        mean = statistics.fmean(each[study.part] for each in last)
        print(f"{name}: mean {mean:.1f}% of {scores}; updates {[x['updates'] for x in last]}")
    if options.plot:
        plot(runs, options.plot)


if __name__ == "__main__":
    main()
