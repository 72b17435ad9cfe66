"""A job keeps its work, leaves other people's files alone, and reports nothing stale."""

import dataclasses
import json
import linecache
import os
import shlex
import shutil
import signal

import keras
import numpy as np
import pytest
from tiny import (
    DIGITS,
    NETWORK,
    assert_identical,
    final_state,
    random_data,
    start,
    wait_for_checkpoint,
    words,
)

import remixmatch_tf as rm
from remixmatch_tf.algorithms import ALGORITHMS
from remixmatch_tf.datasets.arrays import Part
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.support import console
from remixmatch_tf.support.code_digest import are_comparable, code_digest
from remixmatch_tf.support.signals import Stopped, deferred_signals
from remixmatch_tf.training.trainer import Trainer

SHORT = {**NETWORK, "batch": 8, "strong": "none", "ema": 0.5, "bn_momentum": 0.5, "quiet": True}


def without_held_out():
    data = random_data()
    empty = Part(data.test.images[:0], data.test.labels[:0])
    return dataclasses.replace(data, labeled=data.test, valid=empty, test=empty)


def signal_at(monkeypatch, count, number=signal.SIGTERM):
    """Sends the signal during the process's `count`th update from now."""
    real, done = Trainer.update, []

    def update(trainer):
        real(trainer)
        done.append(1)
        if len(done) == count:
            signal.raise_signal(number)

    monkeypatch.setattr(Trainer, "update", update)
    return done


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "it's mine"
    rm.train("supervised", **SHORT | DIGITS, train_steps=2, run_dir=folder)
    return folder


@pytest.mark.parametrize(
    "content", ['{"name": "my sweep"}', '{"format": 9}', '{"format": 1}', "[1]", "not JSON"]
)
def test_another_tool_s_run_json_does_not_make_a_folder_ours(content, tmp_path):
    (tmp_path / "tf").mkdir()
    mine = {"run.json": content, "report.html": "mine", "tf/events.out.tfevents.1": "mine"}
    for name, text in mine.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(rm.UserError, match=r"run\.json"):
        rm.train("supervised", data=random_data(), **SHORT, train_steps=1, run_dir=tmp_path)
    found = {x.relative_to(tmp_path).as_posix(): x for x in tmp_path.rglob("*") if x.is_file()}
    assert {name: path.read_text() for name, path in found.items()} == mine


@pytest.mark.parametrize("name", ["job.json", "teacher_labels.npz", "labels_only", "report.html"])
def test_no_file_that_a_job_would_write_may_be_a_stranger_s(name, tmp_path):
    (tmp_path / name).write_text("{}")
    with (
        pytest.raises(rm.UserError, match=f"would overwrite {name}"),
        RunFolder(tmp_path).claimed(),
    ):
        pass


def test_the_resume_hint_can_be_pasted_into_a_shell(finished, command):
    line = ["train", f"--flagfile={finished / 'flags.cfg'}", f"--run_dir={finished}"]
    hint = command(*line, "--lr=0.5", status=2).err.split("give ")[1].split("; to start")[0]
    assert shlex.split(hint) == line[1:]


def test_a_later_history_is_refused_before_anything_is_written(finished, command, tmp_path):
    path = shutil.copytree(finished, tmp_path / "run") / "stats/history.json"
    path.write_text(later := json.dumps({"format": 2, "reports": []}))
    line = ["train", "--flagfile=run/flags.cfg", "--run_dir=run", "--train_steps=3", "--extend"]
    assert "Upgrade" in command(*line, status=2).err
    assert path.read_text() == later


@pytest.mark.slow
def test_extending_a_run_extends_what_it_is_compared_with(tmp_path):
    flags = {**SHORT, "data": without_held_out(), "compare": True, "folds": 2, "run_dir": tmp_path}
    rm.train("pi_model", **flags, train_steps=2)
    before = json.loads((tmp_path / "job.json").read_text())["folds"]
    result = rm.train("pi_model", **flags, train_steps=6, extend=True)
    assert final_state(tmp_path / "labels_only")["updates"] == 6
    assert "6; labels only: 6" in result.report.read_text()
    after = json.loads((tmp_path / "job.json").read_text())["folds"]
    assert len(after) == 4
    assert all(after[name] != before[name] for name in after)


