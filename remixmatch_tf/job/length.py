"""Turns a budget of time or of FLOPs into the lengths of a run and of its comparisons."""

import dataclasses

from remixmatch_tf.config.lengths import ROUND_SEPARATOR, Lengths
from remixmatch_tf.job.run import Run
from remixmatch_tf.job.task import Task
from remixmatch_tf.judging.folds import Folds
from remixmatch_tf.support.console import say, warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.training.budget import compute, head_length, replanning
from remixmatch_tf.training.budget.costs import Costs, NoTimeError, updates_within
from remixmatch_tf.training.budget.rehearsal import rehearse
from remixmatch_tf.training.trainer import Trainer

# Updates are timed for a share of the budget, up to so many seconds. A length that will be
# corrected needs only a glance.
_GLANCE, _CLOSE_LOOK = (0.002, 3), (0.03, 60)


def within_flops(run: Run, trainer: Trainer) -> Run:
    """With any --train_pflop turned into a number of updates, unless an earlier start did that."""
    schedule = run.config.schedule
    if not schedule.train_pflop or schedule.train_steps:
        return run
    updates = compute.updates_within(run.config, trainer)
    if updates <= trainer.updates:
        raise UserError(
            f"--train_pflop={schedule.train_pflop} allows {updates:,} updates, and the run in "
            f"{run.folder.path} has done {trainer.updates:,}. Raise it, or start anew in another "
            "--run_dir."
        )
    return run.lasting(updates)


def timed(run: Run, task: Task, trainer: Trainer, folds: Folds) -> tuple[Run, Costs | None]:
    """Returns what the run's work costs, if a time budget has to know that.

    A new head on features is instead returned with the length at which it has converged.
    """
    schedule, trainings = (
        run.config.schedule,
        (1 + run.config.has_baseline) * (1 + bool(folds.count)),
    )
    if schedule.time_budget and task.features and not trainer.updates:
        trial = schedule, task.inputs, task.evaluator(), trainer, run.clock, trainings
        return run.lasting(run.state.side_updates or head_length.converged_length(*trial)), None
    is_following_plans = schedule.train_plan and trainer.updates < schedule.updates
    has_plans_ahead = is_following_plans and replanning.next_point(schedule.lengths)
    if not (schedule.time_budget or (run.asked.schedule.time_budget and has_plans_ahead)):
        return run, None
    if schedule.time_budget:
        say(f"Timing this machine, to fit the run into {schedule.time_budget}.")
    has_fixed_lengths = task.features or (trainings > 1 and not run.state.side_updates)
    share, most = _CLOSE_LOOK if has_fixed_lengths else _GLANCE
    window = min(share * run.asked.schedule.seconds, most)
    window /= 4 if task.features else 1  # most of such a budget has gone on features
    return run, rehearse(run.config, task.inputs, task.evaluator(), trainer, run.clock, window)


def settle_comparisons(run: Run, task: Task, folds: Folds, costs: Costs | None, done: int) -> int:
    """Stores and returns the updates of the labels-only run, and of all folds together."""
    config, state = run.config, run.state
    if state.side_updates or not (config.has_baseline or folds.count):
        return state.side_updates
    state.side_updates = config.schedule.updates
    if costs and config.schedule.time_budget:
        views = config.algorithm.views()
        # A head's update is all overhead; a network's grows with the images in it.
        cheaper = 1 if task.features else 1 / (1 + views.number * views.ratio)
        models, per_model = (2, 1 + cheaper) if config.has_baseline else (1, 1)
        # The folds together are as long as a run. Unlike a run, they cannot be extended.
        folded = per_model * costs.update if folds.count else 0
        of_all = dataclasses.replace(
            costs,
            update=per_model * costs.update + folded,
            evaluation=costs.evaluation * models,
            closing=costs.closing + (models * (1 + folds.count) - 1) * costs.start + done * folded,
        )
        state.side_updates = _updates_within(run, task, of_all, done)
    run.save_state()
    return state.side_updates


def planned(run: Run, task: Task, costs: Costs | None, done: int) -> tuple[Run, Costs | None]:
    """Gives the run what is left of its time budget. With `costs`, it will correct that plan."""
    schedule = run.config.schedule
    if not (costs and schedule.time_budget):
        return run, costs
    updates = _updates_within(run, task, costs, done)
    if task.features:
        return run.lasting(updates), None
    is_late = run.clock.seconds() + costs.total(schedule, done, done + 1) > schedule.seconds
    rounds = run.earlier_rounds
    records = [each.record() for each in rounds] if all(x.is_run for x in rounds) else []
    plans = [x.settings.get("train_plan") or Lengths.fixed(x.updates) for x in records]
    plan = ROUND_SEPARATOR.join(map(str, [*plans, Lengths.fixed(updates)]))
    return run.following(plan), None if is_late else costs


def _updates_within(run: Run, task: Task, costs: Costs, done: int) -> int:
    try:
        fitting = updates_within(run.config.schedule, costs, run.clock, done)
    except NoTimeError:
        if done or not run.round_before:
            raise
        warn("The earlier rounds left no time for this one, so the job overruns its budget.")
        return run.round_before.record().updates
    return min(fitting, done + head_length.LONGEST) if task.features else fitting
