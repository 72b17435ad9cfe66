"""What a program is told while its run trains."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from remixmatch_tf.runs.history import scores_on


@dataclasses.dataclass(frozen=True, kw_only=True)
class Evaluation:
    """The scores, in percent, of the present weights as an export would have them."""

    run_dir: Path
    updates: int
    seconds: float
    accuracy: float | None
    """On the test images; None without any."""
    mean_recall: float | None
    valid_accuracy: float | None
    """On the validation images; None unless there are several."""
    valid_mean_recall: float | None

    @classmethod
    def of(cls, run_dir: Path, entry: Mapping[str, Any], has_valid: bool) -> "Evaluation":
        """`entry` is from the run's history."""
        test, valid = (scores_on(entry.get("exported", entry), part) for part in ("test", "valid"))
        return cls(
            run_dir=run_dir,
            updates=entry["updates"],
            seconds=entry["seconds"],
            accuracy=test.accuracy,
            mean_recall=test.mean_recall,
            valid_accuracy=valid.accuracy if has_valid else None,
            valid_mean_recall=valid.mean_recall if has_valid else None,
        )


Callback = Callable[[Evaluation], Any]
"""It ends the training by returning True."""
