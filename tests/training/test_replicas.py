"""What replicas share and what they keep apart. The contract suite covers each algorithm."""

import dataclasses

import keras
import numpy as np
import pytest
import tensorflow as tf
from tiny import assert_close, make_trainer, random_data, trained

from remixmatch_tf.algorithms.supervised import Supervised
from remixmatch_tf.config.defaults import configure
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.training.distributed import exchanges
from remixmatch_tf.training.distributed.devices import claim_devices
from remixmatch_tf.training.feeds.images import ImageFeed

FIXMATCH = {"uratio": 2, "confidence": 0.4, "adepth": 1, "arch": "resnet", "repeat": 1}
SHAPE = (8, 8, 3)


def feed_inputs(replicas, replica, update=0):
    config = configure("fixmatch", {"dataset": "", "batch": 8, **FIXMATCH}).fitted(SHAPE)
    feed = ImageFeed(config, random_data(), replicas)
    held = feed.arrays | {"cta/snapshots": np.stack([config.plan.cta.initial_rates()] * 2)}
    return feed.inputs(held, *(tf.constant(n, tf.int64) for n in (update, replica)), static=False)


def after_the_same_batches(replicas, **flags):
    trainer = make_trainer("fixmatch", replicas=replicas, **FIXMATCH, **flags)

    def halved(tensor):
        return trainer._strategy.experimental_distribute_values_from_function(
            lambda context: tf.split(tensor, 2)[context.replica_id_in_sync_group]
        )

    for update in range(3):
        inputs = feed_inputs(1, 0, update)
        trainer.update(tf.nest.map_structure(halved, inputs) if replicas == 2 else inputs)
    assert 0 < trainer.metrics.means()["monitors/mask"] < 1
    return trainer.state()


@pytest.mark.slow
def test_with_synchronised_batch_norm_two_replicas_match_one():
    alone = after_the_same_batches(1)
    assert_close(after_the_same_batches(2, sync_bn=True), alone, 1e-5)
    assert np.abs(after_the_same_batches(2)["weights"] - alone["weights"]).max() > 1e-3


def test_keras_s_batch_norm_is_synchronised_too():
    def network(shape, classes):
        layers = keras.layers
        hidden = [layers.Flatten(), layers.Dense(5), layers.BatchNormalization(), layers.ReLU()]
        return keras.Sequential([keras.Input(shape), *hidden, layers.Dense(classes)])

    flags = {"network": network, "flip": False, "shift": 0, "optimizer": "sgd", "sync_bn": True}
    two, one = (trained(make_trainer("supervised", replicas=n, **flags), 3) for n in (2, 1))
    assert_close(two, one, 1e-5)


@pytest.mark.slow
def test_synchronised_passes_keep_their_own_precision():
    """VAT mixes float32 passes with the others, and the replicas take turns at tracing them."""
    trainer = make_trainer("vat", replicas=2, sync_bn=True, precision="bfloat16", warmup_pos=0)
    assert np.isfinite(trained(trainer, 1)["weights"]).all()
    graph = trainer.step_function.get_concrete_function(trainer._next_batch()).graph
    convolutions = [op for op in graph.get_operations() if op.type == "Conv2D"]
    first, second = (
        [op.outputs[0].dtype for op in convolutions if op.device.endswith(device)]
        for device in ("CPU:0", "CPU:1")
    )
    assert first == second
    assert set(first) == {tf.float32, tf.bfloat16}
    layers = trainer._step._classifier.model._flatten_layers()
    assert {layer.compute_dtype for layer in layers} == {"float32"}


def test_synchronised_batch_norm_is_not_compiled():
    assert not make_trainer("mixup", replicas=2, sync_bn=True, augment_in="step").placement.xla
    with pytest.raises(UserError, match="--sync_bn"):
        make_trainer("mixup", replicas=2, sync_bn=True, xla=True)


def test_replicas_share_out_the_batch_and_get_every_kind_of_view():
    whole, halves = feed_inputs(1, 0), [feed_inputs(2, replica) for replica in (0, 1)]
    for name in ("labels", "hidden_labels"):
        np.testing.assert_array_equal(tf.concat([half[name] for half in halves], 0), whole[name])
    for half in halves:
        assert [len(images) for images in (half["images"], *half["views"])] == [4, 8, 8]
    assert not np.array_equal(*(half["probe_bins"] for half in halves))


@pytest.mark.slow
def test_each_replica_has_its_own_dropout_and_draws():
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Revealing(Supervised):
        def draw(self, key, batch):
            return {"number": key.uniform([])}

        def loss(self, net, batch, context):
            dropped = tf.reduce_sum(net(tf.reshape(tf.sin(tf.range(768.0)), [4, *SHAPE])))
            own = {"dropout": dropped, "draw": context.draws["number"]}
            metrics = own | {f"{name}²": value**2 for name, value in own.items()}
            return dataclasses.replace(super().loss(net, batch, context), metrics=metrics)

    trainer = make_trainer(Revealing(), replicas=2, dropout=0.5)
    trainer.update()
    means = trainer.metrics.means()
    assert all(means[f"{name}²"] - means[name] ** 2 > 1e-4 for name in ("dropout", "draw"))


def test_gathered_rows_keep_their_type_and_every_bit():
    def rows(replica):
        numbers = tf.constant([[0, 1, -1, 2**62 + 1]], tf.int64) + replica
        return {"numbers": numbers, "flags": numbers > 0, "bins": tf.cast(numbers % 17, tf.uint8)}

    def on_replica():
        number = tf.distribute.get_replica_context().replica_id_in_sync_group
        return exchanges.gathered(rows(tf.cast(number, tf.int64)))

    strategy = claim_devices(configure("supervised", {"dataset": "", "replicas": 2})).strategy()
    exchange = tf.autograph.experimental.do_not_convert(on_replica)
    gathered = tf.function(lambda: strategy.run(exchange), autograph=False)()
    for name, joined in strategy.experimental_local_results(gathered)[1].items():
        expected = tf.concat([rows(replica)[name] for replica in (0, 1)], 0)
        np.testing.assert_array_equal(joined.numpy(), expected.numpy(), strict=True)
