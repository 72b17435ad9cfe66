"""Runs the archive from replay_prepare.py, on a host with JAX and PyTorch but no TensorFlow.

It prints the speed table, then trains fast_gpu and its labels-only baseline. Whatever would
outlast --minutes is stopped and marked, and the exit status is then 1.
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import speed
from replay_archive import unpack
from timing import UnfinishedError, run_until

HERE = Path(__file__).resolve().parent
ARCHIVE = HERE.parents[1] / "replay" / "bundles.tar.xz"
RECIPE, BASELINE = "fast_gpu", "labels_only"

_BASELINE_SHARE = 0.25
"""The baseline's time as a share of the recipe's. It has as many updates, each far smaller."""


def training_seconds(bundles: Path) -> float:
    manifest = json.loads((bundles / RECIPE / "manifest.json").read_text(encoding="utf-8"))
    return manifest["seconds"] * (1 + _BASELINE_SHARE)


def train(bundle: Path, flags: list[str], states: Path, deadline: float) -> tuple[dict, str]:
    """Returns the training's log as far as it got, and what stopped it early, if anything."""
    output, problem = states / f"{bundle.name}.npz", ""
    command = [sys.executable, HERE / "replay.py", bundle, f"--output={output}", *flags]
    try:
        run_until(command, deadline)
    except UnfinishedError as error:
        problem = str(error)
    if not output.exists():
        return {}, problem
    with np.load(output, allow_pickle=False) as result:
        return json.loads(str(result["log"])), problem


def training_table(
    bundles: Path, states: Path, output: Path, deadline: float, problems: list[str]
) -> Iterator[str]:
    yield "| Run | Updates | Time | Test accuracy |"
    yield "|---" * 4 + "|"
    flags: list[str] = []
    for name in (RECIPE, BASELINE):
        log, problem = train(bundles / name, flags, states, deadline)
        problems += [problem] if problem else []
        if not log:
            yield f"| {name} | {problem} | | |"
            return
        (output / name).mkdir()
        (output / name / "log.json").write_text(json.dumps(log), encoding="utf-8")
        (output / name / "flags.cfg").write_text(log["flags"], encoding="utf-8")
        last, flags = log["reports"][-1], [f"--updates={log['updates']}"]
        updates = f"{last['updates']:,}" + (f" of {log['updates']:,}, {problem}" if problem else "")
        accuracy = "no test set" if last["test"] is None else f"{last['test']:.1f}%"
        yield f"| {name}, {log['device']} | {updates} | {last['seconds']:.0f} s | {accuracy} |"


def lines(options: argparse.Namespace, deadline: float, problems: list[str]) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as scratch:
        bundles = Path(scratch)
        settings = unpack(options.archive, bundles)
        if options.only != "training":
            reserved = 0 if options.only else training_seconds(bundles)
            contest = {}
            for algorithm in settings["algorithms"]:
                case = speed.Case(algorithm, settings["precision"], settings["batch"])
                contest[case] = case.replays(bundles, case.peer(options.torch))
            yield from speed.table(contest, 1, problems, deadline - reserved)
            yield ""
        if options.only != "speed":
            states = options.output if options.keep_states else bundles
            yield from training_table(bundles, states, options.output, deadline, problems)


def main() -> None:
    started, parser = time.monotonic(), argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--archive", type=Path, default=ARCHIVE)
    parser.add_argument(
        "--output", type=Path, default=ARCHIVE.with_name("results"), help="a new or empty folder"
    )
    parser.add_argument("--minutes", type=float, default=9.5, help="stop after this long")
    parser.add_argument("--only", choices=("speed", "training"), help="give one part all the time")
    parser.add_argument("--torch", default=sys.executable, help="a Python that has PyTorch")
    parser.add_argument(
        "--keep_states", action="store_true", help="also write the weights, for replay_collect.py"
    )
    options = parser.parse_args()
    if not options.archive.is_file():
        parser.error(f"{options.archive} is missing. Make it with replay_prepare.py.")
    if options.output.exists() and (options.output.is_file() or any(options.output.iterdir())):
        parser.error(f"{options.output} exists. Give --output a new or empty folder.")
    options.output.mkdir(parents=True, exist_ok=True)
    problems: list[str] = []
    for line in lines(options, started + 60 * options.minutes, problems):
        print(line, flush=True)
        with (options.output / "tables.md").open("a", encoding="utf-8") as file:
            print(line, file=file)
    speed.exit_if_any(problems)


if __name__ == "__main__":
    main()
