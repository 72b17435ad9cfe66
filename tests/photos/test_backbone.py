import json
import shutil
import sys

import numpy as np
import pytest

from remixmatch_tf.augment.plan import Treatment
from remixmatch_tf.backbones import hub
from remixmatch_tf.backbones.backbone import Backbone
from remixmatch_tf.backbones.feature_cache import FeatureCache
from remixmatch_tf.graph.neighbors import blend, nearest
from remixmatch_tf.support.errors import UserError

IMAGES = list(np.random.default_rng(0).integers(0, 256, (6, 8, 8, 3), np.uint8))


@pytest.fixture(scope="module")
def layer(backbone):
    return Backbone(str(backbone), 8)


def test_pixels_are_scaled_as_the_publisher_says(layer):
    pixels = np.stack(IMAGES) / 255
    standard = (pixels - [0.5, 0.4, 0.3]) / [0.2, 0.25, 0.5]
    expected = layer.published({"images": standard.astype("float32")})[:, 0]
    np.testing.assert_allclose(layer.pooled(pixels * 2 - 1), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("config.json", {"pretrained_cfg": {"mean": [0.5], "std": [0.25]}}),
        ("preprocessor_config.json", {"image_mean": [0.5], "image_std": [0.25]}),
        ("image_converter.json", {"config": {"scale": [4 / 255], "offset": [-2]}}),
    ],
)
def test_each_publishers_way_to_state_its_scaling(tmp_path, name, content):
    (tmp_path / name).write_text(json.dumps(content))
    np.testing.assert_allclose(hub.pixel_moments(str(tmp_path)), [[0.5], [0.25]])


def test_grey_and_oblong_images_are_fitted(layer):
    grey = np.full((1, 6, 10, 1), 0.3, "float32")
    np.testing.assert_allclose(layer(grey), layer(np.full((1, 8, 8, 3), 0.3)), atol=1e-4)


def test_positions_are_resized_with_pytorchs_cubic():
    """Halfway between two samples, Keys's kernel with a = -0.75 gives (-3, 19, 19, -3) / 32."""
    np.testing.assert_allclose(hub._bicubic(8, 4)[1] * 32, [0, -3, 19, 19, -3, 0, 0, 0])
    np.testing.assert_allclose(hub._bicubic(5, 5), np.eye(5), atol=1e-12)


def test_a_missing_extra_points_to_training_from_scratch(backbone, monkeypatch):
    monkeypatch.setitem(sys.modules, "keras_hub", None)
    with pytest.raises(UserError, match=r"\[pretrained\].*from scratch"):
        Backbone(str(backbone), 8)


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        ("config.json", "has no config.json"),
        ("model.weights.h5", "cannot load"),
        ("preprocessor_config.json", "how to scale"),
    ],
)
def test_an_incomplete_folder_is_explained(backbone, tmp_path, lost, message):
    shutil.copytree(backbone, tmp_path / "copy", ignore=shutil.ignore_patterns(lost))
    with pytest.raises(UserError, match=message):
        Backbone(str(tmp_path / "copy"), 8)


def test_features_are_computed_once_and_again_if_damaged(layer, tmp_path):
    first = FeatureCache(layer, (8, 8, 3), tmp_path).features(IMAGES[:4])
    np.testing.assert_allclose(first, layer(np.stack(IMAGES[:4]) / 127.5 - 1)[:, 0, 0], atol=1e-4)
    later = FeatureCache(layer, (8, 8, 3), tmp_path)
    assert later.missing(IMAGES) == 2
    np.testing.assert_array_equal(later.features(IMAGES[3::-1]), first[::-1])

    [stored] = tmp_path.rglob("*.npz")
    stored.write_bytes(stored.read_bytes()[:100])
    np.testing.assert_array_equal(
        FeatureCache(layer, (8, 8, 3), tmp_path).features(IMAGES[:4]), first
    )


def test_a_view_does_not_depend_on_the_other_images(layer, tmp_path):
    view = (Treatment(flip=True, shift=2), 1)
    together = FeatureCache(layer, (8, 8, 3), tmp_path / "a").features(IMAGES, view)
    cache = FeatureCache(layer, (8, 8, 3), tmp_path / "b")
    np.testing.assert_allclose(cache.features(IMAGES[4:], view), together[4:], atol=1e-4)
    assert not np.allclose(cache.features(IMAGES), together, atol=1e-3)


def test_nearest_agrees_with_sorting_every_cosine():
    points = np.random.default_rng(0).normal(3, 1, (40, 5))
    centred = points - points.mean(0)
    cosines = centred @ centred.T / np.linalg.norm(centred, axis=1)
    np.testing.assert_array_equal(nearest(points[:7], points, 4), np.argsort(-cosines[:7])[:, :4])
    assert nearest(points, points[:3], 10).shape == (40, 3)


def test_blending_draws_a_class_together_and_keeps_classes_apart():
    generator = np.random.default_rng(0)
    classes = np.arange(63) % 3
    points = (5 + 6 * np.eye(3, 20)[classes] + generator.normal(0, 1, (63, 20))).astype("float32")
    blended = np.concatenate(blend(points[:3], points[3:], 10))

    def spread(rows):
        return np.mean([rows[classes == number].std(0) for number in range(3)])

    assert spread(blended) < spread(points) / 3
    np.testing.assert_array_equal(blended[:, :3].argmax(1), classes)


def test_the_names_of_stored_caches_stay_and_grey_views_get_their_own(layer, tmp_path):
    assert repr(Treatment()) == "Treatment(flip=False, shift=0, policy=None, cutout=False)"
    for grey in (0.0, 0.5, 1.0):
        FeatureCache(layer, (8, 8, 3), tmp_path).features(IMAGES[:1], (Treatment(grey=grey), 1))
    assert len(list((tmp_path / "features").iterdir())) == 3
