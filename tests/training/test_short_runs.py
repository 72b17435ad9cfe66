"""The parts that the fast recipes add: Muon, averages that follow the length, and precision."""

import numpy as np
import pytest
import tensorflow as tf
from tiny import NETWORK, assert_close, make_trainer, random_data, trained

from remixmatch_tf.config.defaults import configure
from remixmatch_tf.job.task import Task
from remixmatch_tf.optim import muon
from remixmatch_tf.optim.optimizer import Optimizer
from remixmatch_tf.support.flat import Layout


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


def test_muon_leaves_a_network_s_other_weights_to_adam():
    layout = Layout([(5,), (3, 3, 2, 4), (4, 5)], leading=[False, True, True])
    gradient = tf.random.stateless_normal([layout.size], [1, 2])
    own, adam = (
        layout.unpack(each.direction(gradient, each.initial_slots(layout.size), layout)[0])
        for each in (Optimizer(optimizer="muon"), Optimizer())
    )
    assert [np.array_equal(*pair) for pair in zip(own, adam, strict=True)] == [True, False, True]
    np.testing.assert_allclose(own[1], muon.direction(layout.unpack(gradient)[1]), atol=1e-4)


@pytest.mark.slow
def test_muon_also_takes_the_hidden_layer_of_a_head():
    shared = {"lr": 0.01, "wd": 0, "lr_schedule": "constant", "uratio": 1, "strong": "none"}
    config = configure("iomatch", {"dataset": "", **NETWORK}).fitted((8, 8, 3))
    layout = Task.of(config, random_data(), None).classifier.weights

    def dense_kernels(optimizer):
        trainer = make_trainer("iomatch", optimizer=optimizer, **shared)
        weights = layout.unpack(trained(trainer, 1)["weights"])
        return [each for each in weights if each.ndim == 2]

    pairs = zip(dense_kernels("muon"), dense_kernels("adam"), strict=True)
    # The classes, the projection's hidden and last layers, one against all, and the open head.
    assert [np.allclose(*pair) for pair in pairs] == [True, False, True, True, True]


@pytest.mark.parametrize(("length", "decay"), [(5, 0), (40, 0.75), (10**6, 0.99)])
def test_a_span_equals_the_decay_that_the_run_s_length_implies(length, decay):
    shared = {"strong": "none", "optimizer": "sgd", "lr_schedule": "constant"}
    spans = {"ema": 0.99, "bn_momentum": 0.99, "ema_span": 0.1, "bn_span": 0.1}
    scaled = make_trainer("supervised", **shared, **spans)
    scaled.set_duration(8 * length)
    fixed = make_trainer("supervised", **shared, ema=decay, bn_momentum=decay)
    assert_close(trained(scaled, 3), trained(fixed, 3), 1e-4)


@pytest.mark.parametrize(("length", "wd"), [(40, 0.5), (2000, 0.05)])
def test_a_long_run_weakens_the_weight_decay_to_its_span(length, wd):
    shared = {"strong": "none", "lr": 0.1, "train_steps": length}
    scaled = make_trainer("supervised", **shared, wd=0.5, wd_span=0.1)
    assert_close(trained(scaled, 2), trained(make_trainer("supervised", **shared, wd=wd), 2), 1e-5)


@pytest.mark.parametrize(
    ("units", "onednn", "expected"),
    [
        ("avx2 avx512f", "1", "float32"),
        ("avx512f avx512_bf16", "1", "bfloat16"),
        ("amx_bf16", "0", "float32"),
        (None, "1", "float32"),
    ],
)
def test_a_run_records_what_automatic_precision_chose(
    units, onednn, expected, tmp_path, monkeypatch
):
    if units:
        (tmp_path / "cpuinfo").write_text(f"flags\t: fpu {units}\n")
    monkeypatch.setattr("remixmatch_tf.support.machine._PROCESSOR", tmp_path / "cpuinfo")
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", onednn)
    assert configure("quickmatch", {"precision": "auto"}).values()["precision"] == expected
