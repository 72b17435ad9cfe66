import itertools

import numpy as np
import pytest
import scipy.stats
import tensorflow as tf

from remixmatch_tf.augment.weak import flip_and_shift
from remixmatch_tf.support.rng import Key


@pytest.mark.parametrize(
    ("shape", "flip", "shift"),
    [
        ((12, 9, 3), True, 4),
        ((8, 8, 1), False, 2),
        ((5, 6, 3), True, 0),
        ((3, 4, 1), False, 5),
        ((1, 1, 3), False, 0),
    ],
)
def test_views_are_uniform_crops_of_the_reflected_image(shape, flip, shift):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    padded = np.pad(image, [(shift, shift), (shift, shift), (0, 0)], "reflect")
    offsets = range(2 * shift + 1)
    crops = [
        padded[:, ::direction][y : y + shape[0], x : x + shape[1]].tobytes()
        for direction, y, x in itertools.product([1, -1][: 1 + flip], offsets, offsets)
    ]
    views = flip_and_shift(tf.constant(np.stack([image] * 4000)), Key.of(1), flip, shift)
    seen = [view.tobytes() for view in views.numpy()]
    assert set(seen) == set(crops)
    if len(crops) > 1:
        distinct = sorted(set(crops))
        expected = [crops.count(crop) * len(seen) / len(crops) for crop in distinct]
        assert scipy.stats.chisquare([seen.count(crop) for crop in distinct], expected)[1] > 1e-3


def test_compiled_equals_pipeline_and_keys_differ(make_images, both_modes):
    def weak(images, seed, _):
        return [flip_and_shift(images, Key.of(seed).fold(view), True, 4) for view in range(2)]

    compiled, piped = both_modes(weak, make_images(20, (10, 14, 3)), 3)
    np.testing.assert_array_equal(compiled, piped)
    assert (compiled[0] != compiled[1]).numpy().any()
