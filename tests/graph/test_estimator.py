"""`GraphClassifier`, on made-up features whose classes are known."""

import subprocess
import sys

import numpy as np
import pytest
import sklearn.base
from sklearn.metrics import log_loss

import remixmatch_tf as rm
from remixmatch_tf.graph import neighbors
from remixmatch_tf.graph.foreign import seem_foreign
from remixmatch_tf.graph.pool_check import PoolEvidence
from remixmatch_tf.graph.walks import neighbor_graph, spread

WIDTH = 32


def blobs(sizes, seed=0, noise=0.12):
    """Class c lies around axis c."""
    classes = np.repeat(np.arange(len(sizes)), sizes)
    points = np.eye(WIDTH)[classes] + np.random.default_rng(seed).normal(
        0, noise, (len(classes), WIDTH)
    )
    return points.astype("float32"), classes


def fitted(labeled, labels, pool, widths=None, **more):
    features, labels = np.concatenate([labeled, pool]), [*labels, *[-1] * len(pool)]
    return rm.GraphClassifier(widths).fit(features, labels, **more)


def guessed(pool, **more):
    return fitted(*blobs([2] * 3, 99), pool, **more).guesses_


@pytest.mark.parametrize("names", [["dog", "cat"], [7, 3, 5]])
def test_it_learns_any_labels_from_rows_in_any_order(names):
    (features, truth), (new, new_truth) = (blobs([60] * len(names), x, 0.25) for x in (0, 1))
    labels = np.where(np.arange(len(truth)) % 30 == 0, np.array(names, object)[truth], -1)
    model = sklearn.base.clone(rm.GraphClassifier()).fit(features, labels)
    alone = rm.GraphClassifier().fit(features[labels != -1], labels[labels != -1])
    assert list(model.classes_) == sorted(names)
    assert len(rm.GraphClassifier().fit(features, labels.astype(str)).classes_) == len(names)
    assert (model.uses_pool_, alone.uses_pool_) == (True, False)
    assert np.mean(model.transduction_ == np.array(names)[truth]) > 0.9
    expected = np.array(names)[new_truth]
    assert model.score(new, expected) > max(alone.score(new, expected), 0.93)
    assert log_loss(expected, model.predict_proba(new)) < 0.2


@pytest.mark.parametrize("classes", [2, 3])
def test_the_head_is_the_optimum_of_the_decayed_cross_entropy(classes):
    features, labels = blobs([10] * classes, noise=0.5)
    model = rm.GraphClassifier().fit(features, labels)
    errors = (model.predict_proba(features) - np.eye(classes)[labels]) / len(labels)
    gradient = errors.T @ ((features - model.mean_) / model.scale_)
    np.testing.assert_allclose(gradient, -0.003 * model.coef_, atol=2.5e-4)
    assert np.abs(gradient).max() > 5e-4


@pytest.mark.parametrize("labels", [[-1] * 4, [0, 1]])
def test_it_needs_a_label_and_an_entry_for_each_row(labels):
    with pytest.raises(ValueError, match="-1"):
        rm.GraphClassifier().fit(np.eye(4), labels)


