import itertools

import numpy as np
import pytest
import tensorflow as tf

from remixmatch_tf.augment import magnitudes, randaugment
from remixmatch_tf.augment.autoaugment import AutoAugment
from remixmatch_tf.augment.ops import Op
from remixmatch_tf.augment.pixels import to_float
from remixmatch_tf.augment.randaugment import RandAugment
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.rng import Key

KEY = Key.of(0)
RGB_ONLY = {Op.AUTOCONTRAST, Op.EQUALIZE, Op.INVERT, Op.POSTERIZE, Op.SOLARIZE}


def apply_each(image, chosen, strengths):
    images = tf.constant(np.stack([image] * len(chosen)))
    chosen, strengths = tf.constant(np.int32(chosen)), tf.constant(np.int32(strengths))
    return magnitudes.apply(images, chosen, strengths, KEY, frozenset(Op), True).numpy()


@pytest.fixture
def no_chance(monkeypatch):
    """Positive signs, and cutouts centred on column 5 of row 20."""
    monkeypatch.setattr(
        Key, "integers", lambda _, shape, below: tf.fill(shape, 0 if below == 2 else 20 * 32 + 5)
    )


@pytest.mark.usefixtures("no_chance")
def test_ops_match_the_golden_pixels(golden_pixels):
    names = [name for name in golden_pixels if name.startswith("ra/")]
    by_name = {op.name.replace("_", ""): op for op in Op}
    chosen = [by_name[name.split("/")[1].upper()] for name in names]
    strengths = [int(name.split("/")[2]) for name in names]
    results = apply_each(golden_pixels["image"], np.c_[chosen], np.c_[strengths])
    assert set(chosen) == randaugment.OPS
    for name, op, result in zip(names, chosen, results, strict=True):
        error = np.abs(result - golden_pixels[name]) * 127.5
        assert error.max() < 1e-3 + (op in {Op.AUTOCONTRAST, Op.COLOR, Op.CONTRAST}), name


@pytest.mark.usefixtures("no_chance")
def test_pairs_of_ops_keep_or_drop_transparency_as_pillow_does(make_images, pillow):
    image = np.maximum(make_images(1, (32, 32, 3))[0], 48)
    at_seven = dict.fromkeys([Op.BRIGHTNESS, Op.COLOR, Op.CONTRAST, Op.SHARPNESS], 1.36) | {
        Op.CUTOUT: 14,
        Op.POSTERIZE: 2,
        Op.ROTATE: 21,
        Op.SHEAR_X: 0.21,
        Op.SHEAR_Y: 0.21,
        Op.SOLARIZE: 77,
        Op.TRANSLATE_X: 7,
        Op.TRANSLATE_Y: 7,
    }
    hiding = [Op.CUTOUT, Op.ROTATE, Op.SHEAR_Y, Op.TRANSLATE_X]
    pairs = list(itertools.product(hiding, randaugment.OPS | {Op.CUTOUT, Op.INVERT}))
    results = apply_each(image, pairs, np.full([len(pairs), 2], 7))
    opaque = np.full((32, 32, 1), 255, np.uint8)
    for pair, result in zip(pairs, results, strict=True):
        rgba = np.dstack([image, opaque])
        for op in pair:
            if op in RGB_ONLY:
                rgba = np.dstack([pillow(rgba[..., :3], op, at_seven.get(op, 1)), opaque])
            else:
                rgba = pillow(rgba, op, at_seven.get(op, 1), 20 * 32 + 5)
        expected = np.where(rgba[..., 3:] > 0, rgba[..., :3] / 127.5 - 1, 0)
        np.testing.assert_allclose(result, expected, atol=1.001 / 127.5, err_msg=str(pair))
        np.testing.assert_array_equal(result == 0, expected == 0)


def test_input_is_truncated_as_float32_truncates_it():
    values = np.arange(256, dtype=np.uint8).reshape(1, 16, 16, 1)
    floats = values * np.float32(2 / 255) - 1
    expected = to_float(((floats / 2 + 0.5) * 255).astype(np.uint8))
    np.testing.assert_array_equal(RandAugment(0).augment(tf.constant(values), KEY, True), expected)


