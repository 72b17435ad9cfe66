"""Keeps a run to its --time_budget, by planning its length anew as the machine's speed changes.

Each plan is stored before any update follows it. So a run that is killed makes the updates since
its checkpoint again under the same plans, and its flags.cfg always tells what it did.
"""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator

from remixmatch_tf.config.lengths import Lengths
from remixmatch_tf.config.options import Schedule
from remixmatch_tf.training.budget.costs import Costs, longest_within
from remixmatch_tf.training.clock import Clock

# Each is a share of the run's updates.
_FIRST_GAP, _WIDEST_GAP = 0.02, 0.05
_UNWATCHED_END = 0.02
_LEAST_TIMED = 0.005
_SHORTEST_END = 0.005  # even if the time is up, the learning rate gets to come down


def next_point(lengths: Lengths) -> int | None:
    """The update after which to plan again; None if the end is too near for that to matter."""
    since, updates = lengths.plans[-1]
    if updates - since <= max(_UNWATCHED_END * updates, 1):
        return None
    gap = (_WIDEST_GAP if since else _FIRST_GAP) * updates
    return since + math.ceil(min(gap, (updates - since) / 3))


class Replanner:
    """Times a training's work, and gives it the length that the rest of its time allows."""

    def __init__(
        self, costs: Costs, deadline: float, clock: Clock, store: Callable[[Schedule], None]
    ) -> None:
        """`deadline` is in the clock's seconds, and `store` records a new plan."""
        self._costs, self._deadline, self._clock, self._store = costs, deadline, clock, store
        self.start_timing(0)

    def start_timing(self, done: int) -> None:
        self._first, self._began = done, self._clock.seconds()
        self._latest: dict[str, float] = {}

    @contextlib.contextmanager
    def timing(self, work: str) -> Iterator[None]:
        """Notes the cost of an `evaluation` or a `checkpoint`, and keeps it out of the updates'."""
        began = self._clock.seconds()
        yield
        self._latest[work] = self._clock.seconds() - began
        self._began += self._latest[work]

    def is_due(self, schedule: Schedule, done: int) -> bool:
        point, timed = next_point(schedule.lengths), done - self._first
        is_timed = timed >= _LEAST_TIMED * schedule.updates
        return point is not None and point <= done < schedule.updates and is_timed

    def replanned(self, schedule: Schedule, done: int) -> Schedule:
        """The schedule with its next plan. Call it once the device has caught up."""
        now, costs = self._clock.seconds(), self._costs
        update = (now - self._began) / (done - self._first)
        # An evaluation runs the same network, so it has slowed down or sped up with the updates.
        scaled = {"evaluation": costs.evaluation * update / costs.update}
        self._costs = dataclasses.replace(costs, update=update, **scaled | self._latest)
        shortest = min(done + math.ceil(_SHORTEST_END * done), schedule.updates)
        longest = longest_within(schedule, self._costs, self._deadline - now, done)
        schedule = schedule.replanned(done, max(longest, shortest))
        self._store(schedule)
        self.start_timing(done)
        return schedule
