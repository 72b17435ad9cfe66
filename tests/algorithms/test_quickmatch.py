"""A worked example, on a network that reads its logits from an image's two channels."""

import numpy as np
import pytest
import tensorflow as tf
from tiny import make_trainer, trained

from remixmatch_tf.algorithms import QuickMatch
from remixmatch_tf.algorithms.base import Batch, Context, Sizes

LABELED = [[0.9, 0.1], [0.3, 0.7]]
WEAK = [[0.8, 0.2], [0.5, 0.5]]
STRONG = [[0.6, 0.4], [0.25, 0.75]]


class Reader:
    def __call__(self, images, head=None):
        return tf.zeros([len(images), 4]) if head else images[:, 0, 0]

    def teacher(self, images, update_statistics):
        return images[:, 0, 0]


def loss_of(draws=None, copies=1, **flags):
    algorithm = QuickMatch(**{"beta": 0, "balance": 0, "p_unlabeled": "1,1", **flags})
    labeled, *views = (
        tf.math.log(each * copies)[:, None, None] for each in (LABELED, WEAK, STRONG)
    )
    sizes = Sizes(classes=2, labeled=2, pool=2, batch=2, labels=np.array([0, 1]))
    initial = algorithm.initial_state(2) | algorithm.initial_banks(sizes)
    state = {name: tf.constant(value, tf.float32) for name, value in initial.items()}
    context = Context(tf.constant(20.0), tf.constant(100.0), state, draws or {})
    return algorithm.loss(
        Reader(), Batch(labeled, tf.one_hot([0, 1] * copies, 2), tuple(views)), context
    )


def test_the_three_terms_halfway_up_the_ramp():
    loss = loss_of(align=False, w_rot=2)
    guess = np.array([[16, 1], [8.5, 8.5]]) / 17
    unlabeled = -np.sum(guess * np.log(STRONG)) / 2
    expected = -np.log(0.9 * 0.7) / 2 + 0.5 * 3 * unlabeled + 2 * np.log(4)
    np.testing.assert_allclose(loss.guess, guess, 1e-5)
    np.testing.assert_allclose(loss.total, expected, 1e-5)


def test_alignment_comes_before_sharpening():
    odds = (np.array([4, 1]) * 0.35 / 0.65) ** 2
    np.testing.assert_allclose(loss_of().guess[:, 0], odds / (1 + odds), 1e-4)


@pytest.mark.parametrize(("prior", "share"), [("1,1", 0.5), ("1,3", 0.25)])
def test_balancing_brings_a_batch_to_the_prior_and_keeps_its_order(prior, share):
    first, second, *_ = loss_of(copies=4, balance=30, p_unlabeled=prior).guess.numpy()
    assert (first[0] + second[0]) / 2 == pytest.approx(share, abs=1e-3)
    assert first[0] / first[1] == pytest.approx(16 * second[0] / second[1], 1e-3)


def test_a_batch_of_few_images_a_class_is_not_balanced():
    np.testing.assert_array_equal(loss_of(copies=3, balance=3).guess, loss_of(copies=3).guess)


def test_images_and_targets_mix_with_the_same_partner():
    draws = {"lambda": tf.constant([0.25, 1, 1, 1]), "perm": tf.constant([3, 2, 1, 0])}
    loss = loss_of(draws, beta=1, align=False)
    mixed = np.array(LABELED[0]) ** 0.75 * np.array(STRONG[1]) ** 0.25
    expected = -(np.log(mixed / mixed.sum()) @ [0.875, 0.125] + np.log(0.7)) / 2
    np.testing.assert_allclose(loss.metrics["losses/xe"], expected, 1e-5)


@pytest.mark.slow
def test_the_statistics_are_those_of_the_averaged_weights_on_weak_views():
    flags = {"strong": "none", "ema": 1 - 1e-9, "bn_momentum": 0.5}
    slow, fast = (
        trained(make_trainer("quickmatch", lr=lr, wd=0, **flags), 3) for lr in (1e-6, 0.1)
    )
    assert np.abs(slow["weights"] - fast["weights"]).max() > 0.1
    np.testing.assert_allclose(slow["statistics"], fast["statistics"], atol=1e-5)


def test_debiasing_gives_the_pools_proportions_to_its_logits_and_not_to_the_labelled_ones():
    loss = loss_of(debias=1, p_unlabeled="3,1", T=1, tracking=0)
    offsets = np.array([0.751, 0.251]) / 0.501
    weak, strong = (x * offsets / (x @ offsets)[:, None] for x in map(np.array, (WEAK, STRONG)))
    aligned = weak * [0.75, 0.25] / weak.mean(0)
    guess = aligned / aligned.sum(1, keepdims=True)
    np.testing.assert_allclose(loss.metrics["losses/xe"], -np.log(0.9 * 0.7) / 2, 1e-5)
    np.testing.assert_allclose(
        loss.metrics["losses/xeu"], -np.sum(guess * np.log(strong)) / 2, 1e-4
    )


def test_debiasing_changes_nothing_if_the_pool_has_the_labels_proportions():
    np.testing.assert_array_equal(loss_of(debias=1).total, loss_of().total)
