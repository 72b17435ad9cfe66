"""What the recordings of SimPro, ABC, DebiasPL and IOMatch don't reach: limits and defaults."""

import numpy as np
import pytest
import tensorflow as tf

from remixmatch_tf.algorithms import ABC, DebiasPL, IOMatch, SimPro
from remixmatch_tf.algorithms.base import Batch, Context, Sizes
from remixmatch_tf.config.defaults import configure
from remixmatch_tf.support.errors import UserError


def sizes(counts, pool=100, batch=64):
    labels = np.repeat(np.arange(len(counts)), counts)
    return Sizes(classes=len(counts), labeled=len(labels), pool=pool, batch=batch, labels=labels)


def loss_of(algorithm, state, update=0, updates=1):
    """Every image is sure of the first of two classes. The network takes logits for images."""
    sure, views = tf.constant([[200.0, 0.0]]), algorithm.views()
    more = (sure,) * len(views.labeled)
    batch = Batch(sure, tf.eye(1, 2), (sure,) * views.number, labeled_views=more)
    state = {name: tf.constant(value, tf.float32) for name, value in state.items()}
    context = Context(tf.constant(64.0 * update), tf.constant(64.0 * updates), state, {})
    return algorithm.loss(lambda images, **_: images, batch, context)


@pytest.mark.parametrize(
    ("updates", "update", "period"),
    [
        (43_000, 499, 0),
        (43_000, 500, 1),
        (43_000, 42_499, 84),
        (43_000, 42_500, 85),
        (2000, 124, 0),
        (2000, 125, 1),
    ],
)
def test_simpro_s_period_is_the_paper_s_at_its_length_and_never_very_short(updates, update, period):
    state = SimPro().initial_banks(sizes([3, 1]))
    assert loss_of(SimPro(), state, update, updates).state["period"] == period


@pytest.mark.parametrize(
    ("labels", "pool", "weight"), [(1236, 9922, 1), (40, 5120, 0.1), (4, 9, 1)]
)
def test_simpro_weighs_the_labels_even_if_they_fill_no_batch(labels, pool, weight):
    assert SimPro().initial_banks(sizes([labels - 1, 1], pool))["labeled_weight"] == weight


def test_simpro_survives_a_class_without_labels_and_a_period_without_guesses():
    loss = loss_of(SimPro(), SimPro().initial_banks(sizes([4, 0])), update=125, updates=250)
    assert np.isfinite(loss.total)
    np.testing.assert_allclose(loss.metrics["priors/pool{}"], [0.5, 0.5])


def test_simpro_refuses_cached_features():
    with pytest.raises(UserError, match=r"simpro needs further views.*--backbone_mode=frozen"):
        configure("simpro", {"dataset": "", "backbone": "any"}).check_complete()


def test_abc_takes_a_class_without_labels_for_the_rarest():
    assert ABC().initial_banks(sizes([8, 0, 2]))["chances"].tolist() == [0.25, 1, 1]


def test_debiaspl_survives_a_class_that_is_never_guessed():
    assert np.isfinite(loss_of(DebiasPL(tracking=0), {"mean_guess": [1, 0]}).total)


def test_iomatch_refuses_to_export_a_score_that_it_never_trained():
    for flags in ({"w_open": 0}, {"w_ova": 0}, {"open_start": 1}):
        with pytest.raises(UserError, match=next(iter(flags))):
            IOMatch(**flags)
