import shutil
from pathlib import Path

import pytest
from PIL import Image

from remixmatch_tf.datasets import own_images
from remixmatch_tf.datasets.arrays import NO_LABEL
from remixmatch_tf.images import file_reader
from remixmatch_tf.images.preparation import ImageFlags
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables import listing
from remixmatch_tf.tables.label_table import Row

FILES = "labeled/cat/1 labeled/cat/2 labeled/犬/3 pool/4 pool/deep/5 valid/cat/6 test/犬/7"


def save(name, size=(6, 4)):
    """The file's name is its grey level."""
    path = Path(f"{name}.png")
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", size, int(path.stem)).save(path)


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    (tmp_path / "photos").mkdir()
    monkeypatch.chdir(tmp_path / "photos")
    for name in FILES.split():
        save(name)


def load(labeled="labeled", unlabeled=None, valid=None, test=None, **options):
    sources = [source and Path(source) for source in (labeled, unlabeled, valid, test)]
    sizes = {name: options.pop(name) for name in ("image_size", "channels") if name in options}
    defaults = {"flags": ImageFlags(**sizes), "labeled_in_pool": True}
    return own_images.load(*sources, **{"cache_dir": Path("../cache"), **defaults, **options})


def table(text, name="table.csv"):
    Path(name).write_text("path,label\n" + text.replace(" ", "\n"), encoding="utf-8")
    return name


def greys(part):
    return part.images[:, 0, 0, 0].tolist()


def test_folders_become_parts_with_their_paths_and_a_summary():
    own = load("labeled", "pool", "valid", "test")
    expected = {
        "labeled": ([1, 2, 3], [0, 0, 1]),
        "unlabeled": ([1, 2, 3, 4, 5], [NO_LABEL] * 5),
        "valid": ([6], [0]),
        "test": ([7], [1]),
    }
    for name, (levels, labels) in expected.items():
        part = getattr(own.data, name)
        assert (greys(part), part.labels.tolist()) == (levels, labels)
        assert [int(path.stem) for path in own.data.paths[name]] == levels
    assert (own.data.class_names, own.data.image_shape) == (("cat", "犬"), (4, 6, 1))
    assert own.warnings == []
    assert own.summary.splitlines() == [
        " labelled    valid     test  class",
        "        2        1        0  cat",
        "        1        0        1  犬",
        "        3        1        1  (all)",
        "Unlabelled pool: 5 images, the 3 labelled included",
    ]


def test_tables_and_moved_folders_give_the_same_data():
    expected = load("labeled", "pool", test="test").data.fingerprint()
    labeled = table(
        "labeled/cat/1.png,cat labeled/cat/2.png,cat pool/4.png, labeled/犬/3.png,犬 "
        "pool/../labeled/cat/1.png,cat labeled/cat/2.png,"
    )
    pool = table("pool/4.png,eel pool/deep/5.png,Eel", "pool.csv")
    own = load(labeled, pool, test=table("test/犬/7.png,犬 valid/cat/6.png,", "test.csv"))
    assert own.data.fingerprint() == expected
    assert own.warnings == ["Left out 1 row of test.csv with no label:\n  valid/cat/6.png"]
    shutil.copytree("labeled", "../z")
    shutil.copytree("pool", "../a")
    assert load("../z", "../a", test="test").data.fingerprint() == expected


@pytest.mark.parametrize(("included", "expected"), [(True, [1, 2, 3]), (False, [])])
def test_a_file_is_in_the_pool_once(included, expected):
    Path("pool/link.png").symlink_to("4.png")
    own = load("labeled", Path.cwd(), labeled_in_pool=included)
    assert greys(own.data.unlabeled) == [*expected, 4, 5, 7, 6]
    assert greys(load(labeled_in_pool=included).data.unlabeled) == expected


def test_each_file_is_decoded_once(monkeypatch):
    decoded, read = [], file_reader.read
    monkeypatch.setattr(
        file_reader, "read", lambda path, *how: decoded.append(path.stem) or read(path, *how)
    )
    for _ in range(2):
        own = load("labeled", "pool", "valid", "test", image_size=2, channels=3)
    assert own.data.image_shape == (2, 2, 3)
    assert sorted(decoded) == list("1234567")


