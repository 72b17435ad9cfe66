import csv

import numpy as np
import pytest
import tensorflow as tf

from remixmatch_tf.networks.architecture import Architecture
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.runs.own_sample import OwnSample
from remixmatch_tf.serving import export
from remixmatch_tf.serving.abstention import Abstention
from remixmatch_tf.serving.familiarity import Familiarity, appearance
from remixmatch_tf.serving.predict import predict
from remixmatch_tf.support.errors import UserError


def points(count, seed):
    random = np.random.default_rng(seed)
    return tuple(random.normal(size=(count, width)).astype("float32") for width in (16, 4))


def test_images_like_the_own_ones_are_spread_evenly_from_0_to_1():
    familiarity = Familiarity(*points(1000, 0))(*points(2000, 1)).numpy()
    for share in (0.05, 0.5, 0.9):
        assert np.mean(familiarity < share) == pytest.approx(share, abs=0.03)


def test_either_a_strange_embedding_or_a_strange_appearance_is_unfamiliar():
    familiarity, (embeddings, appearances) = Familiarity(*points(300, 0)), points(20, 1)
    assert not np.any(familiarity(embeddings + 5, appearances))
    assert not np.any(familiarity(0 * embeddings, appearances + 10))


@pytest.mark.parametrize("count", [2, 7])
def test_a_few_equal_images_give_finite_values(count):
    same = np.ones((count, 3), np.float32)
    assert Familiarity(same, same)(np.float32([[1] * 3, [9] * 3]), same[:2]).numpy().tolist() == [
        1,
        0,
    ]


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 9, 3), (200, 150, 3), (8, 8, 4)])
def test_any_image_has_an_appearance(shape):
    pixels = np.random.default_rng(0).integers(0, 256, (2, *shape), np.uint8)
    own = appearance(tf.constant(pixels)).numpy()
    assert own.shape == (2, 4 * shape[2])
    assert np.isfinite(own).all()


def test_the_reference_is_bounded(monkeypatch):
    shape, sizes = (8, 8, 3), []
    classifier = Classifier(Architecture(arch="quick", filters=4).fitted(shape).build, shape, 3, {})
    pixels = np.random.default_rng(0).integers(0, 256, (200, *shape), np.uint8)
    monkeypatch.setattr(export, "_MOST_REFERENCE_NUMBERS", 400)
    monkeypatch.setattr(export, "Familiarity", lambda found, *_: sizes.append(found.size))
    export.read_sample(classifier, classifier.inference_state(), OwnSample(pixels, pixels))
    assert 300 < sizes[0] <= 400


@pytest.mark.slow
def test_predict_adds_the_column_and_abstains_by_it(wary_predictor, save_plain, tmp_path):
    save_plain(tmp_path / "in" / "bright.png", (0, 255, 0))
    save_plain(tmp_path / "in" / "dark.png", (0, 51, 0))
    summary = predict(wary_predictor, tmp_path / "in", tmp_path / "o.csv", 2, Abstention(0, 0.5))
    header, bright, dark = csv.reader((tmp_path / "o.csv").read_text("utf-8-sig").splitlines())
    assert header[3:] == ["label_2", "confidence_2", "familiarity", "guess"]
    assert (bright[1], float(bright[-2]), dark[1], float(dark[-2])) == ("grün", 1, "", 0.2)
    assert "1 below --abstain_unfamiliar" in str(summary)


def test_an_older_export_has_no_such_column(predictor, save_plain, tmp_path):
    save_plain(tmp_path / "in" / "1.png", (0, 255, 0))
    predict(predictor, tmp_path / "in", tmp_path / "o.csv")
    assert (tmp_path / "o.csv").read_text("utf-8-sig").startswith("path,label,confidence,guess\n")
    with pytest.raises(UserError, match=r"no familiarity.*training command again"):
        predict(predictor, tmp_path / "in", None, abstention=Abstention(unfamiliar=0.05))


def test_a_damaged_or_pickled_sample_is_refused(tmp_path):
    np.savez(tmp_path / "own.npz", format=1, inputs=np.array([{}]), appearances=np.zeros(1))
    with pytest.raises(UserError, match="damaged"):
        OwnSample.load(tmp_path / "own.npz")
