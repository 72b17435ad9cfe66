"""Self-training as in Noisy Student (Xie et al., arXiv 1911.04252).

A student's teacher is --teacher, or the last of the earlier rounds that --rounds trains.

1. The teacher labels each unaugmented pool image once. A teacher of larger or colour images reads
   the files at its own size.
2. `--teacher_keep` of the pool is kept: each class's surest images, in the labelled set's
   proportions. A class with too few guesses repeats them.
3. `--teacher_share` of each labelled batch comes from those.
4. The whole labelled batch gets the `--strong` policy, or RandAugment if there is none, even with
   `--nostrong_labeled`.

The labels are stored, so after its first checkpoint a student resumes without its teacher.
`--train_steps` is each round's length. Rounds share a budget equally, and `--compare`'s run takes
one more share of the time.
"""

import contextlib
import dataclasses
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from remixmatch_tf.config.config import Config
from remixmatch_tf.config.lengths import ROUND_SEPARATOR
from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.datasets.screening import Screening
from remixmatch_tf.images.pixel_file import Images, batches
from remixmatch_tf.job.run import Run
from remixmatch_tf.job.task import Task
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.runs.records import record_of
from remixmatch_tf.runs.teacher_labels import TeacherLabels
from remixmatch_tf.serving.export import open_model
from remixmatch_tf.serving.predictor import Predictor
from remixmatch_tf.support.console import Progress, say, warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.machine import eval_batch


def rounds_to_train(run: Run) -> range:
    """The earlier rounds, numbered from 1. A run that has its teacher's labels needs none."""
    return range(1, 1 if _has_labels(run) else run.config.self_training.rounds)


@contextlib.contextmanager
def earlier_round(run: Run, task: Task, screening: Screening, number: int) -> Iterator[Run]:
    """One of the runs that come before this one, in a folder of its own and on the same clock."""
    config, folder = _begin_round(run, number), run.folder.round(number)
    with folder.claimed():
        record = record_of(config, screening, task.classifier, task.is_own_network)
        before = run.folder.round(number - 1) if number > 1 else None
        yield dataclasses.replace(Run.open(config, record, folder, run.clock), round_before=before)


def _begin_round(run: Run, number: int) -> Config:
    """Announces an earlier round and returns its settings, with its share of any budget."""
    config, replace = run.config, dataclasses.replace
    schedule, rounds, share = config.schedule, config.self_training.rounds, ""
    if schedule.time_budget:
        # The rounds share the job's clock, so each makes up for any error of the one before.
        seconds = math.ceil(number * schedule.seconds / (rounds + config.run.compare))
        schedule = replace(schedule, time_budget=f"{seconds}s")
        share = f", until {seconds}s of the time budget are spent"
    if ROUND_SEPARATOR in schedule.train_plan:
        schedule = schedule.following(schedule.train_plan.split(ROUND_SEPARATOR)[number - 1])
    if schedule.train_pflop:
        schedule = replace(schedule, train_pflop=schedule.train_pflop / rounds, train_steps=None)
    say(f"Round {number} of {rounds}{share}.")
    return replace(
        config,
        schedule=schedule,
        run=replace(config.run, compare=False, folds=0),
        self_training=replace(config.self_training, teacher=_teacher_of(run, number), rounds=1),
    )


def with_teacher_labels(run: Run, task: Task) -> Task:
    """Has the teacher label the pool, if the run is a student and they are not stored yet."""
    rounds = run.config.self_training.rounds
    if not run.config.self_training.is_student:
        return task
    if _has_labels(run):
        labels = TeacherLabels.load(run.folder.teacher_labels)
        _warn_of_shorter_rounds(run)
    else:
        if rounds > 1:
            say(f"Round {rounds} of {rounds}.")
        teacher = Path(_teacher_of(run, rounds))
        say(f"Labelling the pool with {teacher}.")
        labels = _labels_from(teacher, run.config, task.data)
        labels.save(run.folder.teacher_labels)
    return dataclasses.replace(task, teacher_labels=labels)


def _has_labels(run: Run) -> bool:
    return bool(run.resumed) and run.folder.teacher_labels.exists()


def _teacher_of(run: Run, number: int) -> str:
    if number == 1:
        return run.config.self_training.teacher
    return str(run.folder.round(number - 1).path.resolve())


def _warn_of_shorter_rounds(run: Run) -> None:
    is_extended = run.record.updates != run.folder.record().updates
    if run.earlier_rounds and is_extended:
        warn(
            "Only the last round gets the new length, and it keeps its teacher's labels. To train "
            "every round for that long, choose another --run_dir."
        )


def _labels_from(path: Path, config: Config, data: Data) -> TeacherLabels:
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
    """A teacher that sees more, or reads files in another way, gets its own copy of them."""
    theirs, options = teacher.preparation, config.data
    height, width, channels = theirs.shape
    own = data.preparation or theirs
    theirs = dataclasses.replace(theirs, value_range=theirs.value_range or own.value_range)
    sees_more = height > data.image_shape[0] or channels > data.image_shape[2]
    differs = dataclasses.replace(theirs, reduces_jpegs=own.reduces_jpegs).key != own.key
    if not ((sees_more or differs) and (options.dataset or options.labeled)):
        return data.unlabeled.images
    flags: dict[str, object] = {
        "image_size": height if height == width else 0,
        "channels": channels,
    }
    flags |= {"value_range": theirs.range_flag} if theirs.value_range else {}
    flags |= {"framing": theirs.framing, "bands": ",".join(map(str, theirs.bands))}
    flags["background"] = theirs.background
    pool = (
        options.pick(options.values() | flags)
        .load(None, theirs.reduces_jpegs, True)
        .unlabeled.images
    )
    if len(pool) != len(data.unlabeled):
        raise UserError(
            "--teacher cannot read the same files of the pool as this run. Train with its --bands "
            "and --value_range, or remove the files that either of them skips."
        )
    return pool