def test_unreadable_files_of_the_pool_are_skipped():
    Path("pool/4.png").write_text("no image")
    own = load("labeled", table("pool/4.png, gone.png, pool/deep/5.png,"), labeled_in_pool=False)
    assert (greys(own.data.unlabeled), own.data.paths["unlabeled"]) == (
        [5],
        [Path("pool/deep/5.png")],
    )
    (warning,) = own.warnings
    assert all(text in warning for text in ["Skipped 2 unreadable files", "4.png", "gone.png"])


@pytest.mark.parametrize("flag", ["labeled", "valid", "test"])
def test_unreadable_labelled_files_are_an_error(flag):
    Path("bad.png").write_text("no image")
    with pytest.raises(UserError, match=rf"(?s)--{flag}: .*2 images.*gone.png.*bad.png"):
        load(**{flag: table("pool/4.png,cat gone.png,犬 bad.png,cat")})


def test_mixed_training_sizes_need_an_image_size():
    save("test/cat/8", (9, 9))
    assert load(test="test").data.test.images.shape == (2, 4, 6, 1)
    save("pool/9", (9, 9))
    with pytest.raises(UserError, match=r"differ in size.*--image_size"):
        load("labeled", "pool")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labeled": "nowhere"}, "--labeled: nowhere does not exist.*CSV"),
        ({"unlabeled": "nowhere"}, "--unlabeled: nowhere does not exist"),
        ({"valid": "pool/4.png"}, "--valid: pool/4.png is one image"),
        ({"test": "pool"}, "--test: pool/4.png lies beside"),
        ({"labeled": "valid"}, "--labeled: .* the one class 'cat'"),
        ({"labeled": "blank.csv"}, "--labeled: blank.csv has no labels"),
        ({"unlabeled": "lost.csv"}, "--unlabeled: None of the files in lost.csv exists"),
        ({"test": "odd.csv"}, "--test: .* --labeled lacks: 'cats'.*Did you mean cat"),
        ({"image_size": -1}, "--image_size=-1"),
        ({"image_size": 10**6}, "room for in .*cache. Give --image_size"),
        ({"channels": 2}, "--channels=2"),
    ],
)
def test_mistakes_name_the_flag(arguments, message):
    table("pool/4.png,", "blank.csv")
    table("gone.png,cat", "lost.csv")
    table("pool/4.png,cats", "odd.csv")
    with pytest.raises(UserError, match=message):
        load(**arguments)


def test_the_audit_and_the_cache_add_their_warnings():
    Path("labeled/eel").mkdir()
    save("test/eel/4")
    own = load("labeled", "pool", test="test", cache_dir=Path("pool/4.png"))
    cache, shared, empty = own.warnings
    assert "--cache_dir" in cache
    assert shared.endswith("test/eel/4.png = pool/4.png")
    assert empty.endswith("eel")
    assert own.data.class_names == ("cat", "eel", "犬")


def test_read_labeled_takes_folders_and_tables(capsys):
    expected = [Row(Path("test/犬/7.png"), "犬")]
    assert listing.read_labeled(Path("test")) == expected
    assert listing.read_labeled(Path(table("test/犬/7.png,犬 pool/4.png,"))) == expected
    assert "Left out 1 row" in capsys.readouterr().err


@pytest.mark.parametrize("heading", ["group", "Patient ID", "subject", "video_name"])
def test_groups_are_read_from_every_table(heading):
    tables = {
        "labeled": "labeled/cat/1.png,cat,a labeled/cat/2.png,cat,NA labeled/犬/3.png,犬,b",
        "unlabeled": "pool/4.png,,a pool/deep/5.png,,",
        "test": "test/犬/7.png,犬,b",
    }
    for part, text in tables.items():
        Path(f"{part}.csv").write_text(f"path,label,{heading}\n" + text.replace(" ", "\n"), "utf-8")
    own = load(**{part: f"{part}.csv" for part in tables})
    assert {int(path.stem): x for path, x in own.data.groups.items()} == {
        1: "a",
        3: "b",
        4: "a",
        7: "b",
    }
    assert [row.group for row in listing.read_labeled(Path("test.csv"))] == ["b"]


def test_the_only_column_beside_the_paths_is_the_label_and_no_group():
    Path("t.csv").write_text("path,subject\npool/4.png,art\npool/deep/5.png,art\n")
    assert {(x.label, x.group) for x in listing.read_labeled(Path("t.csv"))} == {("art", "")}
