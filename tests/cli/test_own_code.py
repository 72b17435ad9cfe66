"""--algorithm, --arch and --strong as FILE.py:NAME."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tiny import DIGITS, ROOT, assert_identical, final_state, make_trainer, trained, words

import remixmatch_tf as rm

CODE = """
from __future__ import annotations
import dataclasses, pathlib, keras, tensorflow as tf
import remixmatch_tf as rm
from remixmatch_tf.algorithms import FixMatch

pathlib.Path("imported").touch()

@dataclasses.dataclass(frozen=True, kw_only=True)
class Rising(FixMatch):
    confidence: float = 0.9
    start: float = rm.setting(0.5, "The first threshold.", at_most=1)
    weights: tuple = (1, 2)

    def threshold(self, guess, context):
        return self.start + (self.confidence - self.start) * context.step / context.duration

def tiny(image_shape, class_count, width=6, dropout: float = 0):
    layers = keras.layers
    hidden = [layers.Flatten(), layers.Dense(width), layers.Dropout(dropout)]
    return keras.Sequential([keras.Input(image_shape), *hidden, layers.Dense(class_count)])

def noisy(images, key):
    return images + 0.1 * key.normal(images.shape)

class Untyped(FixMatch):
    confidence = 0.5

class Undecorated(FixMatch):
    start: float = rm.setting(0.5, "")

class Unfinished(rm.Algorithm):
    pass

@dataclasses.dataclass(frozen=True, kw_only=True)
class Clashing(FixMatch):
    preset: str = ""

