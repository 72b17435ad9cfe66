"""Whole runs through the command line, in this process."""

import csv
import json
import re
import shutil
import statistics

import filelock
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tiny import assert_identical, final_state, words

import remixmatch_tf as rm
from remixmatch_tf.cli.main import main
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.runs.folder import FORMAT

pytestmark = pytest.mark.slow
SHAPES = ("across", "down", "ящик")
REPORT = re.compile(r"kimg ([\d.]+) *  accuracy train/valid/test(  \d+\.\d\d){3}$", re.MULTILINE)


def draw(name, generator):
    image = generator.integers(0, 90, (10, 14, 3), np.uint8)
    image[{"across": np.s_[4:6], "down": np.s_[:, 6:8], "ящик": np.s_[2:8, 3:11]}[name]] += 160
    return Image.fromarray(image)


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    root, generator = tmp_path_factory.mktemp("sets") / "shapes", np.random.default_rng(0)
    for part, count in (("train", 30), ("test", 17)):
        for name in SHAPES:
            (root / part / name).mkdir(parents=True)
            for number in range(count):
                draw(name, generator).save(root / part / name / f"{number}.jpg")
    return root


@pytest.fixture(scope="module")
def flags(shapes):
    network = {"arch": "quick", "filters": 6, "scales": 2, "bn_momentum": 0.5, "ema": 0.5}
    length = {"batch": 64, "train_kimg": 3, "report_kimg": 1, "save_kimg": 1}
    data = {"data_dir": shapes.parent, "dataset": "shapes.1@6-12", "whiten": True}
    return words(**data, **network, **length, algorithm="fixmatch", uratio=1, confidence=0.5)


@pytest.fixture(scope="module")
def finished(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "finished"
    assert main(["train", *flags, f"--run_dir={folder}"]) == 0
    return folder


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def history(run):
    return json.loads((run / "stats/history.json").read_text())["reports"]


def stop_early(run):
    """As if it had been killed between its last report and its last checkpoint."""
    checkpoints.listing(run / "tf")[-1].unlink()
    shutil.rmtree(run / "export")


def test_the_run_folder(finished):
    assert [report["step"] for report in history(finished)] == [64, 1024, 2048, 3072]
    scores = [report["test"] for report in history(finished)]
    medians = dict.fromkeys(["last10", "last20", "last50"], statistics.median(scores))
    stored = json.loads((finished / "stats/accuracy.json").read_text())
    assert stored == {"last01": scores[-1], **medians}
    assert scores[-1] > 60
    args = json.loads((finished / "args/args.json").read_text())
    assert (args["nclass"], args["uratio"], args["scales"]) == (3, 1, 2)
    assert checkpoints.listing(finished / "tf")[-1].name == "model.ckpt-00003072.npz"


def test_tensorboard_s_tags(finished):
    events = EventAccumulator(str(finished / "tf"))
    events.Reload()
    scalars = set(events.PluginTagToContent("scalars"))
    parts = ("", "/train_labeled", "/valid")
    assert scalars >= {f"accuracy{kind}{part}" for kind in ("", "/raw") for part in parts}
    assert scalars >= {"losses/xe", "losses/xeu", "losses/wd", "monitors/lr", "monitors/mask"}
    assert scalars >= {"monitors/pseudo_label_accuracy", "throughput/images_per_second"}
    pictures = {"samples/labeled", "samples/weak", "samples/strong", "ctaugment/rates"}
    assert set(events.PluginTagToContent("images")) == pictures
    assert events.PluginTagToContent("hparams")
    logged = [float(tf.make_ndarray(event.tensor_proto)) for event in events.Tensors("accuracy")]
    assert logged == pytest.approx([report["test"] for report in history(finished)])


def test_the_export_scores_exactly_the_logged_accuracy(finished, shapes, command):
    logged = history(finished)[-1]["test"]
    assert rm.evaluate(finished).accuracy == logged
    assert rm.evaluate(finished / "export/1", shapes / "test").accuracy == logged
    assert f"{logged:.2f}" in command("evaluate", f"--model={finished}").out

    paths = sorted((shapes / "test").rglob("*.jpg"))
    served = tf.saved_model.load(str(finished / "export/1"))
    named = served.signatures["serving_default"](tf.constant([p.read_bytes() for p in paths]))
    right = named["class_names"].numpy() == [path.parent.name.encode() for path in paths]
    assert 100 * right.sum() / len(paths) == logged

    command("predict", f"--model={finished}", f"--images={shapes / 'test'}", "--output=out.csv")
    with open("out.csv", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert 100 * sum(f"/{row['label']}/" in row["path"] for row in rows) / len(rows) == logged


def test_a_stopped_run_exports_its_newest_checkpoint(run, shapes, command):
    stop_early(run)
    assert "step 2048" in command("export", f"--model={run}", "--output=early").out
    logged = history(run)[2]["test"]
    assert rm.evaluate("early", shapes / "test").accuracy == rm.evaluate(run).accuracy == logged
    assert not (run / "export").exists()


def test_eval_ckpt_only_evaluates(run, command):
    path = run / "tf/model.ckpt-00001024"
    printed = command("train", f"--flagfile={run / 'flags.cfg'}", f"--eval_ckpt={path}").out
    assert REPORT.fullmatch(printed.strip())[1] == "1"
    assert printed.split()[-1] == f"{history(run)[1]['test']:.2f}"
    wider = [f"--flagfile={run / 'flags.cfg'}", "--filters=5", f"--eval_ckpt={path}"]
    assert "another model" in command("train", *wider, status=2).err


def test_flags_cfg_reruns_the_run(finished, command, tmp_path):
    printed = command("train", f"--flagfile={finished / 'flags.cfg'}", "--train_dir=again")
    (rerun,) = tmp_path.glob("again/shapes.d.d.d.1@6-12/CTAugment*/FixMatch*")
    assert_identical(final_state(rerun), final_state(finished))
    assert len(REPORT.findall(printed.out)) == 4
    assert "updates/s" in printed.out
    assert "\r" not in printed.out + printed.err
    accuracy, export, board = printed.out.splitlines()[-3:]
    assert accuracy == f"Test accuracy: {history(finished)[-1]['test']:.2f}%"
    assert export.endswith("export/1")
    assert "tensorboard --logdir=" in board


def test_a_torn_checkpoint_falls_back_and_the_history_has_no_repeats(run, finished, flags, command):
    newest = checkpoints.listing(run / "tf")[-1]
    newest.write_bytes(newest.read_bytes()[:-100])
    printed = command("train", *flags, f"--run_dir={run}", "--keep_ckpt=2")
    assert "damaged" in printed.err
    assert "Resuming from update 32" in printed.out
    assert_identical(final_state(run), final_state(finished))
    assert [each["test"] for each in history(run)] == [each["test"] for each in history(finished)]
    assert len(checkpoints.listing(run / "tf")) == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("--lr=0.1 --seed=3", "--seed was 0 and is now 3, --lr was 0.03 and is now 0.1"),
        ("--algorithm=supervised", "--algorithm was 'fixmatch' and is now 'supervised'"),
        ("--lr=0.1", "flags.cfg --run_dir="),
        ("--train_kimg=4", "Add --extend"),
        ("--train_steps=40 --extend", "lasts 48 updates, not 40"),
    ],
)
def test_resuming_with_other_settings_is_refused(change, message, run, flags, command):
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    assert message in command("train", *flags, f"--run_dir={run}", *change.split(), status=2).err
    assert {path: path.read_bytes() for path in run.rglob("*") if path.is_file()} == before


