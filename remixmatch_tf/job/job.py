"""The training job. `_train` lists its stages, and `_lead` repeats them for each round."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path

import keras

from remixmatch_tf.config import loading
from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.datasets.screening import Screening
from remixmatch_tf.job import announcements, comparison, length, self_training
from remixmatch_tf.job.features import with_features
from remixmatch_tf.job.run import Run
from remixmatch_tf.job.task import Task
from remixmatch_tf.judging import own_images
from remixmatch_tf.judging.conclusion import Result, conclude, finish
from remixmatch_tf.judging.folds import Folds
from remixmatch_tf.judging.outcome import Model, Outcome
from remixmatch_tf.networks.classifier import ModelMaker
from remixmatch_tf.runs.choice import claimed_run
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.runs.records import record_of
from remixmatch_tf.runs.resume import begun_reading
from remixmatch_tf.support.console import quietly, say
from remixmatch_tf.training import flops
from remixmatch_tf.training.budget import compute
from remixmatch_tf.training.callbacks import Callback
from remixmatch_tf.training.clock import Clock
from remixmatch_tf.training.distributed import workers
from remixmatch_tf.training.distributed.cluster import Cluster, explaining_losses
from remixmatch_tf.training.distributed.devices import Devices
from remixmatch_tf.training.distributed.memory import explaining_memory

_SHARED_FIGURES = ("accuracy", "valid_accuracy", "flops")


def run_training_job(
    config: Config,
    data: Data | None,
    network: keras.Model | ModelMaker | None,
    devices: Devices,
    started: float,
    callbacks: Sequence[Callback],
) -> Result:
    """Among several workers, the chief does the job and the others only mirror its trainer."""
    if not (cluster := devices.cluster):
        config, screening = loading.load(config, data, begun_reading(config))
        task = Task.of(config, screening.data, network)
        return _lead(config, task, screening, devices, None, started, callbacks)
    with contextlib.ExitStack() as stack:
        stack.enter_context(explaining_losses())
        with workers.preparing_together(cluster) as ready, quietly(cluster.rank > 0):
            config, screening = loading.load(config, data, begun_reading(config))
            task = Task.of(config, screening.data, network)
            ready.append(record_of(config, screening, task.classifier, task.is_own_network))
        if cluster.rank:
            return _follow(config, task, devices, cluster)
        orders = workers.Orders(cluster)
        stack.enter_context(orders.until_the_end())
        stack.enter_context(explaining_memory())  # so that the others hear of it too
        result = _lead(config, task, screening, devices, orders, started, callbacks)
        orders.outcome = {name: getattr(result, name) for name in _SHARED_FIGURES}
        orders.outcome["run_dir"] = str(result.run_dir)
        return result


def _lead(
    config: Config,
    task: Task,
    screening: Screening,
    devices: Devices,
    orders: workers.Orders | None,
    started: float,
    callbacks: Sequence[Callback],
) -> Result:
    record = record_of(config, screening, task.classifier, task.is_own_network)

    def begin(folder: RunFolder) -> Run:
        return Run.open(config, record, folder, Clock(started)).with_earlier_time()

    with claimed_run(config, record, len(task.data.labeled), begin) as run:
        for number in self_training.rounds_to_train(run):
            with self_training.earlier_round(run, task, screening, number) as earlier:
                conclude(_train(earlier, task, screening, devices, orders), advises=False)
        return finish(_train(run, task, screening, devices, orders, callbacks))


def _train(
    run: Run,
    task: Task,
    screening: Screening,
    devices: Devices,
    orders: workers.Orders | None,
    callbacks: Sequence[Callback] = (),
) -> Outcome:
    """Each stage skips what an earlier start has done."""
    task = self_training.with_teacher_labels(run, task)
    run, task = with_features(run, task)
    config, pool = run.config, task.pool(run.config)
    folds = Folds.of(config, screening, is_possible=not devices.cluster)

    trainer = run.trainer(task, devices, orders)
    run = length.within_flops(run, trainer)
    run.state.forget_comparison_if_length_changed(run.folder, run.record)
    run, costs = length.timed(run, task, trainer, folds)
    compared, alone = length.settle_comparisons(run, task, folds, costs, trainer.updates), None
    if config.has_baseline:
        alone = comparison.labels_only(run, task.labels_only(), screening, folds, compared, devices)
    out_of_fold = comparison.cross_validate(run, config, task, folds, compared, devices)
    own_images.keep(run.folder, screening, task.inputs, pool, has_begun=bool(run.resumed))

    # The run itself comes last, so that it makes up for any error in the others' time.
    run, costs = length.planned(run, task, costs, trainer.updates)
    run.describe()
    announcements.introduce(run, task, trainer, is_replanned=bool(costs))
    run = run.train(task, trainer, costs, callbacks)
    if trainer.updates < run.config.schedule.updates:
        # A callback has ended it, so the comparisons trained for longer and tell nothing of it.
        alone, out_of_fold, folds = None, None, dataclasses.replace(folds, count=0)

    model = Model.load(run.folder, task.classifier, task.inputs, out_of_fold)
    return Outcome(
        config=config,
        screening=screening,
        inputs=task.inputs,
        pool=pool,
        folds=folds,
        model=model,
        labels_only=alone,
        pool_used=len(task.inputs.unlabeled) if config.plan.views else task.taught_images,
        facts=_facts(run, task, model, trainer.updates),
        why_labels_only=task.graph.why_labels_only() if task.graph else "",
    )


def _facts(run: Run, task: Task, model: Model, updates: int) -> dict[str, str]:
    config, spent = run.config, compute.spent_by(run.folder)
    has_baseline = config.has_baseline and updates >= config.schedule.updates
    compared = f"; labels only: {run.state.side_updates:,}" if has_baseline else ""
    exported = "the last update's"
    if "valid_accuracy" in model.checkpoint.state:
        update = model.checkpoint.step // config.schedule.batch
        exported = f"update {update:,}, the best on the validation images"
        exported += " by mean recall" if config.run.select_by == "mean_recall" else ""
    return {
        **(task.graph.facts() if task.graph else {}),
        "Updates": f"{updates:,}{compared}",
        **({"Training compute": flops.described(spent)} if spent else {}),
        "Exported weights": exported,
    }


def _follow(config: Config, task: Task, devices: Devices, cluster: Cluster) -> Result:
    say(f"Worker {cluster.rank} of {cluster.size} is ready. The chief, 0, reports and writes.")
    outcome, trainer = workers.follow(cluster, lambda: task.trainer(config, devices))
    folder, model = RunFolder(Path(outcome["run_dir"])), task.classifier.adopt(trainer.state())
    figures = {name: outcome[name] for name in _SHARED_FIGURES}
    return Result(folder.path, folder.export, model=model, **figures)
