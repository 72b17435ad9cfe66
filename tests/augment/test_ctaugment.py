import json

import numpy as np
import pytest
import scipy.stats
import tensorflow as tf

from remixmatch_tf.augment import geometry
from remixmatch_tf.augment.ctaugment import VARIANTS, CTAugment, bins_of, final_cutout
from remixmatch_tf.augment.ops import Op
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.rng import Key

KEY = Key.of(0)


@pytest.fixture(scope="module")
def recorded(golden):
    return json.loads((golden / "ctaugment.json").read_text())


def as_tensors(policies):
    """Lists of (op name, levels) as the ops (N, depth) and their levels (N, depth, 2)."""
    chosen = [[int(Op[name.upper()]) for name, _ in policy] for policy in policies]
    levels = [[[*map(float, given), 0, 0][:2] for _, given in policy] for policy in policies]
    return tf.constant(chosen), tf.constant(levels, tf.float64)


def apply_each(variant, image, steps):
    images = tf.constant(np.stack([image] * len(steps)))
    chosen, levels = as_tensors([[step] for step in steps])
    return CTAugment(variant=variant).apply(images, chosen, levels, KEY, True).numpy()


@pytest.mark.parametrize(
    ("variant", "group"), [("fixmatch", "cta"), ("remixmatch", "cta_remixmatch")]
)
def test_ops_match_the_golden_pixels(variant, group, golden_pixels):
    names = [name for name in golden_pixels if name.startswith(f"{group}/")]
    names = [name for name in names if "cutout" not in name]
    steps = [(name.split("/")[1], name.split("/")[2:]) for name in names]
    results = apply_each(variant, golden_pixels["image"], steps)
    assert len(names) >= 7
    for name, (op, _), result in zip(names, steps, results, strict=True):
        error = np.abs(result.astype(int) - golden_pixels[name])
        assert error.max() <= (op in {"autocontrast", "color", "contrast"}), name


@pytest.mark.parametrize("level", ["0.1", "0.85", "1.0"])
def test_cutout_matches_the_golden_pixels(level, golden_pixels, monkeypatch):
    monkeypatch.setattr(Key, "integers", lambda _, shape, below: tf.fill(shape, 20 * 32 + 5))
    image, expected = golden_pixels["image"], golden_pixels[f"cta/cutout/{level}"]
    np.testing.assert_array_equal(apply_each("fixmatch", image, [("cutout", [level])])[0], expected)
    if level == "1.0":
        np.testing.assert_array_equal(final_cutout(tf.constant(image[None]), KEY)[0], expected)


def test_final_cutout_is_half_the_shorter_side_anywhere():
    covered = final_cutout(tf.zeros([3000, 8, 12, 1], tf.uint8), KEY).numpy() == 127
    squares = geometry.square(4, tf.range(8 * 12), 8, 12).numpy()
    assert {each.tobytes() for each in covered} == {each.tobytes() for each in squares}
    assert covered.sum((1, 2, 3)).max() == 16


def test_the_ends_of_the_levels_keep_one_bit_and_all_eight(make_images):
    image = make_images(1, (32, 32, 3))[0]
    results = apply_each("fixmatch", image, [("posterize", [0]), ("posterize", [1])])
    np.testing.assert_array_equal(results, [image & 128, image])


@pytest.mark.parametrize("variant", VARIANTS)
def test_which_variants_translate_and_rescale(variant, make_images, pillow):
    image = make_images(1, (20, 40, 3))[0]
    steps = [("translate_x", [1]), ("translate_y", [0.25]), ("rescale", [0.8, 0.4])]
    moved = [
        pillow(image, Op.TRANSLATE_X, 12),
        pillow(image, Op.TRANSLATE_Y, -3),
        pillow(image, Op.RESCALE, 0.2, 2),
    ]
    expected = {"remixmatch": [image] * 3, "fixmatch": [image, image, moved[2]], "paper": moved}
    np.testing.assert_array_equal(apply_each(variant, image, steps), expected[variant])


def test_rates_start_at_one_in_the_recorded_bins(recorded):
    named = CTAugment().named_rates(CTAugment().initial_rates())
    expected = {name: bins[0] for name, bins in recorded["bins"].items() if bins}
    assert {name: len(row) for name, row in named.items()} == expected | {"rescale filter": 6}
    assert all((row == 1).all() for row in named.values())


@pytest.mark.parametrize("compiled", [False, True])
def test_update_equals_the_recorded_sequence(compiled, recorded):
    cta = CTAugment()
    bins = bins_of(*as_tensors([update["policy"] for update in recorded["updates"]]))
    proximity = tf.constant([update["proximity"] for update in recorded["updates"]])
    update = tf.function(cta.update, jit_compile=compiled, autograph=False)
    rates = update(tf.constant(cta.initial_rates()), bins, proximity).numpy()
    expected = [row for rows in recorded["rates_after"].values() for row in rows]
    actual = list(cta.named_rates(rates).values())
    np.testing.assert_allclose(np.concatenate(actual), np.concatenate(expected), atol=1e-6)
    assert not rates[cta.initial_rates() == 0].any()
    assert cta.describe(rates).split("\n") == recorded["stats_after"]


