"""How every contender in speed.py is timed. It needs only the standard library."""

import argparse
import json
import math
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

FEATURE_SIDE = 224

_LEAST_SAMPLE_SECONDS = 1


def contender_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--samples", type=int, default=3)
    return parser


def feature_parser(description: str) -> argparse.ArgumentParser:
    parser = contender_parser(description)
    parser.add_argument("--precision", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--photos", type=Path, help="read its .jpg files, and not random pixels")
    return parser


def photo_batches(folder: Path, size: int) -> Iterator[list[Path]]:
    """No file comes twice, since its features would be cached by then."""
    paths = sorted(folder.rglob("*.jpg"))
    yield from (paths[start : start + size] for start in range(0, len(paths) - size + 1, size))
    sys.exit(f"{folder} has too few .jpg files. Lower --batch.")


def print_timing(
    update: Callable[[], object],
    wait: Callable[[], object],
    samples: int,
    device: str,
    device_bytes: Callable[[], int] | None = None,
    setup_seconds: float = 0,
    updates_a_call: int = 1,
) -> None:
    """`wait` returns once the device is idle. Without `device_bytes`, memory is the process's."""

    def seconds_each(count: int) -> float:
        began = time.perf_counter()
        for _ in range(count):
            update()
        wait()
        return (time.perf_counter() - began) / count

    first, count = seconds_each(1), 1
    # Besides warming up, this uses up any batches that were made during the first update.
    while seconds_each(count) * count < _LEAST_SAMPLE_SECONDS:
        count *= 2
    seconds = [seconds_each(count) for _ in range(samples)]
    unit = 1 if sys.platform == "darwin" else 1024
    own_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    result = {
        "device": device,
        "seconds": [each / updates_a_call for each in seconds],
        "compile_seconds": setup_seconds + max(first - min(seconds), 0),
        "peak_bytes": device_bytes() if device_bytes else own_bytes,
    }
    print(json.dumps(result))


class UnfinishedError(Exception):
    """A program failed or ran out of time. The message says which, and fits a table's cell."""


def run_until(command: Sequence[object], deadline: float) -> str:
    """Returns what the command printed. It is stopped when `time.monotonic` reaches `deadline`."""
    words, left = list(map(str, command)), deadline - time.monotonic()
    if left <= 0:
        raise UnfinishedError("out of time")
    timeout = None if left == math.inf else left
    try:
        done = subprocess.run(words, capture_output=True, text=True, check=False, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise UnfinishedError("out of time") from None
    if done.returncode:
        print(f"{done.stderr[-3000:]}\n{' '.join(words)} failed.", file=sys.stderr, flush=True)
        raise UnfinishedError("failed")
    return done.stdout


def timed_until(command: Sequence[object], deadline: float) -> dict:
    """Runs a contender in a process of its own, and returns what it measured."""
    return json.loads(run_until(command, deadline).splitlines()[-1])


def timed(command: Sequence[object]) -> dict:
    """The same with no deadline, for a benchmark that ends if its contender fails."""
    try:
        return timed_until(command, math.inf)
    except UnfinishedError:
        sys.exit(1)
