"""Grouped convolutions, which Keras would export as calls to XLA."""

import os
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

from remixmatch_tf.augment.pixels import to_float
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.networks.convolutions import ungrouping
from remixmatch_tf.runs.checkpoints import Checkpoint
from remixmatch_tf.serving.export import served_model
from remixmatch_tf.serving.predictor import Predictor
from remixmatch_tf.serving.saved_model import write_saved_model

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3), np.uint8)


@pytest.mark.parametrize(
    ("rank", "options"),
    [
        (2, {"groups": 2, "padding": "same"}),
        (2, {"groups": 4, "strides": 2}),
        (2, {"groups": 4, "strides": (1, 2)}),
        (2, {"groups": 4, "dilation_rate": 2, "padding": "same"}),
        (3, {"groups": 4}),
    ],
)
def test_plain_ops_give_what_keras_does(rank, options):
    layer = getattr(keras.layers, f"Conv{rank}D")(8, 3, **options)
    inputs = tf.random.stateless_normal([2, *[7] * rank, 4], [0, 0])
    expected = layer(inputs)
    with ungrouping([layer, layer]):
        traced = tf.function(layer, autograph=False).get_concrete_function(inputs)
    assert "_XlaMustCompile" not in str(traced.graph.as_graph_def())
    np.testing.assert_allclose(traced(inputs), expected, atol=1e-5)
    assert "convolution_op" not in vars(layer)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """An export's folder, and the probabilities that its Keras model gives."""
    layers = keras.layers
    hidden = [
        layers.Conv2D(6, 3, groups=groups, activation="relu", bias_initializer="ones")
        for groups in (3, 2)
    ]
    model = keras.Sequential([keras.Input((8, 8, 3)), *hidden, layers.Flatten(), layers.Dense(2)])
    classifier, folder = Classifier(model, (8, 8, 3), 2, {}), tmp_path_factory.mktemp("run") / "1"
    checkpoint = Checkpoint(classifier.initial_state(), 0, 0)
    write_saved_model(served_model(classifier, checkpoint, ["a", "b"]), folder)
    return folder, tf.nn.softmax(model(to_float(PIXELS))).numpy()


def test_the_export_holds_no_xla(exported):
    folder, expected = exported
    assert b"_XlaMustCompile" not in (folder / "saved_model.pb").read_bytes()
    np.testing.assert_allclose(Predictor(folder).probabilities(PIXELS), expected, atol=1e-5)


@pytest.mark.slow
def test_it_runs_without_onednn_too(exported):
    folder, expected = exported
    script = (
        f"import tensorflow as tf; model = tf.saved_model.load({str(folder)!r}); "
        f"outputs = model.signatures['pixels'](tf.constant({PIXELS.tolist()}, tf.uint8)); "
        "print(*outputs['probabilities'].numpy().flat)"
    )
    environment = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "0"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    np.testing.assert_allclose(np.array(printed.split(), float), expected.flat, atol=1e-5)
