import pytest
import tensorflow as tf

from remixmatch_tf.serving.saved_model import Predictor, write_saved_model


def write_color_model(output, step=640):
    """Its three logits are the mean red, green and blue, on a scale of 0 to 4."""
    scale = tf.Variable(tf.eye(3) * 4 / 255)

    def logits(images):
        # This reshape fails on an empty batch, as some layers do.
        pixels = tf.reshape(tf.cast(images, tf.float32), [tf.shape(images)[0], -1, 3])
        return tf.reduce_mean(pixels, axis=1) @ scale

    write_saved_model(logits, [scale], (4, 6, 3), ["=red", "grün", "青"], output, step)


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
