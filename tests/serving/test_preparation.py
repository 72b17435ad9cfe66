"""Every command and export reads files as training did."""

import base64
import csv
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from tiny import NETWORK

import remixmatch_tf as rm
from remixmatch_tf.config.defaults import configure
from remixmatch_tf.job import self_training
from remixmatch_tf.labeling import suggest

READING = {"image_size": 8, "framing": "pad"}
TRAINING = {"train_steps": 30, "batch": 8, "ema": 0.5, "bn_momentum": 0.5, "lr": 0.02, **NETWORK}


def strip(is_marked, seed):
    """12-bit values, whose class shows only at the two ends."""
    values = np.random.default_rng(seed).integers(500, 1000, (12, 36), np.uint16)
    values[:, :6] = values[:, -6:] = 4000 if is_marked else 0
    return values


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The run's result, and the files that it trained on with their pixels."""
    root = tmp_path_factory.mktemp("strips")
    for seed in range(8):
        path = root / "images" / ("clean", "marked")[seed % 2] / f"{seed}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(strip(seed % 2, seed)).save(path)
    Image.fromarray(strip(True, 8)).save(root / "pool.png")
    flags = {"labeled": root / "images", "unlabeled": root / "pool.png", **READING}
    flags["cache_dir"] = root / "cache"
    result = rm.train("pseudo_label", run_dir=root / "run", folds=0, **flags, **TRAINING)
    data = rm.load_data(**flags)
    return result, data.paths["labeled"], data.labeled.images


