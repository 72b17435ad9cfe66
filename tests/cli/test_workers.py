"""Two real worker processes on loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
from tiny import (
    DIGITS,
    ROOT,
    assert_close,
    assert_identical,
    final_state,
    make_trainer,
    start,
    trained,
    wait_for_checkpoint,
    words,
)

from remixmatch_tf.cli.arguments import expand
from remixmatch_tf.cli.train import resolve
from remixmatch_tf.job.task import Task
from remixmatch_tf.training.distributed.devices import claim_devices

pytestmark = pytest.mark.slow


def free_addresses():
    with (
        socket.create_server(("127.0.0.1", 0)) as one,
        socket.create_server(("127.0.0.1", 0)) as two,
    ):
        return [f"127.0.0.1:{each.getsockname()[1]}" for each in (one, two)]


def tf_config(jobs, kind="worker", index=0):
    return json.dumps({"cluster": jobs, "task": {"type": kind, "index": index}})


@contextlib.contextmanager
def pair(flags, folder, own_flags=(), named_chief=False, start=start):
    """Each has a folder of its own, as on machines that share no disk."""
    first, second = free_addresses()
    jobs = {"chief": [first], "worker": [second]} if named_chief else {"worker": [first, second]}
    tasks = [("chief", 0), ("worker", 0)] if named_chief else [("worker", 0), ("worker", 1)]
    extras = [f"--run_dir={folder / 'chief'}"], [f"--run_dir={folder / 'other'}", *own_flags]
    processes = [
        start(*flags, *extra, env=os.environ | {"TF_CONFIG": tf_config(jobs, *task)})
        for task, extra in zip(tasks, extras, strict=True)
    ]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.communicate()


def ended(process, status):
    out, err = process.communicate(timeout=300)
    assert process.returncode == status, err
    assert "Traceback" not in err
    return out + err


def test_workers_that_are_killed_and_stopped_end_like_two_replicas(command, tmp_path):
    flags = words(**DIGITS | {"batch": 48}, train_steps=150, save_kimg=1, adepth=1, optimizer="sgd")
    folder = tmp_path / "chief"
    with pair(flags, tmp_path) as (chief, other):
        wait_for_checkpoint(chief, folder)
        other.kill()
        assert "Start all workers again" in ended(chief, 2)

    with pair(flags, tmp_path) as (chief, other):
        wait_for_checkpoint(chief, folder)
        other.terminate()
        told = [ended(each, 128 + signal.SIGTERM) for each in (chief, other)]
    assert all(f"saved at update {final_state(folder)['updates']} of" in text for text in told)

    with pair(flags, tmp_path) as processes:
        told = [ended(each, 0) for each in processes]
    assert "2 CPU replicas in 2 workers" in told[0]
    assert all(f"SavedModel: {folder}" in text for text in told)
    assert not (tmp_path / "other").exists()
    command("train", *flags, "--replicas=2", "--run_dir=replicas")
    assert_close(final_state(folder), final_state("replicas"), 1e-6)


AS_ON_GPUS = """
import sys

import remixmatch_tf
import numpy as np
import tensorflow as tf
from tiny import make_trainer, trained

from remixmatch_tf.training.distributed.cluster import joined_cluster

joined_cluster(True)
for placement in ("pipeline", "step"):
    trainer = make_trainer("fixmatch", as_gpu=True, augment_in=placement, **{flags})
    np.savez(sys.argv[1].partition("=")[2] + placement, **trained(trainer, 3))
