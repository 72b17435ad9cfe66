"""Surveys of pools whose true make-up is known."""

import numpy as np
import pytest

from remixmatch_tf.datasets.arrays import Data, Part
from remixmatch_tf.datasets.survey.class_shares import Predictions
from remixmatch_tf.datasets.survey.ridge import places_in_class
from remixmatch_tf.datasets.survey.survey import survey_pool


def clusters(labels, pool, seed=0, spread=0.7):
    """Features around one centre a class. Classes that only `pool` counts are strangers."""
    generator = np.random.default_rng(seed)
    centres = spread * generator.normal(size=(len(pool), 24))

    def part(counts):
        classes = np.repeat(np.arange(len(counts)), counts)
        points = centres[classes] + generator.normal(size=(len(classes), 24))
        return Part(points[:, None, None].astype("float32"), classes.astype("int32"))

    return Data(part(labels), part(pool), part([0]), part([0]), tuple(map(str, range(len(labels)))))


def stripes(labels, pool, shape):
    """Noisy images whose class is the direction of their stripes."""
    generator = np.random.default_rng(0)
    rows, columns = np.indices(shape[:2]) // (shape[0] // 8) % 2

    def part(counts):
        classes = np.repeat([0, 1], counts)
        patterns = 100 * np.stack([rows, columns])[classes, :, :, None]
        images = patterns + generator.integers(0, 150, (len(classes), *shape))
        return Part(images.astype("uint8"), classes.astype("int32"))

    return Data(part(labels), part(pool), part([0, 0]), part([0, 0]), ("across", "down"))


def drawn_shares(data, survey):
    classes = data.unlabeled.labels
    return np.bincount(classes[survey.rows], minlength=classes.max() + 1) / len(survey.rows)


@pytest.mark.parametrize(("labels", "pool"), [([10] * 4, [100] * 4), ([40, 8, 4], [400, 80, 40])])
def test_a_pool_like_the_labels_is_nearly_always_left_alone(labels, pool):
    surveys = [survey_pool(clusters(labels, pool, seed)) for seed in range(12)]
    alike = [each for each in surveys if each.rows is None]
    assert len(alike) >= 11
    assert not alike[0].obstacle
    np.testing.assert_allclose(alike[0].shares, np.divide(labels, sum(labels)))


@pytest.mark.parametrize("seed", range(3))
def test_a_skewed_pool_is_flattened_and_its_shares_are_found(seed):
    data = clusters([10] * 4, [500, 130, 40, 10], seed)
    survey = survey_pool(data)
    drawn = drawn_shares(data, survey)
    assert drawn[0] < 500 / 680 - 0.1
    assert drawn[3] > 10 / 680
    assert np.abs(survey.shares - drawn).sum() / 2 < 0.15


@pytest.mark.parametrize("seed", range(3))
def test_strangers_are_drawn_less_than_half_as_often(seed):
    data = clusters([30] * 3, [80] * 5, seed)
    assert drawn_shares(data, survey_pool(data))[3:].sum() < 0.4 / 2


@pytest.mark.parametrize("shape", [(8, 8, 1), (48, 64, 3)])
def test_images_of_any_size_are_surveyed_alike_each_time(shape):
    data = stripes([8, 8], [110, 10], shape)
    survey, again = survey_pool(data), survey_pool(data)
    assert survey.shares[0] == pytest.approx(drawn_shares(data, survey)[0], abs=0.1)
    np.testing.assert_array_equal(survey.rows, again.rows)
    np.testing.assert_array_equal(survey.shares, again.shares)


def test_blank_images_show_no_difference():
    data = stripes([4, 4], [40, 40], (8, 8, 1))
    data.labeled.images[:], data.unlabeled.images[:] = 7, 7
    survey = survey_pool(data)
    assert survey.rows is None
    assert survey.shares.tolist() == [0.5, 0.5]


@pytest.mark.parametrize(
    ("labels", "pool", "cause"),
    [([9, 2], [99, 9], "under 3 labels"), ([5, 5], [30, 3], "under 50 images")],
)
def test_too_little_data_leaves_the_labels_proportions_and_says_why(labels, pool, cause):
    survey = survey_pool(clusters(labels, pool))
    assert cause in survey.obstacle
    assert survey.rows is None
    np.testing.assert_allclose(survey.shares, np.divide(labels, sum(labels)))


@pytest.mark.parametrize(
    ("labels", "spread", "is_easy"), [(10, 1, True), (10, 0.4, False), (200, 0.4, False)]
)
def test_classes_are_easy_if_a_few_labels_tell_them_apart(labels, spread, is_easy):
    survey = survey_pool(clusters([labels] * 4, [500, 130, 40, 10], spread=spread))
    assert survey.rows is not None
    assert survey.is_easy == is_easy


def test_skill_weighs_the_classes_alike_and_discounts_chance():
    labels, guesses = np.array([0, 0, 0, 0, 1, 1]), np.eye(2)[[0, 0, 0, 0, 0, 1]]
    assert Predictions(labels, guesses, guesses).skill() == 0.5


def test_places_in_class():
    assert places_in_class(np.array([2, 0, 2, 1, 0, 2])).tolist() == [0, 0, 1, 0, 1, 2]


def test_a_survey_stays_as_the_runs_that_resume_with_it_had_it():
    survey = survey_pool(stripes([8, 8], [110, 10], (8, 8, 1)))
    assert survey.shares[0] == pytest.approx(0.8713, abs=2e-3)


def test_a_pool_from_another_source_is_not_narrowed_to_a_few_images():
    data = clusters([10] * 4, [100] * 4)
    data.unlabeled.images[:] += 3
    survey = survey_pool(data)
    assert "another source" in survey.obstacle
    assert survey.rows is None
