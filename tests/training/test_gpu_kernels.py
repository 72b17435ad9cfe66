"""The step as a GPU would get it, traced here and checked against the wheel's list of kernels."""

import dataclasses

import gpu_audit
import numpy as np
import pytest
import tensorflow as tf
from tiny import NETWORK, random_data

from remixmatch_tf.algorithms import ALGORITHMS
from remixmatch_tf.config.defaults import configure
from remixmatch_tf.datasets.arrays import Data, Part
from remixmatch_tf.datasets.survey.survey import Survey
from remixmatch_tf.job.task import Task
from remixmatch_tf.networks.architecture import Architecture
from remixmatch_tf.networks.classifier import INFERENCE_STATE, Classifier
from remixmatch_tf.runs.teacher_labels import TeacherLabels
from remixmatch_tf.training.distributed.devices import Devices
from remixmatch_tf.training.feeds.features import Features

SIDE = 16
IMAGE_SIZE = SIDE * SIDE * 3

SYNCHRONIZED = {"replicas": 2, "sync_bn": True}
REPLICAS = {"one": {}, "two": {"replicas": 2}, "sync_bn": SYNCHRONIZED}
PLACEMENTS = {
    "default": {},
    "pipeline": {"augment_in": "pipeline"},
    "step_noxla": {"augment_in": "step", "xla": False},
}
PRECISIONS = ("float32", "bfloat16", "float16")
ARCHITECTURES = Architecture.flags()["arch"].spec.choices

compiled_or_not = pytest.mark.parametrize("xla", [None, False], ids=["compiled", "noxla"])


@pytest.fixture(autouse=True)
def _needs_the_cuda_build():
    if not tf.test.is_built_with_cuda():
        pytest.skip("This build of TensorFlow has no GPU kernels to look up.")


def step_faults(algorithm, make_task=Task.of, **flags):
    """Tracing needs no card: the variables fall back to the CPU, and nothing runs."""
    data = random_data((SIDE, SIDE, 3))
    given = {name: value for name, value in flags.items() if value is not None}
    config = configure(algorithm, {"dataset": "", "batch": 8, **NETWORK, **given})
    config = config.fitted(data.image_shape)
    numbers = range(flags.get("replicas", 1))
    devices = Devices(tuple(f"/job:localhost/replica:0/task:0/device:GPU:{n}" for n in numbers))
    trainer = make_task(config, data, None).trainer(config, devices)
    inputs = None if trainer.placement.augments_in_step else trainer._dataset.element_spec
    return gpu_audit.faults(trainer.step_function.get_concrete_function(inputs), IMAGE_SIZE)


@pytest.mark.slow
@compiled_or_not
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm(algorithm, xla):
    assert step_faults(algorithm, xla=xla, strong="none") == []


@pytest.mark.slow
@pytest.mark.parametrize("placement", PLACEMENTS)
def test_the_original_s_sampling(placement):
    flags = {"uratio": 1, "strong": "none", "shuffle_buffer": 8192, **PLACEMENTS[placement]}
    assert step_faults("fixmatch", **flags) == []


@pytest.mark.slow
@pytest.mark.parametrize("replicas", REPLICAS)
@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize("precision", PRECISIONS)
def test_every_placement_precision_and_number_of_replicas(precision, placement, replicas):
    flags = {"precision": precision, **PLACEMENTS[placement], **REPLICAS[replicas]}
    assert step_faults("fixmatch", uratio=1, strong="none", **flags) == []


@pytest.mark.slow
@pytest.mark.parametrize("replicas", ["two", "sync_bn"])
@pytest.mark.parametrize("algorithm", ["remixmatch", "flexmatch", "freematch", "comatch"])
def test_rows_that_replicas_gather(algorithm, replicas):
    """CTAugment's probe, an algorithm's own rows, and those that a loss joins."""
    assert step_faults(algorithm, adepth=1, **REPLICAS[replicas]) == []


@pytest.mark.slow
@compiled_or_not
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_every_network(arch, xla):
    flags = {"arch": arch, "scales": 2, "repeat": 1, "dropout": 0.1, "precision": "bfloat16"}
    assert step_faults("supervised", xla=xla, **flags) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        {"strong": "cta", "cutout": True},
        {"strong": "cta", "cta_variant": "paper", "color_ops": False},
        {"strong": "randaugment", "cutout": True},
        {"strong": "autoaugment", "cutout": True},
        {"strong": "none", "crop": 12, "grey": 0.5},
    ],
    ids=lambda flags: "-".join(map(str, flags.values())),
)
def test_every_augmentation(flags):
    assert step_faults("fixmatch", uratio=1, strong_labeled=False, **flags) == []


@pytest.mark.slow
@compiled_or_not
@pytest.mark.parametrize(
    "flags",
    [
        {"optimizer": "muon", "lr_schedule": "linear", "lr_warmup": 0.1, "ema_span": 0.1},
        {"optimizer": "sgd", "lr_schedule": "step", "bn_span": 0.1},
    ],
    ids=["muon", "sgd"],
)
def test_the_other_optimisers_and_schedules(flags, xla):
    assert step_faults("supervised", xla=xla, **flags) == []


