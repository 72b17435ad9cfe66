"""Each family's readings and blocks, on tiny models with random weights."""

import json

import gpu_audit
import keras
import numpy as np
import pytest
import tensorflow as tf

from remixmatch_tf.backbones import hub
from remixmatch_tf.backbones.backbone import Backbone
from remixmatch_tf.backbones.embedder import Embedder
from remixmatch_tf.backbones.feature_cache import FeatureCache
from remixmatch_tf.support.errors import UserError

SHAPE = (16, 16, 3)
IMAGES = np.random.default_rng(0).uniform(-1, 1, (3, *SHAPE)).astype("float32")
SIZES = {"patch_size": 4, "num_layers": 4, "hidden_dim": 8, "num_heads": 2, "image_shape": SHAPE}
DINO = {**SIZES, "intermediate_dim": 16, "num_register_tokens": 2}
MODELS = {
    "dinov2": ("DINOV2Backbone", {**DINO, "position_embedding_shape": SHAPE}),
    "dinov3": ("DINOV3Backbone", DINO),
    "vit": ("ViTBackbone", {**SIZES, "mlp_dim": 16}),
    "deit": ("DeiTBackbone", {**SIZES, "intermediate_dim": 16}),
    "swin": (
        "SwinTransformerBackbone",
        {
            **{"image_shape": SHAPE, "patch_size": 2, "window_size": 2},
            **{"embed_dim": 4, "depths": (1, 1), "num_heads": (1, 2)},
        },
    ),
    "resnet": (
        "ResNetBackbone",
        {
            **{"input_conv_filters": [64], "input_conv_kernel_sizes": [3]},
            **{"stackwise_num_filters": [64, 6, 8], "stackwise_num_blocks": [1, 1, 1]},
            **{"stackwise_num_strides": [1, 2, 2], "block_type": "basic_block"},
        },
    ),
    "vgg": ("VGGBackbone", {"stackwise_num_repeats": [1, 1], "stackwise_num_filters": [4, 6]}),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Gives the folder of a family's tiny model, which it writes when first asked."""
    root = tmp_path_factory.mktemp("families")

    def folder_of(family):
        import keras_hub

        if not (folder := root / family).exists():
            keras.utils.set_random_seed(0)
            class_name, arguments = MODELS[family]
            model = getattr(keras_hub.models, class_name)(**arguments)
            for weight in model.trainable_weights:  # or every bias would be zero
                weight.assign_add(np.random.normal(0, 0.2, weight.shape).astype("float32"))
            model.save_to_preset(str(folder))
            scaling = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
            (folder / "preprocessor_config.json").write_text(json.dumps(scaling))
        return str(folder)

    return folder_of


def published_output(layer):
    return layer.published(keras.tree.pack_sequence_as(layer.published.input, [IMAGES])).numpy()


@pytest.mark.parametrize(
    ("family", "leading"), [("dinov2", 3), ("dinov3", 3), ("vit", 1), ("deit", 2)]
)
def test_a_transformer_gives_its_class_token_and_then_only_patches(saved, family, leading):
    layer = Backbone(saved(family), 16, "depths")
    assert layer.reading_names == ("class token", *(f"patches after block {n}" for n in (2, 3, 4)))
    tokens, readings = published_output(layer), layer.read(IMAGES)
    assert tokens.shape[1] == leading + 16
    np.testing.assert_allclose(readings[0], tokens[:, 0], atol=1e-5)
    np.testing.assert_allclose(readings[3], tokens[:, leading:].mean(1), atol=1e-5)


def test_earlier_depths_pass_through_the_final_norm(saved):
    layer = Backbone(saved("dinov2"), 16, "depths")
    model = layer.published
    tokens = model.layernorm(model.encoder(model.embeddings(IMAGES))[1]["stage2"])
    np.testing.assert_allclose(layer.read(IMAGES)[1], np.mean(tokens[:, 3:], 1), atol=1e-5)


@pytest.mark.parametrize(
    ("family", "widths"), [("swin", (8, 8)), ("resnet", (8, 6, 64)), ("vgg", (6, 6, 4))]
)
def test_other_families_give_the_means_of_their_last_stages(saved, family, widths):
    layer = Backbone(saved(family), 16, "depths")
    assert layer.reading_widths == widths
    expected = published_output(layer).reshape(3, -1, widths[0]).mean(1)
    np.testing.assert_allclose(layer.pooled(IMAGES), expected, atol=1e-5)
    parts = np.split(layer(IMAGES).numpy()[:, 0, 0], np.cumsum(widths)[:-1], 1)
    np.testing.assert_allclose([np.mean(part**2, 1) for part in parts], 1, atol=1e-4)


def test_depths_begin_with_the_last_reading_and_are_cached_apart(backbone, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3), np.uint8)
    last, deep = (Backbone(str(backbone), 8, readings) for readings in ("last", "depths"))
    assert (last.reading_widths, deep.reading_widths) == ((16,), (16, 16))
    assert last.digest == deep.digest
    few, many = (FeatureCache(each, (8, 8, 3), tmp_path).features(images) for each in (last, deep))
    assert many.shape == (3, 32)
    np.testing.assert_allclose(many[:, :16], few, atol=1e-5)


