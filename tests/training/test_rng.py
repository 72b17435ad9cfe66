import numpy as np
import pytest
import scipy.stats
import tensorflow as tf

from remixmatch_tf.support.rng import Key


def draws(update):
    key = Key.of(2**31 - 1, update, 3).fold("test")
    return key.uniform([50]), key.permutation(50), key.beta([50], 0.75), key.normal([50])


def test_draws_are_the_same_under_xla():
    update = tf.constant(2**20, tf.int64)
    compiled = tf.function(draws, jit_compile=True)(update)
    np.testing.assert_allclose(np.array(draws(update)), np.array(compiled), atol=1e-5)


def test_seed_update_replica_and_purpose_each_change_the_draw():
    plain = Key.of(0)
    keys = [plain, Key.of(1), Key.of(0, 1), Key.of(0, 0, 1), plain.fold("a"), plain.fold("b")]
    keys += [plain.fold("a").fold("b"), plain.fold("b").fold("a")]
    assert len({key.uniform([4]).numpy().tobytes() for key in keys}) == len(keys)


@pytest.mark.parametrize("concentration", [0.25, 0.75, 4.0])
def test_beta_has_its_distribution(concentration):
    sample = Key.of(0).beta([20000], concentration)
    exact = scipy.stats.beta(concentration, concentration)
    assert scipy.stats.kstest(sample, exact.cdf).statistic < 0.02


def test_normal_has_its_distribution():
    assert scipy.stats.kstest(Key.of(0).normal([20000]), "norm").statistic < 0.015
