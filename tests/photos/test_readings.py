"""Runs that read the backbone at several depths, from training to each kind of export."""

import numpy as np
import pytest

import remixmatch_tf as rm


def train(flags, photos, run_dir, *more):
    own = ["--readings=depths", f"--test={photos / 'test'}", "--nocompare", *more]
    return rm.train(**rm.read_flags(*flags, *own), run_dir=run_dir, quiet=True)


@pytest.fixture(scope="module")
def cached(flags, photos, tmp_path_factory):
    return train(flags, photos, tmp_path_factory.mktemp("depths"))


@pytest.mark.slow
@pytest.mark.parametrize("format", ["onnx", "litert"])
def test_every_export_computes_the_readings(cached, photos, command, tmp_path, format):
    test = rm.load_data(labeled=photos / "test", image_size=8).labeled
    expected = rm.load_model(cached.run_dir).probabilities(test.images)
    np.testing.assert_array_equal(expected.argmax(1), test.labels)

    command("export", f"--model={cached.run_dir}", "--output=out", f"--format={format}")
    [description] = (tmp_path / "out").glob("*.json")
    path, inputs = str(description.with_suffix("")), {"pixels": test.images}
    if format == "onnx":
        import onnxruntime

        [found] = onnxruntime.InferenceSession(path).run(["probabilities"], inputs)
    else:
        from ai_edge_litert.interpreter import Interpreter

        found = Interpreter(path).get_signature_runner()(**inputs)["probabilities"]
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["frozen", "finetune"])
def test_the_other_modes_read_the_same_depths(flags, photos, tmp_path, mode):
    result = train(flags, photos, tmp_path, f"--backbone_mode={mode}", "--tuned_blocks=1")
    assert result.accuracy == rm.evaluate(result.run_dir).accuracy == 100
    backbone = result.model.layers[0]
    assert backbone.width == 32
    assert not backbone.published.embeddings.trainable_weights
    assert bool(backbone.trainable_weights) == (mode == "finetune")
