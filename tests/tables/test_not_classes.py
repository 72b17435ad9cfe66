"""Folders and labels that only look like classes."""

import itertools
import re
from pathlib import Path

import pytest

import remixmatch_tf as rm
from remixmatch_tf.tables.class_doubts import doubts
from remixmatch_tf.tables.hints import Hints
from remixmatch_tf.tables.label_table import Row
from remixmatch_tf.tables.listing import list_labeled, read_labeled


@pytest.fixture
def make(tmp_path, monkeypatch, save_plain):
    """Puts one more image in each of the folders."""
    monkeypatch.chdir(tmp_path)
    numbers = itertools.count()
    return lambda *folders: [
        save_plain(Path(folder) / f"{n}.png", (n, 0, 0))
        for folder, n in zip(folders, numbers, strict=False)
    ]


def table(make, labels, heading="label"):
    paths = make(*["images"] * len(labels))
    lines = [f'{path},"{label}"\n' for path, label in zip(paths, labels, strict=True)]
    Path("t.csv").write_text(f"path,{heading}\n" + "".join(lines))
    return Path("t.csv")


@pytest.mark.parametrize(
    ("folders", "remedy"),
    [
        ("train/a val/a test/a", "--labeled=set/train --valid=set/val --test=set/test"),
        ("Training/a Testing/a masks", "--labeled=set/Training --test=set/Testing"),
        ("Train_Data/a Test_Images/a", "--labeled=set/Train_Data --test=set/Test_Images"),
        ("train/a train/b pred", "--labeled=set/train --unlabeled=set/pred"),
        ("train/a train/b", "--labeled=set/train"),
        ("train/a train/b test unlabeled", "--labeled=set/train --unlabeled=set/test"),
        (
            "seg_train/seg_train/a seg_train/seg_train/b seg_test/seg_test/a",
            "--labeled=set/seg_train/seg_train --test=set/seg_test/seg_test",
        ),
        ("train2017 val2017", "--labeled=LABELS.csv --image_root=set/train2017 --unlabeled=set/v"),
    ],
)
def test_a_root_of_splits_stops_with_the_flags_to_give(make, folders, remedy):
    make(*(f"set/{folder}" for folder in folders.split()))
    with pytest.raises(rm.UserError, match=f"splits.*give {remedy}"):
        list_labeled(Path("set"))


@pytest.mark.parametrize(
    "names", ["bus train", "invalid valid", "bullet_train test_tube", "a b c test train"]
)
def test_classes_may_have_such_names(make, names):
    make(*(f"set/{name}" for name in names.split()))
    assert list_labeled(Path("set")).class_names == tuple(names.split())


@pytest.mark.parametrize("name", ["no_label", "Unlabeled", "unlabelled images", "not-labeled", "?"])
def test_images_called_unlabelled_join_the_pool(make, capsys, name):
    paths = make("set/a", "set/b", f"set/{name}")
    for source in ("set", table(make, ["a", "b", name])):
        data = rm.load_data(labeled=source, labeled_in_pool=False)
        assert data.class_names == ("a", "b")
        assert len(data.unlabeled) == 1
        assert capsys.readouterr().err.count(f"{name} is taken to") == 1
    assert read_labeled(Path("set")) == [Row(paths[0], "a"), Row(paths[1], "b")]


@pytest.mark.parametrize("pool", ["set/heap", "set/heap/2024", "set/a/heap", "link"])
def test_a_pool_among_the_classes_is_no_class(make, capsys, pool):
    make("set/a", "set/b", "set/heap/2024" if pool == "link" else pool)
    Path("link").symlink_to("set/heap")
    data = rm.load_data(labeled="set", unlabeled=pool)
    assert (data.class_names, len(data.labeled), len(data.unlabeled)) == (("a", "b"), 2, 3)
    assert "is given as --unlabeled" in capsys.readouterr().err
    rm.suggest(pool, "t.csv", 1, labeled="set", backbone="")
    assert list_labeled(Path("t.csv")).class_names == ("a", "b")


