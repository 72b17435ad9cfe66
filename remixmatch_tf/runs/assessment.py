"""stats/assessment.json: how good a finished run's model is, for its exports and `summarize`."""

import dataclasses
import json
from pathlib import Path
from typing import Self

from remixmatch_tf.support import files
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.shares import Share

FORMAT = 2


@dataclasses.dataclass(frozen=True)
class Estimate:
    """An accuracy and its 95% interval, in percent."""

    percent: float
    low: float
    high: float
    images: int
    measured_on: str
    """One of test, audit, validation and cross-validation."""

    @classmethod
    def of(cls, accuracy: Share, images: int, measured_on: str) -> Self:
        percent, low, high = (round(each, 4) for each in accuracy)
        return cls(percent, low, high, images, measured_on)


@dataclasses.dataclass(frozen=True)
class Assessment:
    """What was found out about the checkpoint at `step`."""

    step: int
    date: str
    """When the run reached that step, in ISO 8601 with the local time zone."""
    labels: int
    accuracy: Estimate | None
    """The most trustworthy estimate that the run has."""
    temperature: float | None = None
    """The divisor of the logits, if the run was calibrated after its training."""
    pool_hurt: bool = False
    """Whether an audit or the validation images chose the labels-only run to be exported."""

    def save(self, path: Path) -> None:
        files.write_json(path, {"format": FORMAT, **dataclasses.asdict(self)})

    @classmethod
    def load(cls, path: Path, step: int | None = None) -> Self | None:
        """None if there is no assessment, or it is of another checkpoint than that at `step`."""
        if not path.exists():
            return None
        try:
            stored = json.loads(path.read_text(encoding="utf-8"))
            if stored.pop("format") <= FORMAT:
                accuracy = stored["accuracy"] and Estimate(**stored["accuracy"])
                assessment = cls(**stored | {"accuracy": accuracy})
                return assessment if step in (None, assessment.step) else None
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(
                f"{path} is damaged. Delete it, and run the training command again to have it "
                "written anew."
            ) from error
        raise UserError(f"{path} was written by a later version. Upgrade remixmatch-tf.")
