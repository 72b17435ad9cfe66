"""Sets runs, finished or not, beside the curves that are known for their settings."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from remixmatch_tf.reporting.results import Run, collect
from remixmatch_tf.support.errors import UserError

_KNOWN = Path(__file__).with_name("references.json")
_SLACK_POINTS = 2.0
_SLACK_PACE = 1.5  # where a curve is steep, a small lead in time is a large one in accuracy
_MOST_PANELS = 12


@dataclasses.dataclass(frozen=True)
class Reference:
    """The test accuracies of one or more runs, which other runs with their settings should have."""

    title: str
    source: str
    algorithm: str
    data: str
    settings: dict[str, Any]
    """A run must have these."""
    other_settings: dict[str, Any]
    """A run may differ in these, which shape an early curve less."""
    kimg: list[float]
    curves: list[list[float]]

    def suits(self, run: Run) -> bool:
        is_same_task = f"{run.task.set}@{run.task.labels}" == self.data and not run.task.protocol
        has_settings = self.settings.items() <= run.settings.items()
        return run.algorithm == self.algorithm and is_same_task and has_settings

    def differences(self, run: Run) -> list[str]:
        other = self.other_settings.items()
        return [f"{name}={value}" for name, value in other if run.settings.get(name) != value]

    def band(self, kimg: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the slowest curve somewhat earlier to the fastest one somewhat later."""
        lowest, highest = np.min(self.curves, 0), np.maximum.accumulate(np.max(self.curves, 0))
        times = [0, *self.kimg]
        low = np.minimum(*(np.interp(x, times, [0, *lowest]) for x in (kimg / _SLACK_PACE, kimg)))
        high = np.interp(kimg * _SLACK_PACE, self.kimg, highest)
        return np.maximum(low - _SLACK_POINTS, 0), np.minimum(high + _SLACK_POINTS, 100)


@dataclasses.dataclass(frozen=True)
class Check:
    """A run with the references that suit it. The first one judges it."""

    run: Run
    references: list[Reference]

    def __str__(self) -> str:
        if not self.references:
            return f"{self.run.folder}\n  No curve is known for its settings."
        reference = self.references[0]
        lines = [str(self.run.folder), self._verdict(reference)]
        lines.append(f"The curve is {reference.title}. {reference.source}")
        if differences := reference.differences(self.run):
            lines.append(f"Unlike this run, it had {', '.join(differences)}.")
        return "\n  ".join(lines)

    def _verdict(self, reference: Reference) -> str:
        first, last = reference.kimg[0] / _SLACK_PACE, reference.kimg[-1] * 1.05
        comparable = [each for each in self.run.reports if first <= each.kimg <= last]
        if not comparable:
            return f"It has no evaluation between {first:.3g} and {last:.3g} kimg to compare yet."
        latest = comparable[-1]
        low, high = map(float, reference.band(np.array(latest.kimg)))
        where = (
            "below" if latest.accuracy < low else "above" if latest.accuracy > high else "within"
        )
        beyond = " It has since gone past the curve's end." * (self.run.reports[-1].kimg > last)
        return (
            f"It had {latest.accuracy:.1f}% after {latest.kimg:.4g} kimg, which is {where} the "
            f"usual {low:.1f} to {high:.1f}%.{beyond}"
        )


def checks(roots: Sequence[Path]) -> list[Check]:
    known = [Reference(**each) for each in json.loads(_KNOWN.read_text(encoding="utf-8"))]
    runs, notes = collect(roots, finished=False)
    found = [_check(run, known) for run in runs]
    if not any(each.references for each in found):
        problem = "No run has an evaluation yet, or the settings of a known curve. Those are:"
        raise UserError("\n".join([problem, *(f"  {each.title}" for each in known), *notes]))
    return found


def _check(run: Run, known: Sequence[Reference]) -> Check:
    suited = [each for each in known if each.suits(run)]
    return Check(run, sorted(suited, key=lambda each: len(each.differences(run))))


def draw(found: Sequence[Check]) -> Figure:
    """A panel for each reference that judges some run."""
    judged = [each for each in found if each.references]
    titles = list(dict.fromkeys(each.references[0].title for each in judged))[:_MOST_PANELS]
    figure = Figure(figsize=(9.5, 3.8 * len(titles)), layout="constrained")
    for number, title in enumerate(titles, 1):
        own = [each for each in judged if each.references[0].title == title]
        _draw_panel(figure.add_subplot(len(titles), 1, number), own)
    return figure


def _draw_panel(axes: Axes, found: Sequence[Check]) -> None:
    judge, *others = found[0].references
    kimg = np.linspace(judge.kimg[0] / _SLACK_PACE, judge.kimg[-1], 200)
    axes.fill_between(kimg, *judge.band(kimg), color="0.88", label="the usual spread")
    for reference, style in [(judge, "-"), *((each, ":") for each in others)]:
        lines = axes.plot(reference.kimg, np.transpose(reference.curves), style, color="0.45")
        lines[0].set_label(reference.title)
    for each in found:
        points = [(report.kimg, report.accuracy) for report in each.run.reports]
        axes.plot(*np.transpose(points), ".-", label=f"your split {each.run.split}")
    axes.set(xlabel="labelled images seen (kimg)", ylabel="test accuracy (%)")
    axes.set_xlim(0, 1.1 * judge.kimg[-1])
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right", fontsize="small")
