"""How long a head on cached features trains under --time_budget: until it has converged."""

import time

import numpy as np

from remixmatch_tf.config.options import budget_seconds
from remixmatch_tf.job.job import Job
from remixmatch_tf.support.console import warn
from remixmatch_tf.training.evaluation import REVIEWED_POOL
from remixmatch_tf.training.trainer import Trainer

_SHORTEST, LONGEST = 500, 8000
_SETTLED_SHARE = 0.01
_SECONDS_TO_FINISH = 15


def converged_length(job: Job, trainer: Trainer, trainings: int) -> int:
    """Tries 500, 1,000, … updates, and stops when doubling them changes few predictions.

    It also stops when the job's `trainings` of the next length would overrun the budget.
    The learning rate's schedule needs the length in advance, so each one is tried from the start.
    The trainer is left as it was.
    """
    schedule, inputs, evaluator = job.config.schedule, job.task.inputs, job.task.evaluator()
    budget, initial = budget_seconds(schedule.time_budget), trainer.state()
    if job.clock.seconds() > budget:
        warn(
            f"--time_budget={schedule.time_budget} ran out while the images were read, so the "
            "model gets the shortest training. Raise it: the next run will reuse that work."
        )
        return _SHORTEST
    images = inputs.unlabeled.images[:REVIEWED_POOL]
    if job.task.graph:  # a foreign image has no right answer to settle on
        images = images[~job.task.graph.guesses.foreign[:REVIEWED_POOL]]
    images = np.concatenate([images, inputs.labeled.images[:REVIEWED_POOL]])
    updates, before = _SHORTEST, None
    while True:
        trainer.set_duration(updates * schedule.batch)
        trainer.update()  # the first one compiles, so it is not timed
        began = time.monotonic()
        while trainer.updates < updates:
            trainer.update()
        answers = evaluator.outputs(trainer.state(), images)["logits"].argmax(1)
        seconds_if_doubled = 2 * (time.monotonic() - began) * (1 + trainings)
        trainer.metrics.reset()
        trainer.restore(initial)
        has_converged = before is not None and np.mean(answers != before) <= _SETTLED_SHARE
        is_late = job.clock.seconds() + seconds_if_doubled + _SECONDS_TO_FINISH > budget
        if has_converged or is_late or updates >= LONGEST:
            return updates
        updates, before = 2 * updates, answers
