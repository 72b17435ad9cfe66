"""The lengths that a time budget has planned for a training, one after another."""

import dataclasses
import itertools
import math
import re
from typing import NamedTuple, Self

from remixmatch_tf.support.errors import UserError

ROUND_SEPARATOR = "/"

_PLAN = r"[0-9]{1,10}:[0-9]{1,10}"
_PRECISION = 0.001  # of a run's progress; telling the devices at every update would slow them


class Length(NamedTuple):
    """Once `since` updates were done, the training was to end after `updates`."""

    since: int
    updates: int


@dataclasses.dataclass(frozen=True)
class Lengths:
    """A training's plans in order. The first is from update 0, and the last one holds."""

    plans: tuple[Length, ...]

    @classmethod
    def fixed(cls, updates: int) -> Self:
        return cls((Length(0, updates),))

    @classmethod
    def of_rounds(cls, text: str) -> list[Self]:
        """Reads --train_plan, such as `0:900,20:850`, which has such a list for each round."""
        rounds = []
        for own in text.split(ROUND_SEPARATOR):
            is_list = re.fullmatch(f"{_PLAN}(,{_PLAN})*", own)
            plans = [Length(*map(int, each.split(":"))) for each in own.split(",") if is_list]
            are_in_order = all(a.since < b.since < a.updates for a, b in itertools.pairwise(plans))
            if not (
                plans and are_in_order and plans[0].since == 0 < plans[-1].updates - plans[-1].since
            ):
                raise UserError(
                    f"--train_plan={text}: give UPDATE:LENGTH pairs in order from update 0, such "
                    "as 0:900,20:850, with each update before the end. A run's flags.cfg has them."
                )
            rounds.append(cls(tuple(plans)))
        return rounds

    def __str__(self) -> str:
        return ",".join(f"{since}:{updates}" for since, updates in self.plans)

    @property
    def updates(self) -> int:
        return self.plans[-1].updates

    def changed(self, since: int, updates: int) -> Self:
        return type(self)((*self.plans, Length(since, updates)))

    def begins_with(self, other: Self) -> bool:
        return self.plans[: len(other.plans)] == other.plans

    def apparent(self, done: int) -> float:
        """The length by which the schedules should divide `done`, to get the run's progress.

        That progress never jumps: a new plan only spreads the rest of the schedules over the
        updates that it leaves.
        """
        plan, reached = self.plans[0], 0.0

        def progress(update: int) -> float:
            return reached + (1 - reached) * (update - plan.since) / (plan.updates - plan.since)

        for later in itertools.takewhile(lambda each: each.since <= done, self.plans[1:]):
            plan, reached = later, progress(later.since)
        if not plan.since:
            return plan.updates
        held_for = math.ceil(_PRECISION * min(plan.since, plan.updates - plan.since))
        done -= (done - plan.since) % held_for
        return done / progress(done)
