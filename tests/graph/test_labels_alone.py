import numpy as np
import pytest

from remixmatch_tf.graph.labels_alone import head_moments

WIDTHS = (16,) * 4


def reading_shares(features, labels):
    mean, std = head_moments(features.astype(np.float32), labels, WIDTHS)
    variances = ((features - mean) / std).var(0).reshape(4, -1).sum(1)
    return variances / variances.sum()


@pytest.mark.parametrize("telling", [0, 2])
def test_the_reading_that_tells_the_classes_apart_gets_the_most_weight(telling):
    random, labels = np.random.default_rng(0), np.arange(24) % 6
    features = random.normal(size=(24, 4, 16))
    features[:, telling] += 2 * random.normal(size=(6, 16))[labels]
    assert reading_shares(features.reshape(24, -1), labels)[telling] >= 0.49


def test_one_label_a_class_is_no_reason_to_leave_the_usual_reading():
    features = np.random.default_rng(0).normal(size=(5, 64))
    assert reading_shares(features, np.arange(5))[0] > 0.8


def test_identical_images_give_finite_moments():
    assert np.isfinite(head_moments(np.ones((4, 64), np.float32), np.arange(4) % 2, WIDTHS)).all()
