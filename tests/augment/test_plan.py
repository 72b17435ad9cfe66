import numpy as np
import pytest

from remixmatch_tf.augment.autoaugment import AutoAugment
from remixmatch_tf.augment.ctaugment import CTAugment
from remixmatch_tf.augment.pixels import to_float
from remixmatch_tf.augment.plan import Treatment
from remixmatch_tf.augment.randaugment import RandAugment
from remixmatch_tf.augment.views import make_views
from remixmatch_tf.config.defaults import configure
from remixmatch_tf.support.rng import Key


def weak(policy=None, cutout=False):
    return Treatment(True, 4, policy, cutout)


def plan(algorithm, **flags):
    return configure(algorithm, flags).fitted((32, 32, 3)).plan


WEAK, RAC = weak(), weak(RandAugment(cutout_pixels=16))
R, F = CTAugment(variant="remixmatch"), CTAugment(variant="fixmatch")


@pytest.mark.parametrize(
    ("algorithm", "flags", "expected"),
    [
        ("remixmatch", {"K": 2}, [weak(R), WEAK, weak(R), weak(R)]),
        ("remixmatch", {"strong": "none"}, [WEAK] * 3),
        ("remixmatch", {"anchoring": "strong.strong"}, [weak(R)] * 3),
        ("remixmatch", {"augment": "d.x.m"}, [weak(R), Treatment(), Treatment(True, 0, R)]),
        ("remixmatch", {"augment": "d.d.rac"}, [WEAK, WEAK, RAC]),
        ("mixmatch", {"nu": 3}, [WEAK] * 4),
        ("fixmatch", {}, [WEAK, WEAK, weak(F, True)]),
        ("fixmatch", {"cutout": False}, [WEAK, WEAK, weak(F)]),
        ("fixmatch", {"adepth": 0}, [WEAK, WEAK, weak(None, True)]),
        ("fixmatch", {"strong": "none"}, [WEAK] * 3),
        ("fixmatch", {"anchoring": "strong.weak"}, [WEAK, weak(F, True), WEAK]),
        ("fixmatch", {"strong": "randaugment"}, [WEAK, WEAK, RAC]),
        ("fixmatch", {"strong": "autoaugment"}, [WEAK, WEAK, weak(AutoAugment("cifar10", 16))]),
        ("fixmatch", {"augment": "rac.aa.ra"}, [RAC, WEAK, weak(RandAugment())]),
        ("fixmatch", {"augment": "d.rac.d"}, [WEAK, WEAK, weak(F, True)]),
        ("fixmatch", {"augment": "d.d.ra", "cutout": True}, [WEAK, WEAK, RAC]),
        ("fixmatch", {"cutout": False, "augment": "d.d.rac"}, [WEAK, WEAK, RAC]),
        ("uda", {"strong_labeled": True}, [weak(RandAugment()), WEAK, RAC]),
        ("uda", {}, [WEAK, WEAK, RAC]),
        ("uda", {"cutout": False}, [WEAK, WEAK, weak(RandAugment())]),
        ("uda", {"strong": "cta"}, [WEAK, WEAK, weak(F, True)]),
        ("uda", {"augment": "d.d.rac5"}, [WEAK, WEAK, weak(RandAugment(2, (1, 4), 0.5, 16))]),
        ("uda", {"augment": "d.d.r3_7_50"}, [WEAK, WEAK, weak(RandAugment(3, (7, 7), 1, 0, 50))]),
        ("vat", {"augment": "m.rac"}, [Treatment(True), RAC]),
        ("supervised", {"augment": "aa.d"}, [weak(AutoAugment())]),
        ("supervised_mixup", {"strong": "cta"}, [weak(R)]),
    ],
)
def test_treatment_of_the_labelled_images_and_each_view(algorithm, flags, expected):
    planned = plan(algorithm, **flags)
    assert [planned.labeled, *planned.views] == expected


def test_the_data_set_picks_the_weak_augmentation_and_autoaugment_s_table():
    svhn = plan("uda", dataset="svhn.1@40-1", augment="d.d.aa")
    assert svhn.views[1] == Treatment(False, 4, AutoAugment("svhn"))
    assert plan("vat", dataset="stl10.1@1000-1").labeled == Treatment(True, 12)
    assert plan("vat", flip=False, shift=0).labeled == Treatment()


def test_views_show_the_same_images_under_independent_draws():
    flat = np.broadcast_to(np.arange(8, dtype=np.uint8)[:, None, None, None] * 30, (8, 8, 8, 3))
    noise = np.random.default_rng(0).integers(0, 256, flat.shape, np.uint8)
    planned = plan("mixmatch", nu=3)
    for view in make_views(planned, noise, flat, None, Key.of(0), False)["views"]:
        np.testing.assert_array_equal(view, to_float(flat))
    made = make_views(planned, noise, noise, None, Key.of(0), False)
    assert len({view.numpy().tobytes() for view in (made["images"], *made["views"])}) == 4


@pytest.mark.parametrize("strong", ["cta", "randaugment", "autoaugment"])
def test_without_colour_ops_a_flat_colour_survives(strong):
    colour = np.array([200, 60, 90], np.uint8)
    flat = np.broadcast_to(colour, (64, 8, 8, 3))

    def kept(color_ops):
        planned = plan("fixmatch", strong=strong, cutout=False, color_ops=color_ops)
        rates = planned.cta.initial_rates() if planned.cta else None
        view = make_views(planned, flat, flat, rates, Key.of(0), False)["views"][1].numpy()
        return np.all(view == to_float(colour).numpy(), -1).any((1, 2)).mean()

    # A few images are moved out of the frame, or blurred with the grey or black that came in.
    assert kept(color_ops=False) > 0.85
    assert kept(color_ops=True) < 0.8


@pytest.mark.parametrize(("color_ops", "share"), [(True, 0.25), (False, 0)])
def test_grey_reaches_labelled_images_and_strong_views_alone(color_ops, share):
    images = np.tile(np.array([30, 60, 240], "uint8"), [800, 4, 4, 1])
    own = plan("quickmatch", strong="none", shift=0, grey=0.25, color_ops=color_ops)
    made = make_views(own, images, images, None, Key.of(0), static=False)
    batches = [made["images"], *made["views"]]
    grey = [np.isclose(each, 110 / 127.5 - 1, atol=1e-5).all((1, 2, 3)) for each in batches]
    assert np.mean(grey, 1) == pytest.approx([share, 0, share], abs=0.05)
    for batch, is_grey in zip(batches, grey, strict=True):
        np.testing.assert_array_equal(batch.numpy()[~is_grey], to_float(images[~is_grey]))
