import numpy as np
import pytest
import scipy.stats
import tensorflow as tf

from remixmatch_tf.datasets.sampling import buffer_slots, buffered_indices, stream_indices
from remixmatch_tf.support.rng import Key


def stream(start, count, size, seed=0):
    return stream_indices(tf.constant(start, tf.int64), count, size, Key.of(seed)).numpy()


@pytest.mark.parametrize("size", [1, 2, 3, 10, 40, 63, 64, 65, 4000, 49999])
def test_each_pass_shows_every_image_once(size):
    for indices in stream(7 * size, 3 * size, size).reshape(3, size):
        np.testing.assert_array_equal(np.sort(indices), np.arange(size))


def test_a_position_can_be_read_directly_far_into_a_run():
    far = 2**20 * 448
    np.testing.assert_array_equal(stream(far, 100, 250)[60:], stream(far + 60, 40, 250))


def test_passes_and_seeds_differ():
    first, second = stream(0, 500, 250).reshape(2, 250)
    assert np.mean(first == second) < 0.05
    assert np.mean(first == stream(0, 250, 250, seed=1)) < 0.05


@pytest.mark.parametrize("size", [10, 40, 64, 127])
def test_neighbours_are_independent(size):
    passes = stream(0, 4000 * size, size).reshape(-1, size)
    gaps = np.bincount((passes[:, 1] - passes[:, 0]) % size, minlength=size)[1:]
    assert scipy.stats.chisquare(gaps).pvalue > 1e-4
    assert scipy.stats.chisquare(np.bincount(passes[:, 0], minlength=size)).pvalue > 1e-4


def test_batches_of_a_set_sorted_by_class_are_as_mixed_as_random_ones():
    classes = stream(0, 64 * 780, 50000).reshape(-1, 64) // 5000
    counts = (classes[..., None] == np.arange(10)).sum(1)
    assert counts.var() == pytest.approx(64 * 0.1 * 0.9, rel=0.1)


def buffered(start, count, size, buffer, seed=0):
    return buffered_indices(tf.constant(start, tf.int64), count, size, buffer, Key.of(seed)).numpy()


def simulated(slots, size, buffer):
    """What `range(size).repeat().shuffle(buffer)` gives out when it draws these slots."""
    held, given = list(range(buffer)), []
    for entering, slot in enumerate(slots, buffer):
        given.append(held[slot] % size)
        held[slot] = entering
    return np.array(given)


def gaps_between_showings(indices):
    order = np.argsort(indices, kind="stable")
    return np.diff(order)[np.diff(indices[order]) == 0]


@pytest.mark.parametrize(("size", "buffer"), [(1, 4), (10, 1), (25, 200), (700, 50)])
def test_the_buffer_is_replayed_exactly_from_any_position(size, buffer):
    slots = buffer_slots(tf.range(900, dtype=tf.int64), buffer, Key.of(0)).numpy()
    expected = stream(0, size, size)[simulated(slots, size, buffer)]
    for start, count in ((0, 900), (0, 1), (3, 64), (836, 64)):
        np.testing.assert_array_equal(
            buffered(start, count, size, buffer), expected[start:][:count]
        )


@pytest.mark.parametrize("size", [40, 250, 4000, 50_000])
def test_the_buffer_has_the_distribution_of_a_simulated_one(size):
    count, buffer = 64 * 3000, 8192
    own = buffered(2**33, count, size, buffer)
    real = simulated(np.random.default_rng(0).integers(0, buffer, 2 * count), size, buffer)[count:]

    def statistics(indices):
        repeats = np.mean(np.diff(np.sort(indices.reshape(-1, 64)), axis=1) == 0)
        return (
            repeats,
            np.bincount(indices[: 5 * size], minlength=size).std(),
            gaps_between_showings(indices),
        )

    (repeats, spread, gaps), (real_repeats, real_spread, real_gaps) = map(statistics, (own, real))
    assert repeats == pytest.approx(real_repeats, abs=0.004)
    assert spread == pytest.approx(real_spread, rel=0.03 + 3 / np.sqrt(size))
    assert scipy.stats.ks_2samp(gaps, real_gaps).statistic < 0.01


def test_the_buffer_compiles_to_the_same_draws_and_follows_the_seed():
    compiled = tf.function(
        lambda start: buffered_indices(start, 448, 250, 512, Key.of(0)), jit_compile=True
    )
    for start in (0, 2**31 - 100):
        np.testing.assert_array_equal(compiled(np.int64(start)), buffered(start, 448, 250, 512))
    assert np.mean(buffered(0, 448, 250, 512) == buffered(0, 448, 250, 512, seed=1)) < 0.05
