"""The trainings that tell how good a run is: on the labels alone, and by cross-validation."""

import dataclasses
import hashlib
import math
import shutil

import numpy as np

from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.screening import Screening
from remixmatch_tf.images import twins
from remixmatch_tf.job.run import Run
from remixmatch_tf.job.task import Task
from remixmatch_tf.judging.folds import Folds
from remixmatch_tf.judging.outcome import Model
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.runs.records import record_of
from remixmatch_tf.support.console import say, warn
from remixmatch_tf.support.opinions import Opinions
from remixmatch_tf.training import loop
from remixmatch_tf.training.distributed.devices import Devices


def labels_only(
    run: Run, task: Task, screening: Screening, folds: Folds, updates: int, devices: Devices
) -> Model:
    """Trains in the run's folder `labels_only`. It follows a run that is given a new length."""
    config, folder = run.config.lasting(updates).labels_only(), run.folder.labels_only
    config = dataclasses.replace(config, run=dataclasses.replace(config.run, extend=True))
    saved = checkpoints.newest(folder.tf, warn) if folder.is_run else None
    if saved and saved.state["updates"] >= updates != folder.record().updates:
        warn(f"{folder.path} has trained for longer than the new length, so it starts again.")
        shutil.rmtree(folder.path)
    with folder.claimed():
        record = record_of(config, screening, task.classifier, task.is_own_network)
        alone = Run.open(config, record, folder, run.clock)
        if not alone.resumed or alone.resumed.state["updates"] < updates:
            say(f"First, to compare with: the labels alone, {updates:,} updates.")
            trainer = alone.trainer(task, devices)
            alone.describe()
            alone.train(task, trainer)
    run.save_state()
    out_of_fold = cross_validate(run, config, task, folds, updates, devices)
    return Model.load(folder, task.classifier, task.inputs, out_of_fold)


def cross_validate(
    run: Run, config: Config, task: Task, folds: Folds, updates: int, devices: Devices
) -> Opinions | None:
    """Trains the folds that the run's job lacks, which share the `updates`.

    Returns, for each labelled image, the opinion of the fold that didn't see its label.
    """
    # The user may edit the groups and keep the run, so a fold's key tells of them too.
    firsts, by_fold = twins.firsts(folds.groups), []
    is_grouped = len(np.unique(firsts)) < len(firsts)
    suffix = f" {hashlib.sha256(firsts.tobytes()).hexdigest()[:8]}" if is_grouped else ""
    for number, held_out in enumerate(folds.held_out(), 1):
        name = f"{config.algorithm_name}, fold {number} of {folds.count}"
        if name + suffix not in run.state.folds:
            own = config.lasting(math.ceil(updates / folds.count))
            say(f"Cross-validation: {name}, {own.schedule.updates:,} updates.")
            _train_fold(run, own, task, held_out, name + suffix, devices)
        stored = run.state.folds[name + suffix]
        by_fold.append(Opinions(**{key: np.array(values) for key, values in stored.items()}))
    return folds.joined(by_fold)


def _train_fold(
    run: Run, config: Config, task: Task, held_out: np.ndarray, key: str, devices: Devices
) -> None:
    config = dataclasses.replace(config, schedule=dataclasses.replace(config.schedule, keep_ckpt=2))
    trainer = task.with_labeled(~held_out).trainer(config, devices)
    folder = run.folder.folds / key.replace(", fold", "").replace(" ", "_")
    if saved := checkpoints.newest(folder, warn):
        trainer.restore(saved.state)
    try:
        loop.train(trainer, config, folder, run.clock)
        part, state = task.inputs.with_labeled(held_out).labeled, trainer.state()
        state |= trainer.for_export(state)
        opinions = task.evaluator().opinions(state, part.images, part.labels)
        run.state.folds[key] = {k: v.round(6).tolist() for k, v in vars(opinions).items()}
    finally:
        run.save_state()
    shutil.rmtree(folder)