def test_a_test_set_among_the_classes_is_not_trained_on(make):
    make("set/a", "set/b", "set/held/a")
    data = rm.load_data(labeled="set", test="set/held")
    assert (data.class_names, len(data.unlabeled), len(data.test)) == (("a", "b"), 2, 1)


def test_classes_that_are_links_into_the_pool_stay(make):
    make("pool/a", "pool/b")
    Path("set").mkdir()
    for name in "ab":
        Path("set", name).symlink_to(f"../pool/{name}")
    assert rm.load_data(labeled="set", unlabeled="pool").class_names == ("a", "b")


@pytest.mark.parametrize("target", [".", ".."])
def test_a_link_back_to_the_root_is_no_class(make, capsys, target):
    make("set/a", "set/b", "elsewhere")
    Path("set/loop").symlink_to(target)
    assert list_labeled(Path("set")).class_names == ("a", "b")
    assert "loop is a link to a folder that holds it" in capsys.readouterr().err


def test_a_model_s_classes_are_classes_whatever_their_names(make):
    make("set/train", "set/test", "set/no_label")
    names = ("no_label", "test", "train")
    assert list_labeled(Path("set"), Hints(class_names=frozenset(names))).class_names == names


def test_a_folder_around_the_classes_is_pointed_out(make):
    make("set/images/a", "set/images/b")
    with pytest.raises(rm.UserError, match=r"one class 'images'.*--labeled=\S*set/images"):
        rm.load_data(labeled="set")


@pytest.mark.parametrize(
    ("heading", "pattern"), [("text", "bar {}"), ("alt", "a drawing of bar number {}")]
)
def test_captions_stop_the_run(make, heading, pattern):
    with pytest.raises(rm.UserError, match="captions"):
        list_labeled(table(make, [pattern.format(n) for n in range(4)], heading))


def doubted(labels):
    return "\n".join(doubts(sorted(set(labels)), labels))


@pytest.mark.parametrize(
    ("further", "warning"),
    [
        (["bar ring"], "'bar ring' joins several classes"),
        (["rnig"], "typo, correct it:\n  'rnig', beside 'ring' with 2 images"),
        (["bars"], "'bars', beside 'bar'"),
        (["chrysanthemum"] * 2 + ["crysanthamum"], "'crysanthamum', beside 'chrysanthemum'"),
        (["bar", "ring"] * 9 + ["oops"], "occurs once.*\n  'oops'"),
        (["Bar"] * 2, "different classes.*\n  'Bar' and 'bar'"),
        (["unknown"], "'unknown' is trained as a class"),
        (["_unlabeled"], "'_unlabeled' is trained as a class"),
        (["Unlabelled photos"], "'Unlabelled photos' is trained as a class"),
        (["to_label"], "'to_label' is trained as a class"),
        (["_unsorted"], "'_unsorted' is trained as a class"),
        ([f"id{n}" for n in range(30)], "30 of the 32 classes have one labelled image each"),
        ([f"a photo of bird {n}" for n in range(5)], "not ids, captions or amounts"),
    ],
)
def test_a_doubtful_class_gets_a_warning(further, warning):
    assert re.search(warning, doubted(["bar", "bar", "ring", "ring", *further]))


@pytest.mark.parametrize(
    "labels",
    [
        [*"0123456789"],
        ["type1", "type1", "type2"],
        ["cat", "cat", "eel"],
        ["cat", "cat", "car", "car"],
        ["sea lion", "sea lion", "lion", "lion", "tench, Tinca tinca"],
        ["01", "02", "10"],
        ["photo label", "piano_label"],
        ["crane, bird", "heron, bird"],
    ],
)
def test_ordinary_classes_get_none(labels):
    assert not doubted(labels)


def test_numbers_out_of_order_are_pointed_out(make, capsys):
    make("set/1", "set/2", "set/10")
    assert rm.load_data(labeled="set").class_names == ("1", "10", "2")
    assert "ordered as text: 1, 10, 2." in capsys.readouterr().err
