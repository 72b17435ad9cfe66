"""The papers' table: a row for each method, a column for each data set and label count."""

import collections
import dataclasses
import math
import os
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from remixmatch_tf.datasets.named.protocol import Protocol
from remixmatch_tf.reporting import grids, timeline
from remixmatch_tf.reporting.methods import grouped, sort_into_methods
from remixmatch_tf.reporting.results import PARTS, SCORED_REPORTS, Run, Task, collect, usual_part
from remixmatch_tf.support.console import counted
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.scores import TITLES

FORMATS = ("text", "markdown", "csv", "latex")

_MEANING = "Mean ± sample standard deviation over splits, or over seeds if there is one split."
_OTHER_MEASURES = tuple(name for name in TITLES if name != "accuracy")


@dataclasses.dataclass(frozen=True)
class Cell:
    """One method's runs on one task. The figures are of accuracy, in percent."""

    runs: list[Run]

    @property
    def splits(self) -> list[list[Run]]:
        return list(grouped(self.runs, lambda run: run.split).values())

    @property
    def samples(self) -> list[list[Run]]:
        """The groups of runs that count once each: the splits, or the runs of a lone split."""
        return self.splits if len(self.splits) > 1 else [[run] for run in self.runs]

    @property
    def mean(self) -> float:
        return statistics.fmean(map(_mean_score, self.samples))

    @property
    def deviation(self) -> float | None:
        return statistics.stdev(map(_mean_score, self.samples)) if len(self.runs) > 1 else None

    def measure(self, name: str) -> tuple[float, float | None] | None:
        """The mean and deviation of another of the `Scores`; None unless every run has it."""
        samples = [[run.measure(name) for run in runs] for runs in self.samples]
        if any(None in values for values in samples):
            return None
        means = [statistics.fmean(value or 0 for value in values) for values in samples]
        return statistics.fmean(means), statistics.stdev(means) if len(means) > 1 else None

    @property
    def needs_other_measures(self) -> bool:
        """Whether accuracy tells too little: under a protocol, or with unequal test classes."""
        recall, run = self.measure("mean_recall"), self.runs[0]
        is_asked = run.task.protocol or run.settings.get("select_by") == "mean_recall"
        return recall is not None and (bool(is_asked) or not math.isclose(recall[0], self.mean))

    @property
    def deviation_within_split(self) -> float | None:
        """The deviation between runs of one split, pooled; None if no split was run twice."""
        freedom = len(self.runs) - len(self.splits)
        squares = sum(
            len(own) * statistics.pvariance([run.score for run in own]) for own in self.splits
        )
        return math.sqrt(squares / freedom) if freedom else None


