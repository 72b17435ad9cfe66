"""Every algorithm gives two halves of a batch what it gives the whole, with any of its switches.

The halves run in turn, and `Batch.whole` replays to them what it joined for the whole batch.
test_whole_batch.py has real replicas, and checks the gradient too.
"""

import dataclasses

import keras
import numpy as np
import pytest
import tensorflow as tf

from remixmatch_tf.algorithms import ALGORITHMS, checked
from remixmatch_tf.algorithms.base import Batch, Context, Sizes
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.networks.modes import Mode
from remixmatch_tf.support.rng import Key
from remixmatch_tf.training.passes import Passes

SHAPE, CLASSES, BATCH = (2, 2, 3), 3, 8
LABELS = np.arange(BATCH) % CLASSES

# With these, only some guesses are confident, and the present batch moves the trackers.
# Half of the 16 pool images are too few for QuickMatch to balance.
SENSITIVE = {
    **{"confidence": 0.6, "threshold": 0.6, "limit_floor": 0.5},
    **{"tracking": 0.1, "window": 2, "uratio": 2},
    "vat_xi": 1.0,  # VAT's usual probe is so small that rounding decides its direction
    **{"w_rot": 0, "w_distance": 0},  # an image's turn depends on its place in the share
}


def rowwise(shape, classes):
    """A network without BatchNorm, whose statistics are each replica's own by design."""
    layers = [keras.layers.Flatten(), keras.layers.Dense(6), keras.layers.Dense(classes)]
    return keras.Sequential([keras.Input(shape), *layers])


def variants(kind):
    """The algorithm, and then the same with each other value of one switch or choice."""
    flags = kind.flags()
    plain = kind(**{name: value for name, value in SENSITIVE.items() if name in flags})
    yield plain
    for name, flag in flags.items():
        values = (False, True) if isinstance(flag.default, bool) else flag.spec.choices or ()
        others = [value for value in values if value != flag.default]
        yield from (dataclasses.replace(plain, **{name: value}) for value in others)


def whole_batch(views):
    generator, pool = np.random.default_rng(0), BATCH * views.ratio

    def images(count):
        return tf.constant(generator.uniform(-1, 1, (count, *SHAPE)) * 2, tf.float32)

    return {
        "images": images(BATCH),
        "labels": tf.one_hot(LABELS, CLASSES),
        "views": tuple(images(pool) for _ in range(views.number)),
        "labeled_views": tuple(images(BATCH) for _ in views.labeled),
        "labeled_rows": tf.range(BATCH, dtype=tf.int64),
        "pool_rows": tf.range(pool, dtype=tf.int64),
    }


def computed(algorithm, classifier, parts, whole):
    """Returns the results that replicas average, and those that have a row for each image."""
    batch = Batch(**parts, whole=whole)
    # Each replica draws for itself, so all get the same numbers. With those, MixUp mixes nothing.
    draws = {
        name: drawn if "perm" in name else tf.fill(drawn.shape, 1.0 if "lambda" in name else 0.7)
        for name, drawn in algorithm.draw(Key.of(0), batch).items()
    }
    sizes = Sizes(classes=CLASSES, labeled=BATCH, pool=64, batch=BATCH, labels=LABELS)
    state = tf.nest.map_structure(tf.constant, checked.initial_state(algorithm, sizes))
    weights = tf.nest.map_structure(tf.constant, classifier.initial_state())
    context = Context(tf.constant(1e5), tf.constant(1e6), state, draws)
    loss = checked.loss(algorithm, Passes(classifier, weights, Key.of(0), Mode()), batch, context)
    by_row = {name: getattr(loss, name) for name in ("guess", "mask", "pool_labels")}
    averaged = {"total": loss.total, **loss.metrics, **loss.state}
    return averaged, {name: rows for name, rows in by_row.items() if rows is not None}


def assert_halves_match(algorithm, classifier):
    parts, joined = whole_batch(algorithm.views()), []
    averaged, by_row = computed(algorithm, classifier, parts, lambda x: joined.append(x) or x)

    def half(number):
        replay = iter(joined)

        def whole(own):
            shares = tf.split(next(replay), 2)
            shares[number] = own
            return tf.concat(shares, 0)

        share = tf.nest.map_structure(lambda rows: tf.split(rows, 2)[number], parts)
        return computed(algorithm, classifier, share, whole)

    halves = half(0), half(1)
    for name, expected in averaged.items():
        found = np.mean([each[0][name] for each in halves], 0)
        np.testing.assert_allclose(found, expected, 1e-4, 1e-5, err_msg=f"{name} of {algorithm}")
    for name, expected in by_row.items():
        found = np.concatenate([each[1][name] for each in halves])
        np.testing.assert_allclose(found, expected, 1e-4, 1e-5, err_msg=f"{name} of {algorithm}")


@pytest.mark.parametrize("name", ALGORITHMS)
def test_statistics_are_those_of_the_whole_batch(name):
    algorithms = [each.fitted(np.bincount(LABELS)) for each in variants(ALGORITHMS[name])]
    classifier = Classifier(rowwise, SHAPE, CLASSES, algorithms[0].head_plan())
    for algorithm in algorithms:
        assert_halves_match(algorithm, classifier)