ops = trainer.step_function.get_concrete_function(None).graph.get_operations()
print(*set(op.get_attr("communication_hint") for op in ops if op.type.startswith("Collective")))
"""


def test_workers_that_choose_as_gpus_do_end_with_the_same_weights_in_both_placements(tmp_path):
    flags = {"uratio": 2, "confidence": 0.4, "adepth": 1}

    def start_script(*arguments, env):
        command = [sys.executable, "-c", AS_ON_GPUS.format(flags=flags), *arguments]
        env |= {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")])}
        pipe = subprocess.PIPE
        return subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, env=env)

    with pair([], tmp_path, start=start_script) as processes:
        assert all(ended(each, 0).startswith("b'nccl'\n") for each in processes)
    expected = trained(make_trainer("fixmatch", replicas=2, **flags), 3)
    for placement in ("pipeline", "step"):
        chief, other = (dict(np.load(tmp_path / f"{x}{placement}.npz")) for x in ("chief", "other"))
        assert_identical(chief, other)
        assert_close(chief, expected, 1e-4)


def test_workers_augment_in_the_step_from_the_command_line_and_without_nccl(command, tmp_path):
    flags = words(**DIGITS, algorithm="pi_model", train_steps=5, optimizer="sgd")
    with pair([*flags, "--augment_in=step", "--nonccl"], tmp_path) as processes:
        told = [ended(each, 0) for each in processes]
    assert "in 2 workers, compiled, augmenting in the step" in told[0]
    command("train", *flags, "--replicas=2", "--run_dir=replicas")
    assert_close(final_state(tmp_path / "chief"), final_state("replicas"), 1e-4)


def test_a_time_budget_and_synchronised_batch_norm(tmp_path):
    flags = [*words(**DIGITS, algorithm="pi_model", optimizer="sgd"), "--sync_bn"]
    with pair([*flags, "--time_budget=3m", "--report_kimg=1"], tmp_path, named_chief=True) as (
        chief,
        other,
    ):
        assert next(line for line in chief.stdout if line.startswith("kimg"))
        chief.send_signal(signal.SIGINT)
        for process in (chief, other):
            ended(process, 128 + signal.SIGINT)
    state = final_state(tmp_path / "chief")
    # The rehearsal has been undone on both workers, or their weights would have drifted apart.
    plan = json.loads((tmp_path / "chief/run.json").read_text())["settings"]["train_plan"]
    config = resolve(expand([*flags, "--replicas=2", f"--train_plan={plan}"])).config
    trainer = make_trainer_like(config)
    for done in range(state["updates"]):
        trainer.set_duration(config.schedule.duration_at(done))
        trainer.update()
    assert_close(state, trainer.state(), 1e-5)


def make_trainer_like(config):
    data = config.data.load()
    config = config.fitted(data.image_shape)
    return Task.of(config, data, None).trainer(config, claim_devices(config))


def test_workers_that_differ_are_refused(tmp_path):
    own = ["--lr=0.1", "--dataset=mnist5k.2@20-10", "--nonccl"]
    with pair(words(**DIGITS), tmp_path, own) as processes:
        for process in processes:
            assert "differ in --dataset, --lr, their data, --nccl" in ended(process, 2)
    assert not (tmp_path / "chief").exists()


TWO = ["127.0.0.1:1", "127.0.0.1:2"]


@pytest.mark.parametrize(
    ("described", "flag", "message"),
    [
        ("{worker", "--seed=0", "TF_CONFIG must list"),
        (tf_config({"worker": TWO}, index=2), "--seed=0", "TF_CONFIG must list"),
        (tf_config({"worker": TWO, "ps": TWO[:1]}), "--seed=0", "TF_CONFIG must list"),
        (tf_config({"worker": TWO[:1] * 2}), "--seed=0", "TF_CONFIG must list"),
        (tf_config({"worker": ["127.0.0.1", TWO[0]]}), "--seed=0", "TF_CONFIG must list"),
        (tf_config({"worker": TWO}), "--compare", "--nocompare"),
        (tf_config({"worker": TWO}), "--backbone=folder", "--backbone_mode=frozen"),
    ],
)
def test_mistakes_are_refused_before_joining(described, flag, message, command, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", described)
    assert message in command("train", *words(**DIGITS), flag, status=2).err