@pytest.fixture(scope="module")
def expected(job):
    result, _, pixels = job
    return rm.load_model(result.export_dir).probabilities(pixels)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(path):
    with open(path, encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_both_signatures_and_the_description_have_the_range_and_framing(job, expected):
    result, paths, _ = job
    model = tf.saved_model.load(str(result.export_dir))
    served = model.signatures["serving_default"](tf.constant([x.read_bytes() for x in paths]))
    scaled = np.array([Image.open(path) for path in paths])[..., None] // 16
    given = model.signatures["pixels"](tf.constant(scaled, tf.uint8))
    for outputs in (served, given):
        np.testing.assert_allclose(outputs["probabilities"], expected, atol=1e-5)
    stored = json.loads((result.export_dir / "assets.extra/remixmatch.json").read_text())
    assert stored["preparation"].items() >= {"framing": "pad", "value_range": [0, 4095]}.items()
    shallow = tf.io.encode_png(scaled[0].astype(np.uint8))
    with pytest.raises(tf.errors.InvalidArgumentError, match="0,4095, and this one has 8 bits"):
        model.signatures["serving_default"](shallow[None])


def test_predict_takes_a_list_and_evaluate_agrees(job, expected):
    result, paths, _ = job
    os.mkfifo("x.jpg")
    summary = rm.predict(result.export_dir, [*map(str, paths), "x.jpg", "lost.png"], "out.csv")
    confidence = [float(row["confidence"]) for row in rows("out.csv")]
    np.testing.assert_allclose(confidence, expected.max(1), atol=1e-5)
    assert "x.jpg: it is a named pipe" in str(summary)
    assert "lost.png: No such file" in str(summary)
    shutil.copytree(result.export_dir, "model")
    assert rm.evaluate("model", paths[0].parents[1]).accuracy == 100
    with pytest.raises(rm.UserError, match="8 with a twin"):
        rm.evaluate(result.run_dir, paths[0].parents[1])


def test_deep_arrays_and_pillow_images_get_the_range(job, expected):
    result, paths, _ = job
    model, images = rm.load_model(result.run_dir), [Image.open(path) for path in paths]
    for given in (images, np.array(images)):
        np.testing.assert_allclose(model.probabilities(given), expected, atol=1e-5)


def test_arrays_that_the_range_leaves_blank_get_a_warning(job, capsys):
    values = strip(True, 0)
    rm.load_model(job[0].export_dir).probabilities([values, values / 4095, 0 * values])
    assert "0,4095, leaves nothing but one flat colour of 1 of 3" in capsys.readouterr().err


def test_predict_names_what_it_skips_or_cannot_see(export_dir, save_plain, capsys):
    save_plain(Path("pool/wide.png"), (9, 9, 9), size=(90, 10))
    Path("pool/scan.dcm").write_bytes(bytes(128) + b"DICM")
    os.mkfifo("pool/x.jpg")
    assert "x.jpg: it is a named pipe" in str(rm.predict(export_dir, "pool", "out.csv"))
    notes = capsys.readouterr().err
    assert all(words in notes for words in ("1 DICOM", "drops 83%", "one flat colour"))


@pytest.mark.parametrize("has_model", [True, False])
def test_suggest_sees_and_shows_the_training_pixels(has_model, job, monkeypatch):
    result, paths, pixels = job
    shutil.copytree(paths[0].parent, "pool")
    Image.fromarray(strip(True, 99)).save("pool/new.png")
    seen, find_open = [], suggest._open_candidates
    monkeypatch.setattr(suggest, "_PIXEL_SIDE", 8)
    monkeypatch.setattr(suggest, "_open_candidates", lambda *x: seen.append(x) or find_open(*x))
    flags = {"model": result.run_dir} if has_model else {"backbone": "", "framing": "pad"}
    [path] = rm.suggest("pool", "ask.csv", 1, cache_dir="cache", **flags)
    np.testing.assert_array_equal(seen[0][1][0][..., :1], pixels[0])
    shown = re.search(r"data:image/png;base64,([^\"]+)", Path("ask.html").read_text("utf-8"))
    picture = tf.io.decode_png(base64.b64decode(shown[1]))[..., 0]
    np.testing.assert_array_equal(picture, np.asarray(Image.open(path)) // 16)


def test_a_teacher_gets_the_pool_in_its_own_framing(job):
    result, paths, pixels = job
    flags = {"dataset": "", "labeled": paths[0].parents[1], "image_size": 8, "cache_dir": "cache"}
    student = configure("pseudo_label", flags | {"labeled_in_pool": True})
    pool = self_training._pool_for(rm.load_model(result.export_dir), student, student.data.load())
    np.testing.assert_array_equal(pool, pixels)


def test_an_export_without_a_preparation_keeps_the_top_byte(export_dir, capsys):
    description = shutil.copytree(export_dir, Path("old")) / "assets.extra/remixmatch.json"
    stored = json.loads(description.read_text()) | {"format": 1}
    del stored["preparation"]
    description.write_text(json.dumps(stored))
    values = strip(True, 0)[:4, 2:8]
    Image.fromarray(values).save("deep.png")
    rm.predict("old", "deep.png", "out.csv")
    assert "of 256 levels" in capsys.readouterr().err
    assert rows("out.csv")[0]["confidence"] == "0.333333"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: rm.predict(x, np.zeros((2, 4, 6, 3))), "not paths.*probabilities"),
        (lambda x: rm.predict(x, []), "empty"),
        (lambda x: rm.predict(x, None), "type NoneType"),
        (lambda x: rm.predict(x, "a.png", top_k="2"), "top_k"),
        (lambda x: rm.predict(rm.load_model(x), "a.png"), "type Predictor.*run_dir"),
        (lambda x: rm.evaluate(x, np.zeros((2, 4, 6, 3))), "`test` is of the type ndarray"),
        (lambda x: rm.export(x, None), "`output`"),
        (lambda x: rm.suggest(["a.png"], "ask.csv"), "`images` is of the type list"),
        (lambda x: rm.suggest("pool", "ask.csv", "5"), "whole number"),
        (lambda x: rm.train(labeled=["a.png"]), "from_files"),
        (lambda x: rm.train(np.zeros((2, 4, 6, 3))), "data="),
        (lambda x: rm.train(rm.Algorithm), "an instance"),
        (lambda x: rm.train(network="resnet"), "arch="),
        (lambda x: rm.load_data(np.zeros((2, 4, 6, 3))), "from_arrays"),
    ],
)
def test_an_object_in_another_s_place_is_named(call, message, export_dir):
    with pytest.raises(rm.UserError, match=message):
        call(export_dir)
