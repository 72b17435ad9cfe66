"""Replays updates that another program recorded, through an algorithm and a stand-in network.

The stand-in is `map = tanh(flat(images) @ kernel + bias)`, which is also the embedding, and
`logits = embedding @ kernel + bias`. The heads are the algorithm's own Keras layers.

A recording is an .npz with the entries below, where N counts the updates from 0. Kernels have
Keras's shape, (inputs, outputs). LAYER is `body`, `logits` or a head's name, and I counts that
layer's trainable weights in Keras's order.

Use it as `from algorithms.peer import assert_replays`.

    batch_norm           optional: if true, each pass standardises the body's sums before the tanh,
                         with its own rows' mean and biased variance and an epsilon of 1e-5
    map_positions        optional: the map has this many positions, and the embedding is their mean
    labels               optional: the class of every labelled image, for `fitted` and `Sizes`
    pool                 optional: the size of the pool, for `Sizes`
    state/NAME           optional: replaces that entry of the algorithm's first state

    N/weights/LAYER/I    the weights of this update; without them, the last update's stay
    N/images, N/labels   the labelled images and their class numbers
    N/views              the pool's views, stacked
    N/labeled_views, N/labeled_rows, N/pool_rows, N/draws/NAME     optional
    N/update, N/updates  optional: the update's number (N) and the run's length (1,000)

    N/total              what the program computed; each of these is compared if it is there
    N/metrics/TAG, N/mask, N/guess, N/gradients/LAYER/I
    N/state/NAME         the state after the update
"""

import numpy as np
import tensorflow as tf

from remixmatch_tf.algorithms import checked
from remixmatch_tf.algorithms.base import Batch, Context, Outputs, Sizes
from remixmatch_tf.networks.heads import Heads

RESULTS = ("total", "metrics/", "mask", "guess", "gradients/", "state/")


def under(prefix, entries):
    return {name.removeprefix(prefix): entries[name] for name in entries if name.startswith(prefix)}


class StandIn:
    """A `Network` of two dense layers. Its averaged weights are its live ones."""

    def __init__(self, algorithm, recording):
        first = under("0/weights/", recording)
        self.batch_norm = bool(recording.get("batch_norm", False))
        self.positions = int(recording.get("map_positions", 1))
        self.weights = {
            f"{layer}/{number}": tf.Variable(first[f"{layer}/{number}"], dtype=tf.float32)
            for layer in ("body", "logits")
            for number in (0, 1)
        }
        width, self.class_count = first["logits/0"].shape
        feature_map = tf.ones([4, self.positions, 1, width])
        self.heads = Heads(
            algorithm.head_plan(), tf.ones([4, width]), self.class_count, feature_map
        )
        for name, head in self.heads.layers.items():
            self.weights |= {f"{name}/{n}": x.value for n, x in enumerate(head.trainable_weights)}
        assert self.weights.keys() == first.keys()

    def outputs(self, images, *, averaged=False, training=True, update_statistics=False):
        sums = tf.reshape(images, [len(images), -1]) @ self.weights["body/0"]
        sums += self.weights["body/1"]
        if self.batch_norm:
            mean, variance = tf.nn.moments(sums, [0])
            sums = (sums - mean) / tf.sqrt(variance + 1e-5)
        feature_map = tf.reshape(tf.tanh(sums), [len(images), self.positions, 1, -1])
        embedding = tf.reduce_mean(feature_map, [1, 2])
        logits = embedding @ self.weights["logits/0"] + self.weights["logits/1"]
        read = {"embedding": embedding, "feature_map": feature_map}
        results = [logits, embedding, self.heads.outputs(self.heads.layers, read)]
        return Outputs(*(tf.nest.map_structure(tf.stop_gradient, results) if averaged else results))

    def __call__(self, images, *, update_statistics=False, head=None, float32=False):
        outputs = self.outputs(images)
        return outputs.heads[head] if head else outputs.logits

    def each(self, batches, *, update_statistics=None, heads=()):
        pairs = zip(batches, heads or [None] * len(batches), strict=True)
        return [self(images, head=head) for images, head in pairs]

    def summed(self, losses, batches, **how):
        logits = self.each(batches, **how)
        return sum(loss(each) for loss, each in zip(losses, logits, strict=True)), logits

    def teacher(self, images, *, training=True, update_statistics=False):
        return self.outputs(images, averaged=True).logits


def replay(algorithm, recording):
    """Yields each recorded update with our own results, which have the recording's names."""
    class_count = recording["0/weights/logits/1"].size
    labels = recording.get("labels", recording["0/labels"])
    algorithm = algorithm.fitted(np.bincount(labels, minlength=class_count))
    sizes = Sizes(
        classes=class_count,
        labeled=len(labels),
        pool=int(recording.get("pool", recording["0/views"].shape[1])),
        batch=len(recording["0/labels"]),
        labels=labels,
        embedding=len(recording["0/weights/logits/0"]),
    )
    state, given = checked.initial_state(algorithm, sizes), under("state/", recording)
    assert given.keys() <= state.keys()
    state = {name: tf.constant(value, tf.float32) for name, value in (state | given).items()}

    net, number = StandIn(algorithm, recording), 0
    while update := under(f"{number}/", recording):
        for name, value in under("weights/", update).items():
            net.weights[name].assign(value)
        batch = _batch(update, class_count)
        context = Context(
            tf.constant(float(update.get("update", number)) * sizes.batch),
            tf.constant(float(update.get("updates", 1000)) * sizes.batch),
            state,
            {name: tf.constant(value) for name, value in under("draws/", update).items()},
        )
        with tf.GradientTape() as tape:
            loss = checked.loss(algorithm, net, batch, context)
        gradients = tape.gradient(loss.total, net.weights, unconnected_gradients="zero")
        state = state | checked.changes(loss.state, state, "Loss.state")
        rows = checked.rows_to_gather(algorithm, loss, batch)
        state = state | checked.updated_banks(algorithm, state, rows)

        ours = {"total": loss.total, "mask": loss.mask, "guess": loss.guess}
        for group, values in {
            "metrics": loss.metrics,
            "gradients": gradients,
            "state": state,
        }.items():
            ours |= {f"{group}/{name}": value for name, value in values.items()}
        yield update, ours
        number += 1


def assert_replays(algorithm, path, tolerance=2e-5):
    """Compares every result in the recording at `path` with the algorithm's own."""
    with np.load(path) as stored:
        recording = dict(stored)
    for number, (theirs, ours) in enumerate(replay(algorithm, recording)):
        names = [name for name in theirs if name.startswith(RESULTS)]
        assert "total" in names
        for name in names:
            message = f"{name} in update {number}"
            assert np.shape(ours[name]) == theirs[name].shape, message
            np.testing.assert_allclose(
                ours[name], theirs[name], tolerance, tolerance, err_msg=message
            )


def _batch(update, class_count):
    def rows(name):
        return tf.constant(update[name], tf.int64) if name in update else None

    def views(name):
        return tuple(tf.constant(view, tf.float32) for view in update.get(name, ()))

    return Batch(
        tf.constant(update["images"], tf.float32),
        tf.one_hot(update["labels"], class_count),
        views("views"),
        labeled_views=views("labeled_views"),
        labeled_rows=rows("labeled_rows"),
        pool_rows=rows("pool_rows"),
    )
