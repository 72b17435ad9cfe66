"""Times each kind of work in a run, and undoes it, so that a time budget can make a first plan."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.runs import checkpoints, own_sample
from remixmatch_tf.training.budget.costs import Costs
from remixmatch_tf.training.clock import Clock
from remixmatch_tf.training.evaluation import REVIEWED_POOL, Evaluator
from remixmatch_tf.training.trainer import Trainer

# The export, TensorBoard's first pictures and the report are mostly Python's work, like tracing the
# step. Rehearsing them would double their cost.
_EXPORT_PER_TRACE, _REPORT_PER_TRACE = 0.9, 0.5


def rehearse(
    config: Config, data: Data, evaluator: Evaluator, trainer: Trainer, clock: Clock, window: float
) -> Costs:
    """Times each kind of work, with `window` seconds for updates. The trainer is left as it was."""

    def seconds(work: Callable[[], object]) -> float:
        began = clock.seconds()
        work()
        return clock.seconds() - began

    state = trainer.state()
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
    closing, images = _EXPORT_PER_TRACE * tracing, own_sample.most_images(data)
    if not config.data.dataset or config.run.compare:
        closing += _REPORT_PER_TRACE * tracing
        images += evaluator.size + min(len(data.unlabeled), REVIEWED_POOL)
        images += len(data.audit.names) if data.audit else 0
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
