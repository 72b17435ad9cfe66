"""Layouts of folders and tables are read right, or the run stops."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import remixmatch_tf as rm
from remixmatch_tf.tables.hints import Hints
from remixmatch_tf.tables.listing import list_labeled, list_pool, read_labeled

SPLITS = ("train", "valid", "test")


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(*patterns, flat=False):
    """Saves noise or a mask. Each part of a pattern such as a|b/1.png may have alternatives."""
    paths = [
        Path(*parts)
        for pattern in patterns
        for parts in itertools.product(*(part.split("|") for part in pattern.split("/")))
    ]
    for path in paths:
        pixels = np.random.default_rng([*bytes(path)]).integers(256, size=(32, 32), dtype=np.uint8)
        if flat:
            pixels[:], pixels[8:16] = 0, 255
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    return paths


def table(*lines, name="t.csv"):
    Path(name).write_text("\n".join(lines))
    return Path(name)


def sizes(**flags):
    data = rm.load_data(**flags)
    return [len(part) for part in (data.labeled, data.valid, data.test, data.unlabeled)]


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("a|b/1.png|2.png", "a|b/1_mask.png|1_mask_1.png|2-seg.png|mask_2.png"),
        ("a|b/1.jpg|2.jpg", "a|b/1.png|2.png"),
        ("a|b/images/1.jpg|2.jpg", "a|b/masks/1.jpg|2.jpg"),
        ("a|b/1.jpg|2.jpg", "a|b/GT/1_gt.png"),
        ("a|b/1.jpg|2.jpg", "ground_truth/a|b/1.png|2.png"),
    ],
)
def test_masks_are_left_out(images, masks, capsys):
    wanted, unwanted = save(f"set/{images}"), save(f"set/{masks}", flat=True)
    listing = list_labeled(Path("set"))
    assert (listing.paths, listing.class_names) == (wanted, ("a", "b"))
    assert list_pool(Path("set")) == wanted
    assert capsys.readouterr().err.count(f"Left out {len(unwanted)} masks") == 1


@pytest.mark.parametrize(
    "pattern",
    [
        "mask|no_mask/1.png|2.png",
        "a|b/1.jpg|1.png",
        "a|b/1_mask.png",
        "#1|recycle|trash/1.png",
        "a|b/2023|2024/1.png",
        "a|b/cam1|cam2/1.png",
        "a|b/site_a|site_b/1.png",
        "0|1|2/1|2/1.png",
        "a|b/images/1.png",
        "a|b/.|day|night/1.png",
        "cat/misc|manx|rex/1.png dog/misc|pug|test_pack/1.png",
        "rail/train|tram/1.png road/bus|car/1.png",
        "a/a/1.png b/b/1.png",
    ],
)
def test_ordinary_layouts_keep_every_image(pattern):
    paths = save(*(f"set/{each}" for each in pattern.split()))
    assert {(row.path, row.label) for row in list_labeled(Path("set")).rows} == {
        (path, path.parts[1]) for path in paths
    }


def test_system_folders_and_folders_without_images_are_no_classes():
    wanted = save("set/a|b/1.png")
    litter = "#recycle|@Recycle|@eaDir|$Recycle.Bin|RECYCLER|#snapshot|lost+found|__MACOSX|.Trash-1"
    save(f"set/.|a/{litter}|System Volume Information/b/2.png")
    Path("set/annotations").mkdir()
    Path("set/annotations/1.xml").touch()
    listing = list_labeled(Path("set"))
    assert (listing.paths, listing.class_names) == (wanted, ("a", "b"))


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("berlin|paris/a|b", r"\(berlin, paris\) or .* \(a, b\)"),
        ("p1|p2/0|1", r"\(p1, p2\) or .* \(0, 1\)"),
        ("berlin|paris/2024/class1|class2", r"\(class1, class2\)"),
        ("berlin|paris/train|test/a|b", r"\(a, b\)"),
        (".|set/a|b", "set/set holds folders named like the classes"),
        (".|backup/0|1", "set/backup holds"),
        ("a|b test/a", "--test=set/test"),
        ("a|b|a;b", "a;b names several labels"),
    ],
)
def test_ambiguous_folders_stop_with_their_readings(pattern, message):
    save(*(f"set/{each}/1.png" for each in pattern.split()))
    with pytest.raises(rm.UserError, match=message):
        list_labeled(Path("set"))


def test_a_model_s_classes_settle_the_reading():
    save("set/a|b/day|night/1.png")
    assert len(read_labeled(Path("set"), Hints(class_names=frozenset("ab")))) == 4


def test_splits_inside_classes_are_held_out():
    save("set/a|b/Train/1.png|2.png", "set/a|b/val|test_images/1.png")
    assert sizes(labeled="set", unlabeled="set") == [4, 2, 2, 4]
    assert {row.path.parent.name for row in read_labeled(Path("set"))} == {"test_images"}


def split_table(heading="split", cells=SPLITS, label="label"):
    rows = [
        f"{path},{path.stem},{cell}"
        for split, cell in zip(SPLITS, cells, strict=True)
        for path in save(f"img/{split}/a.png|b.png")
    ]
    return table(f"path,{label},{heading}", *rows)


@pytest.mark.parametrize("label", ["label", "breed"])
@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("role", ("", "valid", "test")),
        ("Split", ("TRAIN", "Val", "Test")),
        ("data set", ("train", "validation", "test")),
        ("Usage", ("Training", "dev", "PrivateTest")),
        ("teil", SPLITS),
        ("is_valid,is_test", ("False,0", "True,0", "False,1")),
        ("is_train,role", ("yes,", "no,valid", "no,")),
    ],
)
def test_a_column_of_splits_gives_the_roles(heading, cells, label):
    rows = list_labeled(split_table(heading, cells, label)).every_row
    assert [(x.label, x.role) for x in rows] == [(y, x) for x in ("", *SPLITS[1:]) for y in "ab"]


def test_a_patient_is_not_taken_for_a_missing_label():
    with pytest.raises(rm.UserError, match="has no labels"):
        list_labeled(split_table(label="patient_id"))


def test_held_out_rows_are_scored_and_never_trained_on():
    split_table()
    assert sizes(labeled="t.csv", unlabeled="img") == [2, 2, 2, 2]
    assert sizes(labeled="t.csv", unlabeled="t.csv", valid="t.csv", test="t.csv") == [2, 2, 2, 2]
    assert {row.path.parent.name for row in read_labeled(Path("t.csv"))} == {"test"}
    save("other/a/1.png")
    assert sizes(labeled="t.csv", unlabeled="img", test="other") == [2, 2, 1, 2]


@pytest.mark.parametrize(
    ("heading", "cells"),
    [("split", "012"), ("set", ("train", "tset", "test")), ("is_valid", "012")],
)
def test_an_unknown_split_stops(heading, cells):
    with pytest.raises(rm.UserError, match=r"line \d: .* does not say how to use"):
        list_labeled(split_table(heading, cells))


@pytest.mark.parametrize(
    ("heading", "cells"), [("dataset", "xyz"), ("status", ["valid"] * 3), ("role", ["nurse"] * 3)]
)
def test_other_columns_are_no_splits(heading, cells):
    assert len(list_labeled(split_table(heading, cells)).rows) == 6


@pytest.mark.parametrize("cell", ["a;b", "a | c", "a, b", "a b", "a+b", "['a', 'c']"])
def test_several_labels_in_a_cell_stop_unless_vouched_for(cell):
    save("1.png|2.png|3.png")
    with pytest.raises(rm.UserError, match=r"line 4: .* several labels"):
        list_labeled(table("path,label", "1.png,a", "2.png,b", f'3.png,"{cell}"'))
    vouched = table("path,label", "1.png,a", "2.png,b", f"3.png,\"'{cell}'\"")
    assert list_labeled(vouched).rows[2].label == cell


@pytest.mark.parametrize("root", [None, "img"])
@pytest.mark.parametrize(
    "form", ["/old/place/img/{}/1.png", r"C:\Users\x\img\{}\1.png", "../input/img/{}/1.png"]
)
def test_paths_from_elsewhere_are_found(form, root):
    wanted = save("img/a|b/1.png")
    moved = table("path,label", *(f"{form.format(x)},{x}" for x in "ab"))
    assert list_labeled(moved, Hints(root and Path(root))).paths == wanted


def test_case_counts_only_where_files_differ_in_it():
    wanted = save("Img/A/1.JPG", "Img/A/2.JPG")
    found = list_labeled(table("path,label", "img/a/1.jpg,a", "IMG/A/2,b")).paths
    assert all(map(Path.samefile, found, wanted)) and len(found) == 2


@pytest.mark.parametrize("name", ["test.csv", "solution.csv"])
def test_a_test_table_never_reads_its_namesakes_in_training(name):
    save("train|test/0.png|1.png")
    tables = [table("id,label", "0,a", "1,b", name=each) for each in ("train.csv", name)]
    assert sizes(labeled="train.csv", image_root="train") == [2, 0, 0, 2]
    with pytest.raises(rm.UserError, match="leave out --image_root"):
        rm.load_data(labeled="train.csv", test=name, image_root="train")
    moved = [x.rename(Path(y, x)) for x, y in zip(tables, ("train", "test"), strict=True)]
    data = rm.load_data(labeled=moved[0], test=moved[1])
    assert {path.parent.name for path in data.paths["test"]} == {"test"}
