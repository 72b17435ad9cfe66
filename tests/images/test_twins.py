"""Twins are found, distinct images are not joined, and screening leaves the right ones out."""

import io

import numpy as np
import pytest
from PIL import Image
from scenes import noisy, scenes

import remixmatch_tf as rm
from remixmatch_tf.datasets.screening import Outlines, Screening, screen
from remixmatch_tf.images.twins import find_twins, thumbnails
from remixmatch_tf.judging.folds import Folds
from remixmatch_tf.support.shares import Share


def twins_of(images, labels):
    return find_twins(thumbnails(np.asarray(images)), np.asarray(labels))


def resaved(image):
    encoded = io.BytesIO()
    Image.fromarray(image).save(encoded, "jpeg", quality=60)
    return np.asarray(Image.open(encoded))


CHANGES = {
    "copied": lambda image: image,
    "resaved": resaved,
    "resized": lambda image: np.asarray(Image.fromarray(image).resize((13, 13)).resize((24, 24))),
    "mirrored": lambda image: resaved(image[:, ::-1]),
    "dimmed": lambda image: (0.8 * image).astype("uint8"),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("count", [4, 300])
def test_a_changed_file_is_the_twin_of_its_original_alone(change, count):
    originals, rows = scenes(count), np.arange(count)
    found = twins_of([*originals, *map(CHANGES[change], originals)], np.tile(rows % 2, 2))
    assert np.mean(found == np.tile(rows, 2)) > 0.99


@pytest.mark.parametrize(("clips", "frames"), [(6, 40), (30, 6)])
def test_the_frames_of_a_panning_video_are_one_set(clips, frames):
    boxes = [(0.1 * n, 0, 24 + 0.1 * n, 24) for n in range(frames)]
    wide = map(Image.fromarray, scenes(clips, side=32))
    video = noisy([np.asarray(scene.resize((24, 24), box=box)) for scene in wide for box in boxes])
    clip = np.arange(len(video)) // frames
    np.testing.assert_array_equal(twins_of(video, clip % 2), clip * frames)


@pytest.mark.parametrize("cameras", [1, 3, 8])
@pytest.mark.parametrize("side", [32, 160])
def test_a_fixed_cameras_frames_are_no_twins(cameras, side):
    labels, spot = np.arange(160) % 2, side // 12
    frames = scenes(cameras, side)[np.arange(160) // 2 % cameras]
    corners = np.random.default_rng(0).integers(0, side - spot, (80, 2))
    for frame, (top, left) in zip(frames[1::2], corners, strict=True):
        frame[top : top + spot, left : left + spot] = 0
    assert len(set(twins_of(noisy(frames, 2), labels))) > 0.9 * len(frames)


def test_flat_images_whose_class_is_their_colour_are_no_twins():
    labels = np.arange(120) % 6
    flat = np.zeros((120, 32, 32, 3)) + 40 * labels[:, None, None, None] + [10, 20, 30]
    assert len(set(twins_of(noisy(flat), labels))) == 120


def test_under_one_in_a_hundred_digits_is_joined():
    digits = rm.load_data("mnist5k-1").labeled
    found = twins_of(digits.images, digits.labels)
    assert np.mean(np.bincount(found)[found] > 1) < 0.01


@pytest.mark.parametrize("shape", [(0, 5, 5, 3), (1, 1, 1, 1), (3, 2, 9, 1), (5, 7, 1, 3)])
def test_any_number_and_shape_of_blank_images_are_copies(shape):
    assert not twins_of(np.zeros(shape, np.uint8), np.zeros(shape[0], int)).any()


def outlines(images, names, groups=()):
    return Outlines.of(thumbnails(images), names, groups)


def test_a_group_reaches_through_a_twin():
    images = scenes(9)
    labeled = outlines(images[:4], "abab", ["ann", "", "", ""])
    test = outlines(
        images[[4, 1, 5, 6, 6, 7, 8]], "abbaaba", ["ann", "bo", "bo", "", "", "cy", "cy"]
    )
    verdicts = screen(labeled, test)[1]
    assert verdicts.scored.tolist() == [3, 5, 6]
    assert len(set(verdicts.groups[verdicts.scored])) == 2
    assert "3 with" in verdicts.remark("image")


@pytest.mark.parametrize(("leaked", "new", "scored"), [(2, 4, 4), (30, 4, 0), (30, 20, 20)])
def test_the_few_survivors_of_a_wide_leak_give_no_figure(leaked, new, scored):
    images = scenes(30 + new)
    test = outlines(images[30 - leaked :], "a" * (leaked + new))
    assert len(screen(outlines(images[:30], "a" * 30), test)[1].scored) == scored


def test_screening_leaves_the_training_images_alone():
    images, labels = scenes(20), np.arange(20) % 2
    held_out = {"valid": (images[6:12], labels[6:12]), "test": (images[7:], labels[7:])}
    data = rm.Data.from_arrays(images[:8], labels[:8], **held_out)
    kept = Screening.of(data).data
    assert (len(kept.labeled), len(kept.valid), len(kept.test)) == (8, 4, 12)


def test_a_group_stays_in_one_fold_and_the_folds_get_every_class():
    groups = np.random.default_rng(0).integers(0, 24, 200)
    folds = Folds(3, groups % 2, groups).numbers
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    assert all(len(set(groups[(folds == n) & (groups % 2 == 0)])) == 4 for n in range(3))


def test_a_group_counts_once_towards_an_interval():
    own, other, groups = np.arange(10) < 7, np.arange(10) % 2 == 0, np.arange(10).repeat(6)
    assert Share.of(own[groups], groups) == pytest.approx(Share.of(own))
    assert Share.gain(own[groups], other[groups], groups) == pytest.approx(Share.gain(own, other))
