from pathlib import Path

import numpy as np

from remixmatch_tf.datasets import checks
from remixmatch_tf.datasets.arrays import Data, Part


def check(names=("cat", "dog"), **given):
    """Each part is a list of (grey level, label)."""
    parts, paths = {}, {}
    for name in ("labeled", "unlabeled", "valid", "test"):
        greys, labels = np.array(given.get(name, []), np.int32).reshape(-1, 2).T
        parts[name] = Part(greys.astype(np.uint8).reshape(-1, 1, 1, 1), labels)
        paths[name] = [Path(f"{name}{row}") for row in range(len(labels))]
    return checks.check(Data(**parts, class_names=names, paths=paths))


def test_repeats_within_the_training_images_are_no_fault():
    assert check(labeled=[(1, 0), (1, 0), (2, 1)], unlabeled=[(1, -1)], test=[(3, 0)]) == []


def test_shared_images_are_named_with_their_twins():
    valid, test, both = check(
        labeled=[(1, 0), (2, 1)],
        unlabeled=[(2, -1), (3, -1), (5, -1)],
        valid=[(2, 1), (4, 0), (5, 0)],
        test=[(3, 0)] * 7 + [(4, 0)],
    )
    assert valid.startswith("--valid shares 1 image with the pool")
    assert valid.endswith("valid2 = unlabeled2")
    assert test.startswith("--test shares 7 images with the pool")
    assert test.endswith("test4 = unlabeled1\n  and 2 more")
    assert both.endswith("test7 = valid1")


def test_conflicting_labels_are_named():
    (warning,) = check(labeled=[(1, 0), (2, 1), (1, 1)])
    assert warning.startswith("Labels conflict for 1 image.")
    assert warning.endswith("labeled0 (cat) = labeled2 (dog)")


def test_classes_without_a_labelled_image_are_named():
    (warning,) = check(("cat", "dog", "eel"), labeled=[(1, 0), (2, 1)], test=[(3, 2)])
    assert "1 of its 3 classes" in warning
    assert warning.endswith("\n  eel")
