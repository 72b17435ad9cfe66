import numpy as np
import pytest
import tensorflow as tf

from remixmatch_tf.augment.jitter import Jitter, draw_boxes
from remixmatch_tf.augment.ops import RECOLOURINGS
from remixmatch_tf.augment.plan import Augmentation, Treatment
from remixmatch_tf.support.rng import Key

KEY = Key.of(3)


@pytest.mark.parametrize(("height", "width"), [(200, 200), (100, 300)])
def test_boxes_fit_and_cover_a_fifth_to_all_of_the_image(height, width):
    top, left, rows, columns = (x.numpy() for x in draw_boxes(4000, height, width, KEY))
    assert min(top.min(), left.min()) == 0
    assert ((top + rows).max(), (left + columns).max()) == (height, width)
    areas, stretches = rows * columns / (height * width), columns / rows * height / width
    np.testing.assert_allclose(np.quantile(areas, [0, 0.5, 1]), [0.2, 0.6, 1], atol=0.02)
    np.testing.assert_allclose(np.quantile(stretches, [0, 0.5, 1]), [3 / 4, 1, 4 / 3], atol=0.03)


def test_colours_change_as_often_and_as_far_as_in_comatch():
    colour = np.array([150, 90, 60], "uint8")
    images = tf.constant(np.tile(colour, (4000, 2, 2, 1)))
    levels = (Jitter().augment(images, KEY, False)[:, 0, 0].numpy() + 1) / 2
    is_grey, is_kept = np.ptp(levels, 1) < 1e-6, np.abs(levels - colour / 255).max(1) < 1e-6
    np.testing.assert_allclose([is_grey.mean(), is_kept.mean()], [0.2, 0.2 * 0.8], atol=0.02)
    hues = (
        tf.image.rgb_to_hsv(levels[~is_grey])[:, 0] - tf.image.rgb_to_hsv(colour / 255)[0].numpy()
    )
    turns = (hues.numpy() + 0.5) % 1 - 0.5
    np.testing.assert_allclose([turns.min(), turns.max()], [-0.1, 0.1], atol=0.005)

    greys = Jitter().augment(tf.fill([4000, 2, 2, 1], np.uint8(100)), KEY, False).numpy()
    np.testing.assert_allclose((np.quantile(greys, [0, 1]) + 1) * 127.5, [60, 140], atol=0.5)


def test_without_colour_ops_it_only_crops():
    augmentation = Augmentation(color_ops=False, flip=True, shift=4)
    (view,) = augmentation.plan(1, strengths=("jitter",)).views
    assert view == Treatment(flip=True, policy=Jitter(RECOLOURINGS))
    images = tf.constant(np.tile(np.array([255, 0, 51], "uint8"), (50, 4, 6, 1)))
    made = view.policy.augment(images, KEY, False)
    np.testing.assert_allclose(made, np.broadcast_to([1, -1, -0.6], images.shape), atol=1e-6)
