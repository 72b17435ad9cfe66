"""A run's evaluations, and the papers' medians of them."""

import json
import statistics
from pathlib import Path
from typing import Any

from remixmatch_tf.support import files
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.scores import Scores

FORMAT = 1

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
        try:
            stored = json.loads(path.read_text(encoding="utf-8"))
            if is_known := stored["format"] <= FORMAT:
                self.evaluations = [each for each in stored["reports"] if each["step"] <= step]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UserError(
                f"{path} is damaged. Restore it, or delete it to go on without the earlier "
                "accuracies."
            ) from error
        if not is_known:
            raise UserError(f"{path} was written by a later version. Upgrade remixmatch-tf.")

    def add(self, evaluation: dict[str, Any]) -> None:
        self.evaluations.append(evaluation)
        stored = {"format": FORMAT, "reports": self.evaluations}
        files.write_json(self._folder / "history.json", stored)
        if medians := self.medians():
            files.write_json(self._folder / "accuracy.json", medians)

    def last_test_scores(self) -> Scores:
        """The export's. Of an evaluation from before other measures, only accuracy is known."""
        last = self.evaluations[-1] if self.evaluations else None
        return scores_on_test(last.get("exported", last)) if last else Scores()

    def medians(self) -> dict[str, float]:
        """The medians of the last 1, 10, 20 and 50 test accuracies; nothing without a test set."""
        scores = [each["test"] for each in self.evaluations if each["test"] is not None]
        return {f"last{n:02d}": statistics.median(scores[-n:]) for n in _WINDOWS if scores}


def scores_on_test(evaluation: dict[str, Any]) -> Scores:
    return Scores(evaluation["test"], **evaluation.get("scores", {}).get("test", {}))
