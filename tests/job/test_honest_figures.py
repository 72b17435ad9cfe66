"""With labels drawn by coin, no command may report more than chance. Nor may a pool do harm."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from scenes import noisy, scenes
from tiny import NETWORK, random_data, words

import remixmatch_tf as rm

pytestmark = pytest.mark.slow

SHORT = {"batch": 16, "train_steps": 240, "lr": 0.02, "ema": 0.5, "bn_momentum": 0.5, **NETWORK}
TRAIN = ["train", *words(algorithm="supervised", run_dir="run", **SHORT | {"filters": 16})]


def write_table(name, images, labels, **columns):
    Path(name).mkdir()
    rows = [["path", "label", *columns]]
    for number, (image, *cells) in enumerate(zip(images, labels, *columns.values(), strict=True)):
        Image.fromarray(image).save(f"{name}/{number}.png")
        rows.append([f"{name}/{number}.png", *cells])
    Path(f"{name}.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))


def described(run="run"):
    return json.loads(Path(run, "export/1/assets.extra/remixmatch.json").read_text())


def test_cross_validation_keeps_twins_in_one_fold(command):
    subjects = np.arange(96) // 4
    write_table("shots", noisy(scenes(24, 16)[subjects]), subjects % 2)
    command(*TRAIN, "--labeled=shots.csv")
    accuracy = described()["accuracy"]
    assert (accuracy["images"], accuracy["measured_on"]) == (24, "cross-validation")
    assert accuracy["low"] < 50 < accuracy["high"]


def test_twins_and_groups_of_the_labels_are_scored_nowhere(command):
    images, labels = scenes(40, 16), np.arange(40) % 2
    write_table("train", images[:16], labels[:16], group=range(16))
    write_table("leaked", noisy(images[:16, :, ::-1]), labels[:16])
    write_table("mixed", images[12:], labels[12:], group=["", "", "", "", 0, 1, *range(20, 42)])

    printed = command(*TRAIN, "--labeled=train.csv", "--test=leaked.csv").out
    assert "16 with a twin" in printed
    assert described()["accuracy"] is None
    shutil.rmtree("train")
    assert "16 with a twin" in command("evaluate", "--model=run", status=2).err
    for model in ("run", "run/export/1"):
        scored = rm.evaluate(model, "mixed.csv")
        assert (scored.count, scored.left_out) == (22, 6)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Misled(rm.Algorithm):
    """Stands for a method that its pool leads astray: it learns each class as the next."""

    def views(self):
        return rm.Views(1)

    def loss(self, net, batch, context):
        logits = net(batch.images, update_statistics=True)
        wrong = tf.roll(batch.labels, 1, 1)
        return rm.Loss(tf.reduce_mean(rm.losses.cross_entropy(wrong, logits)), {})


@pytest.mark.parametrize("witness", ["valid", "test"])
def test_a_pool_that_hurt_gives_way_to_the_labels_alone(witness, tmp_path, capsys):
    data, run = random_data(), tmp_path / "run"
    data = dataclasses.replace(
        data, valid=data.test, test=data.valid if witness == "valid" else data.test
    )
    data = data if witness == "valid" else data.with_rows("valid", np.arange(0))
    result = rm.train(Misled(), data=data, compare=True, run_dir=run, **SHORT | {"train_steps": 60})
    rm.export(run, tmp_path / "again")
    for model in (run, run / "export/1", tmp_path / "again"):
        guesses = rm.load_model(model).probabilities(data.test.images).argmax(1)
        assert 100 * np.mean(guesses == data.test.labels) == pytest.approx(result.accuracy)
    assert described(run)["accuracy"]["percent"] == pytest.approx(result.accuracy, abs=1e-3)
    if witness == "valid":
        assert result.accuracy == 100
    else:
        assert result.accuracy < 20
        assert "labels_only" in capsys.readouterr().out.split("Next:")[1]
