"""Times each kind of work in a run, and undoes it, so that a time budget can make a first plan."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from remixmatch_tf.config.config import Config
from remixmatch_tf.job.sampled_images import sample_size
from remixmatch_tf.job.task import Task
from remixmatch_tf.job.time_budget import Costs
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.training.clock import Clock
from remixmatch_tf.training.evaluation import REVIEWED_POOL
from remixmatch_tf.training.trainer import Trainer

# The export, TensorBoard's first pictures and the report are mostly Python's work, like tracing the
# step. Rehearsing them would double their cost.
_EXPORT_PER_TRACE, _REPORT_PER_TRACE = 0.9, 0.5


def rehearse(config: Config, task: Task, trainer: Trainer, clock: Clock, window: float) -> Costs:
    """Times each kind of work, with `window` seconds for updates. The trainer is left as it was."""

    def seconds(work: Callable[[], object]) -> float:
        began = clock.seconds()
        work()
        return clock.seconds() - began

    evaluator, state = task.evaluator(), trainer.state()
    tracing = seconds(trainer.trace)
    start = tracing + seconds(trainer.update)
    _seconds_per_update(trainer, clock, window / 3)  # uses up the batches made while it compiled
    update = _seconds_per_update(trainer, clock, window)
    trainer.metrics.reset()
    trainer.restore(state)

    evaluator.outputs(state, evaluator.sample[:1])  # traces it
    per_image = seconds(lambda: evaluator.outputs(state, evaluator.sample)) / len(evaluator.sample)
    with tempfile.TemporaryDirectory() as scratch:
        saved = checkpoints.Checkpoint(state, 0, 0)
        checkpoint = seconds(lambda: checkpoints.save(Path(scratch), saved, 0))
    closing, images = _EXPORT_PER_TRACE * tracing, sample_size(task)
    if not config.data.dataset or config.run.compare:
        closing += _REPORT_PER_TRACE * tracing
        images += evaluator.size + min(len(task.data.unlabeled), REVIEWED_POOL)
        images += len(task.data.audit.names) if task.data.audit else 0
    return Costs(
        update,
        evaluation=2 * per_image * evaluator.size,  # the averaged and the live weights
        checkpoint=checkpoint,
        closing=closing + images * min(per_image, update / config.schedule.batch),
        start=start,
    )


def _seconds_per_update(trainer: Trainer, clock: Clock, window: float) -> float:
    trainer.metrics.means()  # waits for the device
    began, first = clock.seconds(), trainer.updates
    while trainer.updates == first or clock.seconds() - began < window:
        trainer.update()
    trainer.metrics.means()
    return (clock.seconds() - began) / (trainer.updates - first)
