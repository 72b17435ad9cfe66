"""The parts that the fast recipes add: Muon, white patches, and averages that follow the length."""

import numpy as np
import pytest
import tensorflow as tf
from tiny import assert_close, make_trainer, trained

from remixmatch_tf.flat import Layout
from remixmatch_tf.networks.patches import WhitePatches
from remixmatch_tf.training import muon
from remixmatch_tf.training.optimizer import Optimizer


@pytest.mark.parametrize("shape", [(3, 3, 8, 16), (1, 1, 4, 32), (3, 3, 1, 1)])
def test_muon_applies_its_polynomial_to_each_singular_value(shape):
    momentum = 1e-6 * np.random.default_rng(0).normal(size=shape).astype("float32")
    matrix = momentum.reshape(-1, shape[-1])
    left, values, right = np.linalg.svd(matrix / np.linalg.norm(matrix), full_matrices=False)
    for _ in range(4):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    expected = 0.2 * max(matrix.shape) ** 0.5 * (left * values) @ right
    np.testing.assert_allclose(muon.direction(momentum), expected.reshape(shape), atol=1e-3)


def test_muon_stays_bounded_on_gradients_of_low_rank_or_none():
    rank_one = np.outer(np.arange(72), np.arange(16)).astype("float32")
    assert np.linalg.norm(muon.orthogonal(tf.constant(rank_one)), 2) < 1.3
    assert not muon.direction(tf.zeros([3, 3, 2, 2])).numpy().any()


def test_muon_leaves_all_but_convolutions_to_adam():
    layout = Layout([(5,), (3, 3, 2, 4), (4, 5)], leading=[False, True, True])
    gradient = tf.random.stateless_normal([layout.size], [1, 2])
    own, adam = (
        layout.unpack(each.direction(gradient, each.initial_slots(layout.size), layout)[0])
        for each in (Optimizer(optimizer="muon"), Optimizer())
    )
    assert [np.array_equal(*pair) for pair in zip(own, adam, strict=True)] == [True, False, True]
    np.testing.assert_allclose(own[1], muon.direction(layout.unpack(gradient)[1]), atol=1e-4)


@pytest.mark.parametrize(("length", "decay"), [(5, 0), (40, 0.75), (10**6, 0.99)])
def test_a_span_equals_the_decay_that_the_run_s_length_implies(length, decay):
    shared = {"strong": "none", "optimizer": "sgd", "lr_schedule": "constant"}
    spans = {"ema": 0.99, "bn_momentum": 0.99, "ema_span": 0.1, "bn_span": 0.1}
    scaled = make_trainer("supervised", **shared, **spans)
    scaled.set_duration(8 * length)
    fixed = make_trainer("supervised", **shared, ema=decay, bn_momentum=decay)
    assert_close(trained(scaled, 3), trained(fixed, 3), 1e-4)


@pytest.mark.parametrize(("channels", "stride"), [(1, 2), (3, 1), (3, 2)])
def test_white_patches_lose_nothing_and_a_flat_grey_has_one_component(channels, stride):
    size = 4 * channels
    impulses = tf.reshape(tf.eye(size), [size, 2, 2, channels])
    matrix = WhitePatches(stride)(impulses).numpy()[:, 0, 0]
    gains = np.linalg.norm(matrix, axis=0)
    np.testing.assert_allclose((matrix / gains).T @ (matrix / gains), np.eye(size), atol=1e-5)
    np.testing.assert_allclose(matrix.sum(0), size**0.5 * np.eye(size)[0], atol=1e-4)
    assert WhitePatches(stride)(tf.zeros([1, 7, 6, channels])).shape[1:3] == (
        -(-7 // stride),
        6 // stride,
    )
