"""The training loop: updates, and the checks and checkpoints between them."""

import contextlib
import dataclasses
import math
import time
from pathlib import Path
from typing import Protocol

import numpy as np

from remixmatch_tf.config.config import Config
from remixmatch_tf.config.options import Schedule
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.runs.checkpoints import Checkpoint
from remixmatch_tf.support.console import Progress
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.signals import Stopped, deferred_signals
from remixmatch_tf.training.clock import Clock
from remixmatch_tf.training.monitor import Monitor
from remixmatch_tf.training.step import TOTAL_LOSS
from remixmatch_tf.training.trainer import Trainer

_SCALAR_POINTS = 100  # on each curve, at least
_MOST_UPDATES_PER_POINT = 128


class Planner(Protocol):
    """Changes a training's length as it goes, by how long its work has taken."""

    def start_timing(self, done: int) -> None: ...
    def timing(self, work: str) -> contextlib.AbstractContextManager[None]: ...
    def is_due(self, schedule: Schedule, done: int) -> bool: ...
    def replanned(self, schedule: Schedule, done: int) -> Schedule: ...


def scalar_period(updates: int) -> int:
    """Updates between two points on a curve, in a run of this length."""
    return min(math.ceil(updates / _SCALAR_POINTS), _MOST_UPDATES_PER_POINT)


def train(
    trainer: Trainer,
    config: Config,
    folder: Path,
    clock: Clock,
    monitor: Monitor | None = None,
    planner: Planner | None = None,
) -> None:
    """Updates the trainer up to the configured length, and saves its checkpoints in `folder`.

    A signal ends it early, after a checkpoint, by raising `Stopped`. If a callback of the monitor
    ends it, it just returns. Without a `monitor`, nothing is evaluated or plotted.
    """
    schedule, saved_at = config.schedule, trainer.updates
    point_period, duration = scalar_period(schedule.lengths.plans[0].updates), 0
    timing = planner.timing if planner else contextlib.nullcontext
    # A time budget is not spent on scoring an untrained model.
    first_report = 0 if schedule.train_plan else 1

    def save(checkpoint: Checkpoint) -> None:
        timed = dataclasses.replace(checkpoint, seconds=clock.seconds())
        checkpoints.save(folder, timed, schedule.keep_ckpt)

    with deferred_signals() as signals, contextlib.ExitStack() as stack:
        progress, timed_from = None, (trainer.updates, time.monotonic())
        while trainer.updates < schedule.updates:
            if (wanted := schedule.duration_at(trainer.updates)) != duration:
                duration = wanted
                trainer.set_duration(duration)
            trainer.update()
            done, is_first = trainer.updates, progress is None
            if progress is None:  # made only now, so that compiling doesn't count towards its rate
                progress = stack.enter_context(Progress(done, schedule.updates))
            signals += trainer.others_signals
            evaluates = done == first_report or schedule.is_due(schedule.report_kimg, done)
            evaluates &= bool(monitor)
            # A callback may end the run, so what it hears of is saved first.
            tells = bool(monitor and monitor.callbacks) and schedule.is_due(
                schedule.report_kimg, done
            )
            saves = tells or bool(signals) or schedule.is_due(schedule.save_kimg, done)
            replans = bool(planner and not is_first and planner.is_due(schedule, done))
            pauses = is_first or evaluates or saves or replans or done % point_period == 0

            if pauses:
                scalars = _finite_metrics(trainer, config)
                progress.show_loss(scalars[TOTAL_LOSS])
                rate = (done - timed_from[0]) / (time.monotonic() - timed_from[1])
                if monitor:
                    monitor.record(done, scalars, None if is_first else rate)
            if planner and is_first:
                planner.start_timing(done)
            progress.advance(0 if is_first else 1)
            if evaluates or saves:
                state = _finite_state(trainer, config)
                # A named set's curves are the papers' own, and one update is not worth exporting.
                may_export = saves or (done > 1 and not config.data.dataset)
                for_export = trainer.for_export(state) if may_export else {}
                reached = Checkpoint(state, done * schedule.batch, clock.seconds(), for_export)
                if monitor and evaluates:
                    with timing("evaluation"):
                        monitor.evaluate(reached)
                if saves:
                    with timing("checkpoint"):
                        save(reached)
                    saved_at = done
            if (monitor and tells and monitor.is_told_to_stop()) or (signals and saved_at == done):
                break
            if planner and replans:
                schedule = planner.replanned(schedule, done)
                progress.change_total(schedule.updates)
            if pauses:
                timed_from = done, time.monotonic()
    # Checked out here, so that a signal during the very last save still stops the job.
    if signals:
        raise Stopped(
            signals[0],
            f"Stopped and saved at update {trainer.updates} of {schedule.updates}, in {folder}. "
            "Run the same command to resume.",
        )


def _finite_metrics(trainer: Trainer, config: Config) -> dict[str, float]:
    scalars = trainer.metrics.summary()
    trainer.metrics.reset()
    if not math.isfinite(scalars[TOTAL_LOSS]):
        raise _diverged("loss", trainer, config)
    return scalars


def _finite_state(trainer: Trainer, config: Config) -> dict[str, np.ndarray]:
    state = trainer.state()
    if not all(np.isfinite(array).all() for array in state.values()):
        raise _diverged("model", trainer, config)
    return state


def _diverged(what: str, trainer: Trainer, config: Config) -> UserError:
    safer = " or use --precision=bfloat16" if config.run.precision == "float16" else ""
    return UserError(
        f"The {what} stopped being finite by update {trainer.updates}. Those weights "
        f"were neither saved nor exported. Lower --lr (now {config.optimizer.lr}) or "
        f"the weight of the unlabelled loss{safer}, and start anew."
    )
