"""Features and predictions on several devices and workers, and pools beyond the graph's size."""

import contextlib
import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from tiny import ROOT

import remixmatch_tf as rm
from remixmatch_tf.backbones.backbone import Backbone
from remixmatch_tf.backbones.feature_cache import FeatureCache
from remixmatch_tf.images import image_files

# The command line with small shares. Given a work's name and a count, it dies in that task.
WORKER = """
import os, sys
import remixmatch_tf
from remixmatch_tf.backbones import int8
from remixmatch_tf.cli.main import main
from remixmatch_tf.images import image_cache
from remixmatch_tf.serving import answers
from remixmatch_tf.training.distributed import crew

image_cache._BATCH_SIZE = int8.BATCH = 4
answers._BATCHES_A_SHARE = 1
helping, done = crew.helping, []

def noted(name, work):
    def run(task):
        done.append(name)
        if f"{name} {done.count(name)}" == sys.argv[1]:
            os.kill(os.getpid(), 9)
        print("Task:", name, flush=True)
        return work(task)
    return run

crew.helping = lambda cluster, works: helping(cluster, {x: noted(x, works[x]) for x in works})
sys.exit(main(sys.argv[2:]))
"""


def two_workers(*words, dies_in="", own=()):
    """The status and the output of the chief and of the other."""
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        jobs = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in servers]}
    processes = []
    for index, extra in enumerate([(), own]):
        described = json.dumps({"cluster": jobs, "task": {"type": "worker", "index": index}})
        environment = os.environ | {"TF_CONFIG": described, "PYTHONPATH": str(ROOT)}
        command = [sys.executable, "-c", WORKER, dies_in, *words, *extra]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        processes.append(subprocess.Popen(command, env=environment, **pipes))
    try:
        return [(each.communicate(timeout=240)[0], each.returncode) for each in processes]
    finally:
        for each in processes:
            each.kill()


@pytest.mark.slow
def test_two_workers_give_what_one_process_gives_though_one_dies(
    preset_flags, photos, command, tmp_path
):
    flags = ["train", *preset_flags, "--precision=int8", "--nocompare"]
    command(*flags, "--run_dir=alone", "--cache_dir=own")
    shared, other = (
        [*flags, "--run_dir=run", "--cache_dir=cache"],
        ["--run_dir=no", "--cache_dir=far"],
    )
    (told, status), (helped, _) = two_workers(*shared, dies_in="embed 4", own=other)
    assert status == 2 and "A worker was lost" in told and "Task: read" in helped
    (told, status), (helped, own_status) = two_workers(*shared, own=other)
    assert status == own_status == 0, told + helped
    assert helped.count("Task: embed") == 2 and "Task: read" not in helped
    assert not (tmp_path / "no").exists()
    ours, theirs = (np.load(tmp_path / name / "head.npz") for name in ("run", "alone"))
    np.testing.assert_array_equal(ours["ema"], theirs["ema"])

    predict = ["predict", "--model=run", f"--images={photos / 'pool'}"]
    command(*predict, "--output=alone.csv")
    (told, status), _ = two_workers(*predict, "--output=two.csv", dies_in="answer 3")
    assert status == 2 and not (tmp_path / "two.csv").exists()
    (told, status), (helped, own_status) = two_workers(*predict, "--output=two.csv")
    assert status == own_status == 0 and helped.count("Task: answer") == 2, told + helped
    ours, theirs = (np.loadtxt(x, str, delimiter=",", skiprows=1) for x in ("two.csv", "alone.csv"))
    np.testing.assert_array_equal(ours[:, :2], theirs[:, :2])
    np.testing.assert_allclose(ours[:, 2].astype(float), theirs[:, 2].astype(float), atol=2e-6)
    assert not list(tmp_path.glob(".*shares"))

    command(*flags, "--run_dir=another", f"--labeled={photos / 'many'}", "--precision=float32")
    for told, status in two_workers(*predict, own=["--model=another"]):
        assert status == 2 and "not the chief's" in told


def test_devices_share_the_images_and_give_the_same_features(backbone, tmp_path, monkeypatch):
    images = np.random.default_rng(0).integers(0, 256, (7, 8, 8, 3), np.uint8)
    layer = Backbone(str(backbone), 8)
    expected = FeatureCache(layer, (8, 8, 3), tmp_path / "one").features(images)
    monkeypatch.setattr(
        "remixmatch_tf.support.machine.inference_devices", lambda: ["CPU:0", "CPU:1"]
    )
    monkeypatch.setattr("remixmatch_tf.support.machine.eval_batch", lambda _: 2)
    cache, places = FeatureCache(layer, (8, 8, 3), tmp_path / "two"), []
    traced = cache._embedder.traced

    def embed(*given):
        places.extend({each.device[-5:] for each in given})
        return traced(*given)

    cache._embedder.traced = embed
    np.testing.assert_allclose(cache.features(images), expected, atol=1e-5)
    assert sorted(places) == ["CPU:0", "CPU:0", "CPU:1", "CPU:1"]


