import numpy as np
import pytest

from remixmatch_tf.labeling import picks as rules
from remixmatch_tf.labeling.picks import typical, typical_and_uncertain, uncertain

CLASSES = np.repeat(np.arange(4), [40, 30, 20, 10])
POINTS = 9 * np.eye(4, 8)[CLASSES] + np.random.default_rng(0).normal(0, 1, (100, 8))
NONE = np.zeros(100, bool)


@pytest.mark.parametrize("most_merged", [100, 99])
def test_the_first_picks_cover_the_classes_with_typical_images(most_merged, monkeypatch):
    monkeypatch.setattr(rules, "_MOST_MERGED", most_merged)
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


def test_a_class_that_the_model_lacks_is_found_however_sure_the_model_is():
    labeled = np.isin(np.arange(100), [0, 40, 70])
    logits = np.stack([np.where(CLASSES == 0, 0.1, 9), np.zeros(100)], 1)
    picks = typical_and_uncertain(POINTS, logits, ~labeled, labeled, 2)
    assert CLASSES[picks].tolist() == [3, 0]


@pytest.mark.parametrize("size", [1, 2, 3, 12])
@pytest.mark.parametrize("points", [POINTS, np.ones((100, 8))])
def test_every_image_of_a_tiny_heap_can_be_picked_once(points, size):
    none, logits = NONE[:size], POINTS[:size, :2]
    picks = typical_and_uncertain(points[:size], logits, ~none, none, size)
    assert sorted(picks) == sorted(typical(points[:size], ~none, none, size)) == [*range(size)]
