"""The time that a job has taken."""

import dataclasses
import time


@dataclasses.dataclass(frozen=True)
class Clock:
    """Counts a job's seconds as if it had never been interrupted."""

    started: float
    """The time.monotonic() at which this start of the job began."""
    earlier_seconds: float = 0.0
    """What earlier starts spent on work that was saved."""

    def seconds(self) -> float:
        return time.monotonic() - self.started + self.earlier_seconds
