"""stats/assessment.json: how good a finished run's model is, for its exports and `summarize`."""

import dataclasses
from pathlib import Path
from typing import Self

from remixmatch_tf.runs import stored
from remixmatch_tf.support.shares import Share

FORMAT = 2

RECOMMENDED = {"abstain_below": 0.7, "abstain_unfamiliar": 0.05}
"""Both scores are calibrated, so the same thresholds suit every model.

One that was fitted to an audit's few mistakes would jump from run to run.
"""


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
        stored.write(path, FORMAT, dataclasses.asdict(self))

    @classmethod
    def load(cls, path: Path, step: int | None = None) -> Self | None:
        """None if there is no assessment, or it is of another checkpoint than that at `step`."""
        if not path.exists():
            return None
        with stored.opened(path, FORMAT) as content:
            content["accuracy"] = content["accuracy"] and Estimate(**content["accuracy"])
            assessment = cls(**content)
        return assessment if step in (None, assessment.step) else None
