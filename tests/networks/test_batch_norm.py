"""The compiled step's BatchNorm and joint passes, against the fused kernel on separate batches."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from tiny import make_trainer

from remixmatch_tf.networks.batch_norm import BatchNorm, Groups
from remixmatch_tf.support.rng import Key


def passed(batches, upstream, groups, kept):
    """Outputs, gradients and moving statistics."""
    layer = BatchNorm(0.5, dtype="float32", autocast=False)
    layer.build(batches.shape)
    layer.gamma.assign([0.5, -1, 2])
    layer.groups, parts, outputs = groups, 1 if groups else 3, []
    with tf.GradientTape() as tape:
        tape.watch(batches)
        for number, batch in enumerate(tf.split(batches, parts)):
            layer.momentum = 0.5 if groups or number == kept else 1
            outputs.append(tf.cast(layer(batch, training=True), tf.float32))
        outputs = tf.concat(outputs, 0)
    gradients = tape.gradient(outputs, [batches, layer.gamma.value, layer.beta.value], upstream)
    return [outputs, *gradients, layer.moving_mean, layer.moving_variance]


@pytest.mark.parametrize(
    ("dtype", "centre", "tolerance"),
    [("float32", 0, 1e-4), ("float32", 1000, 0.02), ("bfloat16", 0, 0.05)],
)
def test_groups_equal_separate_batches(dtype, centre, tolerance):
    images, upstream = (Key.of(seed).normal([12, 5, 4, 3]) for seed in (0, 1))
    images = tf.cast(centre + images * np.arange(1, 13)[:, None, None, None] / 6, dtype)
    upstream = tf.cast(tf.cast(upstream, dtype), tf.float32)
    together = passed(images, upstream, Groups(3, 1), 1)
    apart = passed(tf.cast(images, tf.float32) - centre, upstream, None, 1)
    apart[4] = apart[4] + centre / 2
    for ours, expected in zip(together, apart, strict=True):
        np.testing.assert_allclose(tf.cast(ours, tf.float32), expected, 0, tolerance)


def convolutions(trainer):
    graph = trainer.step_function.get_concrete_function(None).graph
    return sum(op.type == "Conv2D" for op in graph.get_operations())


def test_a_compiled_remixmatch_step_has_two_passes_whatever_its_views():
    flags = {"augment_in": "step", "strong": "none", "K": 3}
    one_pass = convolutions(make_trainer("supervised", augment_in="step"))
    assert convolutions(make_trainer("remixmatch", **flags)) == 2 * one_pass


def test_a_user_s_model_gets_separate_passes():
    layers = keras.layers
    hidden = [layers.Conv2D(2, 3), layers.BatchNormalization(), layers.Flatten()]
    model = keras.Sequential([keras.Input((8, 8, 3)), *hidden, layers.Dense(3)])
    assert convolutions(make_trainer("mixmatch", network=model, augment_in="step")) == 2 + 3
