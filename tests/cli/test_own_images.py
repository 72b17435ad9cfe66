"""The user's own files, and a time budget, through the command line."""

import json
import shutil
import time

import numpy as np
import pytest
from PIL import Image
from tiny import DIGITS, NETWORK, assert_identical, final_state, random_data, words

import remixmatch_tf as rm
from remixmatch_tf.config.options import Schedule, budget_seconds
from remixmatch_tf.job import time_budget as budget
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.training import evaluation
from remixmatch_tf.training.clock import Clock

COLOURS = {"red": (200, 30, 30), "青": (30, 30, 200)}
OWN = words(labeled="labels.csv", unlabeled="pool", test="test", image_size=8, batch=8, **NETWORK)


@pytest.fixture
def photos(tmp_path):
    generator = np.random.default_rng(0)

    def save(path, name):
        pixels = generator.integers(-30, 30, (*generator.integers(9, 20, 2), 3)) + COLOURS[name]
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype("uint8")).save(tmp_path / path)

    names = ["red"] * 6 + ["青"] * 2
    for number, name in enumerate(names):
        for path in (f"mine/{number}.png", f"pool/deep/{number}.jpg", f"test/{name}/{number}.png"):
            save(path, name)
    rows = [f"mine/{number}.png;{name}" for number, name in enumerate(names)]
    (tmp_path / "labels.csv").write_text("\r\n".join(["Path;Label", *rows]), encoding="utf-8-sig")
    (tmp_path / "pool/broken.jpg").write_text("not an image")


def test_training_on_own_files(photos, command, tmp_path, monkeypatch):
    learning = words(
        train_steps=40, lr=0.02, ema=0.5, bn_momentum=0.5, strong="none", run_dir="run"
    )
    printed = command("train", "--preset=quickstart", *OWN, *learning)
    assert "青" in printed.out
    assert "8 labelled, 16 unlabelled" in printed.out
    assert "Test accuracy: 100.00%" in printed.out
    assert "broken.jpg" in printed.err
    assert "proportions of the labelled images" in printed.err
    np.testing.assert_allclose(final_state("run")["algorithm/p_data"], [0.75, 0.25])

    monkeypatch.chdir(tmp_path / "pool")
    assert rm.evaluate(tmp_path / "run").count == 8
    assert rm.evaluate(tmp_path / "run", tmp_path / "labels.csv").recall == {"red": 100, "青": 100}
    again = ["train", f"--flagfile={tmp_path / 'run/flags.cfg'}", f"--run_dir={tmp_path / 'run'}"]
    assert "already finished" in command(*again).out
    (tmp_path / "pool/deep/0.jpg").unlink()
    assert "have changed" in command(*again, status=2).err


def test_preview(photos, command, tmp_path):
    command("preview", *OWN, "--strong=none", "--output=sheet.png")
    pixels = np.asarray(Image.open(tmp_path / "sheet.png").convert("RGB"), int)
    red, blue = (np.all(abs(pixels - colour) < 35, -1).sum() for colour in COLOURS.values())
    assert red == pytest.approx(3 * blue, rel=0.1)
    assert ".png, .jpg" in command("preview", *OWN, "--output=sheet.txt", status=2).err


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("1.5m", 90), ("1d1h30m", 91800)])
def test_budget_units(text, seconds):
    assert budget_seconds(text) == seconds


def test_a_budget_pays_for_everything_in_the_run():
    schedule = Schedule(batch=32, time_budget="1000s", report_kimg=1, save_kimg=2)
    costs = budget.Costs(update=0.5, scalars=0, evaluation=16, pictures=1, checkpoint=32, once=25)
    # An update costs 0.5 s, and as much again in reports and in checkpoints. The rest is 200 s.
    assert budget.updates_within(schedule, costs, Clock(time.monotonic(), 100), 0) == 533
    with pytest.raises(rm.UserError, match="leaves no time"):
        budget.updates_within(schedule, costs, Clock(time.monotonic(), 990), 0)


@pytest.mark.slow
def test_a_rehearsal_prices_a_report_from_a_sample(tmp_path, monkeypatch):
    """The clock counts scored images, so that nothing here depends on speed."""
    scored, real = [], evaluation.batches

    def batches(images, size):
        scored.append(len(images))
        return real(images, size)

    def seconds(work):
        before = sum(scored)
        work()
        return sum(scored) - before

    def verdict(schedule, costs, clock, done):
        raise KeyboardInterrupt(costs)

    monkeypatch.setattr(evaluation, "eval_batch", lambda shape: 2)
    monkeypatch.setattr(evaluation, "batches", batches)
    monkeypatch.setattr(budget, "_seconds", seconds)
    monkeypatch.setattr(budget, "updates_within", verdict)
    data = random_data()
    with pytest.raises(KeyboardInterrupt) as stopped:
        rm.train("supervised", data=data, run_dir=tmp_path, time_budget="1s", batch=8, **NETWORK)
    everything = len(data.labeled) + len(data.valid) + len(data.test)
    assert stopped.value.args[0].evaluation == 2 * everything
    assert sum(scored) < everything


@pytest.mark.slow
def test_a_budgeted_run_reruns_resumes_and_extends_exactly(command, tmp_path, monkeypatch):
    """The rehearsal is real, but its verdict is supplied, so that nothing here depends on speed."""
    rehearsals = []

    def verdict(schedule, costs, clock, done):
        rehearsals.append(costs)
        return done + 40

    monkeypatch.setattr(budget, "updates_within", verdict)
    flags = ["train", *words(**DIGITS | {"batch": 32}, save_kimg=1, lr_schedule="cosine")]
    flags += ["--algorithm=pi_model", "--run_dir=runs/a"]
    command(*flags, "--time_budget=10s")
    assert min(vars(rehearsals[0]).values()) > 0
    rehearsals.clear()
    assert "--train_steps=40\n" in (tmp_path / "runs/a/flags.cfg").read_text()
    command("train", "--flagfile=runs/a/flags.cfg", "--run_dir=rerun")
    assert_identical(final_state("runs/a"), final_state("rerun"))

    checkpoints.listing(tmp_path / "runs/a/tf")[-1].unlink()
    assert "Resuming from update 32" in command(*flags, "--time_budget=0m10s").out
    assert_identical(final_state("runs/a"), final_state("rerun"))
    assert "already finished" in command(*flags, "--train_steps=40").out
    assert "already finished" in command(*flags, "--time_budget=10s").out
    assert not rehearsals

    shutil.copytree("runs/a", "runs/b")
    record = json.loads((tmp_path / "runs/b/run.json").read_text())
    (tmp_path / "runs/b/run.json").write_text(json.dumps(record | {"updates": 39}))
    assert "(2 runs, 1 split)" in command("summarize", "runs").out

    assert "Add --extend" in command(*flags, "--time_budget=20s", status=2).err
    command(*flags, "--time_budget=20s", "--extend")
    assert final_state("runs/a")["updates"] == 80
