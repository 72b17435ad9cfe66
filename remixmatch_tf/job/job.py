"""The object that a job's stages share."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import Self

from remixmatch_tf.config.config import Config
from remixmatch_tf.config.lengths import ROUND_SEPARATOR, Lengths
from remixmatch_tf.job import compute
from remixmatch_tf.job.run import Run
from remixmatch_tf.job.task import Task
from remixmatch_tf.job.time_budget import Costs
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.runs.job_state import JobState
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.training.clock import Clock
from remixmatch_tf.training.distributed.devices import Devices
from remixmatch_tf.training.distributed.workers import Orders
from remixmatch_tf.training.trainer import Trainer


@dataclasses.dataclass(frozen=True)
class Job:
    """All the work of one `train` command: its run, and whatever is done for or around that run.

    A stage that settles something, such as the run's length, returns a new job.
    """

    run: Run
    task: Task
    state: JobState
    clock: Clock
    devices: Devices
    orders: Orders | None
    """The chief's line to the other workers, if there are any."""
    costs: Costs | None = None
    """What the run's work takes, once that has been timed for a run that plans its length anew."""

    @classmethod
    def of(
        cls, run: Run, task: Task, devices: Devices, orders: Orders | None, started: float
    ) -> Self:
        """Picks up what earlier starts left in the run's folder, which the caller has claimed."""
        state = JobState.open(run.folder, run.record, is_resumed=bool(run.resumed))
        others = [run.folder.labels_only, *run.earlier_rounds]
        saved = [run.resumed, *(checkpoints.newest(each.tf, lambda _: None) for each in others)]
        spent = max([state.seconds, *(checkpoint.seconds for checkpoint in saved if checkpoint)])
        return cls(run, task, state, Clock(started, spent), devices, orders)

    @property
    def config(self) -> Config:
        return self.run.config

    @property
    def folder(self) -> RunFolder:
        return self.run.folder

    def lasting(self, updates: int) -> Self:
        """With its time budget turned into this number of updates."""
        return dataclasses.replace(self, run=self.run.lasting(updates))

    def planned(self, updates: int, costs: Costs | None) -> Self:
        """With this first plan for its time budget, after the plans that its rounds followed.

        Without `costs`, the run keeps to that plan.
        """
        rounds = self.run.earlier_rounds
        records = [each.record() for each in rounds] if all(x.is_run for x in rounds) else []
        plans = [x.settings.get("train_plan") or Lengths.fixed(x.updates) for x in records]
        plan = ROUND_SEPARATOR.join(map(str, [*plans, Lengths.fixed(updates)]))
        run = self.run.following(plan, self.config.schedule.seconds)
        return dataclasses.replace(self, run=run, costs=costs)

    def trained(self, trainer: Trainer) -> Self:
        """Takes the run to its end."""
        run = self.run.train(self.task, trainer, self.clock, self.costs)
        return dataclasses.replace(self, run=run)

    def within_flops(self, trainer: Trainer) -> Self:
        """With any --train_pflop turned into a number of updates, unless an earlier start did."""
        schedule = self.config.schedule
        if not schedule.train_pflop or schedule.train_steps:
            return self
        updates = compute.updates_within(self.config, trainer)
        if updates <= trainer.updates:
            raise UserError(
                f"--train_pflop={schedule.train_pflop} allows {updates:,} updates, and the run in "
                f"{self.folder.path} has done {trainer.updates:,}. Raise it, or start anew in "
                "another --run_dir."
            )
        return dataclasses.replace(self, run=self.run.spending(updates))

    def save_state(self) -> None:
        self.state.save(self.folder, self.clock.seconds())

    @contextlib.contextmanager
    def earlier_round(self, config: Config, number: int) -> Iterator["Job"]:
        """A whole job on the same task and devices, with other settings and its own folder."""
        folder, before = self.folder.round(number), self.folder.round(number - 1)
        with folder.claimed():
            run = Run.open(config, self.task, folder)
            run = dataclasses.replace(run, round_before=before if number > 1 else None)
            job = Job.of(run, self.task, self.devices, self.orders, self.clock.started)
            yield dataclasses.replace(job, clock=self.clock)
