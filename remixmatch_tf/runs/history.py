"""A run's evaluations, and the papers' medians of them."""

import statistics
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from remixmatch_tf.runs import stored
from remixmatch_tf.support import files
from remixmatch_tf.support.scores import Scores

FORMAT = 1
ENDED = "ended_by_callback"

_WINDOWS = (1, 10, 20, 50)


class History:
    """stats/history.json: the accuracies that a run has had, in order.

    Opening it forgets the evaluations after `step`, because the run is about to make them again.
    """

    def __init__(self, folder: Path, step: int) -> None:
        self._folder = folder
        self.evaluations: list[dict[str, Any]] = []
        path = folder / "history.json"
        if not (step and path.exists()):
            return
        remedy = "Restore it, or delete it to go on without the earlier accuracies."
        with stored.opened(path, FORMAT, remedy) as content:
            self.evaluations = [each for each in content["reports"] if each["step"] <= step]

    def add(self, evaluation: dict[str, Any]) -> None:
        self.evaluations.append(evaluation)
        self._write()
        if medians := self.medians():
            files.write_json(self._folder / "accuracy.json", medians)

    @property
    def is_ended(self) -> bool:
        """Whether a callback ended the run at its last evaluation."""
        return bool(self.evaluations) and ENDED in self.evaluations[-1]

    def end(self) -> None:
        self.evaluations[-1][ENDED] = True
        self._write()

    def _write(self) -> None:
        stored.write(self._folder / "history.json", FORMAT, {"reports": self.evaluations})

    def last_scores(self, part: str) -> Scores:
        """Those of the weights that are exported, on `valid` or `test`."""
        last = self.evaluations[-1] if self.evaluations else None
        return scores_on(last.get("exported", last), part) if last else Scores()

    def medians(self) -> dict[str, float]:
        """The medians of the last 1, 10, 20 and 50 test accuracies; nothing without a test set."""
        scores = [each["test"] for each in self.evaluations if each["test"] is not None]
        return {f"last{n:02d}": statistics.median(scores[-n:]) for n in _WINDOWS if scores}


def recorded(scores: Mapping[str, Scores]) -> dict[str, Any]:
    """The scores on `train`, `valid` and `test`, as an evaluation holds them."""
    others = {part: scores[part].beyond_accuracy() for part in ("valid", "test")}
    return {**{part: own.accuracy for part, own in scores.items()}, "scores": others}


def scores_on(evaluation: Mapping[str, Any], part: str) -> Scores:
    return Scores(evaluation.get(part), **evaluation.get("scores", {}).get(part, {}))
