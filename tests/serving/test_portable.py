import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from onnxruntime import InferenceSession

from remixmatch_tf.images.preparation import Preparation
from remixmatch_tf.networks.architecture import Architecture
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.runs.checkpoints import Checkpoint
from remixmatch_tf.runs.own_sample import OwnSample
from remixmatch_tf.serving.export import served_model
from remixmatch_tf.serving.familiarity import appearance
from remixmatch_tf.serving.portable import SUFFIXES, write_portable
from remixmatch_tf.serving.saved_model import Served
from remixmatch_tf.support.errors import UserError

SHAPE = (16, 16, 3)


@pytest.mark.parametrize("arch", ["resnet", "shake", "cnn13", "swift"])
@pytest.mark.slow
def test_each_network_gives_the_same_outputs_in_both_formats(arch, tmp_path):
    architecture = Architecture(arch=arch, filters=4, repeat=1).fitted(SHAPE)
    classifier = Classifier(architecture.build, SHAPE, 3, {})
    state = classifier.inference_state()
    own, pixels = np.split(np.random.default_rng(0).integers(0, 256, (45, *SHAPE), np.uint8), [40])
    pixels[0] = 0
    sample = OwnSample(own, appearance(own).numpy())
    served = served_model(classifier, Checkpoint(state, 0, 0), "abc", sample)
    for format in SUFFIXES:
        write_portable(format, served, tmp_path)
    expected = tf.nn.softmax(classifier.infer(state, tf.constant(pixels))["logits"])
    onnx = InferenceSession(tmp_path / "model.onnx").run(None, {"pixels": pixels})
    litert = Interpreter(str(tmp_path / "model.tflite")).get_signature_runner()(pixels=pixels)
    familiarity = served.network(tf.constant(pixels))["familiarity"]
    assert np.ptp(familiarity) > 0
    for outputs in (onnx, (litert["probabilities"], litert["familiarity"], litert["accepted"])):
        np.testing.assert_allclose(outputs[0], expected, atol=1e-5)
        np.testing.assert_allclose(outputs[1], familiarity, atol=0.03)  # one place among 40
        assert outputs[2].tolist() == [False, True, True, True, True]
    # Programs that take a model's first output get what they got before there were two.
    first, *_ = Interpreter(str(tmp_path / "model.tflite")).get_output_details()
    assert first["shape"].tolist() == [1, 3]


@pytest.mark.parametrize("format", SUFFIXES)
def test_an_op_that_the_format_lacks_is_named_and_nothing_is_written(format, tmp_path):
    def network(pixels):
        return {"logits": tf.math.digamma(tf.cast(pixels[:, 0, 0], tf.float32))}

    with pytest.raises(UserError, match="no equivalent of this network's Digamma"):
        write_portable(format, Served(network, [], Preparation(SHAPE), "abc", 0), tmp_path)
    assert not list(tmp_path.iterdir())
