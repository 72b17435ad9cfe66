import pytest
import tensorflow as tf

from remixmatch_tf.images.preparation import Preparation
from remixmatch_tf.serving.predictor import Predictor
from remixmatch_tf.serving.saved_model import Served, write_saved_model


def write_color_model(
    output, step=640, has_familiarity=False, names=("=red", "grün", "青"), mixing=None
):
    """Its three logits are the mean red, green and blue, from 0 to 4, or a `mixing` of them.

    Its familiarity, if it has one, is the brightest of them on a scale of 0 to 1.
    """
    scale = tf.Variable(tf.cast(mixing or tf.eye(3), tf.float32) * 4 / 255)

    def network(images):
        # This reshape fails on an empty batch, as some layers do.
        pixels = tf.reshape(tf.cast(images, tf.float32), [tf.shape(images)[0], -1, 3])
        logits = tf.reduce_mean(pixels, axis=1) @ scale
        familiarity = {"familiarity": tf.reduce_max(logits, 1) / 4} if has_familiarity else {}
        return {"logits": logits, **familiarity}

    write_saved_model(Served(network, [scale], Preparation((4, 6, 3)), names, step), output)


@pytest.fixture(scope="session")
def write_model():
    return write_color_model


@pytest.fixture(scope="session")
def export_dir(tmp_path_factory):
    output = tmp_path_factory.mktemp("runs é") / "export" / "1"
    write_color_model(output)
    return output


@pytest.fixture(scope="session")
def predictor(export_dir):
    return Predictor(export_dir)


@pytest.fixture(scope="session")
def wary_predictor(tmp_path_factory):
    output = tmp_path_factory.mktemp("wary") / "1"
    write_color_model(output, has_familiarity=True, names=("red", "grün", "青"))
    return Predictor(output)
