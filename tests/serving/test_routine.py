"""What `predict` adds for a batch that comes every week."""

import numpy as np
import pytest

import remixmatch_tf as rm
from remixmatch_tf.serving.drift import drift_remarks
from remixmatch_tf.serving.saved_model import stored_description


@pytest.fixture
def batch(save_plain, tmp_path):
    colours = {"a/1": (255, 0, 0), "b/1": (250, 0, 0), "b/2": (0, 0, 255), "3": (90, 90, 99)}
    for name, colour in colours.items():
        save_plain(tmp_path / f"in/{name}.png", colour)
    return tmp_path / "in"


def links(root):
    found = (x for x in root.rglob("*") if x.is_symlink())
    return {str(x.relative_to(root)): str(x.resolve().relative_to(root.parent)) for x in found}


def test_it_counts_and_sorts_and_keeps_every_file_and_correction(export_dir, batch, tmp_path):
    (root := tmp_path / "sorted").joinpath("青").mkdir(parents=True)
    (root / "青/2.png").write_text("mine")
    summary = rm.predict(export_dir, batch, tmp_path / "p.csv", sort_into=root)
    assert summary.counts == {"=red": 2, "grün": 0, "青": 2}
    assert "2  =red" in str(summary)
    assert links(root) == {
        "=red/1.png": "in/a/1.png",
        "=red/1-2.png": "in/b/1.png",
        "青/2-2.png": "in/b/2.png",
        "no_label/3.png": "in/3.png",
    }
    (root / "no_label/3.png").rename(root / "=red/3.png")
    corrected = links(root)
    rm.predict(export_dir, batch, tmp_path / "p.csv", sort_into=root)
    assert (links(root), (root / "青/2.png").read_text()) == (corrected, "mine")
    with pytest.raises(rm.UserError, match="outside"):
        rm.predict(export_dir, batch, sort_into=batch / "sorted")


def test_no_class_name_leaves_the_folder(write_model, batch, tmp_path):
    write_model(tmp_path / "model", names=("../up", "x", "No_Label"))
    rm.predict(tmp_path / "model", batch, tmp_path / "p.csv", sort_into=tmp_path / "sorted")
    folders = {name.split("/")[0] for name in links(tmp_path / "sorted")}
    assert folders == {"_._up", "No_Label-2", "no_label"}


def test_an_export_carries_the_thresholds(export_dir):
    assert stored_description(export_dir)["recommended"]["abstain_below"] == 0.7


@pytest.mark.parametrize(("own_count", "count"), [(30, 30), (40, 2000), (2000, 20), (2000, 2000)])
def test_an_unchanged_batch_seldom_raises_an_alarm(own_count, count):
    random, shares, alarms = np.random.default_rng(0), [0.6, 0.3, 0.08, 0.02], 0
    for _ in range(200):
        ranks = np.searchsorted(np.sort(random.random(own_count)), random.random(count)) / own_count
        counts = [random.multinomial(each, shares) for each in (own_count, count)]
        alarms += any(drift_remarks("abcd", *counts, ranks))
    assert alarms < 0.05 * 200


def test_other_looks_and_other_shares_are_each_named():
    own, usual = np.array([250, 250]), np.linspace(0, 1, 60)
    [looks] = drift_remarks("ab", own, np.array([30, 30]), usual**3)
    [shares] = drift_remarks("ab", own, np.array([54, 6]), usual)
    assert "0.25" in looks
    assert "90%" in shares
