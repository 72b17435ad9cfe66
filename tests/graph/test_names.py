"""A guide and its names, on made-up features in which every class has two separate looks."""

import numpy as np
import pytest

import remixmatch_tf as rm

CLASSES, WIDTH = 4, 32
NAMES = np.eye(WIDTH)[:CLASSES]


def scene(count, seed):
    """Features, the guide's vectors, and looks. Look n is of class n % CLASSES."""
    generator = np.random.default_rng(seed)
    looks = np.arange(count) % (2 * CLASSES)
    features = np.eye(WIDTH)[looks] + generator.normal(0, 0.25, (count, WIDTH))
    # As in a real image-text model, a name's cosine rises by only about a tenth for its class.
    vectors = 0.1 * NAMES[looks % CLASSES] + 0.5 * np.eye(WIDTH)[20 + looks] + np.eye(WIDTH)[-1]
    return features, vectors + generator.normal(0, 0.03, vectors.shape), looks


def fitted(names, seed, labeled_looks=CLASSES, absent=None):
    features, vectors, looks = scene(480, seed)
    is_labeled = (np.arange(480) < 24) & (looks < labeled_looks)
    labels, kept = np.where(is_labeled, looks % CLASSES, -1), is_labeled | (looks % 4 != absent)
    guide = rm.Guide(features[kept][:200], vectors[kept][:200], dict(enumerate(names)))
    return rm.GraphClassifier().fit(features[kept], labels[kept], guide=guide)


def accuracy(names, **options):
    features, _, looks = scene(800, 99)
    return np.mean([fitted(names, x, **options).score(features, looks % CLASSES) for x in range(3)])


def test_names_reach_the_looks_that_have_no_label():
    assert accuracy(NAMES) > accuracy([]) + 0.1
    assert fitted(NAMES, 0).name_weight_ > 0.4


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(np.eye(WIDTH)[10:14], id="codes, or a language that it cannot read"),
        pytest.param(np.tile(NAMES[0], (4, 1)), id="numbers, which all look alike to it"),
        pytest.param(np.roll(NAMES, 1, 0), id="all wrong"),
        pytest.param(NAMES[[1, 0, 2, 3]], id="two swapped"),
        pytest.param(np.eye(WIDTH)[[10, 1, 2, 3]], id="one wrong"),
        pytest.param(NAMES[:3], id="one missing"),
    ],
)
def test_bad_names_cost_under_a_point(names):
    assert accuracy(names, labeled_looks=8) > accuracy([], labeled_looks=8) - 0.01


def test_names_that_a_few_labels_fit_by_luck_get_little_weight():
    features, vectors, looks = scene(80, 0)
    guide = rm.Guide(features, vectors, dict(enumerate(NAMES)))
    labels = np.where(np.arange(80) < 2, looks, -1)
    assert 0 < rm.GraphClassifier().fit(features, labels, guide=guide).name_weight_ < 0.15


def test_names_of_other_labels_are_refused():
    features, vectors, looks = scene(80, 0)
    with pytest.raises(ValueError, match="names"):
        rm.GraphClassifier().fit(
            features, looks, guide=rm.Guide(features, vectors, {"0": NAMES[0]})
        )


def test_wrong_names_get_no_weight():
    assert fitted(np.roll(NAMES, 1, 0), 0).name_weight_ == 0


def test_a_named_class_that_the_pool_lacks_costs_under_a_point():
    options = {"labeled_looks": 8, "absent": 0}
    assert accuracy(NAMES, **options) > accuracy([], **options) - 0.01