def test_many_full_batches_are_compiled_and_give_the_same_features(saved, tmp_path, monkeypatch):
    images = np.random.default_rng(0).integers(0, 256, (5, *SHAPE), np.uint8)
    layer = Backbone(saved("dinov2"), 16, "depths")
    expected = FeatureCache(layer, SHAPE, tmp_path / "plain").features(images)
    monkeypatch.setattr("remixmatch_tf.support.machine.eval_batch", lambda _: 2)
    monkeypatch.setattr("remixmatch_tf.backbones.embedder._FEWEST_BATCHES_TO_COMPILE", 2)
    cache, sizes = FeatureCache(layer, SHAPE, tmp_path / "compiled"), []
    embed = cache._embedder.compiled
    cache._embedder.compiled = lambda *given: sizes.append(len(given[0])) or embed(*given)
    np.testing.assert_allclose(cache.features(images), expected, atol=1e-4)
    assert sizes == [2, 2]


@pytest.mark.slow
@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="It has no GPU kernels to look up.")
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("family", ["dinov2", "siglip", "vit", "resnet"])
def test_a_gpu_has_kernels_for_the_feature_pass(family, precision, saved, siglip, tmp_path):
    source = str(siglip) if family == "siglip" else saved(family)
    layer = Backbone(source, 16, "depths", precision)
    embedder = Embedder(layer, SHAPE, tmp_path)
    specs = [tf.TensorSpec([2, *SHAPE]), *(tf.TensorSpec(x.shape) for x in layer.weights)]
    plain = tf.function(embedder.traced, autograph=False).get_concrete_function(*specs)
    # XLA sees the size of the batch, which the embedder's own trace leaves open.
    compiled = tf.function(layer, autograph=False, jit_compile=True).get_concrete_function(specs[0])
    assert gpu_audit.faults(plain, 16 * 16 * 3) == gpu_audit.faults(compiled, 16 * 16 * 3) == []


def test_a_converter_that_prints_is_not_heard(saved, monkeypatch, capsys):
    import keras_hub

    folder, load = saved("vgg"), keras_hub.models.Backbone.from_preset
    monkeypatch.setattr(
        keras_hub.models.Backbone, "from_preset", lambda name: print("porting") or load(name)
    )
    capsys.readouterr()
    assert Backbone(folder, 16).width == 6
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("family", "prefixes"), [("vit", ("transformer_block_4", "/ln/")), ("resnet", ("stack2",))]
)
def test_only_the_last_blocks_are_tuned(saved, family, prefixes):
    layer = Backbone(saved(family), 16)
    paths = [weight.path for weight in layer.trainable_weights]
    layer.tune_last(1)
    expected = [path for path in paths if any(prefix in path for prefix in prefixes)]
    assert [weight.path for weight in layer.trainable_weights] == expected != []
    with pytest.raises(UserError, match="--tuned_blocks=5 is more than"):
        layer.tune_last(5)


@pytest.mark.parametrize(
    ("config", "side"),
    [
        ({"model_type": "vit", "image_size": 384}, 384),
        ({"model_type": "swin", "image_size": 224}, 224),
        ({"model_type": "dinov2", "image_size": 518}, None),
        ({"architecture": "resnet18"}, None),
        ({"class_name": "DeiTBackbone", "config": {"image_shape": [224, 224, 3]}}, 224),
        ({"class_name": "DINOV2Backbone", "config": {"image_shape": [518, 518, 3]}}, None),
        ({"class_name": "ResNetBackbone", "config": {"image_shape": [None, None, 3]}}, None),
    ],
)
def test_the_native_side_needs_only_the_configuration(tmp_path, config, side):
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert hub.native_side(str(tmp_path)) == side


@pytest.mark.parametrize(
    "config", [{"model_type": "convnext"}, {"architecture": "convnext"}, {"class_name": "convnext"}]
)
def test_an_unknown_family_is_refused_with_the_known_ones(tmp_path, config):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match=r"'convnext'.*DINOv2.*Swin.*ResNet"):
        Backbone(str(tmp_path), 16)
