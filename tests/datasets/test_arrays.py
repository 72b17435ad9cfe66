import tracemalloc

import numpy as np
import pytest

from remixmatch_tf.datasets.arrays import NO_LABEL, Data
from remixmatch_tf.support.errors import UserError

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 4, 5, 3), np.uint8)
LABELS = np.array([0, 1, 2, 0, 1, 2])


def build(**changes):
    return Data.from_arrays(**{"images": IMAGES, "labels": LABELS, **changes})


def test_uint8_arrays_are_wrapped_without_a_copy():
    data = build(unlabeled=IMAGES[:4], test=(IMAGES[:2], [2, 0]), class_names=["a", "b", "c", "d"])
    assert np.shares_memory(data.labeled.images, IMAGES)
    assert np.shares_memory(data.unlabeled.images, IMAGES)
    assert data.unlabeled.labels.tolist() == [NO_LABEL] * 4
    assert data.test.labels.tolist() == [2, 0]
    assert data.valid.images.shape == (0, 4, 5, 3)
    assert data.class_names == ("a", "b", "c", "d")


def test_greyscale_lists_and_label_columns_are_accepted():
    grey = IMAGES[..., 0]
    data = Data.from_arrays(grey.tolist(), LABELS[:, None], list(grey))
    assert data.image_shape == (4, 5, 1)
    assert (data.labeled.images.dtype, data.labeled.labels.dtype) == (np.uint8, np.int32)
    assert data.class_names == ("0", "1", "2")
    assert data.fingerprint() == Data.from_arrays(grey[..., None], LABELS, grey).fingerprint()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"images": IMAGES / 255}, "`images` holds float64.*uint8"),
        ({"images": ["a.png"] * 6}, "holds paths.*from_files.*labeled="),
        ({"images": IMAGES.astype(int) - 128}, "Scale them"),
        ({"images": IMAGES.transpose(0, 3, 1, 2)}, "channels come last"),
        ({"images": IMAGES.reshape(6, -1)}, r"shape \(6, 60\)"),
        ({"images": [*IMAGES[:5], IMAGES[5, :2]]}, "Resize"),
        ({"images": [], "labels": []}, "`images` is empty"),
        ({"labels": LABELS[:5]}, "for 6 images"),
        ({"labels": np.eye(3)[LABELS]}, "argmax"),
        ({"labels": LABELS + 0.5}, "float64 labels"),
        ({"labels": LABELS - 1}, "as `unlabeled`"),
        ({"labels": LABELS + 2**32}, "from 0"),
        ({"labels": LABELS + 1}, "no image of class 0"),
        ({"labels": LABELS * 0}, "fewer than two classes"),
        ({"unlabeled": IMAGES[:, :3]}, r"`unlabeled` are \(3, 5, 3\)"),
        ({"valid": IMAGES}, r"valid=\(images, labels\)"),
        ({"test": (IMAGES, LABELS + 1)}, "`test` has the label 3"),
        ({"class_names": ["a", "b"]}, "`labels` has the label 2"),
        ({"class_names": ["a", "b", "a"]}, "repeats"),
    ],
)
def test_bad_arrays_are_refused(changes, message):
    with pytest.raises(UserError, match=message):
        build(**changes)


def test_the_fingerprint_follows_content_and_not_memory_layout():
    touched = IMAGES.copy()
    touched[-1, -1, -1, -1] ^= 1
    pair = (IMAGES, LABELS)
    variants = [
        build(),
        build(images=touched),
        build(images=IMAGES.reshape(6, 5, 4, 3)),
        build(labels=LABELS[::-1]),
        build(class_names=["a", "b", "c"]),
        build(unlabeled=IMAGES),
        build(unlabeled=touched),
        build(valid=pair),
        build(test=pair),
    ]
    assert len({data.fingerprint() for data in variants}) == len(variants)
    assert build(images=np.asfortranarray(IMAGES)).fingerprint() == build().fingerprint()


def test_moments_cover_the_training_images_only():
    pool = IMAGES // np.uint8([1, 2, 4])
    mean, deviation = build(unlabeled=pool, test=(IMAGES * 0, LABELS)).channel_moments()
    pixels = np.concatenate([IMAGES, pool]).reshape(-1, 3) / 127.5 - 1
    np.testing.assert_allclose(mean, pixels.mean(axis=0), atol=1e-6)
    np.testing.assert_allclose(deviation, pixels.std(axis=0), atol=1e-6)


def test_a_constant_channel_can_be_divided_by():
    mean, deviation = build(images=IMAGES * np.uint8([1, 0, 1])).channel_moments()
    assert (mean[1], deviation[1]) == (-1, 1)


def test_moments_and_fingerprint_take_bounded_memory():
    data = build(unlabeled=np.broadcast_to(IMAGES[0], (1_000_000, 4, 5, 3)))
    tracemalloc.start()
    try:
        data.fingerprint()
        mean, _ = data.channel_moments()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < data.unlabeled.images.size / 2
    np.testing.assert_allclose(mean, IMAGES[0].mean(axis=(0, 1)) / 127.5 - 1, atol=1e-4)
