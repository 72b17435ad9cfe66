"""One training in its folder: begun or resumed, described, and taken to its end."""

import contextlib
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, Self

from remixmatch_tf.backbones.transfer import CACHE_SIZE_FLAGS
from remixmatch_tf.config.config import Config
from remixmatch_tf.config.options import Schedule
from remixmatch_tf.job.task import Task
from remixmatch_tf.runs import checkpoints, events, records, resume
from remixmatch_tf.runs.checkpoints import Checkpoint
from remixmatch_tf.runs.folder import Record, RunFolder
from remixmatch_tf.runs.history import History
from remixmatch_tf.runs.job_state import JobState
from remixmatch_tf.support.console import warn
from remixmatch_tf.training import loop
from remixmatch_tf.training.budget import compute
from remixmatch_tf.training.budget.costs import Costs
from remixmatch_tf.training.budget.replanning import Replanner
from remixmatch_tf.training.callbacks import Callback
from remixmatch_tf.training.clock import Clock
from remixmatch_tf.training.distributed.devices import Devices
from remixmatch_tf.training.distributed.workers import Orders
from remixmatch_tf.training.monitor import Monitor
from remixmatch_tf.training.tensorboard import Board
from remixmatch_tf.training.trainer import Trainer


@dataclasses.dataclass(frozen=True)
class Settled:
    """What a job has made of its budget."""

    schedule: Schedule | None = None
    """With a number of updates, or with plans."""
    cache_sizes: Mapping[str, int] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Run:
    """The training of one model, with the folder that holds its checkpoints and curves."""

    asked: Config
    """The settings as they were resolved. `config` adds what the job has settled since."""
    asked_record: Record
    folder: RunFolder
    resumed: Checkpoint | None
    """The checkpoint that an earlier start left, if any."""
    state: JobState
    clock: Clock
    round_before: RunFolder | None = None
    """The round of the same job that comes before it, whose FLOPs its count goes on from."""
    settled: Settled = dataclasses.field(default_factory=Settled)

    @classmethod
    def open(cls, config: Config, record: Record, folder: RunFolder, clock: Clock) -> Self:
        """The run in a claimed folder. It refuses one that was trained with other settings."""
        resumed, rounds = checkpoints.newest(folder.tf, warn), config.self_training.rounds
        stored = resume.checked_record(folder, record)
        if not resumed:
            events.discard(folder.tf)
            (folder.tf / checkpoints.BEST).unlink(missing_ok=True)
            records.describe(folder, config, record)  # so that flags.cfg can resume any stage
        state = JobState.open(folder, record, is_resumed=bool(resumed))
        before = folder.round(rounds - 1) if rounds > 1 else None
        run = cls(config, record, folder, resumed, state, clock, before)
        return run._continuing(stored, resumed) if stored and resumed else run

    def with_earlier_time(self) -> Self:
        """With a clock that also counts what earlier starts of its job have spent."""
        others = [self.folder.labels_only, *self.earlier_rounds]
        saved = [self.resumed, *(checkpoints.newest(each.tf, lambda _: None) for each in others)]
        spent = max([self.state.seconds, *(each.seconds for each in saved if each)])
        return dataclasses.replace(self, clock=Clock(self.clock.started, spent))

    @property
    def earlier_rounds(self) -> list[RunFolder]:
        return [self.folder.round(n) for n in range(1, self.config.self_training.rounds)]

    @functools.cached_property
    def config(self) -> Config:
        """The settings that repeat this run exactly, at any speed."""
        config = self.asked.with_cache_sizes(self.settled.cache_sizes)
        return dataclasses.replace(config, schedule=self.settled.schedule or config.schedule)

    @property
    def record(self) -> Record:
        record, schedule = self.asked_record, self.settled.schedule
        plan = {"train_plan": schedule.train_plan} if schedule and schedule.train_plan else {}
        settings = {**record.settings, **plan, **self.settled.cache_sizes}
        updates = schedule.updates if schedule else record.updates
        return dataclasses.replace(record, settings=settings, updates=updates)

    def having(self, **settled: Any) -> Self:
        return dataclasses.replace(self, settled=dataclasses.replace(self.settled, **settled))

    def lasting(self, updates: int) -> Self:
        """With its budget turned into this number of updates. flags.cfg keeps any --train_pflop."""
        schedule = self.asked.schedule
        fixed = dataclasses.replace(schedule.lasting(updates), train_pflop=schedule.train_pflop)
        return self.having(schedule=fixed)

    def following(self, plan: str) -> Self:
        """With this --train_plan, which is corrected on the way if there is a time budget."""
        return self.having(schedule=self.asked.schedule.following(plan))

    def trainer(self, task: Task, devices: Devices, orders: Orders | None = None) -> Trainer:
        """A trainer in the state that the run has reached."""
        trainer = task.trainer(self.config, devices, orders)
        if self.resumed:
            resumed = self.resumed.for_classifier(task.classifier)
            resumed.check_fits(trainer.state(), "Give the same model, or another run_dir.")
            trainer.restore(resumed.state)
        return trainer

    def describe(self) -> None:
        records.describe(self.folder, self.config, self.record)

    def save_state(self) -> None:
        self.state.save(self.folder, self.clock.seconds())

    def train(
        self,
        task: Task,
        trainer: Trainer,
        costs: Costs | None = None,
        callbacks: Sequence[Callback] = (),
    ) -> Self:
        """Does the updates that remain, if any. Returns the run with the length that it ended at.

        That length is planned anew on the way if the `costs` of its work are given.
        """
        config, folder, clock, run = self.config, self.folder, self.clock, self
        if trainer.updates >= config.schedule.updates:
            return self

        def store(schedule: Schedule) -> None:
            nonlocal run
            run = run.following(schedule.train_plan)
            run.describe()

        planner = Replanner(costs, self.asked.schedule.seconds, clock, store) if costs else None
        history = History(folder.stats, self.resumed.step if self.resumed else 0)
        if callbacks and history.is_ended:
            return self
        if self.resumed:
            events.forget_after(folder.tf, self.resumed.step)
        folder.report.unlink(missing_ok=True)  # it tells of weights that are about to be replaced
        per_update = compute.per_update(trainer)
        earlier = compute.spent_before(history, per_update or 0, self.round_before)

        def flops_after(updates: int) -> int | None:
            return None if per_update is None or earlier is None else earlier + updates * per_update

        with contextlib.closing(Board(folder.tf, config.plan, task.data)) as board:
            board.settings(folder.stored(self.record.settings))
            evaluator = task.evaluator()
            monitor = Monitor(config, folder, evaluator, board, history, flops_after, callbacks)
            loop.train(trainer, config, folder.tf, clock, monitor, planner)
        return run

    def _continuing(self, stored: Record, resumed: Checkpoint) -> Self:
        """With the length and the cache sizes that the first start settled."""
        schedule, path = self.config.schedule, self.folder.path
        resume.check_pool_amount(stored, self.record, path, self.config.run.extend)
        History(self.folder.stats, resumed.step)  # a later format is refused before any write
        if resume.has_same_length(stored, schedule):
            run = dataclasses.replace(self, asked_record=resume.continued(stored, self.record))
            if plan := stored.settings.get("train_plan"):
                run = run.following(plan)
            elif schedule.time_budget or schedule.train_pflop:
                run = run.lasting(stored.updates)
        else:
            done = int(resumed.state["updates"])
            resume.check_new_length(stored, schedule, path, self.config.run.extend, done)
            record = dataclasses.replace(self.record, teacher_digest=stored.teacher_digest)
            run = dataclasses.replace(self, asked_record=record)
        sizes = {name: x for name, x in stored.settings.items() if name in CACHE_SIZE_FLAGS}
        return run.having(cache_sizes=sizes)
