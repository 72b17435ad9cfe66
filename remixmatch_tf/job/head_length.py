"""How long a head on cached features trains under --time_budget: until it has converged."""

import time

import numpy as np

from remixmatch_tf.config.options import budget_seconds
from remixmatch_tf.console import warn
from remixmatch_tf.job.job import Job
from remixmatch_tf.training.evaluation import REVIEWED_POOL
from remixmatch_tf.training.trainer import Trainer

_SHORTEST, _LONGEST = 500, 8000
_SETTLED_SHARE = 0.01
_SECONDS_TO_FINISH = 15


def converged_length(job: Job, trainer: Trainer, trainings: int) -> int:
    """Doubles the length until that changes few answers, or `trainings` of it would not fit.

    The learning rate's schedule needs the length in advance, so each one is tried from the start.
    The trainer is left as it was.
    """
    schedule, inputs, evaluator = job.config.schedule, job.task.inputs, job.task.evaluator()
    budget, initial = budget_seconds(schedule.time_budget), trainer.state()
    if job.clock.seconds() > budget:
        warn(
            f"--time_budget={schedule.time_budget} ran out before training, so the model gets "
            "the shortest run. The labelled, validation and test images are always read."
        )
        return _SHORTEST
    images = (inputs.unlabeled if len(inputs.unlabeled) else inputs.labeled).images[:REVIEWED_POOL]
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
        if has_converged or is_late or updates >= _LONGEST:
            return updates
        updates, before = 2 * updates, answers
