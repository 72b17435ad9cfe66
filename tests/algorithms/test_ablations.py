"""Worked examples for the options that the golden files don't cover."""

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import log_softmax, softmax

from remixmatch_tf.algorithms import UDA, FixMatch, MixMatch, ReMixMatch
from remixmatch_tf.algorithms.base import Batch, Context
from remixmatch_tf.algorithms.remixmatch import rotate_quarters

WEAK = np.log([[0.8, 0.2], [0.4, 0.6]], dtype="float32")
STRONG = np.log([[0.5, 0.5], [0.9, 0.1]], dtype="float32")
BATCH = Batch(tf.zeros([2, 2]), tf.eye(2), (tf.constant(WEAK), tf.constant(STRONG)))
CONTEXT = Context(tf.constant(1e9), 1, {}, {})


class Echo:
    """Takes logits for images. Its teacher has the classes the other way round."""

    def __init__(self):
        self.teacher_modes, self.rows = [], []

    def __call__(self, images, **_):
        self.rows.append(len(images))
        return images

    def each(self, batches, **_):
        return [self(images) for images in batches]

    def summed(self, losses, batches, **_):
        logits = self.each(batches)
        return sum(loss(each) for loss, each in zip(losses, logits, strict=True)), logits

    def teacher(self, images, training=True):
        self.teacher_modes.append(training)
        return images[:, ::-1]


@pytest.mark.parametrize(
    ("flags", "mask", "targets"),
    [
        ({}, [0, 0], np.eye(2)),
        ({"T": 0.5}, [1, 0], np.eye(2)),  # 0.8 sharpens to 0.94
        ({"T": 0.5, "soft_labels": True}, [0, 0], softmax(2 * WEAK, 1)),
        ({"T": 0.5, "soft_labels": True, "confidence": 0.7}, [1, 0], softmax(2 * WEAK, 1)),
        ({"guess_from": "ema", "confidence": 0.5}, [1, 1], np.eye(2)[::-1]),
    ],
)
def test_fixmatch_targets(flags, mask, targets):
    loss = FixMatch(**{"confidence": 0.9, **flags}).loss(Echo(), BATCH, CONTEXT)
    np.testing.assert_array_equal(loss.mask, mask)
    expected = np.mean(mask * -(targets * log_softmax(STRONG, 1)).sum(1))
    assert float(loss.metrics["losses/xeu"]) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("source", "training"), [("ema", False), ("ema_train", True)])
def test_fixmatch_s_teacher_keeps_the_weak_view_out_of_the_joint_pass(source, training):
    net = Echo()
    FixMatch(guess_from=source).loss(net, BATCH, CONTEXT)
    assert (net.teacher_modes, net.rows) == ([training], [4])


@pytest.mark.parametrize(("temperature", "ema"), [(0.5, False), (1, False), (0.5, True)])
def test_mixmatch_guess(temperature, ema):
    algorithm = MixMatch(mixmode=".", T=temperature, use_ema_guess=ema)
    powered = ((softmax(WEAK, 1) + softmax(STRONG, 1)) / 2) ** (1 / temperature)
    expected = powered / powered.sum(1, keepdims=True)
    guess = algorithm.loss(Echo(), BATCH, CONTEXT).guess
    np.testing.assert_allclose(guess, expected[:, ::-1] if ema else expected, 1e-5)


@pytest.mark.parametrize(
    ("schedule", "share"),
    [("no", 1), ("linear", 0.25), ("exp", np.exp(-3.75)), ("log", 1 - np.exp(-1.25))],
)
def test_annealing_a_quarter_of_the_way(schedule, share):
    context = Context(
        tf.constant(2.0**20), tf.constant(2.0**26), {}, {}
    )  # it lasts 16384 × 2^8 images
    threshold = UDA(tsa=schedule).annealing_threshold(context, 10)
    assert float(threshold) == pytest.approx(0.1 + 0.9 * share)


def test_rotation_of_oblong_images_hides_their_outline():
    images = tf.random.stateless_uniform([6, 4, 8, 1], [1, 2], 1, 2)
    rotated, labels = rotate_quarters(images)
    turns = np.argmax(labels, 1)
    assert turns.tolist() == [0, 1, 1, 2, 3, 3]
    assert not rotated.numpy()[:, :, [0, 1, 6, 7]].any()
    for image, result, label in zip(images, rotated, turns, strict=True):
        expected = np.rot90(image[:, 2:6], (0, 2, 1, 3)[label])
        np.testing.assert_array_equal(result[:, 2:6], expected)


def test_no_rotation_needs_no_head():
    assert (ReMixMatch().heads(), ReMixMatch(w_rot=0).heads()) == ({"rotation": 4}, {})
