"""Strided 1x1 convolutions of few channels, whose gradient oneDNN gets wrong."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from remixmatch_tf.networks.architecture import Architecture
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.support.rng import Key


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


def strides_of_kernel_gradients(function):
    """Those of every such op, also in the functions that this one calls."""
    graph = function.graph.as_graph_def()
    nodes = [*graph.node, *(node for each in graph.library.function for node in each.node_def)]
    gradients = [node for node in nodes if "BackpropFilter" in node.op]
    return {stride for node in gradients for stride in node.attr["strides"].list.i}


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


def conv(images, kernel):
    return tf.nn.conv2d(images, kernel, 2, "SAME")


def every_other(images, kernel):
    return images[:, ::2, ::2] @ kernel[0, 0]


IMAGES, KERNEL = (8, 28, 28, 3), (1, 1, 3, 10)

# Each has the shapes of the input and the kernel, a convolution, and the same as a matrix product.
WAYS = {
    "tf.nn.conv2d": (IMAGES, KERNEL, conv, every_other),
    "keras.ops.conv": (IMAGES, KERNEL, lambda x, w: keras.ops.conv(x, w, 2), every_other),
    "nested": (IMAGES, KERNEL, tf.function(conv, autograph=False), every_other),
    "1-D": (
        (8, 784, 3),
        (1, 3, 10),
        lambda x, w: keras.ops.conv(x, w, 2),
        lambda x, w: x[:, ::2] @ w[0],
    ),
    "3-D": (
        (8, 4, 6, 6, 3),
        (1, *KERNEL),
        lambda x, w: keras.ops.conv(x, w, 2),
        lambda x, w: x[:, ::2, ::2, ::2] @ w[0, 0, 0],
    ),
    "grouped": (
        (8, 28, 28, 6),
        KERNEL,
        conv,
        lambda x, w: tf.concat(list(map(every_other, tf.split(x, 2, -1), tf.split(w, 2, -1))), -1),
    ),
    "depthwise": (
        (8, 28, 28, 1),
        (1, 1, 1, 4),
        lambda x, w: keras.ops.depthwise_conv(x, w, 2),
        every_other,
    ),
    "transposed": (
        (8, 14, 14, 10),
        KERNEL,
        lambda x, w: tf.nn.conv2d_transpose(x, w, IMAGES, 2),
        lambda x, w: x @ tf.transpose(w[0, 0]),  # its other outputs are zero
    ),
    "channels first": (
        (8, 3, 28, 28),
        KERNEL,
        lambda x, w: keras.ops.conv(x, w, 2, data_format="channels_first"),
        lambda x, w: every_other(tf.transpose(x, [0, 2, 3, 1]), w),
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_so_does_every_other_way_to_convolve(way):
    *shapes, convolution, product = WAYS[way]
    generator = np.random.default_rng(0)
    inputs, kernel = (tf.constant(generator.normal(size=shape), tf.float32) for shape in shapes)

    def gradient(operation):
        with tf.GradientTape() as tape:
            tape.watch(kernel)
            loss = tf.nn.l2_loss(operation(inputs, kernel))
        return tape.gradient(loss, kernel)

    expected = gradient(product).numpy()
    function = tf.function(lambda: gradient(convolution), autograph=False).get_concrete_function()
    # On many processors the overrun leaves the values alone, so the graph is checked too.
    assert strides_of_kernel_gradients(function) == {1}
    for _ in range(5):
        np.testing.assert_allclose(function(), expected, atol=1e-4 * np.abs(expected).max())
