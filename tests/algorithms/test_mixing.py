import numpy as np
import pytest
import tensorflow as tf

from remixmatch_tf.algorithms.common.mixing import MIX_MODES, draw_mixes, interleave, mix
from remixmatch_tf.support.rng import Key


@pytest.mark.parametrize("mode", MIX_MODES)
def test_mix_modes_match_the_original(mode, golden):
    file = np.load(golden / "mixing.npz")
    stored = {key.split("/")[1]: file[key] for key in file if key.startswith(f"{mode}/")}
    draws = {name: tf.constant(value) for name, value in stored.items()}
    for name in ("x", "labels"):
        np.testing.assert_allclose(mix(tf.unstack(file[name]), mode, draws), stored[name], 0, 1e-6)

    drawn = draw_mixes(Key.of(0), mode, batch=4, views=2, beta=0.5)
    assert {name: value.shape for name, value in drawn.items()} == {
        name: value.shape for name, value in stored.items() if name not in ("x", "labels")
    }


@pytest.mark.parametrize(("size", "count"), [(8, 3), (8, 5), (64, 3), (64, 10)])
def test_interleave_matches_the_original(size, count, golden):
    batches = tf.split(tf.range(size * count), count)
    expected = np.load(golden / "mixing.npz")[f"interleave/{size}/{count}"]
    np.testing.assert_array_equal(interleave(batches), expected)
    np.testing.assert_array_equal(interleave(interleave(batches)), batches)


def test_interleave_takes_more_batches_than_rows():
    batches = tf.split(tf.range(10), 5)
    np.testing.assert_array_equal(interleave(interleave(batches)), batches)
