"""FLOPs against counts by hand, and --train_pflop."""

import json
import shutil

import keras
import pytest
import tensorflow as tf
from tiny import NETWORK, assert_identical, final_state, make_trainer, random_data, words

import remixmatch_tf as rm
from remixmatch_tf.algorithms import ALGORITHMS
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.training import flops

layers = keras.layers

# The tiny network on one 8×8 image: 3×3 convolutions from 3 to 4 and 4 to 4 channels, then 4 to 3.
FIRST, SECOND, DENSE = 2 * 64 * 27 * 4, 2 * 64 * 36 * 4, 2 * 4 * 3
FORWARD = FIRST + SECOND + DENSE
TRAINING = 3 * FORWARD - FIRST  # nothing needs the images' gradient


def counted(function, *shapes):
    traced = tf.function(function, autograph=False)
    return flops.count(traced.get_concrete_function(*map(tf.TensorSpec, shapes)).outputs)


@pytest.mark.parametrize(
    ("layer", "shape", "multiply_adds"),
    [
        (lambda: layers.Dense(5), (7,), 7 * 5),
        (lambda: layers.Dense(5), (3, 7), 3 * 7 * 5),
        (lambda: layers.Conv1D(5, 3), (8, 4), 6 * 5 * 3 * 4),
        (lambda: layers.Conv2D(5, 3, 2, "same"), (8, 8, 4), 16 * 5 * 9 * 4),
        (lambda: layers.Conv2D(6, 3, groups=2), (8, 8, 4), 36 * 6 * 9 * 2),
        (lambda: layers.Conv3D(5, 2), (3, 3, 3, 4), 8 * 5 * 8 * 4),
        (lambda: layers.Conv2DTranspose(5, 2, 2), (3, 3, 4), 9 * 4 * 4 * 5),
        (lambda: layers.DepthwiseConv2D(3, depth_multiplier=2), (8, 8, 4), 36 * 8 * 9),
        (lambda: layers.EinsumDense("...b,bcd->...cd", (2, 5)), (3, 7), 3 * 7 * 10),
    ],
)
def test_a_layer_and_each_of_its_gradients_cost_the_same(layer, shape, multiply_adds):
    layer, shape = layer(), (2, *shape)
    layer.build(shape)

    def gradients(images, sources):
        with tf.GradientTape() as tape:
            tape.watch(images)
            loss = tf.reduce_sum(layer(images) ** 2)
        return tape.gradient(loss, [layer.weights[0].value, images][:sources])

    forward = 2 * 2 * multiply_adds
    assert counted(layer, shape) == forward
    assert counted(lambda images: gradients(images, 1), shape) == 2 * forward
    assert counted(lambda images: gradients(images, 2), shape) == 3 * forward


@pytest.mark.parametrize(
    ("function", "multiply_adds"),
    [
        (lambda a: tf.matmul(a, a, transpose_a=True), 5 * 5 * 3),
        (lambda a: tf.matmul(tf.stack([a, a]), a, transpose_b=True), 2 * 3 * 3 * 5),
        (lambda a: tf.einsum("ab,cb->ac", a, a), 3 * 3 * 5),
        (lambda a: [a @ tf.ones([5, 2]), a + 1][1], 0),
        (lambda a: tf.raw_ops.ZerosLike(x=a @ tf.ones([5, 2])), 0),
        (lambda a: tf.map_fn(lambda row: row[None] @ tf.ones([5, 2]), a), 3 * 5 * 2),
        (lambda a: tf.cond(a[0, 0] > 0, lambda: a, lambda: a @ tf.ones([5, 5])), 3 * 5 * 5),
    ],
)
def test_products_dead_ends_and_control_flow(function, multiply_adds):
    assert counted(function, (3, 5)) == 2 * multiply_adds