@pytest.mark.parametrize("decay", [0, 0.5, 1])
def test_update_keeps_the_order_of_visits_to_a_bin(decay):
    cta, proximity = CTAugment(decay=decay), [0.1, 0.9, 0.4]
    bins = bins_of(*as_tensors([[("blur", [0]), ("blur", [0.01])]] * 3))
    expected = 1
    for score in np.repeat(proximity, 2):
        expected = decay * expected + (1 - decay) * score
    rates = cta.named_rates(cta.update(cta.initial_rates(), bins, proximity).numpy())
    np.testing.assert_allclose(rates["blur"], [expected] + [1] * 16, atol=1e-6)


def draw(cta, rates, count=20_000):
    """Levels for an op that has as many bins as `rates`."""
    op, argument = {17: (Op.ROTATE, 0), 8: (Op.POSTERIZE, 0), 6: (Op.RESCALE, 1)}[len(rates)]
    padded = cta.initial_rates()
    padded[op, argument, : len(rates)] = rates
    levels = cta.draw_levels(tf.fill([count, 1], int(op)), padded, KEY)[:, 0, argument]
    return levels.numpy(), cta.weights(padded).numpy()[op, argument, : len(rates)]


def assert_drawn_with(levels, probabilities):
    probabilities = np.array(probabilities) / np.sum(probabilities)
    index, within = np.divmod(levels * len(probabilities), 1)
    counts = np.bincount(index.astype(int), minlength=len(probabilities))
    np.testing.assert_array_equal(counts > 0, probabilities > 0)
    np.testing.assert_allclose(counts / len(levels), probabilities, atol=0.012)
    assert scipy.stats.kstest(within, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("variant", ["remixmatch", "fixmatch"])
def test_levels_follow_the_recorded_probabilities(variant, recorded):
    for case in recorded["sampling"]:
        levels, weights = draw(CTAugment(variant=variant), case["rates"])
        np.testing.assert_allclose(weights, case["weights"], atol=1e-6)
        assert_drawn_with(levels, case[variant]["probabilities"])


@pytest.mark.parametrize(
    ("rates", "probabilities"),
    [
        ([0.85, 0.79, 0.1, 1, 0.81, 0], [0.85, 0, 0, 1, 0.81, 0]),
        ([0.5, 0.69, 0.7, 0.1, 0.6, 0.6], [0, 0, 1, 0, 0, 0]),
        ([0, 0, 0, 0, 0, 0], [1, 0, 0, 0, 0, 0]),
    ],
)
def test_paper_variant_thresholds_the_raw_rates(rates, probabilities):
    assert_drawn_with(draw(CTAugment(variant="paper"), rates)[0], probabilities)


def test_probe_visits_ops_and_bins_uniformly():
    cta = CTAugment(depth=3)
    bins = cta.probe(tf.zeros([10_000, 1, 1, 1], tf.uint8), KEY, True)[1].numpy()
    real = cta.initial_rates()
    visits = np.bincount(bins[bins >= 0], minlength=real.size).reshape(real.shape)
    expected = real / np.maximum(real.sum(-1, keepdims=True), 1) * 30_000 / len(Op)
    assert not visits[real == 0].any()
    assert (np.abs(visits - expected) <= 4.5 * np.sqrt(expected)).all()


def test_probe_reports_the_op_and_level_that_it_applied():
    cta, images = CTAugment(depth=1), tf.fill([2000, 1, 1, 1], tf.constant(100, tf.uint8))
    probed, bins = cta.probe(images, KEY, True)
    op, _, index = np.unravel_index(np.maximum(bins[:, 0, 0], 0), cta.initial_rates().shape)
    levels = (probed.numpy().ravel() / 100 - 0.1) / 1.9
    own = op == Op.BRIGHTNESS
    assert own.sum() > 50
    np.testing.assert_allclose(levels[own], (index[own] + 0.5) / 17, atol=0.5 / 17 + 0.007)


def test_training_draws_every_op_at_the_levels_that_the_rates_allow():
    cta = CTAugment(depth=1)
    rates = cta.initial_rates()
    rates[Op.BRIGHTNESS, 0, :-1] = 0
    images = tf.fill([2000, 1, 1, 1], tf.constant(100, tf.uint8))
    values = cta.augment(images, rates, KEY, True).numpy().ravel()
    # On one grey pixel only brightness gives these values, and nothing else falls below 64.
    assert np.mean(values >= 188) == pytest.approx(1 / len(Op), abs=0.015)
    assert not ((values > 0) & (values < 64)).any()


def test_both_modes_agree_on_whole_policies(make_images, both_modes):
    cta = CTAugment(variant="paper")
    rates = cta.initial_rates() * np.random.default_rng(0).random((len(Op), 2, 17), np.float32)

    def strong(images, rates, seed, static):
        return final_cutout(cta.augment(images, rates, Key.of(seed), static), Key.of(seed).fold(1))

    compiled, piped = both_modes(strong, make_images(300, (32, 32, 3)), rates, 5)
    np.testing.assert_array_equal(compiled, piped)


def test_depth_zero_changes_nothing(make_images):
    cta, images = CTAugment(depth=0), tf.constant(make_images(3, (8, 8, 3)))
    rates = cta.initial_rates()
    probed, bins = cta.probe(images, KEY, False)
    np.testing.assert_array_equal(cta.augment(images, rates, KEY, False), images)
    np.testing.assert_array_equal(probed, images)
    np.testing.assert_array_equal(cta.update(rates, bins, tf.zeros(3)), rates)


def test_an_unknown_variant_lists_the_known_ones():
    with pytest.raises(UserError, match="remixmatch, fixmatch, paper"):
        CTAugment(variant="uda")
