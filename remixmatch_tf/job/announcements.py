"""What a job tells the user before its run trains, and when it exports."""

import numpy as np

from remixmatch_tf.algorithms.common.prior import listed_shares
from remixmatch_tf.console import counted, say, warn
from remixmatch_tf.job.job import Job
from remixmatch_tf.job.task import Task
from remixmatch_tf.runs.checkpoints import Checkpoint
from remixmatch_tf.runs.history import History
from remixmatch_tf.training.trainer import Trainer

_MOST_INITIAL_SHARE = 0.1  # of a moving average at the end of the run
_WIDE_GAP = 10  # points of accuracy
_FEWEST_TO_COMPARE = 20  # held-out images
_PART_NAMES = {"test": "test", "valid": "validation", "train": "labelled"}


def introduce(job: Job, trainer: Trainer) -> None:
    config, task, data = job.config, job.task, job.task.data
    total = config.schedule.updates
    length = f"about {total:,}" if job.costs else f"{total:,}"
    pool = f"{len(data.unlabeled):,} unlabelled, " if config.uses_pool else ""
    say(
        f"Data: {len(data.labeled):,} labelled, {pool}{len(data.valid):,} validation and "
        f"{len(data.test):,} test images of {'×'.join(map(str, data.image_shape))}, "
        f"in {len(data.class_names)} classes"
    )
    if task.features and pool:
        used, views = len(task.features.pool), config.transfer.cached_views
        say(f"Features: {used:,} of the unlabelled images; augmented views: {views}")
    if config.surveys_pool:
        _tell_of_survey(task)
    if taught := task.taught_images:
        say(f"Model-labelled: {counted(taught, 'image')} of the pool")
    say(
        f"Training: {config.algorithm_name}, {task.classifier.weights.size:,} parameters, "
        f"{length} updates in {config.run.precision} on {trainer.placement}"
    )
    say(f"Run folder: {job.folder.path}")
    if trainer.updates >= total:
        say("This run has already finished.")
        return
    if trainer.updates:
        say(f"Resuming from update {trainer.updates:,}.")
    _warn_of_slow_averages(job)


def warn_of_lagging_average(job: Job, exported: Checkpoint) -> None:
    """The export has the averaged weights, which in a short run can be far behind the live ones."""
    evaluations = History(job.folder.stats, exported.step).evaluations
    if not evaluations or "live" not in evaluations[-1]:
        return
    data, last = job.task.data, evaluations[-1]
    held_out = (
        name for name in ("test", "valid") if len(getattr(data, name).known()) >= _FEWEST_TO_COMPARE
    )
    part = next(held_out, "train")
    if last["live"][part] - last[part] >= _WIDE_GAP:
        warn(
            f"The exported model scores {last[part]:.1f}% on the {_PART_NAMES[part]} images, but "
            f"the live weights score {last['live'][part]:.1f}%. The export is an average over the "
            "run, and it lags. Train again with --ema_span=0.05, or for longer."
        )


def _tell_of_survey(task: Task) -> None:
    survey = task.survey
    if survey.obstacle:
        warn(
            f"The pool's classes cannot be estimated, because {survey.obstacle}. The run expects "
            "the labelled images' proportions. If the pool has others, give "
            "--p_unlabeled=CLASS=WEIGHT,… or turn alignment off."
        )
    elif survey.rows is None:
        say("Pool: it looks like the labelled images, so the run expects their class proportions.")
    else:
        never = len(task.inputs.unlabeled) - len(np.unique(survey.rows))
        say(
            "Pool: it differs from the labelled images, so those least like them are drawn less "
            f"often, and {never:,} of them never. Rough class shares of the draws: "
            f"{listed_shares(survey.shares, task.data.class_names, digits=2)}."
        )
        if survey.is_easy:
            say("The classes are easy to tell apart, so the guesses are not aligned to the shares.")


def _warn_of_slow_averages(job: Job) -> None:
    """The papers' decays suit a million updates. After a few hundred, they have hardly moved."""
    config, updates = job.config, job.config.schedule.updates
    optimizer, network = config.optimizer, config.architecture
    averages = [("weights", "ema", optimizer.ema, "ema_span", optimizer.ema_span)]
    is_built_in = not (job.task.is_own_network or config.transfer.backbone)
    if is_built_in and job.task.classifier.statistics.size:
        averages.append(
            ("BatchNorm statistics", "bn_momentum", network.bn_momentum, "bn_span", network.bn_span)
        )
    for what, flag, decay, span_flag, span in averages:
        used = min(decay, max(1 - 1 / (span * updates), 0)) if span else decay
        if (left := used**updates) > _MOST_INITIAL_SHARE:
            warn(
                f"This run is too short for --{flag}={decay}: after {updates:,} updates, the "
                f"exported {what} will still be {left:.0%} their initial values, which can make "
                f"the model useless. Give --{span_flag}=0.05, or train for longer."
            )
