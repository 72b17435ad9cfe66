"""The labelling page as a file. `test_page_in_browser.py` uses it."""

import base64
import io
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tiny import NETWORK

import remixmatch_tf as rm
from remixmatch_tf.images.image_files import read_images
from remixmatch_tf.labeling import page, suggest
from remixmatch_tf.tables.listing import list_labeled, list_pool


def questions(file):
    text = Path(file).read_text(encoding="utf-8")
    return json.loads(re.search(r'application/json">(.*?)</script>', text)[1])["questions"]


def picture(question):
    return Image.open(io.BytesIO(base64.b64decode(question["picture"].partition(",")[2])))


def test_a_picture_is_large_upright_whole_and_on_white(tmp_path):
    (tmp_path / "pool").mkdir()
    wide, tags = Image.new("RGB", (1600, 400), "blue"), Image.Exif()
    wide.paste("red", (0, 0, 40, 400))
    tags[0x0112] = 6  # to be turned clockwise, which brings the left edge to the top
    wide.save(tmp_path / "pool/a.jpg", exif=tags)
    Image.new("LA", (9, 5)).save(tmp_path / "pool/b.png")
    rm.suggest(tmp_path / "pool", tmp_path / "t.csv", 0, audit=2)
    shown = {x["path"]: picture(x) for x in questions(tmp_path / "t.html")}
    assert shown["pool/a.jpg"].size == (200, 800)
    np.testing.assert_allclose(shown["pool/a.jpg"].getpixel((100, 4)), (255, 0, 0), atol=12)
    np.testing.assert_array_equal(shown["pool/b.png"], np.full((5, 9, 3), 255))


@pytest.fixture
def deep_pool(tmp_path, monkeypatch):
    """Twelve-bit ramps, of which the first is half as bright."""
    monkeypatch.chdir(tmp_path)
    Path("pool").mkdir()
    for number in range(4):
        ramp = np.linspace(number, 4095 if number else 2047, 64).reshape(8, 8)
        Image.fromarray((ramp - 300 * number).clip(0).astype(np.uint16)).save(f"pool/{number}.png")
    return Path("pool")


def brightest(file):
    return {x["path"]: np.max(picture(x)) for x in questions(file)}


def test_deep_images_are_shown_with_one_range(deep_pool):
    rm.suggest(deep_pool, "t.csv", 2, audit=2, backbone="")
    assert brightest("t.html")["pool/0.png"] == 127
    rm.suggest(deep_pool, "given.csv", 4, backbone="", value_range="0,8191")
    assert brightest("given.html")["pool/0.png"] == 63


@pytest.mark.slow
def test_a_model_brings_its_own_range(deep_pool):
    Path("old.csv").write_text("pool/1.png,a\npool/2.png,b\n")
    flags = {"train_steps": 1, "batch": 2, "value_range": "0,8191", "quiet": True, **NETWORK}
    run = rm.train(algorithm="supervised", labeled="old.csv", run_dir="run", **flags).run_dir
    rm.suggest(deep_pool, "t.csv", 2, model=run)
    assert brightest("t.html")["pool/0.png"] == 63
    with pytest.raises(rm.UserError, match="as it was trained to"):
        rm.suggest(deep_pool, "other.csv", 2, model=run, value_range="0,4095")