def needy(image_shape, class_count, width): ...
def greedy(image_shape, class_count, lr=0.1): ...
"""
OWN = {"algorithm": "my.py:Rising", "arch": "my.py:tiny", "strong": "my.py:noisy"}


@pytest.fixture(autouse=True)
def code(command):
    Path("my.py").write_text(CODE)


def test_fields_and_parameters_are_flags_with_help(command):
    flags = command("train", *words(**OWN, start=0.25, width=3), "--dry_run").out.splitlines()
    assert {"--start=0.25", "--width=3", "--confidence=0.9", "--dropout=0.0"} <= set(flags)
    assert f"--algorithm={Path.cwd()}/my.py:Rising" in flags
    assert not [x for x in flags if x.startswith(("--filters", "--weights", "--bn_"))]
    shown = command("train", *words(**OWN), "--help").out
    assert all(x in shown for x in ("--start=0.5", "The first threshold.", "--width=6"))


def test_a_preset_s_network_settings_give_way_without_a_word(command):
    said = command("train", "--preset=quickstart", "--arch=my.py:tiny", "--dry_run")
    assert "--bn_span" not in said.out and not said.err


def test_a_later_flag_replaces_a_network_or_a_file_that_has_moved(command):
    Path("old.cfg").write_text(
        "--algorithm=old.py:Rising\n--start=0.1\n--arch=my.py:tiny\n--width=3"
    )
    flags = ["--flagfile=old.cfg", "--algorithm=my.py:Rising", "--backbone=folder", "--dry_run"]
    shown = command("train", *flags).out
    assert "--start=0.1" in shown and "--width" not in shown


@pytest.mark.slow
def test_a_run_keeps_its_code_through_an_edit_and_each_setting_gets_a_folder():
    def spoil(_):
        Path("my.py").write_text("def half_written(")

    flags = {**DIGITS, **OWN, "train_steps": 4, "report_kimg": 0}
    first = rm.train(**flags, callbacks=spoil)
    Path("my.py").write_text(CODE)
    assert rm.train(**flags).run_dir == first.run_dir != rm.train(**flags, T=0.5).run_dir


def test_the_labels_alone_take_an_own_method_s_settings(command):
    given = words(algorithm="my.py:Rising", start=0.3)
    said = command("train", *given, "--algorithm=supervised", "--dry_run")
    assert "--optimizer=sgd" in said.out and "ignores --start" in said.err


@pytest.mark.parametrize(
    ("flags", "fact"),
    [
        (["--algorithm=gone.py:Rising"], "No such file"),
        (["--algorithm=my.py:Risin"], "Did you mean Rising"),
        (["--algorithm=my.py"], "FILE.py:Class"),
        (["--algorithm=my.py:tiny"], "rm.Algorithm"),
        (["--algorithm=my.py:Unfinished"], "loss"),
        (["--algorithm=my.py:Untyped"], "confidence"),
        (["--algorithm=my.py:Undecorated"], "dataclass"),
        (["--algorithm=fixmatch", "--strong=my.py:needy"], "(images, key)"),
        (["--algorithm=my.py:Clashing"], "preset"),
        (["--algorithm=my.py:Rising", "--start=2"], "at most 1"),
        (["--algorithm=my.py:Rising", "--confidence=2"], "at most 1"),
        (["--algorithm=my.py:Rising", "--weights=3"], "in its class"),
        (["--arch=my.py:needy"], "default"),
        (["--arch=my.py:greedy"], "lr"),
        (["--arch=my.py"], "FILE.py:function"),
        (["--arch=my.py:tiny", "--arch=quick", "--width=3"], "--width"),
    ],
)
def test_mistakes_are_named(command, flags, fact):
    assert fact in command("train", *flags, "--dry_run", status=2).err


def test_a_program_s_function_makes_the_strong_views():
    def state(strong):
        return trained(make_trainer("fixmatch", strong=strong, confidence=0, uratio=1), 2)

    assert_identical(state(lambda x, key: x + 0.1 * key.normal(x.shape)), state("my.py:noisy"))
    assert not np.array_equal(state(lambda x, key: -x)["weights"], state("my.py:noisy")["weights"])
    with pytest.raises(rm.UserError, match="float32 images"):
        state(lambda x, key: tf.cast(x, tf.uint8))


@pytest.mark.slow
def test_a_moved_run_reruns_and_only_train_runs_its_code(command, monkeypatch, save_plain):
    Path("project").mkdir()
    shutil.move("my.py", "project")
    monkeypatch.chdir("project")
    data = {name: DIGITS[name] for name in ("dataset", "image_size", "batch")}
    command("train", *words(**OWN, **data, start=0.25, width=3, train_steps=6, run_dir="run"))
    monkeypatch.chdir("..")
    shutil.move("project", "moved")
    command("train", "--flagfile=moved/run/flags.cfg", "--run_dir=again")
    assert_identical(final_state("again"), final_state("moved/run"))
    command("train", "--flagfile=moved/run/flags.cfg", "--run_dir=quick", "--arch=quick")
    table = command("summarize", "moved", "again", "quick").out
    assert "Rising" in table and "tiny" in table and "2 runs" in table

    Path("moved/my.py").write_text(CODE.replace("0.1 * key", "0.2 * key"))
    flags = ["--flagfile=moved/run/flags.cfg", "--run_dir=moved/run"]
    assert "has changed" in command("train", *flags, status=2).err

    Path("imported").unlink()
    Path("moved/my.py").write_text(CODE + "# not yet run by this process")
    command("predict", "--model=moved/run", f"--images={save_plain(Path('a.png'), (9, 9, 9))}")
    command("evaluate", "--model=moved/run")
    command("export", "--model=moved/run", "--output=model")
    command("summarize", "moved")
    assert not Path("imported").exists()


@pytest.mark.slow
def test_the_manual_s_example_learns(command):
    page = (ROOT / "docs/own-methods.md").read_text(encoding="utf-8")
    program, line = re.findall(r"```(?:python)?\n(.*?)```", page, re.DOTALL)[:2]
    Path("mine.py").write_text(program)
    said = command("train", *shlex.split(line.replace("\\\n", ""))[2:]).out
    assert float(re.search(r"Test accuracy: ([\d.]+)", said)[1]) > 60
