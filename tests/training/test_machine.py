"""What is found out about a machine's GPUs, and what the process sets before TensorFlow loads."""

import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest
import tensorflow as tf
from tiny import DIGITS, ROOT, make_trainer, start, words

import remixmatch_tf as rm
from remixmatch_tf.cli.arguments import expand
from remixmatch_tf.cli.train import resolve
from remixmatch_tf.support import machine
from remixmatch_tf.support.machine import eval_batch


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """Puts an nvidia-smi on the PATH."""
    program = tmp_path / "nvidia-smi"
    program.touch(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.fixture
def cards(monkeypatch):
    """Makes TensorFlow list GPUs of these compute capabilities."""

    def install(*capabilities):
        for listing in ("get_visible_devices", "list_physical_devices"):
            monkeypatch.setattr(tf.config, listing, lambda kind=None: list(capabilities))
        monkeypatch.setattr(
            tf.config.experimental, "get_device_details", lambda gpu: {"compute_capability": gpu}
        )

    return install


def test_a_driver_without_a_gpu_is_mentioned_unless_the_gpus_are_hidden(
    driver, monkeypatch, capsys
):
    make_trainer("supervised")
    assert 'pip install ".[cuda]"' in capsys.readouterr().err
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert machine.gpu_cautions() == []


def test_the_other_commands_mention_it_too(driver, command):
    assert "sees no GPU" in command("predict", "--model=none", "--images=none", status=2).err
    assert command("predict", "--help").err == ""


def test_a_machine_without_a_driver_is_told_nothing(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert machine.gpu_cautions() == []


@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this wheel has no GPU kernels")
def test_a_card_newer_than_the_wheel_s_kernels_is_mentioned(driver, cards):
    cards((7, 5), (8, 6), (9, 0))
    assert machine.gpu_cautions() == []
    cards((8, 0), (12, 0))
    (caution,) = machine.gpu_cautions()
    assert "capability 12.0, and this TensorFlow has kernels for up to 9.x" in caution


@pytest.mark.parametrize(
    ("capabilities", "precision"),
    [([(7, 5)], "float32"), ([(8, 0)], "bfloat16"), ([(8, 6), (7, 0)], "float32")],
)
def test_fast_gpu_takes_bfloat16_only_if_every_card_has_it(capabilities, precision, cards):
    cards(*capabilities)
    assert resolve(expand(["--preset=fast_gpu"])).config.run.precision == precision
    assert bool(machine.gpu_cautions("bfloat16")) == (precision == "float32")


def test_a_v100_needs_the_cudnn_that_the_extra_installs(cards, monkeypatch):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    assert "nvidia-cudnn-cu12<9.11" in extras["cuda"]
    monkeypatch.setattr(importlib.metadata, "version", lambda _: "9.11.0.98")
    cards((7, 5))
    assert machine.gpu_cautions() == []
    cards((8, 0), (7, 0))
    with pytest.raises(rm.UserError, match=r"nvidia-cudnn-cu12<9\.11"):
        machine.gpu_cautions()
    monkeypatch.setattr(importlib.metadata, "version", lambda _: "9.10.2.21")
    assert machine.gpu_cautions() == []


def test_a_gpu_evaluates_more_photos_at_once(cards):
    assert eval_batch((224, 224, 3)) == 10
    cards((8, 0))
    assert [eval_batch((side, side, 3)) for side in (32, 224, 4000)] == [256, 83, 1]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["jax", "absent"])
def test_a_program_with_another_backend_is_told_so(backend, tmp_path):
    script = f"import remixmatch_tf as rm; rm.train('supervised', run_dir='run', **{DIGITS})"
    environment = os.environ | {"KERAS_BACKEND": backend, "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-c", script]
    ended = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert f"UserError: Keras's backend is {backend}," in ended.stderr.splitlines()[-1]


@pytest.mark.slow
def test_the_command_line_ignores_the_user_s_backend(tmp_path):
    (tmp_path / "keras.json").write_text(json.dumps({"backend": "torch"}))
    environment = os.environ | {"KERAS_BACKEND": "jax", "KERAS_HOME": str(tmp_path)}
    flags = words(**DIGITS, algorithm="supervised", strong="none", train_steps=1)
    with start(*flags, f"--run_dir={tmp_path / 'run'}", env=environment) as process:
        out, err = process.communicate()
    assert process.returncode == 0, err
    assert "SavedModel:" in out


@pytest.mark.skipif(not (shutil.which("make") and (ROOT / "Makefile").exists()), reason="no make")
def test_the_quickstart_installs_cuda_only_beside_a_driver(tmp_path):
    def planned():
        command = [shutil.which("make"), "--dry-run", "--always-make", "quickstart"]
        return subprocess.check_output(command, cwd=ROOT, env={"PATH": str(tmp_path)}, text=True)

    assert "[cuda]" not in planned()
    (tmp_path / "nvidia-smi").touch(0o755)
    assert planned().index("[cuda]") < planned().index("train.py")