def test_pictures_shrink_to_bound_the_page(tmp_path, monkeypatch):
    (tmp_path / "pool").mkdir()
    for number, noise in enumerate(np.random.default_rng(0).integers(0, 256, (4, 500, 500, 3))):
        Image.fromarray(noise.astype(np.uint8)).save(tmp_path / f"pool/{number}.bmp")
    monkeypatch.setattr(page, "_MOST_PICTURE_BYTES", page._MOST_PICTURE_BYTES * 4 // 1000)
    rm.suggest(tmp_path / "pool", tmp_path / "t.csv", 0, audit=4)
    found = questions(tmp_path / "t.html")
    assert sum(len(x["picture"]) for x in found) < 4 * 48_100  # 48 MB for a thousand
    assert all(250 < picture(x).width < 500 for x in found)


@pytest.mark.parametrize("taken", ["t.html", "t.tasks.json", "t.config.xml"])
def test_another_file_is_found_before_any_work_and_left_alone(pool, monkeypatch, taken):
    monkeypatch.setattr(suggest, "draw_audit", lambda *_: pytest.fail("began to work"))
    Path(taken).write_text("mine")
    with pytest.raises(rm.UserError, match="left alone"):
        rm.suggest(pool, "t.csv", label_studio=True)
    assert [file.read_text() for file in Path().glob("t.*")] == ["mine"]


def test_only_its_own_page_is_replaced(pool):
    rm.suggest(pool, "t.csv", 0, audit=1)
    os.remove("t.csv")
    rm.suggest(pool, "t.csv", 0, audit=2)
    assert len(questions("t.html")) == 2
    os.symlink("t.html", "link.html")
    with pytest.raises(rm.UserError, match="left alone"):
        rm.suggest(pool, "link.csv", 0, audit=1)
    with pytest.raises(rm.UserError, match="not the page"):
        rm.suggest(pool, "new.html", 0, audit=1)


def test_any_file_name_is_read_back(save_plain, tmp_path):
    names = [os.fsdecode(b"caf\xe9"), " space", "two\nlines", "=1+1", 'a,"b"', r"a\x41", "a\\b"]
    paths = {save_plain(tmp_path / f"{x}.png", (9 * n, 0, 0)) for n, x in enumerate(names)}
    rm.suggest(tmp_path, tmp_path / "t.csv", len(paths), backbone="", cache_dir=tmp_path / "cache")
    assert set(list_pool(tmp_path / "t.csv")) == paths


def test_a_later_download_of_a_table_is_pointed_out_once(pool, capsys):
    for age, name in enumerate(["other (3).csv", "t (2).csv", "t(1).csv", "t.csv"]):
        Path(name).write_text("path,label\npool/0.png,red\n")
        os.utime(name, (1000 - age,) * 2)
    for name in ["t.csv", "t.csv", "t(1).csv", "t (2).csv"]:
        list_labeled(Path(name))
    notes = re.findall(r"Note: (.*) is newer than (.*?csv)", capsys.readouterr().err)
    assert notes == [("t (2).csv", "t.csv"), ("t (2).csv", "t(1).csv")]


@pytest.mark.slow
def test_a_model_guesses_for_the_picks_and_never_for_the_audit(pool, rows_of):
    Path("old.csv").write_text(
        "path,label,role\npool/0.png,red\npool/1.png,green\npool/2.png,,audit\npool/3.png,,skip\n"
    )
    flags = {"train_steps": 1, "batch": 2, "image_size": 8, "quiet": True, **NETWORK}
    run = rm.train(algorithm="supervised", labeled="old.csv", run_dir="run", **flags).run_dir
    asked = rm.suggest(pool, "t.csv", 3, audit=2, model=run, label_studio=True)
    assert set(rows_of("old.csv")[3:]) < set(rows_of("t.csv"))  # from the run's own table
    assert asked[3:] == rm.suggest(pool, "blind.csv", 0, audit=2, labeled="old.csv")[:2] + asked[5:]

    model = rm.load_model(run)
    chances = model.probabilities(read_images(asked[:3], (8, 8, 3)))
    guesses = [model.class_names[number] for number in chances.argmax(1)]
    assert [x["guess"] for x in questions("t.html")] == [*guesses, "", "", ""]
    tasks = json.loads(Path("t.tasks.json").read_text())
    predicted = [x["result"][0]["value"] for task in tasks for x in task.get("predictions", [])]
    assert predicted == [{"choices": [guess]} for guess in guesses]
    assert all("predictions" in task for task in tasks[:3])