@pytest.mark.slow
def test_a_signal_at_a_baseline_s_last_update_stops_the_job_and_it_may_be_shortened(
    tmp_path, monkeypatch
):
    flags = {**SHORT, "data": random_data(), "compare": True, "run_dir": tmp_path}
    done = signal_at(monkeypatch, 3)
    with pytest.raises(Stopped, match="update 3 of 3"):
        rm.train("pi_model", **flags, train_steps=3)
    assert len(done) == final_state(tmp_path / "labels_only")["updates"] == 3
    assert "--train_steps=3" in (tmp_path / "flags.cfg").read_text()
    rm.train("pi_model", **flags, train_steps=2)
    assert final_state(tmp_path / "labels_only")["updates"] == 2


@pytest.mark.slow
def test_a_fold_saves_when_it_is_stopped_and_resumes_exactly(tmp_path, monkeypatch):
    flags = {**SHORT, "data": without_held_out(), "folds": 2, "train_steps": 6}
    rm.train("supervised", **flags, run_dir=tmp_path / "whole")
    done = signal_at(monkeypatch, 2, signal.SIGHUP)
    with pytest.raises(Stopped, match="update 2 of 3"):
        rm.train("supervised", **flags, run_dir=tmp_path / "broken")
    rm.train("supervised", **flags, run_dir=tmp_path / "broken")
    assert len(done) == 3 + 3 + 6
    whole, broken = (
        json.loads((tmp_path / x / "job.json").read_text()) for x in ("whole", "broken")
    )
    assert whole["folds"] == broken["folds"]
    assert not list((tmp_path / "broken/tf/folds").iterdir())


def test_a_hang_up_that_nohup_ignores_stays_ignored():
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with deferred_signals() as received:
            signal.raise_signal(signal.SIGHUP)
    finally:
        signal.signal(signal.SIGHUP, before)
    assert not received


def test_a_closed_pipe_asks_a_training_to_stop(monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as stream, deferred_signals() as received:
        monkeypatch.setattr("sys.stdout", stream)
        console.say("first")
        console.say("second")
    assert received == [signal.SIGPIPE]


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGPIPE])
def test_a_process_saves_when_its_terminal_or_its_reader_goes(number, tmp_path):
    flags = words(**DIGITS, algorithm="supervised", train_steps=10**7, report_kimg=1, save_kimg=8)
    with start(*flags, f"--run_dir={tmp_path}") as process:
        wait_for_checkpoint(process, tmp_path)
        process.stdout.close() if number == signal.SIGPIPE else process.send_signal(number)
        assert process.wait(120) == 128 + number
        assert f"saved at update {final_state(tmp_path)['updates']} of" in process.stderr.read()


@pytest.mark.slow
def test_unfinished_rounds_resume_after_their_folder_is_renamed(command, tmp_path, monkeypatch):
    flags = words(**DIGITS, algorithm="supervised", strong="none", color_ops=False, rounds=3)
    command("train", *flags, "--train_steps=3", "--run_dir=whole")
    signal_at(monkeypatch, 5)
    command("train", *flags, "--train_steps=3", "--run_dir=old", status=128 + signal.SIGTERM)
    os.rename("old", "new")
    assert "has other settings" in command("train", *flags, "--lr=1", "--run_dir=new", status=2).err
    printed = command("train", "--flagfile=new/flags.cfg", "--run_dir=new")
    assert "Resuming from update 2" in printed.out
    assert_identical(final_state("new"), final_state("whole"))


@pytest.mark.slow
def test_a_teacher_may_move_but_a_change_is_noted(finished, command, tmp_path):
    shutil.copytree(finished, "teacher")
    line = ["train", "--flagfile=teacher/flags.cfg", "--run_dir=student", "--nocolor_ops"]
    command(*line, "--teacher=teacher")
    shutil.copytree("teacher", "moved")
    assert "already finished" in command(*line, "--teacher=moved").out
    newest = checkpoints.listing(tmp_path / "moved/tf")[-1]
    changed = checkpoints.load(newest).exported()
    changed.state["ema"][:] = 0
    checkpoints.write(newest, changed)
    assert "teacher has changed" in command(*line, "--teacher=moved").err


