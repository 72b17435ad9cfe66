"""Callbacks, validation scores, and the programs in docs/tuning.md."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf
from tiny import DIGITS, NETWORK, ROOT, assert_identical, final_state, random_data

import remixmatch_tf as rm

PAGE = (ROOT / "docs/tuning.md").read_text(encoding="utf-8")
FLAGS = DIGITS | {"dataset": "mnist5k.1@20-100", "train_steps": 40, "report_kimg": 0, "lr": 0.02}

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_callback_ends_a_run_that_is_exported_as_it_heard_and_can_go_on(capsys):
    heard = []
    stopped = rm.train(
        "supervised",
        callbacks=[heard.append, lambda _: "a logger's receipt", lambda now: now.updates == 6],
        run_dir="run",
        **FLAGS,
    )
    assert [each.updates for each in heard] == [2, 4, 6]
    assert (stopped.accuracy, stopped.valid_accuracy) == (
        heard[2].accuracy,
        heard[2].valid_accuracy,
    )
    assert stopped.valid_accuracy not in (None, stopped.accuracy)
    assert rm.evaluate("run").accuracy == stopped.accuracy
    positions = re.findall(r"kimg (\S+) .*\d$", "".join(capsys.readouterr()), re.M)
    assert len(set(positions)) == len(positions) == 4

    assert (
        rm.train("supervised", run_dir="run", callbacks=print, **FLAGS).accuracy == stopped.accuracy
    )
    [cells] = rm.summarize("run").rows.values()
    assert cells["mnist5k@20"].mean == stopped.valid_accuracy

    rm.train("supervised", run_dir="run", **FLAGS)
    rm.train("supervised", run_dir="unbroken", **FLAGS)
    assert_identical(final_state("run"), final_state("unbroken"))
    assert json.loads(Path("run/run.json").read_text())["versions"]["tensorflow"] == tf.__version__


def test_a_run_that_was_ended_early_is_not_beaten_by_a_baseline_of_full_length():
    flags = {"batch": 8, "train_steps": 40, "report_kimg": 0, "compare": True, **NETWORK}
    result = rm.train("pseudo_label", data=random_data(), callbacks=lambda _: True, **flags)
    assert not json.loads((result.run_dir / "stats/assessment.json").read_text())["pool_hurt"]
    assert rm.summarize(result.run_dir, by_date=True).by_date[0].labels_only is None


def test_preemption_raises_a_public_exception_and_one_image_is_no_validation_set():
    def preempt(now):
        assert now.valid_accuracy is None
        os.kill(os.getpid(), signal.SIGTERM)

    flags = FLAGS | {"dataset": "mnist5k.1@20-1"}
    with pytest.raises(rm.Stopped) as caught:
        rm.train("supervised", callbacks=preempt, **flags)
    assert caught.value.signal_number == signal.SIGTERM
    assert rm.train("supervised", **flags).valid_accuracy is None


def run(program, check):
    """In a process of its own, where MLflow's reports on its use are off."""
    smaller = program.replace("train_steps=300", "train_steps=40")
    environment = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true", "PYTHONPATH": str(ROOT)}
    subprocess.run([sys.executable, "-c", smaller + check], env=environment, check=True)


def test_optuna_prunes_a_hopeless_trial():
    [program] = re.findall(r"```python\n(import optuna.*?)```", PAGE, re.DOTALL)
    trials = "for lr in (0.02, 1e-5): study.enqueue_trial({'lr': lr})\nstudy.optimize("
    program = program.replace("study.optimize(", trials).replace("n_trials=20", "n_trials=2")
    check = "assert [x.state.name for x in study.trials] == ['COMPLETE', 'PRUNED']"
    run(program.replace("n_startup_trials=3", "n_startup_trials=1"), check)
    assert len(list(Path("experiments").rglob("export/1"))) == 1


def test_mlflow_gets_the_curve():
    [program] = re.findall(r"```python\n(import mlflow.*?)```", PAGE, re.DOTALL)
    check = (
        "curve = mlflow.MlflowClient().get_metric_history(tracked.info.run_id, 'valid_accuracy')\n"
        "assert len(curve) == 20\n"
        "assert max(curve, key=lambda x: x.step).value == result.valid_accuracy"
    )
    run(program, check)


def test_one_list_of_commands_serves_xargs_and_a_slurm_array():
    listing, together, array = re.findall(r"```bash\n(.*?)```", PAGE, re.DOTALL)
    Path("bin").mkdir()
    checker = f'#!/bin/sh\n{sys.executable} -m remixmatch_tf "$@" --dry_run >> done\n'
    Path("bin/remixmatch").write_text(checker)
    Path("bin/remixmatch").chmod(0o755)
    environment = os.environ | {"PATH": f"{Path.cwd()}/bin:{os.environ['PATH']}"}
    environment |= {"SLURM_ARRAY_TASK_ID": "18", "PYTHONPATH": str(ROOT)}
    script = f"{listing}\n{array}\n"
    subprocess.run(["bash", "-ec", script], env=environment, check=True)
    commands = Path("commands.txt").read_text().splitlines(keepends=True)
    assert f"--array=1-{len(set(commands))}\n" in array
    Path("commands.txt").write_text("".join(commands[:2]))
    subprocess.run(["bash", "-ec", together], env=environment, check=True)
    done = re.findall(r"--dataset=(\S+)", Path("done").read_text())
    assert sorted(done) == ["cifar10.1@40-1", "cifar10.2@40-1", "cifar10.3@4000-1"]
