"""Collects the runs under some folders, with their scores on the test or validation images."""

import dataclasses
import hashlib
import json
import math
import os
import statistics
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from remixmatch_tf.datasets.named.names import DatasetName
from remixmatch_tf.datasets.named.protocol import PROTOCOL_FLAGS, Protocol
from remixmatch_tf.runs import folder as run_folder
from remixmatch_tf.runs import history
from remixmatch_tf.runs.assessment import Assessment
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.scores import Scores

SCORED_REPORTS = 20
"""The papers score a run by the median of this many last test accuracies."""

PARTS = {"valid": "validation", "test": "test"}
"""What --on takes, and the word for it."""

_SETTLED_SHARE = 0.1  # of a run; the papers' median covers 2% of theirs, or 5% on ImageNet
_NOT_METHOD_SETTINGS = ("algorithm", "dataset", "seed", "rerun", *PROTOCOL_FLAGS)
_SET_BY_BUDGET = ("cached_views", "cached_pool", "train_plan")


class Task(NamedTuple):
    """A data set, label count and protocol, whatever the split: one column of the table."""

    set: str
    labels: int | None
    valid: int
    protocol: Protocol = Protocol()


class Report(NamedTuple):
    """One evaluation during training: when it happened, and its scores in percent."""

    kimg: float
    seconds: float
    accuracy: float
    scores: Scores = Scores()


@dataclasses.dataclass(frozen=True)
class Run:
    """A run, as far as the table needs to know it.

    `settings` leaves out the seeds, so repeats of one experiment have equal settings. `changed`
    names those that differ from the algorithm's defaults. `last` and `best` are those flags.
    `chosen` is the evaluation that did best on --valid, if the run had that.
    """

    algorithm: str
    task: Task
    split: int | str | None
    settings: dict[str, Any]
    changed: frozenset[str]
    reports: tuple[Report, ...]
    last: int | None = None
    chosen: Report | None = None
    best: bool = False
    folder: Path = Path()

    @property
    def is_scored_as_chosen(self) -> bool:
        """Whether the score is that of the exported checkpoint, which validation chose."""
        return self.chosen is not None and self.last is None and not self.best

    @property
    def scored_reports(self) -> int:
        """How many of the last reports make up the score.

        The papers' median smooths the noise of a run that has levelled off. In a short run it would
        reach back to where accuracy was still rising, and favour methods that start fast.
        """
        if self.last is not None or self.best:
            return self.last or 1
        window = self.reports[-SCORED_REPORTS:]
        is_settled = window[0].kimg >= (1 - _SETTLED_SHARE) * window[-1].kimg
        return SCORED_REPORTS if len(window) == SCORED_REPORTS and is_settled else 1

    @property
    def score(self) -> float:
        return statistics.median(report.accuracy for report in self._scored)

    def measure(self, name: str) -> float | None:
        """Another of the `Scores`, taken like the score; None if the run has not recorded it."""
        values = [getattr(report.scores, name) for report in self._scored]
        return None if None in values else statistics.median(values)

    @property
    def _scored(self) -> tuple[Report, ...]:
        if self.best:
            return (max(self.reports, key=lambda report: report.accuracy),)
        if self.chosen and self.is_scored_as_chosen:
            return (self.chosen,)
        return self.reports[-self.scored_reports :]

    @property
    def is_scored_too_early(self) -> bool:
        """Whether the median reaches into the first half of training and costs over a point."""
        first, last = self.reports[-self.scored_reports :][0], self.reports[-1]
        return first.kimg <= last.kimg / 2 and last.accuracy - self.score > 1


class _LeftOutError(Exception):
    """Raised for a run that has no score. Its message says why."""


class _NoScoresError(_LeftOutError):
    pass


def collect(
    roots: Sequence[Path], on: str = "test", listed: Collection[Path] = (), finished: bool = True
) -> tuple[list[Run], list[str]]:
    """The runs that have a score `on` one of the `PARTS`, and a note for each of the others.

    A run that is `listed` elsewhere, or lies inside one, gets no note for lacking that part.
    """
    runs: list[Run] = []
    notes: list[str] = []
    for folder in run_folders(roots, notes):
        try:
            runs.append(_read(folder, on, finished))
        except _LeftOutError as reason:
            is_listed = folder in listed or folder.parent in listed
            if not (is_listed and isinstance(reason, _NoScoresError)):
                notes.append(f"Left out {folder}: {reason}.")
        except (UserError, OSError, ValueError, LookupError, TypeError, AttributeError):
            notes.append(f"Left out {folder}: run.json or stats/history.json is damaged.")
    return runs, notes


def usual_part(roots: Sequence[Path]) -> str:
    """Validation, if every run can be compared on it, so that the test images choose nothing."""
    validated = {run.folder for run in collect(roots, "valid")[0]}
    is_possible = validated and validated >= {run.folder for run in collect(roots, "test")[0]}
    return "valid" if is_possible else "test"


def run_folders(roots: Sequence[Path], notes: list[str]) -> Iterator[Path]:
    def note(error: OSError) -> None:
        notes.append(f"Left out {error.filename}: {error.strerror}.")

    visited = set()  # a link such as `latest` must not count a run twice
    for root in roots:
        for name, subfolders, _ in os.walk(root, onerror=note, followlinks=True):
            folder = Path(name)
            if folder.resolve() in visited:
                subfolders.clear()
                continue
            visited.add(folder.resolve())
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            if os.path.exists(folder / "run.json") or os.path.exists(folder / "stats/history.json"):
                subfolders[:] = [name for name in subfolders if not name.startswith("round_")]
                yield _under_its_own_name(folder, root)


