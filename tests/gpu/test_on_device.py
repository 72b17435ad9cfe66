"""What `make test-gpu` checks beside the golden steps. Other test runs rehearse it on the CPU.

Nothing is compared bit for bit, since a GPU adds its numbers up in a varying order.
"""

import os
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from tiny import DIGITS, final_state, make_trainer, trained, words

import remixmatch_tf as rm

pytestmark = [pytest.mark.gpu, pytest.mark.slow]

KIND = "GPU" if os.environ.get("TEST_ON_GPU") else "CPU"
# These are a GPU's defaults. Naming them makes the rehearsal take the same path.
COMPILED = {"augment_in": "step", "xla": True}
# With SGD, since Adam blows up the rounding in gradients that are nearly zero.
RESIDUAL = {"arch": "resnet", "repeat": 1, "optimizer": "sgd", "strong": "none"}

SERVE = """
import sys
import numpy as np
import tensorflow as tf
assert not tf.config.get_visible_devices("GPU")
model = tf.saved_model.load(sys.argv[1])
outputs = model.signatures["pixels"](pixels=tf.constant(np.load("images.npy")))
np.save("served.npy", outputs["probabilities"])
"""


def distance(state, other):
    return np.linalg.norm(state["weights"] - other["weights"])


@pytest.fixture(scope="module")
def in_float32():
    """The states before and after three updates."""
    trainer = make_trainer("remixmatch", replicas=1, **RESIDUAL, **COMPILED)
    return trainer.state(), trained(trainer, 3)


def test_the_state_is_on_the_device():
    trainer = make_trainer("supervised", replicas=1)
    assert trainer.placement.xla == trainer.placement.augments_in_step == (KIND == "GPU")
    assert all(KIND in variable.device for variable in trainer.variables.values())


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_follows_float32(precision, in_float32):
    start, expected = in_float32
    trainer = make_trainer("remixmatch", replicas=1, precision=precision, **RESIDUAL, **COMPILED)
    assert 0 < distance(trained(trainer, 3), expected) < 0.15 * distance(start, expected)


@pytest.mark.parametrize("flags", [COMPILED, {"sync_bn": True}], ids=["compiled", "sync_bn"])
def test_two_replicas_stay_equal_and_move_as_far_as_one(flags, in_float32):
    if len(tf.config.list_logical_devices(KIND)) < 2:
        pytest.skip("There is only one GPU.")
    trainer = make_trainer("remixmatch", replicas=2, **RESIDUAL, **flags)
    start, alone = in_float32
    assert 0.5 < distance(trained(trainer, 3), start) / distance(alone, start) < 1.6
    for name, variable in trainer.variables.items():
        first, second = variable.values
        assert first.device != second.device
        np.testing.assert_allclose(first.numpy(), second.numpy(), 1e-6, 1e-6, err_msg=name)


def test_a_run_resumes_and_its_export_serves_on_the_cpu(command, tmp_path):
    flags = words(**DIGITS, algorithm="fixmatch", uratio=2, adepth=1, confidence=0, replicas=1)
    flags += words(lr_schedule="constant", ema=0.5, bn_momentum=0.5, **COMPILED)
    command("train", *flags, "--train_steps=8", "--run_dir=unbroken")
    command("train", *flags, "--train_steps=4", "--run_dir=resumed")
    halfway = final_state("resumed")
    printed = command("train", *flags, "--train_steps=8", "--extend", "--run_dir=resumed")
    assert "Resuming from update 4" in printed.out
    resumed, unbroken = final_state("resumed"), final_state("unbroken")
    assert resumed["updates"] == 8
    assert distance(resumed, unbroken) < 0.01 * distance(halfway, unbroken)

    images = np.random.default_rng(0).integers(0, 256, (16, 8, 8, 1), np.uint8)
    np.save("images.npy", images)
    export = tmp_path / "unbroken/export/1"
    without_gpus = os.environ | {"CUDA_VISIBLE_DEVICES": "-1"}
    subprocess.run([sys.executable, "-c", SERVE, export], env=without_gpus, check=True)
    expected = rm.load_model(export).probabilities(images)
    assert np.ptp(expected, 0).max() > 0.01
    np.testing.assert_allclose(np.load("served.npy"), expected, atol=1e-4)
