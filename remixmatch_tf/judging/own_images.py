"""Keeps what a run's exports and `evaluate` need to know of its own images."""

import math

import numpy as np
import tensorflow as tf

from remixmatch_tf.datasets.arrays import Data, Part
from remixmatch_tf.datasets.screening import Screening
from remixmatch_tf.graph.copies import distinct_rows
from remixmatch_tf.graph.distances import MOST_LABELS
from remixmatch_tf.images.pixel_file import Images, batches, pixel_hash
from remixmatch_tf.judging.outcome import Pool
from remixmatch_tf.runs import learnt
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.runs.own_sample import OwnSample, most_images
from remixmatch_tf.serving.familiarity import appearance

_MOST_OTHERS = 300  # of the examples of "none of these", and again of their like
_BATCH_BYTES = 2**24


def keep(
    folder: RunFolder, screening: Screening, inputs: Data, pool: Pool, has_begun: bool
) -> None:
    """Stores a sample for familiarity, and thumbnails by which to know the labels' twins.

    A run that `has_begun` keeps its sample. Its labels-only run gets the same, since that may be
    exported too.
    """
    sample = OwnSample.load(folder.own_sample) if has_begun else None
    sample = sample or draw_sample(screening.data, inputs, pool)
    for run in (each for each in (folder, folder.labels_only) if each.is_run):
        if sample and not (has_begun and run.own_sample.exists()):
            sample.save(run.own_sample)
        if screening.labeled and not (has_begun and run.learnt.exists()):
            learnt.save(screening.labeled, run.learnt)


def draw_sample(data: Data, inputs: Data, pool: Pool) -> OwnSample | None:
    """Labelled and pool images at random, without foreign ones or copies; None if under two."""
    is_own = slice(None) if pool.is_foreign is None else ~pool.is_foreign
    places, rows = pool.places[is_own], pool.rows[is_own]
    count, most = len(data.labeled), most_images(inputs)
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
    images, own_inputs = map(np.stack, zip(*chosen.values(), strict=True))
    kind = np.uint8 if own_inputs.dtype == np.uint8 else np.float16
    kept, counts = np.arange(len(images)), np.zeros(0, int)
    if kind == np.float16 and len((few := _one_of_each_series(inputs.labeled, own_inputs))[0]) > 1:
        kept, counts = few
    examples = [] if inputs.other is None else list(inputs.other[:_MOST_OTHERS])
    alike = () if pool.is_other is None else pool.places[pool.is_other][:_MOST_OTHERS]
    others = np.array(examples + [inputs.unlabeled.images[place] for place in alike], kind)
    own, looks = own_inputs[kept].astype(kind), appearances_of(images[kept])
    return OwnSample(own, looks, others=others, example_count=len(examples), counts=counts)


def _one_of_each_series(labeled: Part, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that remain if a video's frames count as one, and how many each stands for."""
    few = slice(None, None, len(labeled) // MOST_LABELS + 1)
    places = distinct_rows(
        labeled.images[few][:, 0, 0], labeled.labels[few], features[:, 0, 0]
    ).places
    _, rows, counts = np.unique(places, return_index=True, return_counts=True)
    return np.sort(rows), counts[np.argsort(rows)]


def appearances_of(images: Images) -> np.ndarray:
    with tf.device("CPU:0"):
        parts = batches(images, _BATCH_BYTES // math.prod(images.shape[1:]) + 1)
        return np.concatenate([appearance(tf.constant(part)) for part in parts])
