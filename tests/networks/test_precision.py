"""Mixed precision in networks that have a hidden layer as wide as the class count."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from tiny import make_trainer, random_data, trained

from remixmatch_tf.networks.architecture import Architecture
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.networks.modes import Mode
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.rng import Key

PRECISIONS = ["bfloat16", "float16"]


def traced_types(network, precision, shape=(12, 12, 3), classes=4):
    """The types of the convolutions and matrix products of a training pass, in order."""
    classifier = Classifier(network, shape, classes, {})

    def training_pass(state, images):
        weights = classifier.weights.unpack(state["weights"])
        statistics = classifier.statistics.unpack(state["statistics"])
        return classifier.apply(weights, statistics, images, key=Key.of(0), mode=Mode(precision))

    classifier.modes.prepare(precision)
    state = tf.nest.map_structure(tf.constant, classifier.initial_state())
    traced = tf.function(training_pass, autograph=False)
    graph = traced.get_concrete_function(state, tf.zeros([2, *shape])).graph
    return [op.outputs[0].dtype.name for op in graph.operations if op.type in ("Conv2D", "MatMul")]


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("arch", ["resnet", "quick", "swift", "shake", "cnn13", "convnet"])
@pytest.mark.parametrize("classes", [4, 8, 16])
def test_every_network_takes_16_bits_at_the_width_of_any_of_its_layers(arch, precision, classes):
    network = Architecture(arch=arch, filters=4, scales=2, repeat=1).build
    types = traced_types(network, precision, classes=classes)
    assert precision in types
    assert types[-1] == "float32"


@pytest.mark.slow
def test_resnet50_takes_16_bits_at_the_width_of_a_stage():
    types = traced_types(Architecture(arch="resnet50").build, "bfloat16", classes=256)
    assert "bfloat16" in types
    assert types[-1] == "float32"


@pytest.mark.parametrize("precision", PRECISIONS)
def test_a_residual_network_as_wide_as_the_class_count_trains(precision):
    flags = {"arch": "resnet", "repeat": 2, "precision": precision}
    trainer = make_trainer("supervised", random_data(classes=4), **flags)
    before, after = trainer.state()["weights"], trained(trainer, 8)["weights"]
    assert np.isfinite(after).all()
    assert np.mean(before != after) > 0.9


class Residual(keras.Model):
    """The layer that gives the logits is neither the last one defined nor the only one as wide."""

    def __init__(self, ending):
        super().__init__()
        self.out, self.first, self.second = (layers.Dense(4) for _ in range(3))
        self.ending, self.hidden, self.relu = ending, layers.Dense(5), layers.ReLU()
        self.flatten = layers.Flatten()

    def call(self, images):
        hidden = self.relu(self.first(self.hidden(self.flatten(images))))
        hidden += self.second(hidden)
        return self.ending(hidden, self.out(hidden))


@pytest.mark.parametrize("precision", PRECISIONS)
def test_in_a_user_s_residual_model_only_the_logits_stay_float32(precision):
    types = traced_types(Residual(lambda _, logits: logits), precision)
    assert types == [precision] * 3 + ["float32"]


def test_logits_that_are_a_residual_sum_are_computed_in_16_bits():
    assert traced_types(Residual(tf.add), "bfloat16") == ["bfloat16"] * 4


def test_a_model_that_can_spare_every_such_layer_does():
    hidden = [layers.Flatten(), layers.Dense(5), layers.Dense(4), layers.Dense(6)]
    types = traced_types(keras.Sequential([*hidden, layers.Dense(4)]), "bfloat16")
    assert types == ["bfloat16", "float32", "bfloat16", "float32"]


def test_a_model_that_insists_on_float32_is_refused():
    with pytest.raises(UserError, match="--precision=bfloat16"):
        traced_types(Residual(lambda hidden, logits: hidden * tf.ones(4) + logits), "bfloat16")
