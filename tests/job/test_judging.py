"""From a label table with an audit to a judged, calibrated export, through the command line."""

import datetime
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tiny import NETWORK, assert_identical, final_state, words

import remixmatch_tf as rm
from remixmatch_tf.tables.listing import read_labeled

pytestmark = pytest.mark.slow
COLOURS = {"red": (200, 30, 30), "blue": (30, 30, 200), "green": (30, 200, 30)}
TRAIN = [
    "train",
    *words(algorithm="supervised", labeled="labels.csv", unlabeled="heap", run_dir="run"),
    *words(image_size=8, batch=8, train_steps=40, lr=0.02, ema=0.5, bn_momentum=0.5, **NETWORK),
]


@pytest.fixture
def write_table(tmp_path):
    """The heap has 120 red and blue images, then 2 green ones. The last 40 are the audit."""
    random, names = np.random.default_rng(0), ["red", "blue"] * 60 + ["green"] * 2
    (tmp_path / "heap").mkdir()
    for number, name in enumerate(names):
        pixels = random.integers(-30, 30, (8, 8, 3)) + COLOURS[name]
        Image.fromarray(pixels.astype("uint8")).save(tmp_path / f"heap/{number}.png")

    def write(audit_labels):
        rows = [f"heap/{n}.png,{names[n]}," for n in range(8)]
        rows += [f"heap/{n}.png,{names[n] * (n - 82 < audit_labels)},audit" for n in range(82, 122)]
        (tmp_path / "labels.csv").write_text("\n".join(["path,label,role", *rows]))

    return write


def description():
    return json.loads(Path("run/export/1/assets.extra/remixmatch.json").read_text())


def test_an_audit_is_scored_once_it_is_labelled_and_never_trained_on(write_table, command):
    write_table(audit_labels=3)
    assert "Next: Label the 37 audit images" in command(*TRAIN).out
    before, state = description(), final_state("run")
    assert (before["run"], before["labels"], before["accuracy"]) == ("run", 8, None)
    age = datetime.datetime.now().astimezone() - datetime.datetime.fromisoformat(before["date"])
    assert age < datetime.timedelta(minutes=10)
    images = np.stack([Image.open(f"heap/{n}.png") for n in range(82, 122)])
    raw = rm.load_model("run/export/1").probabilities(images)

    write_table(audit_labels=40)
    printed = command(*TRAIN).out
    assert "Accuracy on 40 audit images: 95.0%" in printed
    assert "Next: Label five images of “green”" in printed
    assert "<tr><th><bdi>green</bdi>" in Path("run/report.html").read_text().split("Confusion")[1]
    assert_identical(final_state("run"), state)
    after, model = description(), rm.load_model("run/export/1")
    assert after["date"] == before["date"]
    assert (after["accuracy"]["percent"], after["accuracy"]["measured_on"]) == (95, "audit")
    scaled = raw ** (1 / after["temperature"])
    assert after["temperature"] < 1
    np.testing.assert_allclose(model.probabilities(images), scaled / scaled.sum(1)[:, None], 1e-3)

    familiarity = model.familiarity(np.concatenate([images, images[:1] * 0]))
    assert np.mean(familiarity[:38] >= 0.05) > 0.8
    assert familiarity[38:].tolist() == [0, 0, 0]
    printed = command("evaluate", "--model=run", "--abstain_unfamiliar=0.05").out
    assert "strangers refused 100.00% (2 of 2 images)" in printed
    assert "95.0% (83.1 to 99.4)  audit, 40 images" in command("summarize", ".").out

    Path("seen.csv").write_text("path,label\nheap/0.png,red\nheap/20.png,red")
    seen = rm.evaluate("run", "seen.csv")
    assert (seen.count, seen.left_out) == (1, 1)

    printed = command("suggest", "--model=run", "--images=heap", "--classes=blue", "--count=3").out
    assert "--flagfile=run/flags.cfg" in printed
    picks = Path("to_label.csv").read_text("utf-8-sig").splitlines()[1:4]
    assert sum(int(Path(row.split(",")[0]).stem) % 2 for row in picks) >= 2


def test_a_table_whose_audit_has_no_labels_cannot_be_scored(write_table, tmp_path):
    write_table(audit_labels=0)
    with pytest.raises(rm.UserError, match="no labels yet"):
        read_labeled(tmp_path / "labels.csv")


def test_the_audit_may_not_choose_the_checkpoint(write_table, command):
    write_table(audit_labels=30)
    Path("valid.csv").write_text("path,label\nheap/90.png,red")
    assert "images of the audit" in command(*TRAIN, "--valid=valid.csv", status=2).err


def test_skipping_an_audit_image_leaves_the_pool_as_it_was(write_table, command):
    write_table(audit_labels=0)
    shutil.copy("heap/121.png", "heap/copy.png")
    table, flags = Path("labels.csv"), {"labeled": "labels.csv", "unlabeled": "heap"}
    before = rm.load_data(**flags).fingerprint()
    table.write_text(table.read_text().replace("121.png,,audit", "121.png,,skip"))
    assert rm.load_data(**flags).fingerprint() == before
    Path("heap/121.png").unlink()
    assert len(rm.load_data(**flags).unlabeled) == 83
