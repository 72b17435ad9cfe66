"""The graph's guesses, on made-up features whose classes are known."""

import numpy as np
import pytest
from remixmatch_tf.photos.graph import guess_file

from remixmatch_tf.graph import neighbors
from remixmatch_tf.graph.guesses import guess_pool
from remixmatch_tf.graph.pool_check import PoolEvidence
from remixmatch_tf.graph.walks import neighbor_graph, spread
from remixmatch_tf.support.errors import UserError

WIDTH = 32


def blobs(sizes, seed=0, noise=0.12):
    """Class c lies around axis c."""
    classes = np.repeat(np.arange(len(sizes)), sizes)
    points = np.eye(WIDTH)[classes] + np.random.default_rng(seed).normal(
        0, noise, (len(classes), WIDTH)
    )
    return points.astype("float32"), classes


def guessed(pool, labels_per_class=2, classes=3, **more):
    return guess_pool(*blobs([labels_per_class] * classes, 99), pool, classes, [WIDTH], **more)


@pytest.mark.parametrize("seed", range(3))
def test_the_shares_of_a_skewed_pool_are_found(seed):
    pool, truth = blobs([400, 80, 20], seed)
    guesses = guessed(pool)
    assert np.mean(guesses.guesses == truth) > 0.97
    np.testing.assert_allclose(guesses.class_shares, [0.8, 0.16, 0.04], atol=0.02)
    taught = np.bincount(guesses.taught_labels) / len(guesses.taught_labels)
    np.testing.assert_allclose(taught, 1 / 3, atol=0.08)  # the head doesn't inherit the skew


@pytest.mark.parametrize("seed", range(3))
def test_images_of_no_labelled_class_are_set_aside(seed):
    pool, truth = blobs([100, 100, 100, 300], seed)
    guesses = guessed(pool)
    assert guesses.foreign[truth == 3].mean() > 0.95
    assert guesses.foreign[truth < 3].mean() < 0.05
    assert np.mean(truth[guesses.taught_rows] == 3) < 0.02
    np.testing.assert_allclose(guesses.class_shares, 1 / 3, atol=0.03)


def test_the_reading_that_separates_the_classes_gets_the_weight():
    def readings(sizes, seed):
        points, classes = blobs(sizes, seed)
        noise = np.random.default_rng(seed + 1).normal(size=(3, *points.shape))
        return np.hstack([noise[0], points, noise[1]]), classes

    pool, truth = readings([100] * 3, 0)
    guesses = guess_pool(*readings([2] * 3, 5), pool, 3, [WIDTH] * 3)
    assert guesses.reading_weights[1] > 5 * guesses.reading_weights[2]
    assert np.mean(guesses.guesses == truth) > 0.9


def test_many_labels_overrule_clusters_that_cut_across_the_classes():
    def crossed(count, seed):
        points, _ = blobs([count // 2] * 2, seed, noise=0.1)
        classes = np.arange(count) % 2
        points[:, -1] = 0.15 * (2 * classes - 1)
        return points, classes

    pool, truth = crossed(600, 0)
    assert np.mean(guess_pool(*crossed(200, 1), pool, 2, [WIDTH]).guesses == truth) > 0.95


def test_copies_change_no_guess():
    pool, _ = blobs([60] * 3)
    labeled = blobs([2] * 3, 99)[0]
    plain, repeated = (
        guessed(pool),
        guessed(np.concatenate([pool, pool[:1].repeat(50, 0), labeled])),
    )
    np.testing.assert_array_equal(repeated.taught_rows, plain.taught_rows)
    np.testing.assert_array_equal(repeated.guesses[-6:], [0, 0, 1, 1, 2, 2])


@pytest.mark.parametrize("size", [0, 1, 2, 5])
@pytest.mark.parametrize("labels", [[0, 2], [0, 0, 0, 2], [1]])
@pytest.mark.parametrize("scale", [1, 0])
def test_tiny_or_constant_inputs_give_finite_guesses_of_labelled_classes(size, labels, scale):
    points = scale * np.random.default_rng(size).normal(size=(size + len(labels), 8))
    guesses = guess_pool(points[size:], np.array(labels), points[:size], 3, [4, 4])
    assert set(guesses.guesses) | set(guesses.taught_labels) <= set(labels)
    assert len(guesses.guesses) == len(guesses.foreign) == size
    assert np.isfinite([guesses.mean, guesses.std, 1 / guesses.std]).all()


def test_validation_images_add_to_the_evidence_and_change_no_guess():
    pool, _ = blobs([60] * 3)
    plain, checked = guessed(pool), guessed(pool, valid=blobs([10] * 3, 7))
    assert (plain.evidence.tested, checked.evidence.tested) == (6, 36)
    np.testing.assert_array_equal(plain.taught_rows, checked.taught_rows)


@pytest.mark.parametrize(
    ("won", "lost", "hurts"), [(0, 0, 0), (0, 4, 0), (0, 5, 1), (9, 20, 1), (20, 9, 0)]
)
def test_the_pool_is_condemned_only_by_a_significant_loss(won, lost, hurts):
    assert PoolEvidence(100, won, lost).hurts == hurts


def test_spreading_solves_its_equation():
    graph = neighbor_graph(blobs([20, 20], noise=0.4)[0], 2)
    sources, degrees = np.eye(40, 2, dtype="float32"), graph.sum(1)
    expected = np.linalg.solve(np.diag(degrees) - 0.95 * graph.toarray(), sources)
    np.testing.assert_allclose(spread(graph, sources, 20), expected, atol=2e-3 * expected.max())


def test_approximate_neighbours_are_repeatable_and_nearly_the_exact_ones(monkeypatch):
    points = neighbors.unit(blobs([200] * 30)[0])
    exact = neighbors.search(points, points, 10)[0]
    monkeypatch.setattr(neighbors, "_MOST_EXACT", 100)
    first, second = (neighbors.search(points, points, 10)[0] for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert np.mean((first[:, :, None] == exact[:, None]).any(2)) > 0.95


def test_stored_guesses_come_back_whole_or_are_refused(tmp_path, monkeypatch):
    guesses, path = guessed(blobs([20] * 3)[0]), tmp_path / "guesses.npz"
    guess_file.save(guesses, path)
    np.testing.assert_equal(vars(guess_file.load(path)), vars(guesses))
    monkeypatch.setattr(guess_file, "FORMAT", 0)
    with pytest.raises(UserError, match="later version"):
        guess_file.load(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(UserError, match="damaged"):
        guess_file.load(path)
