"""The length that --time_budget allows, given what each kind of work costs."""

import bisect
import dataclasses
import math

from remixmatch_tf.config.options import PERIODS, Schedule
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.training.clock import Clock

_MOST_UPDATES = 2**31


class NoTimeError(UserError):
    """The budget doesn't pay for one more update."""


@dataclasses.dataclass(frozen=True)
class Costs:
    """The seconds that each kind of work in a run takes, each time that it is done."""

    update: float
    evaluation: float
    checkpoint: float
    closing: float
    """The export, the report, and whatever else follows the last update."""
    start: float = 0.0
    """Compiling the step, which any further training has to repeat."""

    def total(self, schedule: Schedule, first: int, last: int) -> float:
        """Seconds to train from update `first` to update `last`, and to export."""

        def times(period_kimg: int) -> int:
            batch = schedule.batch
            is_settled = period_kimg or schedule.train_plan
            period = (
                schedule.period(period_kimg) if is_settled else math.ceil(last * batch / PERIODS)
            )
            return min((last - 1) * batch // period - first * batch // period + 1, last - first)

        return (
            (last - first) * self.update
            + times(schedule.report_kimg) * self.evaluation
            + times(schedule.save_kimg) * self.checkpoint
            + self.closing
        )


def longest_within(schedule: Schedule, costs: Costs, seconds: float, done: int) -> int:
    """The greatest length that a run with `done` updates can reach in so many seconds."""
    lengths = range(done + 1, _MOST_UPDATES)
    return done + bisect.bisect(lengths, seconds, key=lambda n: costs.total(schedule, done, n))


def updates_within(schedule: Schedule, costs: Costs, clock: Clock, done: int) -> int:
    """The greatest length within what is left of the budget. It refuses one that has run out."""
    spent = clock.seconds()
    if (longest := longest_within(schedule, costs, schedule.seconds - spent, done)) == done:
        least = spent + costs.total(schedule, done, done + 1)
        raise NoTimeError(
            f"--time_budget={schedule.time_budget} leaves no time to train: this run needs "
            f"{least:.0f} seconds without any further update. Give it several times that."
        )
    return longest