@pytest.mark.slow
def test_a_job_reads_no_more_of_a_pool_than_its_graph_takes(
    preset_flags, photos, command, tmp_path, monkeypatch
):
    monkeypatch.setattr("remixmatch_tf.graph.estimator._MOST_ROWS", 25)
    monkeypatch.setattr("remixmatch_tf.backbones.feature_cache._MOST_HELD_BYTES", 1)
    monkeypatch.setattr("remixmatch_tf.images.storage._MOST_READ_ONCE", 1)
    flags = [*preset_flags, f"--test={photos / 'test'}", "--run_dir=run", "--cache_dir=cache"]
    printed = command("train", *flags)
    assert "Test accuracy: 100" in printed.out and "random 25 of the 36" in printed.err
    assert json.loads((tmp_path / "run/run.json").read_text())["settings"]["cached_pool"] == 25
    assert "Guessed 25 pool" in command("train", "--flagfile=run/flags.cfg", "--run_dir=run").out
    assert "random" not in command("train", *flags, "--run_dir=all", "--cached_pool=42").err
    assert "25 of 42" in (tmp_path / "all/report.html").read_text()

    images = np.random.default_rng(0).integers(0, 256, (7, 8, 8, 3), np.uint8)
    expected = rm.load_model("run").probabilities(images)
    monkeypatch.setattr(
        "remixmatch_tf.support.machine.inference_devices", lambda: ["CPU:0", "CPU:1"]
    )
    monkeypatch.setattr("remixmatch_tf.support.machine.eval_batch", lambda _: 2)
    np.testing.assert_allclose(rm.load_model("run").probabilities(images), expected, atol=1e-5)


@pytest.mark.slow
def test_a_stopped_prediction_goes_on_and_reads_changed_files_anew(
    preset_flags, command, tmp_path, monkeypatch
):
    command("train", *preset_flags, "--nocompare", "--run_dir=run")
    (tmp_path / "new").mkdir()
    for number in range(8):
        Image.new("RGB", (8, 8), (200, 30, 30)).save(tmp_path / f"new/{number}.png")
    monkeypatch.setattr("remixmatch_tf.support.machine.eval_batch", lambda _: 2)
    monkeypatch.setattr("remixmatch_tf.serving.answers._BATCHES_A_SHARE", 1)
    read_each, read = image_files.read_each, []

    def stopping_once(paths, how):
        read.extend(os.path.basename(path)[0] for path in paths)
        if read == list("01234567"):
            raise KeyboardInterrupt
        return read_each(paths, how)

    monkeypatch.setattr(image_files, "read_each", stopping_once)
    predict = ["predict", "--model=run", "--images=new", "--output=labels.csv"]
    command(*predict, status=130)
    Image.new("RGB", (8, 8), (30, 30, 200)).save(tmp_path / "new/2.png")
    command(*predict)
    assert "".join(read[8:]) == "2367"
    guesses = [
        x.rpartition(",")[2] for x in (tmp_path / "labels.csv").read_text("utf-8").split()[1:]
    ]
    assert [x == "青" for x in guesses] == [number == 2 for number in range(8)]


def test_rows_beyond_the_graph_get_a_guess_and_may_be_foreign(tmp_path, monkeypatch):
    monkeypatch.setattr("remixmatch_tf.graph.estimator._MOST_ROWS", 600)
    monkeypatch.setattr("remixmatch_tf.graph.estimator._ROWS_PER_BLOCK", 1000)
    random = np.random.default_rng(0)
    classes = np.r_[0, 1, 2, random.permutation(np.repeat([0, 1, 2, 3], [1800, 1800, 1800, 600]))]
    np.save(
        tmp_path / "x.npy",
        np.float16(8 * np.eye(16)[classes] + random.normal(size=(len(classes), 16))),
    )
    labels = np.where(np.arange(len(classes)) < 3, classes, -1)
    model = rm.GraphClassifier().fit(np.load(tmp_path / "x.npy", "r"), labels)
    assert len(model.guesses_.guesses) == 600
    is_own = classes < 3
    assert np.mean(model.transduction_[is_own] == classes[is_own]) > 0.99
    assert np.mean(model.is_foreign_ == ~is_own) > 0.98
