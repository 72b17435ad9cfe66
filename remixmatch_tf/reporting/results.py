"""Collects the finished runs under a folder."""

import dataclasses
import hashlib
import json
import math
import os
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from remixmatch_tf.data.named.names import DatasetName
from remixmatch_tf.errors import UserError
from remixmatch_tf.runs import folder as run_folder
from remixmatch_tf.runs import history

SCORED_REPORTS = 20

_NOT_METHOD_SETTINGS = ("algorithm", "dataset", "seed", "rerun")
_SET_BY_BUDGET = ("cached_views", "cached_pool")


class Task(NamedTuple):
    """A data set and label count, whatever the split: one column of the table."""

    set: str
    labels: int | None
    valid: int


class Report(NamedTuple):
    kimg: float
    seconds: float
    accuracy: float


@dataclasses.dataclass(frozen=True)
class Run:
    """`settings` leaves out the seeds, so repeats of one experiment have equal ones."""

    algorithm: str
    task: Task
    split: int | None
    settings: dict[str, Any]
    changed: frozenset[str]
    reports: tuple[Report, ...]
    scored_reports: int = SCORED_REPORTS

    @property
    def score(self) -> float:
        return statistics.median(report.accuracy for report in self.reports[-self.scored_reports :])

    @property
    def is_scored_too_early(self) -> bool:
        """The median covers the first half of training, and lies over a point below the end."""
        first, last = self.reports[-self.scored_reports :][0], self.reports[-1]
        return first.kimg <= last.kimg / 2 and last.accuracy - self.score > 1


class _LeftOutError(Exception):
    """Its message says why a run has no score."""


def collect(root: Path) -> tuple[list[Run], list[str]]:
    """The runs that have a score, and a note for each of the others."""
    if not root.is_dir():
        raise UserError(f"There is no folder {root}. Give the --train_dir that holds the runs.")
    runs: list[Run] = []
    notes: list[str] = []
    for folder in _run_folders(root, notes):
        try:
            runs.append(_read(folder))
        except _LeftOutError as reason:
            notes.append(f"Left out {folder}: {reason}.")
        except (OSError, ValueError, LookupError, TypeError, AttributeError):
            notes.append(f"Left out {folder}: run.json or stats/history.json is damaged.")
    if not runs:
        problem = f"{root} holds no finished run with a test set. Give the folder of such runs."
        raise UserError("\n".join([problem, *notes]))
    return runs, notes


def _run_folders(root: Path, notes: list[str]) -> Iterator[Path]:
    def note(error: OSError) -> None:
        notes.append(f"Left out {error.filename}: {error.strerror}.")

    visited = set()  # a link such as `latest` must not count a run twice
    for name, subfolders, _ in os.walk(root, onerror=note, followlinks=True):
        folder = Path(name)
        if folder.resolve() in visited:
            subfolders.clear()
            continue
        visited.add(folder.resolve())
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if os.path.exists(folder / "run.json") or os.path.exists(folder / "stats/history.json"):
            subfolders[:] = [name for name in subfolders if not name.startswith("round_")]
            yield folder


def _read(folder: Path) -> Run:
    record = _stored(folder / "run.json", run_folder.FORMAT)
    path = folder / "stats" / "history.json"
    reports = _stored(path, history.FORMAT)["reports"] if path.exists() else []
    done, planned = reports[-1]["updates"] if reports else 0, record["updates"]
    if done < planned:
        raise _LeftOutError(f"unfinished, at {done:,} of {planned:,} updates")
    curve = tuple(
        Report(report["step"] / 1024, float(report["seconds"]), float(report["test"]))
        for report in reports
        if report["test"] is not None
    )
    if not curve:
        raise _LeftOutError("it has no test set")
    if not all(math.isfinite(number) for report in curve for number in report):
        raise _LeftOutError("its history has values that are not numbers")

    given = run_folder.IF_UNRECORDED | record["settings"]
    if given["teacher"]:
        given["teacher"] = _kind_of_teacher(Path(given["teacher"]))
    if given["dataset"]:
        name = DatasetName.parse(given["dataset"])
        task, split = Task(name.set, name.labels, name.valid), name.seed
    else:
        task, split = Task(f"own {record.get('data_fingerprint', 'data')[:8]}", None, 0), None
    # One budget resolves to a slightly different number of updates each time.
    length = {} if given.get("time_budget") else {"updates": planned}
    if not length:
        given = {name: value for name, value in given.items() if name not in _SET_BY_BUDGET}
    settings = {
        name: str(value) if isinstance(value, list | dict) else value
        for name, value in (given | length).items()
        if name not in _NOT_METHOD_SETTINGS
    }
    changed = frozenset(record["changed"]).intersection(settings)
    return Run(str(given["algorithm"]), task, split, settings, changed, curve)


def _kind_of_teacher(folder: Path) -> str:
    """Each split has its own teacher, so teachers with the same settings count as one."""
    if not (folder / "run.json").is_file():
        return str(folder)
    settings = _stored(folder / "run.json", run_folder.FORMAT)["settings"]
    varying = (*_NOT_METHOD_SETTINGS, *_SET_BY_BUDGET)
    shared = {name: value for name, value in settings.items() if name not in varying}
    shared["teacher"] = bool(shared.get("teacher"))
    digest = hashlib.sha256(json.dumps(shared, sort_keys=True).encode()).hexdigest()
    return f"{settings['algorithm']}-{digest[:6]}"


def _stored(path: Path, known_format: int) -> dict[str, Any]:
    content = json.loads(path.read_text(encoding="utf-8"))
    if content["format"] > known_format:
        raise _LeftOutError("a later version wrote it; upgrade remixmatch-tf")
    return content
