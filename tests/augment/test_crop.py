import numpy as np
import pytest
import tensorflow as tf

from remixmatch_tf.augment.crop import central_crop, draw_boxes, random_crop
from remixmatch_tf.augment.plan import Plan, Treatment
from remixmatch_tf.augment.views import make_views
from remixmatch_tf.support.rng import Key


def noise(*shape):
    return tf.constant(np.random.default_rng(0).integers(0, 256, shape, np.uint8))


@pytest.mark.parametrize("shape", [(32, 32, 3), (20, 45, 1), (2, 1, 3)])
def test_a_crop_is_its_box_resized(shape):
    images, key = noise(20, *shape), Key.of(1)
    boxes = np.transpose(draw_boxes(20, *shape[:2], key))
    for crop, image, (top, left, rows, columns) in zip(
        random_crop(images, 14, key), images, boxes, strict=True
    ):
        assert min(top, left, shape[0] - top - rows, shape[1] - left - columns) >= 0
        expected = tf.image.resize(image[top : top + rows, left : left + columns], (14, 14))
        np.testing.assert_allclose(crop, expected, atol=2.5)


def test_boxes_follow_tensorflow_s_sampler():
    def theirs(seed):
        start, size, _ = tf.image.stateless_sample_distorted_bounding_box(
            [256, 256, 3], [[[0.0, 0, 1, 1]]], [seed, 0], 0.1, (3 / 4, 4 / 3), (0.08, 1), 10
        )
        return tf.concat([start[:2], size[:2]], 0)

    expected = tf.map_fn(tf.function(theirs, autograph=False), tf.range(2000)).numpy().T
    levels = [0.01, 0.25, 0.5, 0.75, 0.99]
    ours = np.quantile(draw_boxes(2000, 256, 256, Key.of(0)), levels, axis=1)
    np.testing.assert_allclose(ours, np.quantile(expected, levels, axis=1), atol=10)


def test_an_image_s_views_share_its_crop():
    images, plan = noise(4, 12, 12, 3), Plan(Treatment(), (Treatment(),) * 2, crop=8)
    made = make_views(plan, images, images, None, Key.of(0), static=False)
    np.testing.assert_array_equal(*made["views"])
    assert made["images"].shape == made["views"][0].shape == (4, 8, 8, 3)
    assert not np.array_equal(made["images"], made["views"][0])


def test_the_central_crop():
    images = noise(1, 256, 259, 1)
    np.testing.assert_array_equal(central_crop(images, 224), images[:, 16:240, 18:242])
