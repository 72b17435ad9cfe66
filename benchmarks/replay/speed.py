"""Times an update, or a batch of features, beside PyTorch. See docs/performance.md."""

import argparse
import math
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from timing import UnfinishedError, timed_until

HERE = Path(__file__).resolve().parent
PAPER_FLAGS = {
    # Random images would pass no threshold, and zeros may be cheaper to multiply.
    "fixmatch": ["--preset=fixmatch_paper/fixmatch_cifar10", "--confidence=0"],
    "remixmatch": ["--preset=remixmatch_paper/remixmatch_cifar10"],
}
FEATURES = "features"
PAPER_BATCH = 64
# What this product's allocator does, glibc does for PyTorch with these.
KEEP_FREED_MEMORY = ["MALLOC_MMAP_MAX_=0", f"MALLOC_TRIM_THRESHOLD_={2**40}", "MALLOC_ARENA_MAX=1"]
WITHOUT_AUGMENTATION = ["--augment=x.x.x", "--strong=none"]
PEER = "PyTorch"

Contenders = dict[str, list]
"""The command that times each program, by the program's name."""


class Case(NamedTuple):
    """One kind of update, which several programs compute."""

    algorithm: str
    precision: str
    batch: int
    photos: Path | None = None
    """Where the features' images come from, if they are not random."""

    def __str__(self) -> str:
        batch = "" if self.batch == PAPER_BATCH else f", batch {self.batch}"
        return f"{self.algorithm}, {self.precision}{batch}"

    def flags(self, augments: bool = True) -> list[str]:
        flags = [*PAPER_FLAGS[self.algorithm], *self._sizes(), "--replicas=1"]
        if not augments:
            flags += WITHOUT_AUGMENTATION + ["--redux=1st"] * (self.algorithm == "remixmatch")
        return flags

    def bundle(self, folder: Path, augments: bool) -> Path:
        batch = "" if self.batch == PAPER_BATCH else f"_batch{self.batch}"
        return folder / f"{self.algorithm}_{self.precision}{batch}{'' if augments else '_plain'}"

    def peer(self, python: str) -> Contenders:
        command = [python, HERE / "torch_step.py", f"--algorithm={self.algorithm}", *self._sizes()]
        if self.algorithm == FEATURES:
            command = [python, HERE / "torch_features.py", *self._sizes()]
        return {PEER: ["env", *KEEP_FREED_MEMORY, *command]}

    def product(self, augments: bool = True) -> Contenders:
        if self.algorithm == FEATURES:
            return {"remixmatch-tf": [sys.executable, HERE / "tf_features.py", *self._sizes()]}
        return {"remixmatch-tf": [sys.executable, HERE / "tf_step.py", *self.flags(augments)]}

    def replays(self, folder: Path, peer: Contenders) -> Contenders:
        """The most wanted come first, in case time runs out."""
        if self.algorithm == FEATURES:
            replay = [sys.executable, HERE / "replay_features.py", self.bundle(folder, True)]
            kinds = ("float32", "bfloat16")  # a job computes in the first
            return {f"replayed XLA, {x}": [*replay, f"--precision={x}"] for x in kinds} | peer
        command = [sys.executable, HERE / "replay.py"]
        return {
            "replayed XLA": [*command, self.bundle(folder, True)],
            **peer,
            "replayed XLA, no augmentation": [*command, self.bundle(folder, False)],
        }

    def _sizes(self) -> list[str]:
        photos = [f"--photos={self.photos}"] if self.photos and self.algorithm == FEATURES else []
        return [f"--precision={self.precision}", f"--batch={self.batch}", *photos]


def table(
    contest: dict[Case, Contenders], rounds: int, problems: list[str], deadline: float = math.inf
) -> Iterator[str]:
    """Yields the table's lines. A program that cannot finish is marked, and adds to `problems`."""
    yield "| Case | Program | Update | Spread | Speed | Compiling | Peak memory |"
    yield "|---" * 7 + "|"
    for case, contenders in contest.items():
        results: dict[str, list[dict]] = {}
        unfinished = {}
        for name, command in list(contenders.items()) * rounds:
            try:
                results[name] = [*results.get(name, []), timed_until(command, deadline)]
            except UnfinishedError as error:
                unfinished[name] = str(error)
        yield from _rows(case, results)
        yield from (f"| {case} | {name} | {why} | | | | |" for name, why in unfinished.items())
        problems += unfinished.values()


def _rows(case: Case, results: dict[str, list[dict]]) -> Iterator[str]:
    times = {name: [t for run in runs for t in run["seconds"]] for name, runs in results.items()}
    for name, runs in results.items():
        middle = statistics.median(times[name])
        cells = [
            f"{case}, {runs[0]['device']}",
            name,
            f"{1000 * middle:,.1f} ms",
            f"{(max(times[name]) - min(times[name])) / middle:.0%}",
            f"{statistics.median(times[PEER]) / middle:.2f}×" if PEER in times else "",
            f"{runs[0]['compile_seconds']:.0f} s",
            f"{max(run['peak_bytes'] for run in runs) / 1e9:.2f} GB",
        ]
        yield f"| {' | '.join(cells)} |"


def exit_if_any(problems: list[str]) -> None:
    if problems:
        sys.exit(f"{len(problems)} of the rows could not be finished.")


def add_case_arguments(parser: argparse.ArgumentParser) -> None:
    cases = [*PAPER_FLAGS, FEATURES]
    parser.add_argument("--algorithms", nargs="+", choices=cases, default=cases)
    parser.add_argument("--batch", type=int, default=PAPER_BATCH, help="lower it to rehearse")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_case_arguments(parser)
    parser.add_argument("--torch", default=sys.executable, help="a Python that has PyTorch")
    parser.add_argument("--alone", action="store_true", help="leave PyTorch out")
    parser.add_argument("--precision", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--rounds", type=int, default=1, help="turns that each contender takes")
    parser.add_argument("--export", type=Path, help="only write the bundles for --replay")
    parser.add_argument("--replay", type=Path, help="time those bundles, without TensorFlow")
    parser.add_argument("--photos", type=Path, help="a folder of .jpg files for the features")
    options = parser.parse_args()
    cases = [Case(x, options.precision, options.batch, options.photos) for x in options.algorithms]
    if options.export:
        for case in cases:
            for augments in (True,) if case.algorithm == FEATURES else (True, False):
                [command] = case.product(augments).values()
                export = f"--export={case.bundle(options.export, augments)}"
                subprocess.run([*command, export], check=True)
        return

    contest = {}
    for case in cases:
        peer = {} if options.alone else case.peer(options.torch)
        contest[case] = (
            case.replays(options.replay, peer) if options.replay else peer | case.product()
        )
    problems: list[str] = []
    for line in table(contest, options.rounds, problems):
        print(line, flush=True)
    exit_if_any(problems)


if __name__ == "__main__":
    main()
