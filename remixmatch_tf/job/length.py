"""The stage that fits a run, and the trainings that it is compared with, into a time budget."""

import dataclasses

from remixmatch_tf.job import head_length, rehearsal, replanning, time_budget
from remixmatch_tf.job.comparison import Comparison
from remixmatch_tf.job.job import Job
from remixmatch_tf.job.time_budget import Costs
from remixmatch_tf.support.console import say, warn
from remixmatch_tf.training.trainer import Trainer

# Updates are timed for a share of the budget, up to so many seconds. A length that will be
# corrected needs only a glance.
_GLANCE, _CLOSE_LOOK = (0.002, 3), (0.03, 60)


def settle_length(job: Job, trainer: Trainer) -> Job:
    """Returns the job with its run's length, once the labels-only run and the folds are trained."""
    comparison, schedule = Comparison(job), job.config.schedule
    job.state.forget_comparison_if_length_changed(job.folder, job.run.record)
    if not schedule.time_budget:
        comparison.train(job.state.side_updates or schedule.updates)
        has_plans_ahead = trainer.updates < schedule.updates and replanning.next_point(
            schedule.lengths
        )
        if job.run.deadline and has_plans_ahead:
            return dataclasses.replace(job, costs=_rehearse(job, trainer, _GLANCE))
        return job
    if job.task.features and not trainer.updates:
        updates = job.state.side_updates or head_length.converged_length(
            job, trainer, comparison.trainings
        )
        comparison.train(updates)
        return job.lasting(updates)
    say(f"Timing this machine, to fit the run into {schedule.time_budget}.")
    has_fixed_lengths = job.task.features or (
        comparison.trainings > 1 and not job.state.side_updates
    )
    costs = _rehearse(job, trainer, _CLOSE_LOOK if has_fixed_lengths else _GLANCE)
    done = trainer.updates

    def updates_within(costs: Costs) -> int:
        try:
            fitting = time_budget.updates_within(schedule, costs, job.clock, done)
        except time_budget.NoTimeError:
            if done or not job.run.round_before:
                raise
            warn("The earlier rounds left no time for this one, so the job overruns its budget.")
            return job.run.round_before.record().updates
        return min(fitting, done + head_length.LONGEST) if job.task.features else fitting

    if comparison.trainings > 1:
        comparison.train(job.state.side_updates or updates_within(comparison.added_to(costs, done)))
    # The run itself comes last, so that it makes up for any error in that estimate.
    updates = updates_within(costs)
    is_late = job.clock.seconds() + costs.total(schedule, done, done + 1) > schedule.seconds
    if job.task.features:
        return job.lasting(updates)
    return job.planned(updates, None if is_late else costs)


def _rehearse(job: Job, trainer: Trainer, look: tuple[float, float]) -> Costs:
    share, most = look
    window = min(share * (job.config.schedule.seconds or job.run.deadline), most)
    window /= 4 if job.task.features else 1  # most of such a budget has gone on features
    return rehearsal.rehearse(job.config, job.task, trainer, job.clock, window)
