"""The runs on the user's own images in order of date, with their label counts and estimates."""

import dataclasses
import datetime
from collections.abc import Sequence
from pathlib import Path

from remixmatch_tf.reporting import grids
from remixmatch_tf.reporting.results import run_folders
from remixmatch_tf.runs.assessment import Assessment, Estimate
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.support.cells import path_cell
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.shares import Share

HEADING = (
    "Runs on your own images, the oldest first. Accuracy (%) has its 95% interval.\n"
    "To compare two on the same images, use `remixmatch evaluate --model=NEW --against=OLD`."
)


@dataclasses.dataclass(frozen=True)
class DatedRun:
    """A run that has exported a model. Without an assessment, it has no labels and no accuracy."""

    folder: Path
    date: datetime.datetime
    classes: int
    labels: int | None = None
    accuracy: Estimate | None = None
    labels_only: Estimate | None = None


def dated_runs(roots: Sequence[Path]) -> tuple[list[DatedRun], list[str]]:
    """The finished runs on own images at any depth, and a note for each that can't be read."""
    runs, notes = [], []
    for path in run_folders(roots, []):
        folder = RunFolder(path)
        parent = RunFolder(path.parent)
        is_baseline = path not in roots and parent.is_run and parent.labels_only == folder
        if is_baseline or not (folder.assessment.exists() or folder.report.exists()):
            continue
        try:
            if not folder.record().settings.get("dataset"):
                runs.append(_read(folder))
        except (UserError, OSError, ValueError, TypeError) as error:
            notes.append(f"Left out of the list by date: {error}")
    return sorted(runs, key=lambda run: run.date), notes


def _read(folder: RunFolder) -> DatedRun:
    classes = len(folder.record().class_names)
    if not (own := Assessment.load(folder.assessment)):
        written = datetime.datetime.fromtimestamp(round(folder.report.stat().st_mtime))
        return DatedRun(folder.path, written.astimezone(), classes)
    baseline = Assessment.load(folder.labels_only.assessment)
    return DatedRun(
        folder.path,
        datetime.datetime.fromisoformat(own.date).astimezone(),
        classes,
        own.labels,
        baseline.accuracy if baseline and own.pool_hurt else own.accuracy,
        baseline.accuracy if baseline else None,
    )


def for_reading(runs: Sequence[DatedRun]) -> grids.Grid:
    grid = [["date", "labels", "classes", "accuracy", "measured on", "labels only", "run"]]
    for run in runs:
        accuracy, source = "not recorded" if run.labels is None else "not measured", ""
        if own := run.accuracy:
            accuracy = str(Share(own.percent, own.low, own.high))
            source = f"{own.measured_on}, {own.images:,} images"
        alone = f"{run.labels_only.percent:.1f}%" if run.labels_only else ""
        labels = "" if run.labels is None else f"{run.labels:,}"
        date, name = f"{run.date:%Y-%m-%d %H:%M}", path_cell(run.folder)
        grid.append([date, labels, str(run.classes), accuracy, source, alone, name])
    return grid


def as_records(runs: Sequence[DatedRun]) -> grids.Grid:
    """One figure a cell, for a spreadsheet."""
    estimate = ["accuracy", "low", "high", "images", "measured_on"]
    grid = [["date", "labels", "classes", *estimate, "labels_only", "run"]]
    for run in runs:
        own = dataclasses.astuple(run.accuracy) if run.accuracy else [None] * len(estimate)
        alone = run.labels_only.percent if run.labels_only else None
        cells = [run.date.isoformat(), run.labels, run.classes, *own, alone, path_cell(run.folder)]
        grid.append(["" if cell is None else str(cell) for cell in cells])
    return grid
