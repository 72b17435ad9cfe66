"""What a job tells the user before its run trains."""

import numpy as np

from remixmatch_tf.algorithms.common.prior import listed_shares
from remixmatch_tf.backbones.int8 import INT8
from remixmatch_tf.job.run import Run
from remixmatch_tf.job.task import Task
from remixmatch_tf.support.console import counted, say, warn
from remixmatch_tf.training.trainer import Trainer


def introduce(run: Run, task: Task, trainer: Trainer, is_replanned: bool) -> None:
    config, data = run.config, task.data
    total = config.schedule.updates
    length = f"about {total:,}" if is_replanned else f"{total:,}"
    pool = f"{len(data.unlabeled):,} unlabelled, " if config.uses_pool else ""
    say(
        f"Data: {len(data.labeled):,} labelled, {pool}{len(data.valid):,} validation and "
        f"{len(data.test):,} test images of {'×'.join(map(str, data.image_shape))}, "
        f"in {len(data.class_names)} classes"
    )
    if task.features and pool:
        used, views = len(task.features.pool), config.transfer.cached_views
        say(f"It has features of {used:,} unlabelled images, with {views} augmented views of each.")
    if config.surveys_pool:
        _tell_of_survey(task)
    if taught := task.taught_images:
        say(f"Model-labelled: {counted(taught, 'image')} of the pool")
    precision = config.run.precision.replace(INT8, "float32")  # only the features are in int8
    say(
        f"Training: {config.algorithm_name}, {task.classifier.weights.size:,} parameters, "
        f"{length} updates in {precision} on {trainer.placement}"
    )
    say(f"Run folder: {run.folder.path}")
    if trainer.updates >= total:
        say("This run has already finished.")
    elif trainer.updates:
        say(f"Resuming from update {trainer.updates:,}.")
    elif len(data.test) or data.has_valid:
        say("Progress is counted in kimg: one is 1,024 labelled images shown to the network.")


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
            f"often, and {never:,} of them never. Estimated class shares of those used: "
            f"{listed_shares(survey.shares, task.data.class_names, digits=2)}."
        )
        if survey.is_easy:
            say("The classes are easy to tell apart, so the guesses are not aligned to the shares.")
