"""Plots a table's learning curves."""

import math
import warnings
from collections.abc import Callable
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from remixmatch_tf.reporting.results import PARTS, Run
from remixmatch_tf.reporting.table import Cell, Table
from remixmatch_tf.support import pictures
from remixmatch_tf.support.errors import UserError

_X_TITLES = {"kimg": "labelled images seen (kimg)", "seconds": "training time (seconds)"}
_LINE_STYLES = ("-", "--", ":", "-.")
_COLORS = 10
_PANEL_INCHES = 9.5, 3.8
_LEGEND_LINE_INCHES = 0.2
_EARLY_SHARE = 0.2


def check_plot(path: Path) -> None:
    """Refuses to replace any file but an earlier plot."""
    pictures.check_target(path, "plot", "--plot")


def plot_curves(table: Table, path: Path, x: str = "kimg") -> None:
    """Saves a figure with a panel for each of the table's columns.

    Each method's line is the mean of its runs, inside a band of one standard deviation.
    """
    if x not in _X_TITLES:
        raise UserError(f"The x axis cannot be {x}. Choose {' or '.join(_X_TITLES)}.")
    if not table.columns:
        raise UserError(
            "--plot draws the runs of the papers' table, and there are none. Leave it out."
        )
    save_plot(lambda: draw(table, x), path)


def save_plot(drawn: Callable[[], Figure], path: Path) -> None:
    check_plot(path)
    # Names are users' text: a dollar sign is no formula, and the font may lack their script.
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        pictures.save(drawn(), path, "plot", "--plot", dpi=120)


def draw(table: Table, x: str) -> Figure:
    panels = len(table.columns)
    across = math.ceil(math.sqrt(panels / 3))
    down = math.ceil(panels / across)
    lines = max(sum(name in cells for cells in table.rows.values()) for name in table.columns)
    width, height = _PANEL_INCHES
    height = max(height, 1 + lines * _LEGEND_LINE_INCHES)
    figure = Figure(figsize=(width * across, height * down), layout="constrained")
    for number, column in enumerate(table.columns, start=1):
        _draw_panel(figure.add_subplot(down, across, number), table, column, x)
    return figure


def _draw_panel(axes: Axes, table: Table, column: str, x: str) -> None:
    # Numbering all the table's rows gives a method the same look in every panel.
    shown = [
        (number, method, cells[column])
        for number, (method, cells) in enumerate(table.rows.items())
        if column in cells
    ]
    shown.sort(key=lambda entry: table.measured(entry[2].mean), reverse=True)
    later: list[float] = []
    for number, method, cell in shown:
        positions, accuracy, deviation = _curve(cell, x)
        mean = 100 - accuracy if table.error else accuracy
        color = f"C{number % _COLORS}"
        axes.plot(
            positions,
            mean,
            color=color,
            linestyle=_LINE_STYLES[number // _COLORS % len(_LINE_STYLES)],
            marker="o" if len(mean) == 1 else "",
            label=f"{table.measured(cell.mean):.2f}  {method}",
        )
        low, high = mean - deviation, mean + deviation
        axes.fill_between(positions, low, high, color=color, alpha=0.12, linewidth=0)
        settled = positions >= _EARLY_SHARE * positions[-1]
        later += [low[settled].min(), high[settled].max()]
    # Every run starts at chance, and showing that would squeeze the differences into a sliver.
    margin = max(0.05 * (max(later) - min(later)), 0.5)
    axes.set_ylim(max(min(later) - margin, -0.5), min(max(later) + margin, 100.5))
    axes.set_xlim(left=0)
    axes.set(title=column, xlabel=_X_TITLES[x], ylabel=f"{PARTS[table.on]} {table.measure} (%)")
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left", bbox_to_anchor=(1.01, 1), fontsize="small", frameon=False)


def _curve(cell: Cell, x: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Positions, mean accuracy and deviation, with runs weighted as in the table."""
    kimg = [report.kimg for report in max((run.reports for run in cell.runs), key=len)]

    def mean(runs: list[Run], field: str) -> np.ndarray:
        # Runs of one cell last equally long, but may have reported at different periods.
        curves = [np.array([(r.kimg, getattr(r, field)) for r in run.reports]) for run in runs]
        return np.mean([np.interp(kimg, *curve.T) for curve in curves], axis=0)

    samples = np.array([mean(runs, "accuracy") for runs in cell.samples])
    deviation = samples.std(axis=0, ddof=1) if len(samples) > 1 else np.zeros(len(kimg))
    return mean(cell.runs, x), samples.mean(axis=0), deviation
