"""How long a head on cached features trains under --time_budget: until it has converged."""

import time

import numpy as np

from remixmatch_tf.config.options import Schedule
from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.support.console import warn
from remixmatch_tf.training.clock import Clock
from remixmatch_tf.training.evaluation import REVIEWED_POOL, Evaluator
from remixmatch_tf.training.trainer import Trainer

_SHORTEST, LONGEST = 500, 8000
_SETTLED_SHARE = 0.01
_SECONDS_TO_FINISH = 15


def converged_length(
    schedule: Schedule,
    inputs: Data,
    evaluator: Evaluator,
    trainer: Trainer,
    clock: Clock,
    trainings: int,
) -> int:
    """Tries 500, 1,000, … updates, and stops when doubling them changes few predictions.

    It also stops when the job's `trainings` of the next length would overrun the budget.
    The learning rate's schedule needs the length in advance, so each one is tried from the start.
    The trainer is left as it was.
    """
    budget, initial = schedule.seconds, trainer.state()
    if clock.seconds() > budget:
        warn(
            f"--time_budget={schedule.time_budget} ran out while the images were read, so the "
            "model gets the shortest training. Raise it: the next run will reuse that work."
        )
        return _SHORTEST
    parts = inputs.unlabeled, inputs.labeled
    images = np.concatenate([part.images[:REVIEWED_POOL] for part in parts])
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
        is_late = clock.seconds() + seconds_if_doubled + _SECONDS_TO_FINISH > budget
        if has_converged or is_late or updates >= LONGEST:
            return updates
        updates, before = 2 * updates, answers
