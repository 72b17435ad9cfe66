"""Runs small enough for tests."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from remixmatch_tf.config.defaults import configure
from remixmatch_tf.datasets.arrays import Data, Part
from remixmatch_tf.job.task import Task
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.training.distributed.devices import Devices, claim_devices

ROOT = Path(__file__).parent.parent

NETWORK = {"arch": "quick", "filters": 4, "scales": 1}
DIGITS = {"dataset": "mnist5k.1@20-10", "image_size": 8, "batch": 8, **NETWORK}


def words(**flags):
    return [f"--{name}={value}" for name, value in flags.items()]


def start(*arguments, **options):
    command = [sys.executable, str(ROOT / "train.py"), *map(str, arguments)]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def wait_for_checkpoint(process, folder):
    """Until the process saves a new one."""
    deadline, before = time.monotonic() + 300, checkpoints.listing(folder / "tf")[-1:]
    while checkpoints.listing(folder / "tf")[-1:] == before:
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.005)


def random_data(shape=(8, 8, 3), classes=3):
    """The class decides how bright an image is, so it can be learnt."""
    generator = np.random.default_rng(0)

    def part(count):
        labels = np.arange(count, dtype=np.int32) % classes
        noise = generator.integers(0, 256 // classes, (count, *shape))
        return Part(
            (noise + labels[:, None, None, None] * (256 // classes)).astype("uint8"), labels
        )

    return Data(part(12), part(50), part(6), part(30), tuple(map(str, range(classes))))


class PretendGpus(Devices):
    """CPU devices for which every choice is made as for GPUs."""

    kind = "GPU"


def make_trainer(algorithm, data=None, network=None, as_gpu=False, **flags):
    data = data or random_data()
    flags = {"dataset": "", "batch": 8, "train_steps": 50, **NETWORK, **flags}
    config = configure(algorithm, flags).fitted(data.image_shape)
    classifier = Classifier(
        network or config.architecture.build,
        data.image_shape,
        len(data.class_names),
        config.algorithm.head_plan(),
        config.run.seed,
    )
    devices = claim_devices(config)
    return Task(classifier, data).trainer(
        config, PretendGpus(**vars(devices)) if as_gpu else devices
    )


def trained(trainer, updates):
    for _ in range(updates):
        trainer.update()
    return trainer.state()


def final_state(run_dir):
    return checkpoints.load(checkpoints.listing(Path(run_dir) / "tf")[-1]).state


def assert_identical(state, other):
    assert state.keys() == other.keys()
    for name in state:
        np.testing.assert_array_equal(state[name], other[name], err_msg=name)


def assert_close(state, other, tolerance):
    assert state.keys() == other.keys()
    for name in state:
        np.testing.assert_allclose(state[name], other[name], tolerance, tolerance, err_msg=name)
