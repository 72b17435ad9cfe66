"""Strided 1x1 convolutions of few channels, whose gradient oneDNN gets wrong."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from remixmatch_tf.networks.architecture import Architecture
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.rng import Key


def traced_gradient(classifier, images):
    """A traced function that returns the weights' gradient of the sum of the logits."""
    state = tf.nest.map_structure(tf.constant, classifier.initial_state())

    def gradient(flat, images):
        with tf.GradientTape() as tape:
            tape.watch(flat)
            weights = classifier.weights.unpack(flat)
            statistics = classifier.statistics.unpack(state["statistics"])
            [logits], _ = classifier.apply(weights, statistics, images, key=Key.of(0))
        return tape.gradient(logits, flat)

    arguments = (state["weights"], tf.constant(images))
    return tf.function(gradient, autograph=False).get_concrete_function(*arguments), arguments


def strided_pointwise_widths(network):
    """The input channels of each strided 1x1 convolution whose kernel gets a gradient."""
    classifier = Classifier(network, (16, 16, 3), 4, {})
    function, _ = traced_gradient(classifier, np.zeros((2, 16, 16, 3), np.float32))
    return {
        op.outputs[0].shape[2]
        for op in function.graph.get_operations()
        if op.type == "Conv2DBackpropFilter"
        and op.outputs[0].shape[:2] == [1, 1]
        and max(op.get_attr("strides")) > 1
    }


@pytest.mark.parametrize("arch", ["resnet", "shake"])
@pytest.mark.parametrize(("filters", "left"), [(4, set()), (15, {30}), (16, {16, 32})])
def test_only_convolutions_of_sixteen_channels_or_more_keep_their_stride(arch, filters, left):
    network = Architecture(arch=arch, filters=filters, scales=3, repeat=1).build
    assert strided_pointwise_widths(network) == left


@pytest.mark.parametrize(
    ("side", "channels", "strides", "padding"),
    [
        (8, 3, (2, 2), "same"),
        (16, 5, (2, 2), "valid"),
        (32, 12, (2, 2), "same"),
        (9, 3, (2, 2), "same"),
        (11, 4, (3, 1), "valid"),
    ],
)
def test_a_model_of_ones_own_gets_the_right_gradient(side, channels, strides, padding):
    shape = (side, side, channels)
    conv = layers.Conv2D(10, 1, strides, padding, use_bias=False)
    model = keras.Sequential([keras.Input(shape), conv, layers.GlobalAveragePooling2D()])
    images = np.random.default_rng(0).normal(size=(24, *shape)).astype(np.float32)
    classifier = Classifier(model, shape, 10, {})
    function, arguments = traced_gradient(classifier, images)

    by_channel = images[:, :: strides[0], :: strides[1]].mean((1, 2), np.float64).sum(0)
    for _ in range(20):  # the fault is a race between threads
        np.testing.assert_allclose(function(*arguments), by_channel.repeat(10), atol=1e-5)
    assert "convolution_op" not in vars(conv)
