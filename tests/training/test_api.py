import dataclasses

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from tiny import final_state, random_data

import remixmatch_tf as rm
from remixmatch_tf.algorithms.supervised import Supervised
from remixmatch_tf.cli.main import main
from remixmatch_tf.config.defaults import configure
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.networks.modes import Mode
from remixmatch_tf.support.rng import Key

SHAPE = (8, 8, 3)


def model(*hidden, last=()):
    return keras.Sequential([layers.Flatten(), *hidden, layers.Dense(3), *last])


def train(network, folder, algorithm="supervised", **flags):
    flags = {"train_steps": 2, "batch": 8, "strong": "none", "train_dir": folder, **flags}
    return rm.train(algorithm, data=random_data(), network=network, quiet=True, **flags)


@pytest.mark.slow
def test_a_run_belongs_to_one_model_and_to_its_program(tmp_path, capsys):
    first = train(model(layers.Dense(5, "relu")), tmp_path)
    assert train(model(layers.Dense(5, "relu")), tmp_path).run_dir == first.run_dir
    changed = model(layers.Dense(5, "sigmoid"))
    assert train(changed, tmp_path).run_dir != first.run_dir
    with pytest.raises(rm.UserError, match="network was"):
        train(changed, tmp_path, run_dir=first.run_dir)
    with pytest.raises(rm.UserError, match="other layers"):
        rm.export(first.run_dir, tmp_path / "export", network=changed)

    assert main(["train", f"--flagfile={first.run_dir / 'flags.cfg'}", "--dry_run"]) == 2
    assert "--arch=own" in capsys.readouterr().err


@pytest.mark.slow
def test_an_algorithm_with_any_field_resumes(tmp_path):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Weighted(Supervised):
        weights: tuple = (1.0, 2.0)

    first, again = (train(model(), tmp_path, Weighted()) for _ in range(2))
    assert (again.run_dir, again.accuracy) == (first.run_dir, first.accuracy)


@pytest.mark.slow
def test_a_model_in_float16_gets_loss_scaling(tmp_path):
    result = train(model(layers.Dense(5, dtype="mixed_float16")), tmp_path)
    assert final_state(result.run_dir)["loss_scale"] > 1


def test_a_layer_that_xla_lacks_is_named(tmp_path):
    rotating = keras.Sequential([layers.RandomRotation(0.1), layers.Flatten(), layers.Dense(3)])
    with pytest.raises(rm.UserError, match=r"ImageProjectiveTransformV3.*xla=False"):
        train(rotating, tmp_path, xla=True)


def test_a_nested_softmax_is_refused():
    ending = keras.Sequential([layers.Dense(3, "softmax")])
    with pytest.raises(rm.UserError, match="softmax"):
        Classifier(keras.Sequential([layers.Flatten(), ending]), SHAPE, 3, {})


def test_the_embedding_is_the_last_dense_layer_s_input():
    network = model(layers.Dense(7), last=[layers.Activation("linear")])
    assert Classifier(network, SHAPE, 3, {"rotation": 4}).weights.shapes[-2] == (7, 4)


def test_logits_stay_float32_wherever_their_layer_was_defined():
    class Backwards(keras.Model):
        def __init__(self):
            super().__init__()
            self.out, self.hidden, self.pool = layers.Dense(3), layers.Dense(5), layers.Flatten()

        def call(self, images):
            hidden = self.hidden(self.pool(images))
            logits = self.out(hidden)
            seen[:] = hidden.dtype, logits.dtype
            return logits

    seen = []
    classifier = Classifier(Backwards(), SHAPE, 3, {})
    weights = classifier.weights.unpack(classifier.initial_state()["weights"])
    classifier.apply(weights, [], tf.zeros([2, *SHAPE]), key=Key.of(0), mode=Mode("bfloat16"))
    assert seen == [tf.bfloat16, tf.float32]


@pytest.mark.slow
def test_weight_regularisers_count(tmp_path):
    def norm(strength):
        def make(shape, classes):
            return model(layers.Dense(5, kernel_regularizer=keras.regularizers.L2(strength)))

        result = train(make, tmp_path / str(strength), optimizer="sgd")
        return np.linalg.norm(final_state(result.run_dir)["weights"])

    assert norm(1.0) < 0.95 * norm(0.0)


@pytest.mark.parametrize("algorithm", ["fixmatch", "supervised"])
def test_read_flags_gives_the_command_line_s_settings(algorithm):
    flags = rm.read_flags("--preset=quickstart", f"--algorithm={algorithm}")
    del flags["from_flagfiles"]
    name, partner = flags.pop("algorithm"), flags.pop("compared_with", None)
    config = configure(name, flags, partner)
    assert (config.algorithm_name, config.schedule.updates) == (algorithm, 1024)
    assert config.plan.cta


def test_a_length_of_none_is_no_length():
    assert configure("vat", {"train_kimg": 4, "train_steps": None}).schedule.updates == 64


@pytest.mark.slow
def test_an_algorithm_may_pass_a_batch_of_unknown_size(tmp_path):
    class BrightOnly(Supervised):
        def loss(self, net, batch, context):
            bright = tf.boolean_mask(batch.images, tf.reduce_mean(batch.images, [1, 2, 3]) > -0.5)
            return rm.Loss(tf.reduce_sum(net(bright) ** 2))

    assert final_state(train(model(), tmp_path, BrightOnly()).run_dir)["updates"] == 2
