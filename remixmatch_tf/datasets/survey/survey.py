"""A survey of the pool before training: is it like the labelled images, and if not, how?

It uses fixed features and held-out labels. An estimate from the network's own guesses would
confirm whatever those guesses had been pushed towards.
"""

import dataclasses
from collections.abc import Callable

import numpy as np

from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.datasets.survey.class_shares import Predictions
from remixmatch_tf.datasets.survey.likeness import Likeness, differ_in_mean
from remixmatch_tf.datasets.survey.patches import PatchFeatures
from remixmatch_tf.datasets.survey.ridge import places_in_class
from remixmatch_tf.images.pixel_file import Images, batches

_FEWEST_LABELS = 3  # in each class
_FEWEST_POOL_IMAGES = 50
_MOST_CLASSES = 500
_SAMPLED_LABELS = 2000
_SAMPLED_POOL = 3000
_PATCH_SOURCES = 300
_TURNS = 4  # of an average image in the list of rows to draw
_LEAST_MEAN_WEIGHT = 0.1  # below it, a few odd images would get most of the draws
# With many labels the weak classifier also does well on hard classes, whose guesses need aligning.
_EASY_LABELS = 10  # in each class
_EASY_SKILL = 0.7
_SAME_IMAGE = 0.9999  # the cosine between its features


@dataclasses.dataclass(frozen=True)
class Survey:
    """What is known of the pool. Without `rows`, it is taken to be like the labelled images."""

    shares: np.ndarray
    """The classes' proportions among the images that are drawn."""
    rows: np.ndarray | None = None
    """The pool's rows to draw from, each repeated in proportion to its weight."""
    obstacle: str = ""
    """Why no survey could be made, if none was."""
    is_easy: bool = False
    """Whether a network will err less than `shares` do, so that aligning to them would hurt."""


def survey_pool(data: Data) -> Survey:
    """Surveys images, or a backbone's features. The same data always gives the same survey."""
    counts, generator = data.label_counts(), np.random.default_rng(0)
    alike = Survey(counts / counts.sum())
    if counts.min() < _FEWEST_LABELS:
        return dataclasses.replace(alike, obstacle=f"a class has under {_FEWEST_LABELS} labels")
    if len(counts) > _MOST_CLASSES:
        return dataclasses.replace(alike, obstacle=f"there are over {_MOST_CLASSES} classes")

    labeled_rows = _labeled_sample(data.labeled.labels, generator)
    pool_rows = generator.permutation(len(data.unlabeled))[:_SAMPLED_POOL]
    embed, pool = _embedding(data.unlabeled.images, pool_rows, generator)
    points, labels = embed(data.labeled.images[labeled_rows]), data.labeled.labels[labeled_rows]
    # The pool may hold the labelled images too, and those could not be held out.
    is_other = (pool @ points.T).max(1) < _SAME_IMAGE
    pool, pool_rows = pool[is_other], pool_rows[is_other]
    if len(pool) < _FEWEST_POOL_IMAGES:
        obstacle = f"it has under {_FEWEST_POOL_IMAGES} images besides the labelled ones"
        return dataclasses.replace(alike, obstacle=obstacle)

    predictions = Predictions.of(points, labels, pool)
    if not (predictions.contradict_labeled_shares() or differ_in_mean(points, pool, generator)):
        return alike
    likeness = Likeness.of(points, labels, pool)
    labeled_weights, fitted = np.split(likeness.held_out, [len(points)])
    if fitted.mean() < _LEAST_MEAN_WEIGHT:
        obstacle = "nearly all of it looks unlike the labelled images, as if from another source"
        return dataclasses.replace(alike, obstacle=obstacle)
    weights = np.concatenate([likeness(embed(x)) for x in batches(data.unlabeled.images, 512)])
    weights[pool_rows[: len(fitted)]] = fitted
    shares = predictions.shares(labeled_weights, weights[pool_rows])
    few = places_in_class(labels) < _EASY_LABELS
    skill = Predictions.of(points[few], labels[few], pool).skill()
    return Survey(shares, _repeated(weights), is_easy=skill >= _EASY_SKILL)


def _labeled_sample(labels: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Returns rows that keep the labels' proportions, with enough of every class."""
    counts, order = np.bincount(labels), generator.permutation(len(labels))
    quotas = np.maximum(counts * _SAMPLED_LABELS / len(labels), _FEWEST_LABELS)
    return order[places_in_class(labels[order]) < quotas[labels[order]]]


def _embedding(
    pool: Images, rows: np.ndarray, generator: np.random.Generator
) -> tuple[Callable[[Images], np.ndarray], np.ndarray]:
    """Returns a function from images to unit vectors, and its values for these rows of the pool."""
    features: Callable[[Images], np.ndarray] = _flattened
    if pool.dtype == np.uint8:
        features = PatchFeatures.learnt_from(pool[rows[:_PATCH_SOURCES]], generator)
    sample = features(pool[rows])
    mean, spread = sample.mean(0), sample.std(0)
    spread += 0.3 * spread.mean() + 1e-6  # a feature that hardly varies must not be blown up

    def unit(values: np.ndarray) -> np.ndarray:
        values = (values - mean) / spread
        return values / (np.linalg.norm(values, axis=1, keepdims=True) + 1e-9)

    return lambda images: unit(features(images)), unit(sample)


def _flattened(features: Images) -> np.ndarray:
    return np.asarray(features, np.float32).reshape(len(features), -1)


def _repeated(weights: np.ndarray) -> np.ndarray:
    totals, count = np.cumsum(weights, dtype=float), _TURNS * len(weights)
    return np.searchsorted(totals, (np.arange(count) + 0.5) / count * totals[-1]).astype("int64")
