"""How budgeted runs start and end: `python benchmarks/budget.py DATA_DIR FOLDER`.

It runs the fast recipe on five splits, after a start that only fills the cache of decoded images.
Other flags go to every run.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

from mnist5k import ROOT

from remixmatch_tf.config.options import budget_seconds

CASES = (
    "--time_budget=10m",
    "--time_budget=4m",
    "--time_budget=2m",
    "--time_budget=1m",
    "--time_budget=4m --rounds=2",
)
TOLERANCE = 0.05


def timed_run(flags: list[str], folder: Path) -> tuple[float, float]:
    """The seconds from the command's start until its first kept update, and until its exit."""
    began = time.time()
    command = [sys.executable, ROOT / "train.py", *flags, f"--run_dir={folder}"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    seconds = time.time() - began
    return first_update_time(folder) - began, seconds


def first_update_time(folder: Path) -> float:
    """A run writes the first point of its curves right after that update."""
    from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

    files = folder.rglob("events.out.tfevents.*")
    events = (event for file in files for event in EventFileLoader(str(file)).Load())
    return min(event.wall_time for event in events if event.step)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("folder", type=Path, help="a new folder for the runs")
    parser.add_argument("--set", default="cifar10", help="a TFDS set, or a folder in DATA_DIR")
    parser.add_argument("--budget", help="this budget for every run, as for a rehearsal")
    parser.add_argument("--runs", type=int, help="stop after this many")
    options, others = parser.parse_known_args()
    if options.folder.exists():
        parser.error(f"{options.folder} exists, and its runs would resume. Name a new folder.")
    shared = ["--preset=fast_cpu", f"--data_dir={options.data_dir}"]
    shared += [f"--train_dir={options.folder}", *others]
    preview = [sys.executable, "-m", "remixmatch_tf", "preview", *shared]
    preview += [f"--dataset={options.set}.1@250-1", f"--output={options.folder}/preview.png"]
    subprocess.run(preview, check=True, stdout=subprocess.DEVNULL)

    print("| Split | Flags | First update | Whole time | Error | Updates planned and done |")
    print("|---|---|---|---|---|---|")
    errors = []
    for split, case in enumerate(CASES[: options.runs], 1):
        budget, *flags = case.split()
        budget = options.budget or budget.partition("=")[2]
        flags, folder = [f"--time_budget={budget}", *flags], options.folder / str(split)
        first, whole = timed_run(
            [*shared, f"--dataset={options.set}.{split}@250-1", *flags], folder
        )
        record = json.loads((folder / "run.json").read_text(encoding="utf-8"))
        planned = int(record["settings"]["train_plan"].split("/")[-1].split(",")[0][2:])
        errors.append(whole / budget_seconds(budget) - 1)
        print(
            f"| {split} | `{' '.join(flags)}` | {first:.1f} s | {whole:.1f} s | {errors[-1]:+.1%} "
            f"| {planned:,} and {record['updates']:,} |",
            flush=True,
        )
    within = sum(abs(error) <= TOLERANCE for error in errors)
    print(f"{within} of {len(errors)} runs ended within {TOLERANCE:.0%} of their budget.")


if __name__ == "__main__":
    main()
