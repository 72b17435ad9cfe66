"""Classes and files with awkward names come back from what the commands write."""

import os
from pathlib import Path

import pytest
from tiny import NETWORK

import remixmatch_tf as rm
from remixmatch_tf.labeling.sheet import Sheet
from remixmatch_tf.tables.listing import list_labeled

CLASSES = ("-1", "0", "1.1", "1.10", "Cat", "NA", "cat")


@pytest.fixture
def folders(pool, save_plain):
    for number, name in enumerate(CLASSES):
        save_plain(Path("set", name, os.fsdecode(b"caf\xe9\n.png")), (0, 99, 30 * number))
    return Path("set")


def test_a_person_may_type_a_class_that_the_table_vouches_for(pool, folders):
    asked = rm.suggest(pool, "t.csv", 1, labeled=folders, backbone="")
    text = Path("t.csv").read_text(encoding="utf-8")
    assert ",'NA'\n" in text and ",0\n" in text
    Path("t.csv").write_text(text.replace(",\n", ",NA\n"), encoding="utf-8")
    first, *earlier = list_labeled(Path("t.csv")).rows
    assert (first.path.name, first.label) == (asked[0].name, "NA")
    assert earlier == list_labeled(folders).rows
    Path("t.csv").write_text(text.replace(",\n", ",CAT\n"), encoding="utf-8")
    with pytest.raises(rm.UserError, match="'CAT' is nearly"):
        list_labeled(Path("t.csv"))


def test_a_test_table_may_name_the_classes_of_labeled(pool, folders):
    Path("t.csv").write_text("pool/0.png,NA\npool/1.png,1.10\npool/2.png,1.1\n")
    assert rm.load_data(labeled=folders, test="t.csv").test.labels.tolist() == [5, 3, 2]


def test_a_guess_is_respelled_only_if_its_twin_is_the_same_class():
    picks = {Path("a"): "Cat", Path("b"): "1.10"}
    sheet = Sheet.of(picks, [], ["cat", "1.1"], ["Cat", "1.1", "1.10"])
    assert list(sheet.guesses.values()) == ["cat", "1.10"]
    assert sheet.class_names == ["cat", "1.1", "1.10"]


@pytest.mark.slow
def test_predictions_read_back(pool, folders):
    flags = {"train_steps": 1, "batch": 2, "image_size": 8, "quiet": True, **NETWORK}
    run = rm.train(algorithm="supervised", labeled=folders, run_dir="run", **flags).run_dir
    rm.predict(run, folders, "p.csv", top_k=len(CLASSES))
    assert {row.label for row in list_labeled(Path("p.csv")).rows} <= set(CLASSES)
    text, seen = Path("p.csv").read_text(encoding="utf-8"), set()
    for rank in range(2, len(CLASSES) + 1):  # the lower ranks have every other class
        renamed = text.replace(",label,", ",best,").replace(f",label_{rank},", ",label,")
        Path("rank.csv").write_text(renamed, encoding="utf-8")
        seen |= set(list_labeled(Path("rank.csv")).class_names)
    listing = list_labeled(Path("p.csv"))
    assert seen | set(listing.class_names) == set(CLASSES)
    assert listing.paths == list_labeled(folders).paths
