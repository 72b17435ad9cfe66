"""Worked examples for alignment and for the methods with adaptive thresholds."""

import numpy as np
import pytest
import tensorflow as tf
from tiny import make_trainer, random_data, trained

from remixmatch_tf.algorithms import UDA, AdaMatch, FixMatch, FlexMatch, FreeMatch, SoftMatch
from remixmatch_tf.algorithms.base import Batch, Context
from remixmatch_tf.config.defaults import configure
from remixmatch_tf.support.errors import UserError

LABELED = [[0.9, 0.1], [0.3, 0.7]]
WEAK = [[0.96, 0.04], [0.7, 0.3], [0.4, 0.6], [0.74, 0.26]]  # its mean is (0.7, 0.3)
STRONG = [[0.8, 0.2], [0.6, 0.4], [0.25, 0.75], [0.1, 0.9]]
SUPERVISED = -np.log([0.9, 0.7]).mean()


def loss_of(algorithm, strong=None, **state):
    """The network takes logits for images."""
    labeled, weak = tf.math.log(LABELED), tf.math.log(WEAK)
    batch = Batch(labeled, tf.eye(2), (weak, tf.math.log(STRONG) if strong is None else strong))
    state = {k: tf.constant(v, tf.float32) for k, v in (algorithm.initial_state(2) | state).items()}
    context = Context(tf.constant(0.0), tf.constant(1.0), state, {})
    return algorithm.loss(lambda images, **_: images, batch, context)


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("kind", [FixMatch, UDA, FlexMatch, FreeMatch, AdaMatch])
def test_alignment_starts_from_the_first_batch_and_then_tracks(kind):
    algorithm = kind(align=True, p_unlabeled="1,1", tracking=0.5)
    first = loss_of(algorithm, pool_labels=[-1])
    close(first.state["p_model"], [0.7, 0.3])
    close(first.guess[1], [0.5, 0.5])
    later = loss_of(algorithm, pool_labels=[-1], p_model=[0.9, 0.1])
    close(later.state["p_model"], [0.8, 0.2])
    close(later.guess[1], np.array([7, 12]) / 19)  # 0.7 / 0.8 against 0.3 / 0.2


@pytest.mark.parametrize(
    ("algorithm", "prior"),
    [
        (FixMatch(align=True), [0.25, 0.75]),
        (FixMatch(align=True, p_unlabeled="4,1"), [0.8, 0.2]),
        (SoftMatch(), [0.5, 0.5]),
        (SoftMatch(p_unlabeled="labels"), [0.25, 0.75]),
    ],
)
def test_the_prior_comes_from_the_labels_the_flag_or_the_method(algorithm, prior):
    close(algorithm.fitted(np.array([2, 6])).initial_state(2)["p_data"], prior)


def test_a_prior_of_the_wrong_length_is_refused():
    with pytest.raises(UserError, match="3 weights, but the data has 2"):
        FixMatch(align=True, p_unlabeled="1,1,1").initial_state(2)


def test_without_alignment_fixmatch_records_no_prior_and_keeps_no_state():
    config = configure("fixmatch", {"dataset": ""})
    assert not config.values().keys() & {"p_unlabeled", "tracking"}
    assert (config.algorithm.initial_state(2), config.cautions()) == ({}, [])
    assert "--noalign" in configure("fixmatch", {"dataset": "", "align": True}).cautions()[0]


@pytest.mark.parametrize(
    ("stored", "warmup", "thresholds", "mask"),
    [
        ([-1] * 7, True, [0, 0], [1, 1, 1, 1]),
        ([-1] * 7, False, [0, 0], [1, 1, 1, 1]),
        ([-1, -1, -1, -1, 0, 0, 1], True, [0.95 / 3, 0.95 / 7], [1, 1, 1, 1]),
        ([-1, -1, -1, -1, 0, 0, 1], False, [0.95, 0.95 / 3], [1, 0, 1, 0]),
        ([-1, 0, 0, 0, 1, 1, 1], True, [0.95, 0.95], [1, 0, 0, 0]),
    ],
)
def test_flexmatch(stored, warmup, thresholds, mask):
    loss = loss_of(FlexMatch(threshold_warmup=warmup), pool_labels=stored)
    close(loss.metrics["thresholds/class{}"], thresholds)
    close(loss.mask, mask)
    close(loss.total, SUPERVISED - np.mean(mask * np.log([0.8, 0.6, 0.75, 0.1])))
    close(loss.pool_labels, [0, -1, -1, -1])


