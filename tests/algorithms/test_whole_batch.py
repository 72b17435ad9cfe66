"""Two replicas give what one gives on the same rows, so statistics come from the whole batch."""

import dataclasses

import keras
import numpy as np
import pytest
import tensorflow as tf
from tiny import assert_close, make_trainer, trained

from remixmatch_tf.algorithms import ALGORITHMS, FreeMatch
from remixmatch_tf.support.errors import UserError

SHAPE = (8, 8, 3)

# The trackers move fast, so that the current batch decides the thresholds.
CASES = {
    "flexmatch": {"confidence": 0.6, "threshold_warmup": False},
    "flexmatch-aligned": {
        "confidence": 0.6,
        "threshold_warmup": False,
        "align": True,
        "tracking": 0.1,
    },
    "freematch": {"tracking": 0.1, "w_fair": 0.5},
    "freematch-quantile": {"tracking": 0.1, "use_quantile": True, "align": True},
    "softmatch": {"tracking": 0.1},
    "adamatch": {"tracking": 0.1},
    "simpro": {"confidence": 0.6, "shortest_period": 1, "tracking": 0.1},
    "debiaspl": {"confidence": 0.6, "tracking": 0.1},
    "iomatch": {"confidence": 0.34, "window": 2},
    "quickmatch": {"beta": 0, "w_rot": 0, "warmup_pos": 0},
    "uda": {"confidence": 0.6, "tsa": "linear", "tsa_pos": 10, "align": True},
}
QUICK = ("softmatch",)


def rowwise(shape, classes):
    """A network without BatchNorm, which would see other rows on two replicas."""
    layers = keras.layers
    hidden = [layers.Flatten(), layers.Dense(6, "tanh")]
    return keras.Sequential([keras.Input(shape), *hidden, layers.Dense(classes)])


def inputs_for(views, update):
    generator, pool = np.random.default_rng(update), 8 * views.ratio

    def images(count):
        return tf.constant(generator.uniform(-1, 1, (count, *SHAPE)), tf.float32)

    return {
        "images": images(8),
        "labels": tf.constant(generator.integers(0, 3, 8), tf.int32),
        "views": tuple(images(pool) for _ in range(views.number)),
        "labeled_views": tuple(images(8) for _ in views.labeled),
        "pool_rows": tf.constant(generator.permutation(50)[:pool]),
    }


def after_three_updates(algorithm, replicas, **flags):
    flags |= {"strong": "none", "replicas": replicas, "train_steps": 4}
    trainer = make_trainer(algorithm, network=rowwise, **flags)

    def halved(tensor):
        return trainer._strategy.experimental_distribute_values_from_function(
            lambda context: tf.split(tensor, 2)[context.replica_id_in_sync_group]
        )

    for update in range(3):
        inputs = inputs_for(algorithm.views(), update)
        trainer.update(tf.nest.map_structure(halved, inputs) if replicas == 2 else inputs)
    means = trainer.metrics.means()
    assert 0.05 < means.get("monitors/mask", 0.5) < 0.95
    return trainer.state() | means


@pytest.mark.parametrize(
    "case", [pytest.param(x, marks=() if x in QUICK else pytest.mark.slow) for x in CASES]
)
def test_two_replicas_match_one(case):
    algorithm = ALGORITHMS[case.partition("-")[0]](uratio=2, **CASES[case])
    assert_close(after_three_updates(algorithm, 2), after_three_updates(algorithm, 1), 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["freematch", "quickmatch"])
def test_they_match_with_compiled_passes(name):
    algorithm = ALGORITHMS[name](uratio=2, **CASES[name])
    two = after_three_updates(algorithm, 2, xla=True)
    assert_close(two, after_three_updates(algorithm, 1), 1e-5)


@pytest.mark.slow
def test_the_passes_and_the_feed_stay_compiled_around_an_exchange():
    flags = {"replicas": 2, "uratio": 2, "strong": "none", "tracking": 0.1, "w_fair": 0.5}
    compiled = make_trainer("freematch", augment_in="step", **flags)
    assert_close(trained(compiled, 2), trained(make_trainer("freematch", **flags), 2), 1e-4)
    graph = compiled.step_function.get_concrete_function(None).graph
    operations = graph.get_operations()
    assert not [op for op in operations if op.type.startswith(("Conv2D", "StatelessRandom"))]
    calls = [op for op in operations if op.type.endswith("PartitionedCall")]
    assert calls
    assert all(op.get_attr("_XlaMustCompile") for op in calls)


def test_a_loss_must_declare_that_it_reads_the_whole_batch():
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Silent(FreeMatch):
        def reads_whole_batch(self):
            return False

    with pytest.raises(UserError, match="Define reads_whole_batch"):
        make_trainer(Silent(), strong="none").update()