def test_it_needs_no_tensorflow():
    code = (
        "import sys, remixmatch_tf as rm; rm.GraphClassifier; sys.exit('tensorflow' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("seed", range(3))
def test_the_shares_of_a_skewed_pool_are_found(seed):
    pool, truth = blobs([400, 80, 20], seed)
    guesses = guessed(pool)
    assert np.mean(guesses.guesses == truth) > 0.97
    np.testing.assert_allclose(np.bincount(guesses.guesses) / 500, [0.8, 0.16, 0.04], atol=0.02)
    taught = guesses.lessons.sum(0)
    np.testing.assert_allclose(taught, 1 / 3, atol=0.08)  # the head doesn't inherit the skew
    rows, labels = guesses.drawn_lessons()
    assert np.mean(truth[rows] == labels) > 0.95
    np.testing.assert_allclose(np.bincount(labels) / len(labels), taught, atol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_images_of_no_labelled_class_are_set_aside(seed):
    pool, truth = blobs([100, 100, 100, 300], seed)
    guesses = guessed(pool)
    assert guesses.foreign[truth == 3].mean() > 0.95
    assert guesses.foreign[truth < 3].mean() < 0.05
    assert np.mean(truth[guesses.taught_rows] == 3) < 0.02


def test_two_examples_find_their_like_and_never_become_a_label():
    (pool, truth), (labeled, labels) = blobs([100, 100, 100, 15]), blobs([2] * 4, 99)
    model = fitted(labeled, np.where(labels == 3, -2, labels), pool)
    assert list(model.classes_) == [0, 1, 2]
    np.testing.assert_array_equal(model.is_other_, np.append(labels, truth) == 3)
    assert model.is_foreign_[model.is_other_].all()


@pytest.mark.parametrize("seed", range(3))
def test_a_small_tight_group_is_found_without_an_example(seed):
    pool, truth = blobs([100, 100, 100, 14], seed)
    np.testing.assert_array_equal(guessed(pool).foreign, truth == 3)


def test_confidence_is_low_where_the_labels_say_nothing_of_the_clusters():
    generator, gaps = np.random.default_rng(0), []
    for seed in range(4):
        points = blobs([50] * 8, seed)[0][generator.permutation(400)]
        model = fitted(points[:12], np.arange(12) % 4, points[12:])
        gaps.append(model.predict_proba(blobs([20] * 8, 9)[0]).max(1).mean() - 0.25)
    assert np.mean(gaps) < 0.25


def test_the_reading_that_separates_the_classes_gets_the_weight():
    def readings(sizes, seed):
        points, classes = blobs(sizes, seed)
        noise = np.random.default_rng(seed + 1).normal(size=(3, *points.shape))
        return np.hstack([noise[0], points, noise[1]]), classes

    pool, truth = readings([100] * 3, 0)
    guesses = fitted(*readings([2] * 3, 5), pool, [WIDTH] * 3).guesses_
    assert guesses.reading_weights[1] > 5 * guesses.reading_weights[2]
    assert np.mean(guesses.guesses == truth) > 0.9


def test_many_labels_overrule_clusters_that_cut_across_the_classes():
    def crossed(count, seed):
        points, _ = blobs([count // 2] * 2, seed, noise=0.1)
        classes = np.arange(count) % 2
        points[:, -1] = 0.15 * (2 * classes - 1)
        return points, classes

    pool, truth = crossed(600, 0)
    assert np.mean(fitted(*crossed(200, 1), pool).guesses_.guesses == truth) > 0.95


def filmed(scenes, frames):
    noise = np.random.default_rng(0).normal(0, 0.01, (len(scenes) * frames, WIDTH))
    return scenes.repeat(frames, 0) + noise.astype("float32")


@pytest.mark.parametrize("frames", [8, 30, 400])
def test_the_frames_of_a_video_teach_what_one_of_each_scene_does(frames):
    (scenes, truth), labels = blobs([12] * 3, noise=0.15), np.repeat(range(3), 2)
    labeled, pool = scenes[[0, 1, 12, 13, 24, 25]], filmed(scenes, frames)
    model = fitted(labeled, labels, pool)
    assert model.uses_pool_ and model.is_foreign_.mean() < 0.1
    assert 27 <= len(model.guesses_.taught_rows) <= 30
    np.testing.assert_array_equal(model.transduction_[6:], truth.repeat(frames))
    assert seem_foreign(labeled, labels, pool).mean() < 0.1


@pytest.mark.parametrize("frames", [1, 20])
def test_a_video_of_no_class_is_set_aside(frames):
    scenes, truth = blobs([40, 40, 40, 1])
    pool = np.concatenate([filmed(scenes[truth < 3], frames), filmed(scenes[truth == 3], 30)])
    is_foreign = guessed(pool).foreign
    assert is_foreign[-30:].all() and is_foreign[:-30].mean() < 0.05


def test_labels_from_a_few_videos_reach_a_heap_of_photos():
    (labeled, labels), (photos, _) = blobs([2] * 3, 99), blobs([200] * 3)
    assert not fitted(labeled, labels, [*filmed(labeled, 20), *photos]).is_foreign_.any()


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
    model = fitted(points[size:], labels, points[:size], [4, 4])
    assert set(model.transduction_) | set(model.predict(points)) <= set(labels)
    np.testing.assert_allclose(model.predict_proba(points).sum(1), 1)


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
