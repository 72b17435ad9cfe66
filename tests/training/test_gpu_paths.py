"""The choices that only a GPU gets, made for CPU devices."""

import dataclasses
import gc
import weakref

import numpy as np
import pytest
import tensorflow as tf
from tiny import PretendGpus, assert_close, assert_identical, make_trainer, random_data, trained

from remixmatch_tf.algorithms.supervised import Supervised
from remixmatch_tf.cli.arguments import expand
from remixmatch_tf.cli.train import resolve
from remixmatch_tf.config.defaults import configure
from remixmatch_tf.runs.records import flagfile_text
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.training.distributed import devices
from remixmatch_tf.training.distributed.memory import device_memory, explaining_memory
from remixmatch_tf.training.feeds.images import ImageFeed

PLAIN = {"flip": False, "shift": 0, "optimizer": "sgd"}
FIXMATCH = {"uratio": 2, "confidence": 0.4, "adepth": 1}
GIB = 2**30


def op_types(trainer):
    traced = trainer.step_function.get_concrete_function(trainer._next_batch())
    return {op.type for op in traced.graph.get_operations()}


@pytest.mark.slow
def test_one_process_trains_again_and_again_under_the_default_reduction():
    for replicas, filters in [(2, 4), (2, 6), (4, 4)]:
        trainer = make_trainer("supervised", replicas=replicas, filters=filters, **PLAIN)
        trainer.update()
        first, *others = (each.numpy() for each in trainer.variables["weights"].values)
        assert [np.array_equal(first, each) for each in others] == [True] * (replicas - 1)
        assert "CollectiveReduceV2" in op_types(trainer)


def test_the_calling_program_may_have_a_strategy_of_its_own():
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1", "CPU:2"])

    def total():
        return tf.distribute.get_replica_context().all_reduce("SUM", tf.ones([5]))

    summed = tf.function(lambda: strategy.run(total), autograph=False)()
    assert summed.values[0].numpy().tolist() == [3] * 5
    assert trained(make_trainer("supervised", replicas=2, **PLAIN), 1)["updates"] == 1


def test_without_nccl_replicas_sum_on_one_device_to_the_same_weights():
    plain, default = (
        make_trainer("supervised", replicas=2, nccl=x, **PLAIN) for x in (False, True)
    )
    assert_identical(trained(plain, 2), trained(default, 2))
    assert "CollectiveReduceV2" not in op_types(plain)


@pytest.mark.parametrize("dtype", [tf.bool, tf.uint8, tf.int32, tf.bfloat16])
def test_rows_and_metrics_of_any_type_cross_between_replicas(dtype):
    @dataclasses.dataclass(frozen=True, kw_only=True)
    class Marking(Supervised):
        def initial_banks(self, sizes):
            return {"marks": np.zeros(sizes.batch)}

        def loss(self, net, batch, context):
            marks = tf.cast(batch.labeled_rows % 2, dtype)
            return dataclasses.replace(
                super().loss(net, batch, context),
                metrics={"one": tf.ones([], dtype), "half": 0.5},
                rows={"marks": marks, "rows": batch.labeled_rows},
            )

        def update_banks(self, state, rows):
            assert rows["marks"].dtype == dtype
            return {"marks": tf.cast(rows["marks"], tf.int64) - rows["rows"] % 2 + 7}

    trainer = make_trainer(Marking(), replicas=2, **PLAIN)
    assert trained(trainer, 1)["algorithm/marks"].tolist() == [7] * 8
    assert [trainer.metrics.means()[name] for name in ("one", "half")] == [1, 0.5]


@pytest.mark.slow
def test_each_replica_holds_the_data_on_its_own_device():
    trainer = make_trainer("supervised", replicas=4, as_gpu=True)
    held = trainer._on_device["images"].values
    assert [each.device[-5:] for each in held] == ["CPU:0", "CPU:1", "CPU:2", "CPU:3"]


@pytest.mark.parametrize("flags", [{"sync_bn": True, "replicas": 2}, {"xla": False}])
def test_an_uncompiled_step_gathers_its_pixels_in_a_compiled_function(flags):
    trainer = make_trainer("fixmatch", as_gpu=True, augment_in="step", **FIXMATCH, **flags)
    assert not trainer.placement.xla
    ops = trainer.step_function.get_concrete_function(None).graph.get_operations()
    readers = [op for op in ops if any(each.dtype == tf.uint8 for each in op.inputs)]
    workers = [op for op in readers if op.type != "Identity"]
    assert len(workers) == flags.get("replicas", 1)
    assert all(op.get_attr("_XlaMustCompile") for op in workers)


@pytest.mark.slow
def test_synchronised_batch_norm_on_gpus_learns_what_the_pipeline_does():
    flags = {"replicas": 2, "sync_bn": True, **FIXMATCH}
    trainer = make_trainer("fixmatch", as_gpu=True, **flags)
    assert trainer.placement.compiles_feed_alone
    assert_close(trained(trainer, 3), trained(make_trainer("fixmatch", **flags), 3), 1e-5)


