"""Turns --time_budget into a number of updates.

The schedules need the run's length from the first update, so a rehearsal times each kind of work
and is then undone. The run equals one that was given the same number with --train_steps.
"""

import bisect
import contextlib
import dataclasses
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from remixmatch_tf.config.config import Config
from remixmatch_tf.config.options import PERIODS, Schedule, budget_seconds
from remixmatch_tf.errors import UserError
from remixmatch_tf.job.sampled_images import sample_size
from remixmatch_tf.job.task import Task
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.serving.export import served_model
from remixmatch_tf.serving.saved_model import write_saved_model
from remixmatch_tf.training.clock import Clock
from remixmatch_tf.training.evaluation import REVIEWED_POOL
from remixmatch_tf.training.loop import scalar_period
from remixmatch_tf.training.monitor import PICTURES
from remixmatch_tf.training.tensorboard import Board
from remixmatch_tf.training.trainer import Trainer

_TIMED_SHARE = 0.03  # of the budget
_MOST_TIMED_SECONDS = 60
_MOST_UPDATES = 2**31


@dataclasses.dataclass(frozen=True)
class Costs:
    """The seconds that each kind of work in a run takes, each time that it is done."""

    update: float
    scalars: float
    evaluation: float
    pictures: float
    checkpoint: float
    once: float
    """The export, and whatever else happens once in a run."""
    start: float = 0.0
    """Compiling the step, which any further training has to repeat."""

    def total(self, schedule: Schedule, first: int, last: int) -> float:
        """Seconds to train from update `first` to update `last`, and to export."""

        def times(period_kimg: int) -> float:
            if not period_kimg:
                return PERIODS * (last - first) / last
            return (last - first) * schedule.batch / (period_kimg * 1024) + 1

        evaluations = times(schedule.report_kimg) + (first == 0)
        return (
            (last - first) * self.update
            + ((last - first) / scalar_period(last) + evaluations) * self.scalars
            + evaluations * self.evaluation
            + min(evaluations, PICTURES + 1) * self.pictures
            + times(schedule.save_kimg) * self.checkpoint
            + self.once
        )


def updates_within(schedule: Schedule, costs: Costs, clock: Clock, done: int) -> int:
    """The greatest length that a run with `done` updates can reach in the time that is left."""
    spent = clock.seconds()
    left = budget_seconds(schedule.time_budget) - spent
    lengths = range(done + 1, _MOST_UPDATES)
    fitting = bisect.bisect(lengths, left, key=lambda last: costs.total(schedule, done, last))
    if not fitting:
        least = spent + costs.total(schedule, done, done + 1)
        raise UserError(
            f"--time_budget={schedule.time_budget} leaves no time to train: this run needs "
            f"{least:.0f} seconds without any further update. Give it several times that."
        )
    return done + fitting


def rehearse(config: Config, task: Task, trainer: Trainer) -> Costs:
    """Times each kind of work. The trainer is left as it was, but compiled."""
    evaluator = task.evaluator()
    state, data, classifier = trainer.state(), task.data, task.classifier
    window = min(_TIMED_SHARE * budget_seconds(config.schedule.time_budget), _MOST_TIMED_SECONDS)
    window /= 4 if task.features else 1  # most of such a budget has gone on features
    start = _seconds(trainer.update)
    _seconds_per_update(trainer, window / 3)  # uses up the batches made while it compiled
    update = _seconds_per_update(trainer, window)
    scalars = trainer.metrics.summary()
    trainer.metrics.reset()
    trainer.restore(state)

    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.closing(Board(Path(scratch), config.plan, data)) as board,
    ):
        folder, saved = Path(scratch), checkpoints.Checkpoint(state, 0, 0)
        evaluator.outputs(state, evaluator.sample)
        first_pictures = _seconds(lambda: board.pictures(0, state.get("cta/rates")))
        export = _seconds(
            lambda: write_saved_model(
                served_model(classifier, saved, data.class_names), folder / "export"
            )
        )
        sampled = _seconds(lambda: evaluator.outputs(state, evaluator.sample))
        scoring = sampled / len(evaluator.sample) * evaluator.size
        reviewed = 0 if config.data.dataset else min(len(data.unlabeled), REVIEWED_POOL)
        reviewed += sample_size(task) + (len(data.audit.names) if data.audit else 0)
        per_image = min(scoring / evaluator.size, update / config.schedule.batch)
        return Costs(
            update,
            scalars=_seconds(lambda: board.scalars(0, scalars)),
            evaluation=2 * scoring,  # the averaged and the live weights
            pictures=_seconds(lambda: board.pictures(0, state.get("cta/rates"))),
            checkpoint=_seconds(lambda: checkpoints.save(folder, saved, 0)),
            # The run's own board traces the pictures again.
            once=export + first_pictures + per_image * reviewed,
            start=start,
        )


def _seconds_per_update(trainer: Trainer, window: float) -> float:
    trainer.metrics.means()  # waits for the device
    began, first = time.monotonic(), trainer.updates
    while trainer.updates == first or time.monotonic() - began < window:
        trainer.update()
    trainer.metrics.means()
    return (time.monotonic() - began) / (trainer.updates - first)


def _seconds(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return time.monotonic() - began