def test_moves_go_both_ways():
    results = apply_each(np.full((1, 4, 1), 255, np.uint8), [[Op.TRANSLATE_X]] * 400, [[1]] * 400)
    rows, counts = np.unique(results.reshape(-1, 4), axis=0, return_counts=True)
    assert rows.tolist() == [[0, 1, 1, 1], [1, 1, 1, 0]]
    assert counts.min() > 170


@pytest.mark.parametrize(("span", "probability"), [((1, 9), 0.5), ((1, 3), 0.5), ((15, 15), 1)])
def test_randaugment_draws_uniformly(span, probability):
    chosen, strengths = map(np.ravel, RandAugment(3, span, probability).draw(20_000, KEY))
    expected = np.array([probability / 14 * (op in randaugment.OPS) for op in Op])
    expected[Op.IDENTITY] += 1 - probability
    np.testing.assert_allclose(np.bincount(chosen) / 60_000, expected, atol=0.006)
    values, counts = np.unique(strengths, return_counts=True)
    assert values.tolist() == list(range(span[0], span[1] + 1))
    np.testing.assert_allclose(counts / 60_000, 1 / len(values), atol=0.006)


@pytest.mark.parametrize(
    ("policy", "side"),
    [
        (RandAugment(0), 0),
        (RandAugment(0, cutout_pixels=16), 16),
        (RandAugment(0, cutout_percent=25), 6),
    ],
)
def test_cutout_zeroes_a_clipped_square(policy, side):
    zeroed = policy.augment(tf.zeros([500, 24, 40, 3], tf.uint8), KEY, True).numpy() == 0
    heights, widths = zeroed.any((2, 3)).sum(1), zeroed.any((1, 3)).sum(1)
    assert (heights.min(), heights.max(), widths.min(), widths.max()) == (side // 2, side) * 2
    np.testing.assert_array_equal(zeroed.sum((1, 2, 3)), heights * widths * 3)


def test_magnitudes_past_ten_saturate():
    image = np.arange(48, 112, dtype=np.uint8).reshape(8, 8, 1)
    posterized, solarized = apply_each(image, [[Op.POSTERIZE], [Op.SOLARIZE]], [[15], [15]])
    assert (posterized == -1).all()
    np.testing.assert_array_equal(solarized, to_float(255 - image))


@pytest.mark.parametrize(
    ("name", "size", "first"),
    [
        ("cifar10", 95, [[Op.INVERT, 1, 7], [Op.CONTRAST, 2, 6]]),
        ("svhn", 40, [[Op.SHEAR_X, 9, 4], [Op.INVERT, 2, 3]]),
    ],
)
def test_autoaugment_draws_whole_rows_of_its_table(name, size, first):
    table = AutoAugment(name).table()
    assert (len(table), table[0].tolist()) == (size, first)
    expected = np.zeros([len(Op), 10] * 2)
    for row in table:
        outcomes = [[(op, m, p / 10), (Op.IDENTITY, m, 1 - p / 10)] for op, p, m in row]
        for one, two in itertools.product(*outcomes):
            expected[*one[:2], *two[:2]] += one[2] * two[2] * 50_000 / size
    (op1, op2), (m1, m2) = map(np.transpose, AutoAugment(name).draw(50_000, KEY))
    counts = np.zeros_like(expected)
    np.add.at(counts, (op1, m1, op2, m2), 1)
    assert (np.abs(counts - expected) <= 5 * np.sqrt(expected)).all()


@pytest.mark.parametrize(
    ("policy", "shape"),
    [(RandAugment(cutout_pixels=16), (20, 28, 3)), (AutoAugment(cutout_pixels=4), (20, 28, 1))],
)
def test_both_modes_agree_on_whole_policies(policy, shape, make_images, both_modes):
    def strong(images, seed, static):
        return policy.augment(images, Key.of(seed), static)

    compiled, piped = both_modes(strong, make_images(300, shape), 5)
    np.testing.assert_array_equal(compiled, piped)
    assert (compiled.dtype, np.min(compiled), np.max(compiled)) == (tf.float32, -1, 1)
    assert (compiled == 0).numpy().any((1, 2, 3)).all()


def test_bad_settings_are_named():
    with pytest.raises(UserError, match="cifar10, svhn"):
        AutoAugment("stl10")
    with pytest.raises(UserError, match="--augment"):
        RandAugment(magnitudes=(1, 0))
