import tensorflow as tf

from remixmatch_tf.training.metrics import Metrics


def test_every_entry_of_a_vector_is_kept_whatever_its_tag():
    metrics, pair = Metrics(), tf.constant([1.0, 3.0])
    metrics.add(metrics.pack({"a": pair, "b{}x": pair, "shares/c": pair, "{d}": tf.constant(5.0)}))
    assert metrics.means() == {
        **{"a/0": 1, "a/1": 3, "b0x": 1, "b1x": 3},
        **{"shares/c/0": 1, "shares/c/1": 3, "{d}": 5},
    }
    assert metrics.means(longest=1)["a/_mean"] == 2
