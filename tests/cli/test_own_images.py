"""The user's own files, through the command line."""

import numpy as np
import pytest
from PIL import Image
from tiny import NETWORK, final_state, words

import remixmatch_tf as rm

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


@pytest.mark.slow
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
    scored = rm.evaluate(tmp_path / "run")
    assert (scored.accuracy, scored.count + scored.left_out) == (100, 8)
    with pytest.raises(rm.UserError, match="new to the model"):
        rm.evaluate(tmp_path / "run", tmp_path / "labels.csv")
    again = ["train", f"--flagfile={tmp_path / 'run/flags.cfg'}", f"--run_dir={tmp_path / 'run'}"]
    assert "already finished" in command(*again).out
    (tmp_path / "pool/deep/0.jpg").unlink()
    assert "have changed" in command(*again, status=2).err


@pytest.mark.slow
def test_preview(photos, command, tmp_path):
    command("preview", *OWN, "--strong=none", "--framing=crop", "--output=sheet.png")
    pixels = np.asarray(Image.open(tmp_path / "sheet.png").convert("RGB"), int)
    red, blue = (np.all(abs(pixels - colour) < 35, -1).sum() for colour in COLOURS.values())
    assert red == pytest.approx(3 * blue, rel=0.1)
    assert ".png, .jpg" in command("preview", *OWN, "--output=sheet.txt", status=2).err
