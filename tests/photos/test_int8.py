"""Cached features in int8, from the cache to the export."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import remixmatch_tf as rm
from remixmatch_tf.backbones import int8
from remixmatch_tf.backbones.backbone import Backbone
from remixmatch_tf.backbones.feature_cache import FeatureCache
from remixmatch_tf.backbones.hub import feature_precision
from remixmatch_tf.runs.folder import RunFolder

SHAPE = (8, 8, 3)
IMAGES = np.random.default_rng(0).integers(0, 256, (9, *SHAPE), np.uint8)


@pytest.fixture(scope="module")
def wide(make_backbone, tmp_path_factory):
    """Wide enough for int8 to be its default."""
    return make_backbone(tmp_path_factory.mktemp("wide"), width=256)


@pytest.fixture(scope="module")
def own_flags(preset_flags, wide, photos):
    return [*preset_flags, f"--backbone={wide}", f"--test={photos / 'test'}", "--nocompare"]


@pytest.fixture(scope="module")
def run(own_flags, tmp_path_factory):
    return rm.train(**rm.read_flags(*own_flags), run_dir=tmp_path_factory.mktemp("run"), quiet=True)


def settings(folder):
    return json.loads((folder / "run.json").read_text())["settings"]


@pytest.mark.parametrize(
    ("config", "wanted", "on_gpu", "expected"),
    [
        ({"model_type": "dinov2", "hidden_size": 384}, "auto", False, "int8"),
        ({"model_type": "siglip"}, "auto", False, "int8"),
        ({"model_type": "dinov2", "hidden_size": 384}, "auto", True, "float32"),
        ({"model_type": "dinov2", "hidden_size": 16}, "auto", False, "float32"),
        ({"model_type": "dinov2", "hidden_size": 16}, "int8", True, "int8"),
        ({"architecture": "resnet18"}, "int8", False, "float32"),
    ],
)
def test_which_models_take_it(config, wanted, on_gpu, expected, tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text(json.dumps(config))
    monkeypatch.setattr("remixmatch_tf.backbones.hub.has_gpu", lambda: on_gpu)
    assert feature_precision(str(tmp_path), wanted) == expected


@pytest.mark.slow
def test_the_cache_keeps_each_arithmetic_apart_and_no_image_affects_another(wide, tmp_path):
    exact, rounded = (Backbone(str(wide), 8, "depths", x) for x in ("float32", "int8"))
    expected = FeatureCache(exact, SHAPE, tmp_path).features(IMAGES)
    cache = FeatureCache(rounded, SHAPE, tmp_path)
    assert cache.missing(IMAGES) == len(IMAGES)
    together = cache.features(IMAGES)
    assert np.mean(together * expected, 1).min() > 0.99 and not np.array_equal(together, expected)

    [model] = tmp_path.glob("features/*.int8")
    model.write_bytes(model.read_bytes()[:-999] + bytes(999))
    for folder in tmp_path.glob("features/*/"):
        shutil.rmtree(folder)
    alone = FeatureCache(rounded, SHAPE, tmp_path).features(IMAGES[3:4])
    np.testing.assert_array_equal(alone, together[3:4])


@pytest.mark.slow
def test_predicting_gives_the_features_of_training_and_the_signatures_nearly_those(run, wide):
    assert settings(run.run_dir)["precision"] == "int8" and run.accuracy == 100
    cache = RunFolder(run.run_dir).place("cache_dir")
    features = FeatureCache(Backbone(str(wide), 8, "depths", "int8"), SHAPE, cache).features(IMAGES)
    head = np.load(run.run_dir / "head.npz")
    standard = (features - head["input_mean"]) / head["input_std"]
    logits = standard @ head["ema"][:-3].reshape(-1, 3) + head["ema"][-3:]
    expected = tf.nn.softmax(logits / head.get("temperature", 1)).numpy()

    model = rm.load_model(run.run_dir)
    np.testing.assert_allclose(model.probabilities(IMAGES), expected, atol=1e-5)
    assert model.probabilities(IMAGES[:0]).shape == (0, 3)
    for shape in [(2, 30, 21, 3), (2, 8, 8, 1), (2, 9, 8, 4)]:
        odd = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        np.testing.assert_allclose(model.probabilities(odd), model.probabilities(list(odd)))
    saved = tf.saved_model.load(str(run.export_dir))
    served = saved.signatures["pixels"](pixels=tf.constant(IMAGES))["probabilities"]
    assert 1e-5 < np.abs(served - expected).max() < 0.1


@pytest.mark.slow
def test_a_run_keeps_its_arithmetic_and_float32_has_none_of_int8(
    run, own_flags, command, tmp_path, monkeypatch
):
    command("export", f"--model={run.run_dir}", "--output=model")
    again = rm.load_model("model").probabilities(IMAGES)
    np.testing.assert_array_equal(again, rm.load_model(run.run_dir).probabilities(IMAGES))
    refusal = command(
        "train", *own_flags, f"--run_dir={run.run_dir}", "--precision=float32", status=2
    )
    assert "'int8'" in refusal.err

    monkeypatch.setattr(int8, "converted", None)
    command("train", *own_flags, "--run_dir=exact", "--precision=float32")
    command("train", *own_flags, "--run_dir=exact", "--precision=auto")
    assert settings(tmp_path / "exact")["precision"] == "float32"
    command("export", "--model=exact", "--output=model")
    assert not list(tmp_path.glob("model/**/*.tflite"))


@pytest.mark.slow
@pytest.mark.parametrize("size", [[], ["--image_size=12"]])
def test_training_computes_nothing_that_suggest_has(size, backbone, command, tmp_path, monkeypatch):
    """The photos are large enough to be decoded at a reduced scale, and the budget is short."""
    monkeypatch.setattr("remixmatch_tf.backbones.resolution._CPU_SIDES", (4, 8))
    monkeypatch.setattr("remixmatch_tf.backbones.resolution._FULL_SIDE", 16)
    (tmp_path / "heap").mkdir()
    for number, image in enumerate(IMAGES):
        Image.fromarray(image).resize((150, 120)).save(tmp_path / f"heap/{number}.jpg")
    command("suggest", "--images=heap", f"--backbone={backbone}", "--count=2", *size)
    stored = sorted(tmp_path.glob("experiments/cache/features/*/*"))
    (tmp_path / "labels.csv").write_text("path,label\nheap/0.jpg,a\nheap/1.jpg,b\n")
    flags = ["--labeled=labels.csv", "--unlabeled=heap", f"--backbone={backbone}", *size]
    command("train", "--preset=photos", *flags, "--time_budget=1m")
    assert sorted(tmp_path.glob("experiments/cache/features/*/*")) == stored
    assert settings(tmp_path / "experiments/latest")["image_size"] == (12 if size else 16)
