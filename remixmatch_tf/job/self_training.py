"""Where a student's lesson comes from: a given teacher, or the rounds before it."""

import dataclasses
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from remixmatch_tf.config.config import Config
from remixmatch_tf.config.options import budget_seconds
from remixmatch_tf.console import Progress, say, warn
from remixmatch_tf.data.arrays import Data
from remixmatch_tf.data.images.pixel_file import Images, batches
from remixmatch_tf.errors import UserError
from remixmatch_tf.job.run import Run
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.runs.teacher_labels import TeacherLabels
from remixmatch_tf.serving.export import open_model
from remixmatch_tf.serving.saved_model import Predictor, eval_batch


def lesson_for(
    run: Run, data: Data, train: Callable[[Config, RunFolder], object], quiet: bool
) -> TeacherLabels:
    """Has `train` do the earlier rounds. A run that resumes needs no teacher any more."""
    if run.resumed and run.folder.lesson.exists():
        return TeacherLabels.load(run.folder.lesson)
    tell = (lambda _: None) if quiet else say
    teacher = _after_earlier_rounds(run, train, tell)
    tell(f"Labelling the pool with {teacher}.")
    lesson = _lesson_from(teacher, run.config, data, quiet)
    lesson.save(run.folder.lesson)
    return lesson


def _after_earlier_rounds(
    run: Run, train: Callable[[Config, RunFolder], object], tell: Callable[[str], None]
) -> Path:
    """The last teacher. The first round turns its share of a time budget into every round's
    length, so that flags.cfg reruns them all."""
    teacher, rounds = run.config.self_training.teacher, run.config.self_training.rounds
    for number in range(1, rounds):
        folder, config = run.folder.round(number), _round(run.config, teacher)
        share = config.schedule.time_budget
        tell(f"Round {number} of {rounds}{f', with {share} of the time budget' * bool(share)}.")
        train(config, folder)
        if run.config.schedule.time_budget:
            run.set_updates(folder.record().updates)
        teacher = str(folder.path.resolve())
    if rounds > 1:
        tell(f"Round {rounds} of {rounds}.")
    return Path(teacher)


def _round(config: Config, teacher: str) -> Config:
    schedule, replace = config.schedule, dataclasses.replace
    if schedule.time_budget:
        trainings = config.self_training.rounds + config.run.compare
        seconds = math.ceil(budget_seconds(schedule.time_budget) / trainings)
        schedule = replace(schedule, time_budget=f"{seconds}s")
    return replace(
        config,
        schedule=schedule,
        run=replace(config.run, compare=False, folds=0),
        self_training=replace(config.self_training, teacher=teacher, rounds=1),
    )


def _lesson_from(path: Path, config: Config, data: Data, quiet: bool) -> TeacherLabels:
    if not path.is_dir():
        raise UserError(f"--teacher: there is no folder {path}. Give a run's folder or an export.")
    teacher, folder = open_model(path), RunFolder(path)
    if folder.is_run and not folder.export.exists():
        warn(f"The teacher in {path} has not finished training. Its latest weights label the pool.")
    if strangers := set(teacher.class_names) ^ set(data.class_names):
        raise UserError(
            f"--teacher: {path} has other classes than this data; only one of them has "
            f"{min(strangers)!r}. Give a teacher that was trained on the same classes."
        )
    own_order = [teacher.class_names.index(name) for name in data.class_names]
    pool, guesses, certainty = _pool_for(teacher, config, data), [], []
    with Progress(0, len(pool), "image") as progress:
        for images in batches(pool, eval_batch(teacher.image_shape)):
            probabilities = teacher.probabilities(images)[:, own_order]
            guesses.extend(probabilities.argmax(1))
            certainty.extend(probabilities.max(1))
            progress.advance(len(images))
    keep = config.self_training.teacher_keep
    return TeacherLabels.of(np.array(guesses), np.array(certainty), data.label_counts(), keep)


def _pool_for(teacher: Predictor, config: Config, data: Data) -> Images:
    """A teacher of larger or colour images gets the files' own detail, not the student's copy."""
    (height, width, channels), options = teacher.image_shape, config.data
    sees_more = height > data.image_shape[0] or channels > data.image_shape[2]
    if not (sees_more and (options.dataset or options.labeled)):
        return data.unlabeled.images
    side = height if height == width else 0
    return dataclasses.replace(options, image_size=side, channels=channels).load().unlabeled.images
