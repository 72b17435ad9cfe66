"""The stage that keeps a sample of the run's own images, for its exports' familiarity."""

import math

import numpy as np
import tensorflow as tf

from remixmatch_tf.images.pixel_file import Images, batches, pixel_hash
from remixmatch_tf.job.job import Job
from remixmatch_tf.job.task import Task
from remixmatch_tf.runs import learnt
from remixmatch_tf.runs.own_sample import OwnSample
from remixmatch_tf.serving.familiarity import appearance
from remixmatch_tf.support.machine import eval_batch

_MOST_FEATURES = 2000
_MOST_IMAGES = 1000  # fewer, because each export runs the whole network on them
_MOST_BYTES = 2**26


def keep_sample(job: Job) -> None:
    """A run that has begun keeps the sample that it began with."""
    if job.run.resumed and job.folder.own_sample.exists():
        return
    if sample := draw_sample(job.task):
        sample.save(job.folder.own_sample)


def share_sample(job: Job) -> None:
    """Gives the labels-only run the same sample, since it may be exported too."""
    baseline = job.folder.labels_only
    if baseline.is_run and (sample := OwnSample.load(job.folder.own_sample)):
        sample.save(baseline.own_sample)


def keep_outlines(job: Job) -> None:
    """From these, `evaluate` knows the twins of the images whose labels were learnt."""
    for folder in (job.folder, job.folder.labels_only):
        if job.task.screening and folder.is_run:
            learnt.save(job.task.screening.labeled, folder.learnt)


def sample_size(task: Task) -> int:
    """The most images that the sample can have."""
    most = _MOST_FEATURES if task.features else _MOST_IMAGES
    affordable = max(_MOST_BYTES // math.prod(task.inputs.image_shape), 2)
    return min(most, affordable, len(task.inputs.labeled) + len(task.inputs.unlabeled))


def draw_sample(task: Task) -> OwnSample | None:
    """Labelled and pool images at random, without foreign ones or copies; None if under two."""
    data, inputs, count = task.data, task.inputs, len(task.data.labeled)
    places, rows, is_foreign = task.read_pool()
    places, rows = places[~is_foreign], rows[~is_foreign]
    most = sample_size(task)
    chosen: dict[bytes, tuple[np.ndarray, np.ndarray]] = {}
    for number in np.random.default_rng(0).permutation(count + len(rows)):
        if number < count:
            pixels, own = data.labeled.images[number], inputs.labeled.images[number]
        else:
            pixels = data.unlabeled.images[rows[number - count]]
            own = inputs.unlabeled.images[places[number - count]]
        # Copies would be each other's neighbours, and make every new image seem far away.
        chosen.setdefault(pixel_hash(pixels), (pixels, own))
        if len(chosen) == most:
            break
    if len(chosen) < 2:
        return None
    images, own_inputs = zip(*chosen.values(), strict=True)
    stored = np.array(own_inputs, np.float16 if task.features else np.uint8)
    return OwnSample(stored, appearances_of(np.stack(images)))


def appearances_of(images: Images) -> np.ndarray:
    height, width, channels = images.shape[1:]
    with tf.device("CPU:0"):
        parts = batches(images, eval_batch((height, width, channels)))
        return np.concatenate([appearance(tf.constant(part)) for part in parts])
