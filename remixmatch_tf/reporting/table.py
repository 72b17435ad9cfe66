"""The papers' table: a row for each method, a column for each data set and label count."""

import dataclasses
import math
import statistics
from pathlib import Path

from remixmatch_tf.errors import UserError
from remixmatch_tf.reporting import grids
from remixmatch_tf.reporting.methods import grouped, sort_into_methods
from remixmatch_tf.reporting.results import SCORED_REPORTS, Run, Task, collect

FORMATS = ("text", "markdown", "csv")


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

    @property
    def deviation_within_split(self) -> float | None:
        """Pooled over the splits; None if no split was run twice."""
        freedom = len(self.runs) - len(self.splits)
        squares = sum((run.score - _mean_score(own)) ** 2 for own in self.splits for run in own)
        return math.sqrt(squares / freedom) if freedom else None


@dataclasses.dataclass(frozen=True)
class Table:
    """`rows[method][column]` is a cell, where there are runs. `error` shows 100 − accuracy."""

    columns: list[str]
    rows: dict[str, dict[str, Cell]]
    notes: list[str]
    error: bool = False
    last: int = SCORED_REPORTS

    @property
    def measure(self) -> str:
        return "error" if self.error else "accuracy"

    def measured(self, accuracy: float) -> float:
        return 100 - accuracy if self.error else accuracy

    def render(self, format: str = "text") -> str:
        """Ends with a newline. CSV has a line for each cell, and no place for the notes."""
        if format not in FORMATS:
            raise UserError(f"--format={format}: must be one of {', '.join(FORMATS)}.")
        if format == "csv":
            return grids.as_csv(self._records())
        grid, escaped = (
            (grids.as_text, str) if format == "text" else (grids.as_markdown, grids.escape_markdown)
        )
        median = f"the median of each run's last {self.last} reports"
        blocks = [
            f"Test {self.measure} (%), {median if self.last > 1 else 'at the end of each run'}.\n"
            "Mean ± sample standard deviation over splits, or over seeds if there is one split.",
            grid(self._scores()),
        ]
        if len(spreads := self._spreads()) > 1:
            blocks.append("Standard deviation between the splits' means, and pooled within splits.")
            blocks.append(grid(spreads))
        if self.notes:
            blocks.append("\n".join(f"- {escaped(note)}" for note in self.notes))
        return "\n\n".join(blocks) + "\n"

    def _cells(self) -> list[tuple[str, str, Cell]]:
        return [
            (method, column, cells[column])
            for method, cells in self.rows.items()
            for column in self.columns
            if column in cells
        ]

    def _scores(self) -> grids.Grid:
        rows = [
            [method, *(self._score(cells[name]) if name in cells else "" for name in self.columns)]
            for method, cells in self.rows.items()
        ]
        return [["method", *self.columns], *rows]

    def _score(self, cell: Cell) -> str:
        runs, splits = len(cell.runs), len(cell.splits)
        count = _counted(runs, "run") + (f", {_counted(splits, 'split')}" if splits < runs else "")
        deviation = "" if cell.deviation is None else f" ± {cell.deviation:.2f}"
        return f"{self.measured(cell.mean):.2f}{deviation} ({count})"

    def _spreads(self) -> grids.Grid:
        rows = [
            [method, column, f"{cell.deviation:.2f}", f"{cell.deviation_within_split:.2f}"]
            for method, column, cell in self._cells()
            if 1 < len(cell.splits) < len(cell.runs)
        ]
        return [["method", "data", "between splits", "within a split"], *rows]

    def _records(self) -> grids.Grid:
        header = ["method", "data", self.measure, "deviation", "deviation_within_split"]
        records = [[*header, "runs", "splits"]]
        for method, column, cell in self._cells():
            figures = (self.measured(cell.mean), cell.deviation, cell.deviation_within_split)
            written = ["" if figure is None else f"{figure:.4f}" for figure in figures]
            records.append([method, column, *written, str(len(cell.runs)), str(len(cell.splits))])
        return records


def summarize(root: Path | str, error: bool = False, last: int = SCORED_REPORTS) -> Table:
    """The table of the finished runs at any depth under `root`."""
    root = Path(root).expanduser()
    if last < 1:
        raise UserError(f"--last={last} leaves no report to score. Give 1 or more.")
    runs, left_out = collect(root)
    runs = [dataclasses.replace(run, scored_reports=last) for run in runs]
    methods, notes = sort_into_methods(runs)
    titles = _titles({run.task for run in runs})
    rows = {
        method.name: {
            titles[task]: Cell(own)
            for task, own in grouped(method.runs, lambda run: run.task).items()
        }
        for method in methods
    }
    notes = [*_too_early(rows), *notes, *left_out]
    return Table(list(titles.values()), rows, notes, error, last)


def _too_early(rows: dict[str, dict[str, Cell]]) -> list[str]:
    """The papers' median assumes a long run with many reports."""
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


def _titles(tasks: set[Task]) -> dict[Task, str]:
    """Spelled like --dataset without the seed; the validation size only where it must be."""
    titles = {}
    for task in sorted(tasks, key=lambda task: (task.set, task.labels or math.inf, task.valid)):
        has_twin = sum((other.set, other.labels) == (task.set, task.labels) for other in tasks) > 1
        labels = "" if task.labels is None else f"@{task.labels}"
        titles[task] = task.set + labels + (f"-{task.valid}" if has_twin else "")
    return titles


def _mean_score(runs: list[Run]) -> float:
    return statistics.fmean(run.score for run in runs)


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