def taught(config, data, network):
    labels = TeacherLabels(np.arange(9), np.arange(9) % 3)
    return dataclasses.replace(Task.of(config, data, network), teacher_labels=labels)


def on_features(config, data, network):
    parts = (data.labeled, data.unlabeled, data.valid, data.test)
    flat = [Part(np.ones((len(each), 1, 1, IMAGE_SIZE), "float32"), each.labels) for each in parts]
    views = [np.ones((len(each), 2, IMAGE_SIZE), "float32") for each in parts[:2]]
    blends, moments = tuple(each[:, 0] for each in views), (views[0][0, 0],) * 2
    plain = Data(*flat, data.class_names)
    features = Features(plain, *views, np.arange(len(data.unlabeled)), blends, moments)
    head = Classifier(config.architecture.build, plain.image_shape, 3, {})
    return Task(head, data, features=features)


def surveyed(config, data, network):
    task = Task.of(config, data, network)
    vars(task)["survey"] = Survey(np.ones(3) / 3, np.arange(9) // 2)
    return task


@pytest.mark.slow
@compiled_or_not
@pytest.mark.parametrize("make_task", [taught, on_features, surveyed])
def test_the_other_feeds(make_task, xla):
    flags = {"align": True, "p_unlabeled": "estimate"} if make_task is surveyed else {}
    assert step_faults("fixmatch", make_task, uratio=1, strong="none", xla=xla, **flags) == []


@pytest.mark.slow
@pytest.mark.parametrize("crop", [0, 12])
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_evaluation(arch, crop):
    data = random_data((SIDE, SIDE, 3))
    flags = {"dataset": "", **NETWORK, "arch": arch, "scales": 2, "repeat": 1, "crop": crop}
    config = configure("supervised", flags).fitted(data.image_shape)
    classifier = Task.of(config, data, None).classifier
    state = classifier.initial_state()
    traced = tf.function(classifier.infer, autograph=False).get_concrete_function(
        {name: tf.TensorSpec(state[name].shape) for name in INFERENCE_STATE},
        tf.TensorSpec([2, *data.image_shape], tf.uint8),
    )
    assert gpu_audit.faults(traced, IMAGE_SIZE) == []


@pytest.mark.parametrize("dtype", [tf.uint8, tf.int64, tf.float32])
def test_a_gpu_can_hold_each_type_of_the_data_and_the_state(dtype):
    """Or the variable would silently stay on the host, where a compiled step cannot reach it."""

    def stored(images):
        handle = tf.raw_ops.VarHandleOp(dtype=dtype, shape=images.shape)
        tf.raw_ops.AssignVariableOp(resource=handle, value=images)
        return tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)

    spec = tf.TensorSpec([2, SIDE, SIDE, 3], dtype)
    traced = tf.function(stored, autograph=False).get_concrete_function(spec)
    assert gpu_audit.faults(traced, IMAGE_SIZE) == []


def on_the_host(images):
    with tf.device("CPU:0"):
        return images * 2


def rotated(images):
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=images,
        transforms=tf.ones([1, 8]),
        output_shape=[SIDE, SIDE],
        fill_value=0,
        interpolation="NEAREST",
    )


def in_a_branch(images):
    return tf.cond(images[0, 0, 0, 0] > 0, lambda: rotated(images), lambda: images)


def in_a_compiled_call(images):
    return tf.function(rotated, jit_compile=True, autograph=False)(images)


@pytest.mark.parametrize(
    ("function", "dtype", "is_compiled", "fault"),
    [
        (lambda x: tf.gather(x, [1]), tf.uint8, False, "GatherV2(uint8, int32, int32) has no GPU"),
        (lambda x: x + x, tf.int32, False, "AddV2(int32) works on images on the host"),
        (on_the_host, tf.float32, False, "Mul(float32) works on images on the host"),
        (lambda x: tf.where(x > 0), tf.float32, True, "Where(bool) has a shape that depends"),
        (lambda x: tf.range(x[0, 0, 0, 0]), tf.int64, True, "Range(int64) has a shape that"),
        (rotated, tf.float32, True, "ImageProjectiveTransformV3(float32) has no XLA kernel"),
        (in_a_branch, tf.float32, True, "ImageProjectiveTransformV3(float32) has no XLA kernel"),
        (in_a_compiled_call, tf.float32, False, "ImageProjectiveTransformV3(float32) has no XLA"),
    ],
)
def test_each_kind_of_fault_is_found(function, dtype, is_compiled, fault):
    traced = tf.function(function, jit_compile=is_compiled, autograph=False)
    concrete = traced.get_concrete_function(tf.TensorSpec([2, SIDE, SIDE, 3], dtype))
    assert any(found.startswith(fault) for found in gpu_audit.faults(concrete, IMAGE_SIZE))


def test_an_int32_variable_in_a_compiled_function_is_found():
    counter = tf.Variable(0)
    traced = tf.function(lambda: counter + 1, jit_compile=True, autograph=False)
    assert gpu_audit.faults(traced.get_concrete_function(), IMAGE_SIZE) == ["an int32 variable"]