@pytest.mark.parametrize(
    ("flags", "types"),
    [
        ({}, ["uint8", "uint8", "uint8"]),
        ({"strong": "randaugment"}, ["uint8", "uint8", "float32"]),
        ({"grey": 0.5}, ["float32", "uint8", "float32"]),
    ],
)
def test_a_gpu_s_pipeline_ships_uint8_where_that_loses_nothing(flags, types):
    trainer = make_trainer("fixmatch", as_gpu=True, augment_in="pipeline", **FIXMATCH, **flags)
    shipped = trainer._dataset.element_spec
    assert [each.dtype.name for each in (shipped["images"], *shipped["views"])] == types
    assert "probe" not in shipped or shipped["probe"].dtype == tf.uint8


@pytest.mark.slow
@pytest.mark.parametrize("replicas", [1, 2])
def test_shipping_uint8_changes_no_bit(replicas):
    flags = {"replicas": replicas, "xla": False, "whiten": True, **FIXMATCH}
    shipping = make_trainer("fixmatch", as_gpu=True, **flags)
    assert shipping.placement.ships_pixels
    assert_identical(trained(shipping, 3), trained(make_trainer("fixmatch", **flags), 3))


def test_a_finished_trainer_s_data_leaves_the_gpu_before_the_next_one_s_arrives():
    gc.disable()
    try:
        first = make_trainer("supervised", as_gpu=True, xla=False, augment_in="step", **PLAIN)
        first.update()
        held = weakref.ref(first._on_device["images"].handle)
        del first
        make_trainer("supervised", as_gpu=True, **PLAIN)
        assert held() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("card", "data", "in_step"), [(4, 1.5, False), (8, 1.5, True), (80, 15, True), (80, 25, False)]
)
def test_the_card_s_size_decides_how_much_data_it_holds(card, data, in_step):
    config = configure("supervised", {"dataset": ""}).fitted((8, 8, 3))
    feed = ImageFeed(config, random_data(), 1)
    feed.arrays["images"] = np.broadcast_to(np.uint8(0), [int(data * GIB)])
    placement = devices.place(config, PretendGpus(("CPU:0",), memory=card * GIB), feed)
    assert (placement.augments_in_step, placement.xla) == (in_step, True)


def test_a_device_s_memory_is_the_limit_that_tensorflow_gives_it():
    from tensorflow.python.client import device_lib

    limit = device_lib.list_local_devices()[0].memory_limit
    assert device_memory(["/device:CPU:1", "/job:worker/replica:0/task:1/device:CPU:3"]) == limit


@pytest.fixture
def claim(monkeypatch):
    """Claims devices on a machine that seems to have this many GPUs."""

    def claimed(gpus, algorithm="fixmatch", **flags):
        config = configure(algorithm, flags)
        listed = [tf.config.LogicalDevice(f"/device:GPU:{n}", "GPU") for n in range(gpus)]
        monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: listed)
        monkeypatch.setattr(tf.config, "list_logical_devices", lambda kind: listed)
        monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda gpu: {})
        monkeypatch.setattr(devices, "device_memory", lambda names: 24 * GIB)
        return devices.claim_devices(config)

    return claimed


@pytest.mark.parametrize(
    ("flags", "used"),
    [
        ({"batch": 64}, [1, 2, 2, 4, 4, 4, 4, 8]),
        ({"batch": 16}, [1, 2, 2, 2, 2, 2, 2, 2]),
        ({"batch": 48}, [1, 2, 3, 4, 4, 6, 6, 6]),
        ({"batch": 7}, [1] * 8),
        ({"batch": 16, "sync_bn": True}, [1, 2, 2, 4, 4, 4, 4, 8]),
        ({"batch": 64, "backbone": "folder"}, [1] * 8),
    ],
)
def test_a_run_takes_as_many_gpus_as_suit_its_batch_and_says_so(flags, used, claim, capsys):
    for gpus, count in enumerate(used, 1):
        claimed = claim(gpus, **flags)
        assert (claimed.replicas, claimed.memory) == (count, 24 * GIB)
        assert (f"Using {count} of the {gpus} GPUs" in capsys.readouterr().out) == (count < gpus)


def test_a_flagfile_takes_the_gpus_that_its_run_did(claim, tmp_path):
    path = tmp_path / "flags.cfg"
    path.write_text(flagfile_text(configure("fixmatch", {"batch": 32}).values()))
    assert claim(8, **resolve(expand([f"--flagfile={path}"])).config.values()).replicas == 4


def test_replicas_that_are_asked_for_are_given_or_refused(claim):
    assert claim(8, batch=16, replicas=8).replicas == 8
    with pytest.raises(UserError, match="multiple of 3"):
        claim(8, batch=16, replicas=3)


@pytest.mark.parametrize(
    "error",
    [
        tf.errors.InternalError(None, None, "Failed copying input: Dst tensor is not initialized."),
        RuntimeError("Error copying tensor to device: GPU:0. Dst tensor is not initialized."),
        tf.errors.InternalError(None, None, "failed to allocate: CUDA_ERROR_OUT_OF_MEMORY"),
        tf.errors.UnknownError(None, None, "CUDNN_STATUS_ALLOC_FAILED"),
    ],
)
def test_a_gpu_s_other_words_for_running_out_of_memory_are_explained(error):
    with pytest.raises(UserError, match="ran out of memory"), explaining_memory():
        raise error


def test_other_internal_errors_are_not_taken_for_that():
    with pytest.raises(tf.errors.InternalError), explaining_memory():
        raise tf.errors.InternalError(None, None, "libdevice not found")
