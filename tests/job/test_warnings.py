"""A run that cannot work says so, and one that cannot fit is refused at once."""

import gc
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tiny import DIGITS, NETWORK, ROOT, make_trainer, random_data, words

import remixmatch_tf as rm
from remixmatch_tf.config.defaults import configure
from remixmatch_tf.training.metrics import Metrics
from remixmatch_tf.training.tensorboard import Board, _sheet


@pytest.mark.slow
def test_a_single_validation_image_gets_no_curve(command):
    flags = words(**DIGITS | {"dataset": "mnist5k-1"}, algorithm="supervised", train_steps=2)
    assert not command("train", *flags, "--run_dir=run").err

    events = EventAccumulator("run/tf")
    events.Reload()
    curves = set(events.PluginTagToContent("scalars"))
    assert "accuracy" in curves
    assert "accuracy/valid" not in curves


@pytest.mark.parametrize(
    ("line", "is_noted"),
    [("--batch=128", True), ("--batch=64", False), ("--batch=128 --train_kimg=128", False)],
)
def test_a_batch_that_cuts_a_preset_s_updates_is_noted(line, is_noted, command):
    printed = command("train", "--preset=quickstart", *line.split(), "--dry_run").err
    assert ("from 1,024 updates to 256" in printed) == is_noted
    assert bool(printed) == is_noted


@pytest.mark.parametrize(
    "line", ["--batch=1000000", "--algorithm=fixmatch --uratio=1000000", "--K=10000 --batch=1"]
)
def test_an_absurd_update_is_refused_before_any_data_is_read(line, command):
    assert "the limit is" in command("train", *line.split(), "--dataset=absent-1", status=2).err


def test_an_update_is_measured_before_its_batch_is_made(monkeypatch):
    monkeypatch.setattr(tf.data.Dataset, "__iter__", lambda _: pytest.fail("it made a batch"))
    trainer = make_trainer("supervised", data=random_data((256, 256, 3)), batch=2**18, filters=64)
    with pytest.raises(rm.UserError, match="An update needs over"):
        trainer.update()


def test_a_run_with_nothing_to_score_prints_no_accuracies(capsys, tmp_path):
    data = random_data()
    bare = rm.Data.from_arrays(data.labeled.images, data.labeled.labels)
    rm.train("supervised", data=bare, **NETWORK, batch=8, train_steps=2, run_dir=tmp_path)
    printed = capsys.readouterr().out
    assert "update 2/2" in printed
    assert "kimg" not in printed


@pytest.mark.parametrize(("classes", "curves"), [(100, 100), (1000, 3)])
def test_many_classes_get_few_curves(classes, curves):
    metrics = Metrics()
    metrics.add(metrics.pack({"matching/val{}": tf.range(classes, dtype=tf.float32)}))
    scalars = metrics.summary()
    assert len(scalars) == curves
    assert max(scalars.values()) == classes - 1


@pytest.mark.slow
def test_heat_maps_leave_no_figures_behind(tmp_path):
    from matplotlib.figure import Figure

    data = random_data()
    plan = configure("fixmatch", {"adepth": 1}).fitted(data.image_shape).plan
    board, rates = Board(tmp_path, plan, data), plan.cta.initial_rates()
    gc.collect()
    gc.disable()
    try:
        before = sum(type(each) is Figure for each in gc.get_objects())
        for step in range(4):
            board.pictures(step, rates * np.float32(step / 4))
        assert sum(type(each) is Figure for each in gc.get_objects()) == before + 1
    finally:
        gc.enable()
        board.close()


@pytest.mark.parametrize(
    ("shape", "cell"), [((32, 32), (96, 96)), ((224, 224), (96, 96)), ((1, 300), (1, 96))]
)
def test_sample_images_are_shown_at_one_size(shape, cell):
    sheet = _sheet(tf.zeros([24, *shape, 3]))
    assert sheet.shape == (3 * (cell[0] + 4), 8 * (cell[1] + 4), 3)


@pytest.mark.slow
def test_the_python_api_loads_tensorflow_quietly(monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    script = "import remixmatch_tf as rm; rm.load_data('mnist5k-0', image_size=8)"
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