def test_work_that_depends_on_the_data_is_not_guessed():
    with pytest.raises(flops.UncountableError, match="depends on the data"):
        counted(lambda a: a[a[:, 0] > 0] @ a, (3, 3))
    with pytest.raises(flops.UncountableError, match="no fixed number"):
        counted(lambda a: tf.while_loop(lambda a: a[0, 0] < 9, lambda a: [a @ a], [a]), (3, 3))


@pytest.mark.parametrize(
    ("count", "text"),
    [(16 * 10**13, "0.16 PFLOP"), (12345 * 10**15, "12,300 PFLOP"), (25 * 10**8, "2.5 GFLOP")],
)
def test_described(count, text):
    assert flops.described(count) == text


@pytest.mark.slow
def test_an_update_with_muon():
    def muon(rows):
        """Two products with the whole kernel, and 13 of its 4×4 Gram matrix."""
        return 2 * (2 * rows * 4 * 4 + 13 * 4**3)

    trainer = make_trainer("supervised", strong="none", optimizer="muon")
    assert trainer.flops_per_update == 8 * TRAINING + muon(27) + muon(36)


@pytest.mark.parametrize(
    "flags",
    [
        {},
        {"xla": True},
        pytest.param({"replicas": 2, "sync_bn": True}, marks=pytest.mark.slow),
        pytest.param({"replicas": 4, "augment_in": "step"}, marks=pytest.mark.slow),
        pytest.param({"precision": "bfloat16"}, marks=pytest.mark.slow),
    ],
    ids=str,
)
def test_a_teacher_s_pass_is_forward_only_however_the_step_runs(flags):
    trainer = make_trainer("mean_teacher", strong="none", **flags)
    assert trainer.flops_per_update == 8 * (2 * TRAINING + FORWARD)


@pytest.mark.slow
def test_the_probe_is_counted():
    trainer = make_trainer("supervised", strong="cta", strong_labeled=True, replicas=2)
    assert trainer.flops_per_update == 8 * (TRAINING + FORWARD)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(ALGORITHMS.keys() - {"graph"}))
def test_every_algorithm_has_one_count_on_any_devices(name):
    plain, shared = (
        make_trainer(name, strong="none", **flags).flops_per_update
        for flags in ({}, {"replicas": 2, "xla": True})
    )
    assert plain == shared >= 8 * TRAINING


@pytest.mark.slow
def test_train_pflop_sets_the_length_and_is_shared_between_rounds(tmp_path):
    update = 8 * TRAINING
    flags = {**NETWORK, "batch": 8, "strong": "none", "rounds": 2, "save_kimg": 0, "quiet": True}

    def train(updates, **more):
        more |= {"train_pflop": updates * update / flops.PFLOP, "run_dir": tmp_path}
        return rm.train("supervised", data=random_data(), **flags, **more)

    result = train(7)
    assert result.flops == 6 * update
    assert flops.described(result.flops) in result.report.read_text()
    reports = json.loads((tmp_path / "stats/history.json").read_text())["reports"]
    assert [each["flops"] for each in reports] == [4 * update, 6 * update]
    assert "--train_pflop=" in (tmp_path / "flags.cfg").read_text()

    end = final_state(tmp_path)
    checkpoints.listing(tmp_path / "tf")[-1].unlink()
    shutil.rmtree(tmp_path / "round_1")
    assert train(7).flops == 6 * update
    assert_identical(final_state(tmp_path), end)
    with pytest.raises(rm.UserError, match="Add --extend"):
        train(10)
    with pytest.raises(rm.UserError, match=r"allows 2 updates.*has done 3"):
        train(4, extend=True)
    assert train(10, extend=True).flops == (3 + 5) * update


def test_a_count_too_small_for_one_update_is_refused(command):
    flags = words(dataset="mnist5k.1@20-10", image_size=8, batch=8, strong="none", **NETWORK)
    printed = command("train", *flags, "--algorithm=supervised", "--train_pflop=1e-12", status=2)
    assert "one update takes" in printed.err