@pytest.mark.parametrize("replicas", [1, 2])
def test_flexmatch_stores_every_replica_s_guesses_under_their_own_images(replicas):
    data = random_data()
    flags = {"uratio": 2, "confidence": 0, "strong": "none", "bn_momentum": 0.5, "lr": 0.1}
    trainer = make_trainer("flexmatch", data, replicas=replicas, train_steps=100, **flags)
    assert [np.sum(trained(trainer, 1)["algorithm/pool_labels"] >= 0) for _ in "12"] == [16, 32]
    assert np.mean(trained(trainer, 98)["algorithm/pool_labels"] == data.unlabeled.labels) > 0.8


def test_freematch():
    loss = loss_of(FreeMatch(tracking=0.5, w_fair=0.1), threshold=0.69)
    close(loss.state["threshold"], 0.72)  # halfway to the mean confidence, 0.75
    close(loss.state["mean_guess"], [0.6, 0.4])
    close(loss.state["histogram"], [0.625, 0.375])
    close(loss.metrics["thresholds/class{}"], [0.72, 0.48])
    close(loss.mask, [1, 0, 1, 1])
    # The three accepted strong views sum to (1.15, 1.85), and their classes to (1, 2).
    fairness = np.array([9, 10]) / 19 @ np.log(np.array([1.15, 0.925]) / 2.075)
    close(loss.total, SUPERVISED - np.log(0.8 * 0.75 * 0.1) / 4 + 0.1 * fairness)


def test_freematch_s_quantile_and_cap():
    close(loss_of(FreeMatch(tracking=0, use_quantile=True)).state["threshold"], 0.828)
    close(loss_of(FreeMatch(tracking=0, threshold_cap=0.7)).state["threshold"], 0.7)


@pytest.mark.parametrize(("threshold", "accepted"), [(1.0, 0), (0.9, 1)])
def test_freematch_s_gradient_is_finite_when_classes_are_missing(threshold, accepted):
    strong = tf.Variable(tf.math.log(STRONG))
    with tf.GradientTape() as tape:
        loss = loss_of(FreeMatch(), strong, threshold=threshold, histogram=[1, 0])
    assert np.sum(loss.mask) == accepted
    assert np.isfinite(tape.gradient(loss.total, strong)).all()
    assert (loss.metrics["losses/fairness"] == 0) == (not accepted)


def test_softmatch_weighs_by_aligned_confidence_but_keeps_the_unaligned_class():
    loss = loss_of(SoftMatch(tracking=0.5), p_model=[0.9, 0.1], mean=0.8, variance=0.01)
    certainty = np.array([6 / 7, 12 / 19, 6 / 7, 52 / 89])  # rows 1 and 3 have changed class
    mean, variance = (0.8 + certainty.mean()) / 2, (0.01 + certainty.var(ddof=1)) / 2
    weights = np.exp(-4 * np.array([0, 12 / 19 - mean, 0, 52 / 89 - mean]) ** 2 / (2 * variance))
    close([loss.state["mean"], loss.state["variance"]], [mean, variance])
    close(loss.mask, weights)
    close(loss.total, SUPERVISED - np.mean(weights * np.log([0.8, 0.6, 0.75, 0.1])))


def test_adamatch_aligns_to_labelled_predictions_and_takes_the_aligned_class():
    loss = loss_of(AdaMatch(tracking=0.5, confidence=0.75), p_data=[0.4, 0.6], p_model=[0.9, 0.1])
    close(loss.state["p_data"], [0.5, 0.5])
    close(loss.metrics["thresholds/relative"], 0.6)
    close(loss.mask, [1, 1, 1, 0])  # confidences of 6/7, 12/19, 6/7 and 52/89
    close(loss.total, SUPERVISED - np.log(0.8 * 0.4 * 0.75) / 4)