ALGORITHM = """
import dataclasses, tensorflow as tf, remixmatch_tf as rm
SCALE = 1.0
def size(logits):
    return tf.reduce_mean(logits**2)
@dataclasses.dataclass(frozen=True, kw_only=True)
class Mine(rm.Algorithm):
    weight: float = 0.1
    def views(self):
        return rm.Views(0)
    def loss(self, net, batch, context):
        '''First words.'''
        return rm.Loss(SCALE * size(net(batch.images)))  # a remark
"""


def defined(source):
    """The class, made as a notebook makes it: the cell's text is kept, but in no file."""
    cell, names = f"<cell {hash(source)}>", {"__name__": __name__}
    linecache.cache[cell] = len(source), None, source.splitlines(keepends=True), cell
    exec(compile(source, cell, "exec"), names)
    return names["Mine"]


@pytest.mark.parametrize(
    ("old", "new", "is_edit"),
    [
        ("SCALE * size", "2 * SCALE * size", True),
        ("logits**2", "logits**4", True),
        ("SCALE * size", "SCALE + size", True),
        ("reduce_mean", "reduce_sum", True),
        ("SCALE = 1.0", "SCALE = 3.0", True),
        ("First words", "Other words", False),
        ("# a remark", "", False),
        ("SCALE = 1.0", "\n\nSCALE = 1.0\nUNUSED = 2", False),
    ],
)
def test_what_counts_as_an_edit(old, new, is_edit):

    before, after = (code_digest([defined(x)]) for x in (ALGORITHM, ALGORITHM.replace(old, new)))
    assert before
    assert (before != after) == is_edit


def test_a_class_without_source_is_known_by_its_names_and_constants():
    first, second = {"__name__": __name__}, {"__name__": __name__}
    exec(ALGORITHM, first)
    exec(ALGORITHM.replace("logits**2", "logits**4"), second)
    assert code_digest([first["Mine"]]) != code_digest([second["Mine"]])


def test_only_hashes_of_source_are_compared():
    now = code_digest([defined(ALGORITHM)])
    assert are_comparable("abcd1234", now)
    assert not are_comparable("3.11:abcd1234", now)
    assert not are_comparable("", now)


def test_the_package_s_and_keras_s_own_classes_have_no_code_to_hash():

    assert code_digest([*ALGORITHMS.values(), keras.layers.Dense, keras.Sequential]) == ""


@pytest.mark.slow
def test_an_edited_algorithm_never_gets_the_old_result(tmp_path):
    flags = {**SHORT, **DIGITS, "train_steps": 2, "train_dir": tmp_path}
    edited = defined(ALGORITHM.replace("logits**2", "logits**4"))
    first = rm.train(defined(ALGORITHM)(), **flags)
    with pytest.raises(rm.UserError, match=r"code of your algorithm.* has changed"):
        rm.train(edited(), **flags, run_dir=first.run_dir)
    second = rm.train(edited(), **flags)
    assert not np.array_equal(*(final_state(x.run_dir)["weights"] for x in (first, second)))
    assert rm.train(defined(ALGORITHM)(), **flags).run_dir == first.run_dir


@pytest.mark.slow
def test_an_edited_layer_is_noticed_too(tmp_path):
    source = "import keras\nclass Mine(keras.Layer):\n  def call(self, x):\n    return x * 2"

    def train(source):
        layers = [keras.layers.Flatten(), defined(source)(), keras.layers.Dense(3)]
        flags = {"train_steps": 1, "batch": 8, "strong": "none", "run_dir": tmp_path, "quiet": True}
        rm.train("supervised", data=random_data(), network=keras.Sequential(layers), **flags)

    train(source)
    with pytest.raises(rm.UserError, match="has changed"):
        train(source.replace("2", "3"))


@pytest.mark.parametrize("table", [{"tau": 0.5}, [0.5], np.array([0.5])])
def test_an_edit_of_a_table_that_the_code_reads_is_noticed(table):
    class Own:
        def loss(self):
            return table

    before = code_digest([Own])
    assert code_digest([Own]) == before
    table["tau" if isinstance(table, dict) else 0] = 0.7
    assert code_digest([Own]) != before
