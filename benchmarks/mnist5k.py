"""The comparisons in docs/results.md: `python benchmarks/mnist5k.py STUDY FOLDER`.

Every run is the quickstart, or short.cfg, with a few flags changed. Runs go one at a time;
finished ones are skipped and stopped ones resume.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

FORTY_LABELS = [f"--dataset=mnist5k.{split}@40-1" for split in (1, 2, 3)]
ONE_LABEL_EACH = [
    f"--dataset=mnist5k.{split}@10-1 --seed={seed}" for split in (1, 2, 3) for seed in (0, 1)
]
SHORT = f"--flagfile={ROOT / 'benchmarks' / 'short.cfg'}"
# Three unlabelled images per labelled one make an update cost about what ReMixMatch's does.
FIXMATCH = "--algorithm=fixmatch --uratio=3"
QUICKSTART = {"remixmatch": "", "supervised": "--algorithm=supervised"}
BASELINES = ("mixmatch", "mean_teacher", "pi_model", "pseudo_label", "vat", "ict", "mixup")

STUDIES: dict[str, tuple[dict[str, str], list[str]]] = {
    "quickstart": (QUICKSTART, FORTY_LABELS),
    "algorithms": (
        {
            **QUICKSTART,
            "supervised_weak": "--algorithm=supervised --strong=none",
            "supervised_mixup": "--algorithm=supervised_mixup --strong=none",
            "fixmatch": FIXMATCH,
            "uda": "--algorithm=uda --uratio=3",
            **{name: f"--algorithm={name}" for name in BASELINES},
        },
        FORTY_LABELS,
    ),
    "ablations": (
        {
            "remixmatch": "",
            "one_view": "--K=1",
            "no_rotation": "--w_rot=0",
            "no_premixup": "--w_kl=0",
            "no_alignment": "--nouse_dm",
            "l2": "--nouse_xe --w_match=75",
            "no_weak": "--anchoring=strong.strong",
            "no_strong": "--strong=none",
        },
        FORTY_LABELS,
    ),
    "one_label": ({"fixmatch": FIXMATCH}, ONE_LABEL_EACH),
}


def reports(run_dir: Path) -> list[dict]:
    return json.loads((run_dir / "stats" / "history.json").read_text(encoding="utf-8"))["reports"]


def timed_training(flags: list[str], run_dir: Path, part: str = "test") -> None:
    """Prints the final accuracy, and the wall time and peak memory of the whole process."""
    command = [sys.executable, str(ROOT / "train.py"), *flags]
    started = time.monotonic()
    child = subprocess.Popen([*command, f"--run_dir={run_dir}"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"The run in {run_dir} failed.")
    seconds = time.monotonic() - started
    gigabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    accuracy = reports(run_dir)[-1][part]
    print(f"{run_dir}: {accuracy:.1f}%, {seconds:.0f} s, {gigabytes:.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, help="stop after this many splits or seeds")
    options = parser.parse_args()
    methods, repeats = STUDIES[options.study]
    shared = "--preset=quickstart" if options.study == "quickstart" else SHORT
    for number, repeat in enumerate(repeats[: options.repeats], 1):
        for name, flags in methods.items():
            run_dir = options.folder / name / str(number)
            if not (run_dir / "export" / "1").exists():
                timed_training([shared, *flags.split(), *repeat.split()], run_dir)
    summarize = [sys.executable, "-m", "remixmatch_tf", "summarize", str(options.folder.resolve())]
    subprocess.run([*summarize, "--format=markdown", "--last=1"], check=True, cwd=ROOT)


if __name__ == "__main__":
    main()