@dataclasses.dataclass(frozen=True)
class Table:
    """The scores of some runs, by method and task.

    `rows[method][column]` is a cell if the method has runs on that task. With `error`, the table
    shows 100 − accuracy. `by_date` lists the runs on own images, with a test set or without.
    """

    columns: list[str]
    rows: dict[str, dict[str, Cell]]
    notes: list[str]
    error: bool = False
    by_date: list[timeline.DatedRun] = dataclasses.field(default_factory=list)
    on: str = "test"
    """The images that the scores are of: `valid` or `test`."""

    @property
    def heading(self) -> str:
        """Says what the figures measure, and how each run was scored."""
        if not self.columns:
            return timeline.HEADING
        runs = [run for _, _, cell in self._cells() for run in cell.runs]
        title = f"{PARTS[self.on].capitalize()} {self.measure} (%)"
        if runs[0].best:
            return f"{title}, at each run's best evaluation, which these same images chose."
        counts = collections.Counter(
            run.scored_reports for run in runs if not run.is_scored_as_chosen
        )
        if not counts:
            return f"{title}, at the checkpoint that each run's --valid chose."
        if len(counts) > 1:
            scoring = (
                f"the median of the last {SCORED_REPORTS} evaluations for "
                f"{counted(counts[SCORED_REPORTS], 'long run')}, "
                f"and the last evaluation for {counted(counts[1], 'short run')}"
            )
        elif 1 in counts:
            scoring = "at the end of each run"
        else:
            scoring = f"the median of each run's last {max(counts)} evaluations"
        if counts.total() < len(runs):
            scoring += "; with --valid, at the checkpoint that it chose"
        return f"{title}, {scoring}."

    @property
    def measure(self) -> str:
        return "error" if self.error else "accuracy"

    def measured(self, accuracy: float) -> float:
        return 100 - accuracy if self.error else accuracy

    def render(self, format: str = "text") -> str:
        """The table as text that ends with a newline.

        CSV has no notes. It has a line per cell or, if there are no cells, per run in `by_date`.
        """
        if format not in FORMATS:
            raise UserError(f"--format={format}: must be one of {', '.join(FORMATS)}.")
        if format == "csv":
            return grids.as_csv(
                self._records() if self.columns else timeline.as_records(self.by_date)
            )
        grid = grids.LAYOUTS[format]
        said = grids.latex_comment if format == "latex" else str
        blocks = []
        if self.by_date:
            blocks += [said(timeline.HEADING), grid(timeline.for_reading(self.by_date))]
        if self.columns:
            blocks.append(said(f"{self.heading}\n{_MEANING}"))
            blocks.append(grid(self._scores(with_counts=format != "latex")))
        if self.columns and format == "latex":
            blocks.append(said(grids.as_text(self._scores())))  # it has the counts of runs
        if len(others := self._other_measures()) > 1:
            title = f"Other measures on the {PARTS[self.on]} images (%), of which higher is better."
            blocks += [said(title), grid(others)]
        if len(spreads := self._spreads()) > 1:
            title = "Standard deviation between the splits' means, and pooled within splits."
            blocks += [said(title), grid(spreads)]
        if self.notes:
            escaped = grids.escape_markdown if format == "markdown" else str
            blocks.append(said("\n".join(f"- {escaped(note)}" for note in self.notes)))
        return "\n\n".join(blocks) + "\n"

    def _cells(self) -> list[tuple[str, str, Cell]]:
        return [
            (method, column, cells[column])
            for method, cells in self.rows.items()
            for column in self.columns
            if column in cells
        ]

    def _scores(self, with_counts: bool = True) -> grids.Grid:
        rows = [
            [method, *(self._score(cells.get(name), with_counts) for name in self.columns)]
            for method, cells in self.rows.items()
        ]
        return [["method", *self.columns], *rows]

    def _score(self, cell: Cell | None, with_counts: bool) -> str:
        if not cell:
            return ""
        runs, splits = len(cell.runs), len(cell.splits)
        count = counted(runs, "run")
        if splits < runs:
            count += f", {counted(splits, 'split')}"
        deviation = "" if cell.deviation is None else f" ± {cell.deviation:.2f}"
        return f"{self.measured(cell.mean):.2f}{deviation}" + (f" ({count})" if with_counts else "")

    def _other_measures(self) -> grids.Grid:
        def spelled(mean: float, deviation: float | None) -> str:
            return f"{mean:.2f}" + ("" if deviation is None else f" ± {deviation:.2f}")

        names = self._shown_measures()
        rows = [
            [
                method,
                column,
                *(spelled(*own) if (own := cell.measure(name)) else "" for name in names),
            ]
            for method, column, cell in self._cells()
            if cell.needs_other_measures
        ]
        return [["method", "data", *(TITLES[name] for name in names)], *rows]

    def _shown_measures(self) -> list[str]:
        cells = [cell for _, _, cell in self._cells() if cell.needs_other_measures]
        return [name for name in _OTHER_MEASURES if any(cell.measure(name) for cell in cells)]

    def _spreads(self) -> grids.Grid:
        rows = [
            [method, column, f"{cell.deviation:.2f}", f"{cell.deviation_within_split:.2f}"]
            for method, column, cell in self._cells()
            if 1 < len(cell.splits) < len(cell.runs)
        ]
        return [["method", "data", "between splits", "within a split"], *rows]

    def _records(self) -> grids.Grid:
        header = ["method", "data", self.measure, "deviation", "deviation_within_split"]
        names = self._shown_measures()
        others = [name + suffix for name in names for suffix in ("", "_deviation")]
        records = [[*header, "runs", "splits", *others]]
        for method, column, cell in self._cells():
            figures = (self.measured(cell.mean), cell.deviation, cell.deviation_within_split)
            counts = [str(len(cell.runs)), str(len(cell.splits))]
            further = [each for name in names for each in cell.measure(name) or (None, None)]
            records.append([method, column, *_written(figures), *counts, *_written(further)])
        return records


