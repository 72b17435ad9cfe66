import dataclasses
import time

import numpy as np
import pytest
import tensorflow as tf
from tiny import assert_close, assert_identical, make_trainer, random_data, trained

from remixmatch_tf.algorithms.supervised import Supervised
from remixmatch_tf.training import snapshots

# A fast decay and a high threshold make the policy depend on the rates within a few updates.
SENSITIVE = {"adecay": 0.5, "ath": 0.95, "optimizer": "sgd", "lr": 0.003}
UPDATES = 3 * snapshots.PERIOD + 3


@pytest.fixture(scope="module")
def piped():
    return trained(make_trainer("remixmatch", **SENSITIVE), UPDATES)


@pytest.mark.slow
def test_placements_give_the_same_run(piped):
    in_step = make_trainer("remixmatch", augment_in="step", xla=False, **SENSITIVE)
    assert_identical(trained(in_step, UPDATES), piped)


@pytest.mark.slow
def test_prefetching_cannot_change_the_run(piped):
    trainer = make_trainer("remixmatch", **SENSITIVE)
    for _ in range(UPDATES):
        trainer.update()
        time.sleep(0.03)  # lets the pipeline run as far ahead as it can
    assert_identical(trainer.state(), piped)


@pytest.mark.slow
def test_learnt_rates_reach_the_augmentation(piped):
    frozen = make_trainer("remixmatch", **SENSITIVE | {"ath": 0})
    assert not np.array_equal(trained(frozen, UPDATES)["weights"], piped["weights"])
    assert not np.array_equal(*piped["cta/snapshots"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "flags"),
    [
        ("remixmatch", {"K": 2, "cta_variant": "paper"}),
        ("fixmatch", {"uratio": 2, "confidence": 0.4}),
        ("fixmatch", {"uratio": 2, "confidence": 0.4, "strong": "randaugment"}),
    ],
)
def test_the_whole_step_compiles_with_strong_augmentation(algorithm, flags):
    data = random_data((8, 12, 1))
    flags = {**flags, "optimizer": "sgd"}
    compiled = make_trainer(algorithm, data, augment_in="step", **flags)
    assert compiled.placement.xla
    assert_close(trained(compiled, 3), trained(make_trainer(algorithm, data, **flags), 3), 1e-4)


@pytest.mark.slow
def test_replicas_agree_across_placements_and_compilation():
    flags = {"replicas": 2, "uratio": 2, "confidence": 0.4, "adepth": 1}
    piped = make_trainer("fixmatch", **flags)
    compiled = make_trainer("fixmatch", augment_in="step", **flags)
    assert_close(trained(compiled, 3), trained(piped, 3), 1e-4)
    first, second = compiled.variables["cta/rates"].values
    np.testing.assert_array_equal(first.numpy(), second.numpy())


@pytest.mark.slow
def test_the_seed_decides_the_run():
    first, again, other = (trained(make_trainer("mixup", seed=seed), 2) for seed in (1, 1, 2))
    assert_identical(first, again)
    assert not np.allclose(first["weights"], other["weights"])


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.parametrize("placement", ["pipeline", "step"])
def test_mixed_precision_follows_float32(precision, placement):
    flags = {"strong": "none", "optimizer": "sgd", "arch": "resnet", "repeat": 1}
    exact = make_trainer("remixmatch", **flags)
    start, expected = exact.state()["weights"], trained(exact, 3)["weights"]
    mixed = make_trainer("remixmatch", precision=precision, augment_in=placement, **flags)
    weights = trained(mixed, 3)["weights"]
    assert weights.dtype == np.float32
    assert 0 < np.linalg.norm(weights - expected) < 0.15 * np.linalg.norm(expected - start)


def test_overflow_on_one_replica_skips_the_update_everywhere():
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Overflowing(Supervised):
        def loss(self, net, batch, context):
            loss = super().loss(net, batch, context)
            replica = tf.distribute.get_replica_context().replica_id_in_sync_group
            huge = (replica == 1) & (context.step == 0)
            return dataclasses.replace(loss, total=loss.total * tf.where(huge, 1e9, 1.0))

    trainer = make_trainer(Overflowing(), precision="float16", replicas=2)
    before, after = trainer.state(), trained(trainer, 1)
    assert after["loss_scale"] == before["loss_scale"] / 2
    for copy in trainer.variables["weights"].values:
        np.testing.assert_array_equal(copy.numpy(), before["weights"])
    assert not np.array_equal(trained(trainer, 1)["weights"], before["weights"])


def test_whitening_uses_the_data_s_moments():
    data = random_data()
    state = make_trainer("supervised", data, whiten=True).state()
    pixels = np.concatenate([data.labeled.images, data.unlabeled.images]) / 127.5 - 1
    np.testing.assert_allclose(state["input_mean"], pixels.mean((0, 1, 2)), atol=1e-5)
    np.testing.assert_allclose(state["input_std"], pixels.std((0, 1, 2)), atol=1e-4)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"lr_schedule": "constant"}, 0.03),
        ({"lr_schedule": "cosine"}, 0.03 * np.cos(7 * np.pi / 32)),
        ({"lr_schedule": "linear"}, 0.025),
        ({"lr_schedule": "step", "lr_stages": 5}, 0.0003),
        ({"lr_schedule": "constant", "lr_warmup": 0.75}, 0.02),
        ({"lr_schedule": "constant", "lr_warmup": 0.25}, 0.03),
        ({"lr_schedule": "constant", "lr_images": 64, "uratio": 3}, 0.015),
    ],
)
def test_learning_rate_halfway(flags, expected):
    trainer = make_trainer("fixmatch", strong="none", train_steps=50, **flags)
    trainer.restore(trainer.state() | {"updates": np.int64(25)})
    trainer.update()
    assert trainer.metrics.means()["monitors/lr"] == pytest.approx(expected)


@pytest.mark.slow
def test_sampling_through_a_buffer_resumes_exactly():
    def trainer(buffer=64):
        return make_trainer("pi_model", shuffle_buffer=buffer)

    unbroken, resumed = trainer(), trainer()
    resumed.restore(trained(unbroken, 3))
    assert_identical(trained(resumed, 3), trained(unbroken, 3))
    assert not np.array_equal(trained(trainer(0), 6)["weights"], unbroken.state()["weights"])


def test_clipping_limits_an_update_to_the_norm():
    flags = {"optimizer": "sgd", "lr": 1.0, "wd": 0, "momentum": 0, "clip_norm": 0.01}
    trainer = make_trainer("supervised", **flags)
    before = trainer.state()["weights"]
    assert np.linalg.norm(trained(trainer, 1)["weights"] - before) == pytest.approx(0.01, 1e-3)