def _under_its_own_name(folder: Path, root: Path) -> Path:
    """A link such as `latest` will soon lead to another run."""
    real, real_root = folder.resolve(), root.resolve()
    return root / real.relative_to(real_root) if real.is_relative_to(real_root) else folder


def _read(folder: Path, on: str, finished: bool) -> Run:
    record = _record(folder)
    path = folder / "stats" / "history.json"
    reports = _stored(path, history.FORMAT)["reports"] if path.exists() else []
    done, planned = reports[-1]["updates"] if reports else 0, record.updates
    if not reports or (finished and done < planned and history.ENDED not in reports[-1]):
        raise _LeftOutError(f"unfinished, at {done:,} of {planned:,} updates")
    curve = tuple(_report(each, on) for each in reports if each[on] is not None)
    dataset = record.settings["dataset"]
    # Holding out one image is how the original's data set names ask for no validation.
    valid_count = DatasetName.parse(dataset).valid if dataset else record.valid_count
    if not curve or (on == "valid" and valid_count == 1):
        raise _NoScoresError(f"it has no {PARTS[on]} set")
    numbers = (x for each in curve for x in (*each[:3], *each.scores.beyond_accuracy().values()))
    if not all(map(math.isfinite, numbers)):
        raise _LeftOutError("its history has values that are not numbers")

    given = dict(record.settings)
    if given["teacher"]:
        given["teacher"] = _kind_of_teacher(Path(given["teacher"]))
    if record.network_name:
        given["arch"] = record.network_name
    split: int | str | None
    if given["dataset"]:
        name = DatasetName.parse(given["dataset"])
        protocol = Protocol(**{flag: given[flag] for flag in PROTOCOL_FLAGS if flag in given})
        task, split = Task(name.set, name.labels, name.valid, protocol), name.seed
    elif record.data_name:
        task, split = Task(record.data_name, record.label_count, 0), record.data_fingerprint
    else:
        task, split = Task(f"own {record.data_fingerprint[:8]}", None, 0), None
    # One budget resolves to a slightly different number of updates each time.
    if given.get("time_budget"):
        given = {name: value for name, value in given.items() if name not in _SET_BY_BUDGET}
    else:
        given.pop("train_plan", None)
        given["updates"] = planned
    settings = {
        name: str(value) if isinstance(value, list | dict) else value
        for name, value in given.items()
        if name not in _NOT_METHOD_SETTINGS
    }
    # Runs of other code, or from other pretrained weights, are no repeats of one experiment.
    digests = {"code": record.code_digest, "weights": record.backbone_digest}
    settings |= {name: digest for name, digest in digests.items() if digest}
    changed = frozenset(record.changed).intersection(settings)
    chosen = None if dataset else _chosen(reports, given["select_by"], on)
    if not dataset and on == "test":
        chosen = _as_assessed(folder, chosen, curve[-1])
    found = str(given["algorithm"]), task, split, settings, changed, curve
    return Run(*found, chosen=chosen, folder=folder)


def _report(stored: dict[str, Any], on: str) -> Report:
    position = stored["step"] / 1024, float(stored["seconds"])
    # Tuning by an average that lags would choose the settings that start fastest.
    scored = stored.get("exported", stored) if on == "valid" else stored
    return Report(*position, float(scored[on]), history.scores_on(scored, on))


def _chosen(reports: list[dict[str, Any]], measure: str, on: str) -> Report | None:
    """The last of the evaluations that did best on the validation images, as training chose."""
    if reports[-1].get("valid") is None:
        return None

    def merit(report: dict[str, Any]) -> float:
        return report["valid"] if measure == "accuracy" else report["scores"]["valid"][measure]

    return _report(max(reversed(reports), key=merit), on)


def _as_assessed(path: Path, chosen: Report | None, last: Report) -> Report | None:
    """A run may since have been judged on fewer images, or serve its labels-only model."""
    folder, logged = run_folder.RunFolder(path), chosen or last
    if (assessment := Assessment.load(folder.assessment)) and assessment.pool_hurt:
        assessment = Assessment.load(folder.labels_only.assessment)
    if not assessment:
        return chosen
    if not (estimate := assessment.accuracy) or estimate.measured_on != "test":
        raise _NoScoresError("none of its test images is new to the model")
    if math.isclose(estimate.percent, logged.accuracy, abs_tol=0.001):
        return chosen
    return logged._replace(accuracy=estimate.percent, scores=Scores(estimate.percent))


def _kind_of_teacher(folder: Path) -> str:
    """A name that all teachers with the same settings share.

    Each split has its own teacher, so the teachers' paths would put every student in its own row.
    """
    if not (folder / "run.json").is_file():
        return str(folder)
    settings = _record(folder).settings
    varying = (*_NOT_METHOD_SETTINGS, *_SET_BY_BUDGET)
    shared = {name: value for name, value in settings.items() if name not in varying}
    shared["teacher"] = bool(shared.get("teacher"))
    digest = hashlib.sha256(json.dumps(shared, sort_keys=True).encode()).hexdigest()
    return f"{settings['algorithm']}-{digest[:6]}"


def _record(folder: Path) -> run_folder.Record:
    _stored(folder / "run.json", run_folder.FORMAT)
    return run_folder.RunFolder(folder).record()


def _stored(path: Path, known_format: int) -> dict[str, Any]:
    content = json.loads(path.read_text(encoding="utf-8"))
    if content["format"] > known_format:
        raise _LeftOutError("a later version wrote it; upgrade remixmatch-tf")
    return content