def summarize(
    root: Path | str | Iterable[Path | str],
    error: bool = False,
    last: int | None = None,
    by_date: bool = False,
    *,
    on: str | None = None,
    best: bool = False,
) -> Table:
    """The table of the finished runs at any depth under `root`, which is one folder or several.

    Runs are scored `on` "valid" or "test". The default is "valid" if they all have such images.
    With `by_date`, it has only the list of the runs on own images.

    A run's score is the median of its `last` accuracies. By default that is 20 of them if those all
    lie in the last tenth of the run, and otherwise only the final one. A run whose --valid chose
    its checkpoint is by default scored there. With `best`, the score is its highest accuracy.

    The result's `render` takes "text", "markdown", "csv" or "latex". Several runs of one split are
    averaged first, and with only one split the deviation is over its runs. If splits were repeated,
    a second table compares the deviation between their means, which still includes some noise from
    the seeds, with that within a split. Runs share a cell only if their own code, their backbones'
    weights and their teachers' settings agree too.
    """
    roots = _folders(root)
    if last is not None and last < 1:
        raise UserError(f"--last={last} leaves no report to score. Give 1 or more.")
    if last and best:
        raise UserError("--best and --last are two ways to score a run. Give one of them.")
    if on not in (None, *PARTS):
        raise UserError(f"--on={on}: must be one of {', '.join(PARTS)}.")
    part = on or usual_part(roots)
    dated, unreadable = timeline.dated_runs(roots)
    runs, left_out = collect(roots, part, {run.folder for run in dated})
    left_out += unreadable
    if not dated and (by_date or not runs):
        kind = (
            "on your own images" if by_date else f"with a {PARTS[part]} set or on your own images"
        )
        places = " or ".join(map(str, roots))
        problem = f"{places} holds no finished run {kind}. Give the folder of such runs."
        raise UserError("\n".join([problem, *left_out]))
    if by_date or not runs:
        return Table([], {}, left_out, error, dated)
    runs = [dataclasses.replace(run, last=last, best=best) for run in runs]
    methods, notes = sort_into_methods(runs)
    titles = _titles({run.task for run in runs})
    rows = {
        method.name: {
            titles[task]: Cell(own)
            for task, own in grouped(method.runs, lambda run: run.task).items()
        }
        for method in methods
    }
    notes = [*_too_early(rows), *_known_classes(titles), *notes, *left_out]
    if part == "valid" and not on:
        notes.append("Choose your settings by these figures. Then report them with --on=test.")
    return Table(list(titles.values()), rows, notes, error, dated, part)


def _folders(given: Any) -> list[Path]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not names or not all(isinstance(each, str | os.PathLike) for each in names):
        raise UserError(f"`root` is of the type {type(given).__name__}. Give folders of runs.")
    folders = [Path(each).expanduser() for each in names]
    if gone := next((each for each in folders if not each.is_dir()), None):
        raise UserError(f"There is no folder {gone}. Give the --train_dir that holds the runs.")
    return folders


def _too_early(rows: dict[str, dict[str, Cell]]) -> list[str]:
    """A note that names the cells whose scores --last pulls down, if there are any."""
    cells = [
        f"{method} on {column}"
        for method, own in rows.items()
        for column, cell in own.items()
        if any(run.is_scored_too_early for run in cell.runs)
    ]
    note = (
        f"The median reaches back to early training and understates {'; '.join(cells)}. "
        "Give --last=1 to score the final weights."
    )
    return [note] if cells else []


def _known_classes(titles: dict[Task, str]) -> list[str]:
    """Notes that spell out the lists of classes, which the titles only count."""
    lists = dict.fromkeys(task.protocol.known_classes for task in titles)
    return [f"{Protocol(known_classes=names)} is {names}." for names in lists if names]


def _titles(tasks: set[Task]) -> dict[Task, str]:
    """Each task's column title, spelled like --dataset without the seed, and then any protocol.

    The validation size is added only where two columns would otherwise have the same title.
    """
    sharing = collections.Counter((task.set, task.labels, task.protocol) for task in tasks)
    titles = {}
    for task in sorted(
        tasks, key=lambda task: (task.set, task.labels or math.inf, str(task.protocol), task.valid)
    ):
        has_twin = sharing[task.set, task.labels, task.protocol] > 1
        labels = "" if task.labels is None else f"@{task.labels}"
        title = task.set + labels + (f"-{task.valid}" if has_twin else "")
        titles[task] = f"{title} {task.protocol}" if task.protocol else title
    return titles


def _written(figures: Iterable[float | None]) -> list[str]:
    return ["" if figure is None else f"{figure:.4f}" for figure in figures]


def _mean_score(runs: list[Run]) -> float:
    return statistics.fmean(run.score for run in runs)
