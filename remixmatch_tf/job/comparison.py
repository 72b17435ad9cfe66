"""The trainings that tell whether a run helped: labels alone, and cross-validation."""

import dataclasses
import math

import numpy as np
import scipy.special

from remixmatch_tf.config.config import Config
from remixmatch_tf.console import Progress, say
from remixmatch_tf.job import resume as records
from remixmatch_tf.job.run import Run
from remixmatch_tf.job.task import Task
from remixmatch_tf.job.time_budget import Costs
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.runs.job_state import Ledger
from remixmatch_tf.training.distributed.devices import Devices
from remixmatch_tf.training.evaluation import Evaluator
from remixmatch_tf.training.loop import finite_state

FEWEST_LABELS = 20
"""With fewer, cross-validation's 95% interval would span over 30 points."""


def fold_numbers(labels: np.ndarray, folds: int) -> np.ndarray:
    """Each class is dealt out in turn, so the folds share it evenly."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    numbers = np.empty(len(labels), int)
    numbers[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels)) % folds
    return numbers


@dataclasses.dataclass(frozen=True)
class SideRuns:
    run: Run
    task: Task
    ledger: Ledger
    devices: Devices
    origin: float
    quiet: bool

    @property
    def compares(self) -> bool:
        return self.run.config.run.compare and self.run.config.uses_pool

    @property
    def folds(self) -> int:
        data, config = self.task.data, self.run.config
        is_needed = not (config.data.dataset or len(data.valid) or len(data.test))
        is_possible = len(data.labeled) >= FEWEST_LABELS and not self.devices.cluster
        is_fair = not config.self_training.is_student
        return config.run.folds if is_needed and is_possible and is_fair else 0

    def added_to(self, costs: Costs) -> Costs:
        """Costs of the whole job for each update of the run itself."""
        views = self.run.config.algorithm.views()
        # A head's update is all overhead; a network's grows with the images in it.
        cheaper = 1 if self.task.features else 1 / (1 + views.number * views.ratio)
        lengths = 1 + bool(self.folds) + self.compares * cheaper * (1 + bool(self.folds))
        starts = self.folds + self.compares * (1 + self.folds)
        return dataclasses.replace(
            costs,
            update=costs.update * lengths,
            scalars=costs.scalars * (1 + self.compares),
            report=costs.report * (1 + self.compares),
            once=costs.once + starts * costs.start,
        )

    def train(self, updates: int) -> None:
        """Does whatever is not yet done. An earlier start's length stands."""
        if not (self.compares or self.folds):
            return
        self.ledger.side_updates = self.ledger.side_updates or updates
        self._save()
        config = self.run.config.lasting(self.ledger.side_updates)
        if self.compares:
            self._train_labels_only(config.labels_only(), self.run.folder.labels_only)
        for fold in range(self.folds):
            self._train_fold(config, self.task, fold)
            if self.compares:
                self._train_fold(config.labels_only(), self.task.without_heads(), fold)

    def out_of_fold(self, config: Config) -> np.ndarray:
        """Probabilities for each labelled image, from the fold that didn't see its label."""
        data = self.task.data
        numbers = fold_numbers(data.labeled.labels, self.folds)
        probabilities = np.empty((len(numbers), len(data.class_names)))
        for fold in range(self.folds):
            probabilities[numbers == fold] = self.ledger.folds[self._name(config, fold)]
        return probabilities

    def _train_labels_only(self, config: Config, folder: RunFolder) -> None:
        task = self.task.without_heads()
        is_own = "network" in self.run.record.settings
        record = records.record_of(config, task.data, task.classifier, is_own)
        with folder.claimed():
            run = Run(config, record, folder)
            if run.resumed and run.resumed.state["updates"] >= record.updates:
                return
            self._tell(f"First, to compare with: the labels alone, {record.updates:,} updates.")
            trainer = run.trainer(task, self.devices)
            run.describe()
            evaluator = Evaluator(task.classifier, task.inputs)
            run.finish(task, trainer, evaluator, self.origin, self.quiet)
        self._save()

    def _train_fold(self, config: Config, task: Task, fold: int) -> None:
        if (name := self._name(config, fold)) in self.ledger.folds:
            return
        updates = math.ceil(config.schedule.updates / self.folds)
        self._tell(f"Cross-validation: {name}, {updates:,} updates.")
        held_out = fold_numbers(task.data.labeled.labels, self.folds) == fold
        config = config.lasting(updates)
        trainer = task.with_labeled(~held_out).trainer(config, self.devices)
        trainer.update()
        with Progress(1, updates) as progress:
            while trainer.updates < updates:
                trainer.update()
                progress.advance()
        evaluator = Evaluator(task.classifier, task.inputs)
        images = task.inputs.labeled.images[held_out]
        logits = evaluator.outputs(finite_state(trainer, config), images)["logits"]
        self.ledger.folds[name] = scipy.special.softmax(logits.astype(float), 1).round(6).tolist()
        self._save()

    def _name(self, config: Config, fold: int) -> str:
        return f"{config.algorithm_name}, fold {fold + 1} of {self.folds}"

    def _save(self) -> None:
        self.ledger.save(self.run.folder, self.origin)

    def _tell(self, line: str) -> None:
        if not self.quiet:
            say(line)


def seconds_spent(folder: RunFolder, ledger: Ledger, rounds: int) -> float:
    """By earlier starts, on work that was saved."""
    runs = [folder, folder.labels_only, *map(folder.round, range(1, rounds))]
    saved = [checkpoints.newest(run.tf, lambda _: None) for run in runs]
    return max([ledger.seconds, *(checkpoint.seconds for checkpoint in saved if checkpoint)])
