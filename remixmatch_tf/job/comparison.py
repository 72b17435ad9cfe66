"""The trainings that tell how good a run is: on the labels alone, and by cross-validation."""

import dataclasses
import hashlib
import math
import shutil

import numpy as np

from remixmatch_tf.config.config import Config
from remixmatch_tf.images import twins
from remixmatch_tf.job.job import Job
from remixmatch_tf.job.run import Run
from remixmatch_tf.job.task import Task
from remixmatch_tf.job.time_budget import Costs
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.support.console import say, warn
from remixmatch_tf.support.opinions import Opinions
from remixmatch_tf.training import loop

FEWEST_LABELS = 20
"""With fewer, cross-validation's 95% interval would span over 30 points."""

_FEWEST_GROUPS = 10


def fold_numbers(labels: np.ndarray, folds: int, groups: np.ndarray | None = None) -> np.ndarray:
    """The fold that holds out each image. Every class's groups are dealt out evenly, each whole."""
    first_rows = np.arange(len(labels)) if groups is None else twins.firsts(groups)
    leaders, places = np.unique(first_rows, return_inverse=True)
    shuffled = np.random.default_rng(0).permutation(len(leaders))
    by_class = shuffled[np.argsort(labels[leaders][shuffled], kind="stable")]
    return (np.argsort(by_class) % folds)[places]


@dataclasses.dataclass(frozen=True)
class Comparison:
    """The trainings that a job does beside its run, so that its report can judge that run."""

    job: Job

    @property
    def has_baseline(self) -> bool:
        """Whether the job also trains on the labels alone."""
        return self.job.config.run.compare and self.job.config.uses_pool

    @property
    def folds(self) -> int:
        """The number of folds, or 0 if the job does no cross-validation."""
        task, config = self.job.task, self.job.config
        held_out = sum(len(task.verdicts(part).groups) for part in ("valid", "test"))
        is_needed = not (config.data.dataset or held_out)
        is_possible = self.has_enough_labels and not self.job.devices.cluster
        is_fair = not config.self_training.is_student
        return config.run.folds if is_needed and is_possible and is_fair else 0

    @property
    def has_enough_labels(self) -> bool:
        fewest_groups = max(_FEWEST_GROUPS, self.job.config.run.folds)
        return len(self._groups) >= FEWEST_LABELS and len(np.unique(self._groups)) >= fewest_groups

    @property
    def fold_numbers(self) -> np.ndarray:
        return fold_numbers(self.job.task.data.labeled.labels, self.folds, self._groups)

    @property
    def _groups(self) -> np.ndarray:
        return self.job.task.verdicts("labeled").groups

    @property
    def trainings(self) -> int:
        """How many runs' worth of updates the job does, counting the run itself."""
        return (1 + self.has_baseline) * (1 + bool(self.folds))

    def added_to(self, costs: Costs, done: int) -> Costs:
        """The costs of a run that has `done` updates, raised to pay for these trainings too."""
        views = self.job.config.algorithm.views()
        # A head's update is all overhead; a network's grows with the images in it.
        cheaper = 1 if self.job.task.features else 1 / (1 + views.number * views.ratio)
        per_model = 1 + cheaper if self.has_baseline else 1
        models = 2 if self.has_baseline else 1
        # The folds together are as long as a run. Unlike a run, they cannot be extended.
        folded = per_model * costs.update if self.folds else 0
        starts = models * (1 + self.folds) - 1
        return dataclasses.replace(
            costs,
            update=per_model * costs.update + folded,
            evaluation=costs.evaluation * models,
            closing=costs.closing + starts * costs.start + done * folded,
        )

    def train(self, updates: int) -> None:
        """Does whichever of the trainings are not finished. The folds share the `updates`."""
        if not (self.has_baseline or self.folds):
            return
        job, config = self.job, self.job.config.lasting(updates)
        job.state.side_updates = updates
        job.save_state()
        if self.has_baseline:
            self._train_baseline(config.labels_only(), job.task.labels_only())
        for fold in range(self.folds):
            self._train_fold(config, job.task, fold)
            if self.has_baseline:
                self._train_fold(config.labels_only(), job.task.labels_only(), fold)

    def out_of_fold(self, config: Config) -> Opinions:
        """For each labelled image, the opinion of the fold that didn't see its label."""
        labels, numbers = self.job.task.data.labeled.labels, self.fold_numbers
        by_fold = Opinions.joined(
            _read_fold(self.job.state.folds[self._key(config, fold)], labels[numbers == fold])
            for fold in range(self.folds)
        )
        return by_fold[np.argsort(np.argsort(numbers, kind="stable"))]

    def _train_baseline(self, config: Config, task: Task) -> None:
        """A baseline whose run was given a new length follows it there."""
        folder, updates = self.job.folder.labels_only, config.schedule.updates
        config = dataclasses.replace(config, run=dataclasses.replace(config.run, extend=True))
        saved = checkpoints.newest(folder.tf, warn) if folder.is_run else None
        if saved and saved.state["updates"] >= updates != folder.record().updates:
            warn(f"{folder.path} has trained for longer than the new length, so it starts again.")
            shutil.rmtree(folder.path)
        with folder.claimed():
            run = Run.open(config, task, folder)
            if run.resumed and run.resumed.state["updates"] >= updates:
                return
            say(f"First, to compare with: the labels alone, {updates:,} updates.")
            trainer = run.trainer(task, self.job.devices)
            run.describe()
            run.train(task, trainer, self.job.clock)
        self.job.save_state()

    def _train_fold(self, config: Config, task: Task, fold: int) -> None:
        job, key = self.job, self._key(config, fold)
        if key in job.state.folds:
            return
        schedule = config.schedule.lasting(math.ceil(config.schedule.updates / self.folds))
        config = dataclasses.replace(config, schedule=dataclasses.replace(schedule, keep_ckpt=2))
        name = f"{config.algorithm_name}, fold {fold + 1} of {self.folds}"
        say(f"Cross-validation: {name}, {schedule.updates:,} updates.")
        held_out = self.fold_numbers == fold
        trainer = task.with_labeled(~held_out).trainer(config, job.devices)
        folder = job.folder.folds / key.replace(", fold", "").replace(" ", "_")
        if saved := checkpoints.newest(folder, warn):
            trainer.restore(saved.state)
        try:
            loop.train(trainer, config, folder, job.clock)
            part = task.inputs.with_labeled(held_out).labeled
            state = trainer.state()
            state |= trainer.for_export(state)
            opinions = task.evaluator().opinions(state, part.images, part.labels)
            job.state.folds[key] = {k: v.round(6).tolist() for k, v in vars(opinions).items()}
        finally:
            job.save_state()
        shutil.rmtree(folder)

    def _key(self, config: Config, fold: int) -> str:
        """It names any groups too, since the user may edit those and keep the run."""
        key, groups = f"{config.algorithm_name}, fold {fold + 1} of {self.folds}", self._groups
        if len(np.unique(groups)) == len(groups):
            return key
        return f"{key} {hashlib.sha256(twins.firsts(groups).tobytes()).hexdigest()[:8]}"


def _read_fold(stored: dict[str, list] | list[list[float]], labels: np.ndarray) -> Opinions:
    if isinstance(stored, list):  # format 1 kept every class's probability
        return Opinions.of(np.array(stored), labels)
    return Opinions(**{name: np.array(values) for name, values in stored.items()})