def test_resuming_on_changed_data_is_refused(run, flags, shapes, command, tmp_path):
    moved = shutil.copytree(shapes, tmp_path / "moved/shapes")
    line = ["train", *flags, f"--run_dir={run}", f"--data_dir={moved.parent}"]
    assert "already finished" in command(*line).out
    shutil.copy(moved / "train/down/0.jpg", moved / "train/down/1.jpg")
    assert "have changed" in command(*line, status=2).err


def test_extending(run, flags, command):
    command("train", *flags, f"--run_dir={run}", "--train_steps=50", "--extend")
    assert history(run)[-1]["updates"] == final_state(run)["updates"] == 50
    assert json.loads((run / "export/1/assets.extra/remixmatch.json").read_text())["step"] == 3200
    again = command("train", f"--flagfile={run / 'flags.cfg'}", f"--run_dir={run}")
    assert "already finished" in again.out


def test_an_unfinished_run_can_be_shortened(run, flags, command):
    stop_early(run)
    command("train", *flags, f"--run_dir={run}", "--train_steps=33", "--extend")
    assert [report["updates"] for report in history(run)] == [1, 16, 32, 33]


def test_a_folder_in_use_or_of_other_files_is_left_alone(run, flags, command, tmp_path):
    with filelock.FileLock(run / ".lock"):
        assert "Another process" in command("train", *flags, f"--run_dir={run}", status=2).err
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/flags.cfg").write_text("mine")
    assert "would overwrite" in command("train", *flags, "--run_dir=mine", status=2).err
    assert (tmp_path / "mine/flags.cfg").read_text() == "mine"


def test_a_later_format_is_refused(run, command):
    record = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(record | {"format": FORMAT + 1}))
    assert "Upgrade" in command("export", f"--model={run}", "--output=new", status=2).err


def test_a_diverging_run_stops_without_saving(flags, command, tmp_path):
    line = ["train", *flags, "--run_dir=run", "--strong=none", "--lr=1e30"]
    assert "Lower --lr" in command(*line, status=2).err
    assert not checkpoints.listing(tmp_path / "run/tf")
    assert not (tmp_path / "run/export").exists()
    assert "no checkpoint yet" in command("export", "--model=run", "--output=new", status=2).err


def test_summarize(finished, command, tmp_path):
    error = 100 - statistics.median(report["test"] for report in history(finished))
    printed = command("summarize", "--error", finished.parent, "--plot=curves.png", "--last=20")
    assert f"{error:.2f}" in printed.out
    assert Image.open(tmp_path / "curves.png").width > 300
    assert f"{history(finished)[-1]['test']:.2f}" in command("summarize", finished.parent).out
