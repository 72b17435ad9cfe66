import keras
import numpy as np
import pytest
import tensorflow as tf
from tiny import assert_close, make_trainer, random_data, trained

from remixmatch_tf.networks.architecture import Architecture
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.networks.resnet import ResidualBlock
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.rng import Key

# ResNet-50 is too large to compile in a quick test; the ImageNet flagfile's test trains it.
ARCHITECTURES = [name for name in Architecture.flags()["arch"].spec.choices if name != "resnet50"]


def classifier(shape=(32, 32, 3), classes=10, heads=None, **flags):
    return Classifier(Architecture(**flags).build, shape, classes, heads or {})


def logits(network, images, key):
    state = network.initial_state()
    weights = network.weights.unpack(state["weights"])
    statistics = network.statistics.unpack(state["statistics"])
    return network.apply(weights, statistics, images, key=key)[0][0]


@pytest.mark.parametrize(
    ("flags", "count"),
    [
        ({}, 1_469_642),
        ({"scales": 4}, 5_933_770),
        ({"filters": 128, "classes": 100}, 23_409_092),
        ({"arch": "shake"}, 2_923_130),
        ({"arch": "cnn13", "filters": 128}, 3_123_850),
        ({"arch": "resnet50", "classes": 1000}, 25_557_032),
    ],
)
def test_parameter_counts_are_the_original_s(flags, count):
    assert classifier(**flags).weights.size == count


def test_initial_values():
    network = classifier(repeat=1)
    for value in network.weights.unpack(network.initial_state()["weights"]):
        if value.shape.rank == 4:
            size, _, _, outputs = value.shape
            assert np.std(value) == pytest.approx(np.sqrt(2 / (size * size * outputs)), rel=0.12)
        elif value.shape.rank == 1:
            assert set(value.numpy()) in ({0}, {1})


def test_swifts_convolutions_after_the_first_start_by_copying_their_inputs():
    network = classifier(arch="swift", filters=4)
    values = network.weights.unpack(network.initial_state()["weights"])
    first, *others = (value for value in values if value.shape.rank == 4)
    assert np.all(first)
    assert len(others) == 5
    for kernel in others:
        maps = Key.of(0).normal([1, 5, 5, kernel.shape[2]])
        copied = tf.nn.conv2d(maps, kernel, 1, "SAME")[..., : kernel.shape[2]]
        np.testing.assert_allclose(copied, maps, atol=1e-6)
        assert np.all(kernel[..., kernel.shape[2] :])


@pytest.mark.slow
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_trains_odd_oblong_grey_images_compiled_or_not(arch):
    data = random_data((13, 18, 1))
    flags = {"arch": arch, "scales": 2, "repeat": 1, "optimizer": "sgd"}
    plain = make_trainer("supervised", data, **flags)
    before, after = plain.state(), trained(plain, 2)
    assert np.mean(before["weights"] != after["weights"]) > 0.9
    assert_close(trained(make_trainer("supervised", data, xla=True, **flags), 2), after, 1e-3)


@pytest.mark.parametrize("flags", [{"arch": "shake"}, {"arch": "quick", "dropout": 0.5}])
def test_a_training_pass_s_noise_follows_its_key(flags):
    network = classifier((8, 8, 3), filters=4, repeat=1, **flags)
    images = Key.of(0).normal([4, 8, 8, 3])
    first, again, other = (logits(network, images, Key.of(0, 0, replica)) for replica in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)
    np.testing.assert_array_equal(logits(network, images, None), logits(network, images, None))


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (lambda: keras.layers.Dense(4), r"shape \(batch, 3\).*Dense\(3\)"),
        (lambda: keras.layers.Dense(3, activation="softmax"), "softmax"),
    ],
)
def test_a_model_that_gives_no_logits_is_refused(last, message):
    with pytest.raises(UserError, match=message):
        Classifier(keras.Sequential([keras.layers.Flatten(), last()]), (8, 8, 3), 3, {})


def test_a_head_needs_an_embedding():
    class Opaque(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = keras.layers.Dense(3)

        def call(self, images):
            return self.dense(tf.reduce_mean(images, [1, 2]))

    assert Classifier(Opaque(), (8, 8, 3), 3, {}).weights.size == 12
    with pytest.raises(UserError, match="embedding"):
        Classifier(Opaque(), (8, 8, 3), 3, {"rotation": 4})


def test_images_too_small_for_the_network():
    with pytest.raises(UserError, match="--arch=cnn13 needs images of at least 12"):
        classifier((8, 8, 3), arch="cnn13")


def test_a_residual_block_keeps_no_feature_map_for_its_activations_alone():
    block = ResidualBlock(4, 4, 1, 0.9, activate_shortcut=False)

    def gradients(images):
        with tf.GradientTape() as tape:
            outputs = block(images, training=True)
        return tape.gradient(outputs, [each.value for each in block.trainable_weights], images)[0]

    traced = tf.function(gradients, autograph=False)
    ops = traced.get_concrete_function(tf.TensorSpec([2, 8, 8, 4])).graph.get_operations()
    signs = [op.inputs[1].op.type for op in ops if op.type == "LeakyReluGrad"]
    assert signs == ["LeakyRelu"] * 2
