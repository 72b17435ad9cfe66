import numpy as np

from remixmatch_tf.labeling.picks import typical, uncertain

CLASSES = np.repeat(np.arange(4), [40, 30, 20, 10])
POINTS = 9 * np.eye(4, 8)[CLASSES] + np.random.default_rng(0).normal(0, 1, (100, 8))
NONE = np.zeros(100, bool)


def test_the_first_picks_cover_the_classes_with_typical_images():
    picks = typical(POINTS, ~NONE, NONE, 4)
    assert sorted(CLASSES[picks]) == [0, 1, 2, 3]
    distance = np.linalg.norm(POINTS - 9 * np.eye(4, 8)[CLASSES], axis=1)
    assert distance[picks].max() < np.median(distance)


def test_later_picks_go_where_no_label_is():
    labeled = np.isin(np.arange(100), [0, 40])
    assert sorted(CLASSES[typical(POINTS, ~labeled, labeled, 2)]) == [2, 3]


def test_with_a_model_picks_are_close_calls_of_different_kinds():
    is_close = np.isin(np.arange(100), [*range(12), *range(40, 48)])
    logits = np.stack([np.where(is_close, 0.1, 9), np.zeros(100)], 1)
    picks = uncertain(POINTS, logits, ~NONE, 2)
    assert is_close[picks].all()
    assert sorted(CLASSES[picks]) == [0, 1]
