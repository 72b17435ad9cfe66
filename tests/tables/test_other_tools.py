"""Tables as Kaggle, Roboflow and Hugging Face save them, and files that are no table."""

import gzip
import io
import os
import pickle
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

import remixmatch_tf as rm
from remixmatch_tf.tables.hints import Hints
from remixmatch_tf.tables.listing import list_labeled, list_pool

NAMES = ["0", "1", "2", "3"]
LABELS = ["bar", "bar", "ring", "ring"]
PIXELS = ",".join(map(str, range(100, 200)))


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch, save_plain):
    monkeypatch.chdir(tmp_path)
    for name in NAMES:
        save_plain(tmp_path / f"train/{name}.png", (60 * int(name), 0, 0))


def saved(content, name="table.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(name)


def read(content, root="train", name="table.csv"):
    listing = list_labeled(saved(content, name), Hints(image_root=root and Path(root)))
    return [(str(row.path), row.label) for row in listing.rows]


def rows(pattern):
    return "".join(
        pattern.format(id=name, label=x, bar=int(x == "bar"), ring=int(x == "ring")) + "\n"
        for name, x in zip(NAMES, LABELS, strict=True)
    )


@pytest.mark.parametrize(
    "text",
    [
        "id,breed\n" + rows("{id},{label}"),
        "breed;id\n" + rows("{label};{id}"),
        ",id,label\n" + rows("{id},{id},{label}"),
        "image_id,label\n" + rows("{id}.png,{label}"),
        rows("{id},{label}"),
        "filename, bar, ring\n" + rows("{id}.png, {bar}, {ring}"),
        "filename, Unlabeled, bar, ring\n" + rows("{id}.png, 0, {bar}, {ring}"),
        "image_id,bar,ring\n" + rows("{id},{bar}.0,{ring}.0"),
        rows('{{"file_name": "{id}.png", "label": "{label}", "boxes": [[1, 2], [3, 4]]}}'),
        rows('{{"file_name": "{id}.png", "labels": ["{label}"]}}'),
        rows("{id}.png {label}"),
        rows("{id}  {label}"),
        "path label\n" + rows('"{id}.png" {label}'),
    ],
)
def test_each_form_gives_the_same_rows(text):
    assert read(text) == [(f"train/{x}.png", y) for x, y in zip(NAMES, LABELS, strict=True)]


@pytest.mark.parametrize("header", ["id_code,diagnosis", "image,level", "id,label"])
def test_numbered_classes_are_told_from_numbered_files(header):
    found = read(f"{header}\n" + rows("{id},{ring}"))
    assert found == [(f"train/{x}.png", y) for x, y in zip(NAMES, "0011", strict=True)]


def test_a_list_may_have_spaces_in_paths_and_labels():
    Path("train/0.png").rename("train/my photo.png")
    expected = [("train/my photo.png", "sea lion"), ("train/1.png", "eel")]
    assert read("my photo.png sea lion\n1.png eel\n") == expected


def test_rows_without_a_class_join_the_pool():
    for text in (
        "filename,Unlabeled,bar,ring\n0.png,1,0,0\n1.png,0,0,0\n2.png,0,0,1\n",
        '{"file_name": "0.png"}\n{"file_name": "1.png", "label": null}\n'
        '{"label": 3, "file_name": "2.png"}\n',
    ):
        listing = list_labeled(saved(text, "train/table"))
        assert listing.without_label == [Path("train/0.png"), Path("train/1.png")]


def test_the_id_of_a_missing_file_is_not_taken_for_a_title():
    assert read("id,breed\n9,eel\n" + rows("{id},{label}"))[0] == ("train/9", "eel")


@pytest.mark.parametrize(
    ("text", "root", "message"),
    [
        ("id,breed\n" + rows("{id},{label}"), None, "give --image_root=train"),
        ("image,label\n" + rows("{id},{label}"), None, "None of the.*give --image_root=train"),
        (rows("{id}.png,{label}"), None, "None of the files.*give --image_root=train"),
        ("id,breed\nx,bar\n", "train", "Check that its paths or ids start at --image_root=train"),
        ("0.png,bar\n", "trian", "--image_root=trian is not a folder"),
        ("path,label\nhttps://example.com/1.png,a\n", None, "Nothing is downloaded"),
        ("filename,bar,ring\n0.png,1,0\n1.png,1,1\n", "train", "line 3 marks both 'bar' and 'r"),
        (
            "filename,bar,ring\n0.png,1,0\n1.png,0,n/a\n",
            "train",
            "line 3: .* 0 and 1, but 'ring' has 'n/a'",
        ),
        ("id,breed\n", "train", "lists no images"),
        ("id,bar,ring\n0,0.2,0.8\n", "train", "the label could be"),
        ("0.png 3 7\n", "train", "the label could be '3' .* or '7'"),
        ('{"file_name": "0.png"}\n{"file_name": \n', "train", "line 2 is not a JSON object"),
        ('{"file_name": "0.png"}\n{"file_name": "\\ud800"}', "train", "line 2 is not a JSON"),
    ],
)
def test_what_is_unclear_gets_a_remedy(text, root, message):
    with pytest.raises(rm.UserError, match=message):
        read(text, root)


def test_a_word_that_happens_to_be_an_id_is_not_the_path():
    for name in ("bar.png", "ring.png", "train/bar, 1.png"):
        Path(name).touch()
    with pytest.raises(rm.UserError, match="give --image_root=train"):
        read("id,breed\n" + rows("{id},{label}"), None)
    assert read("bar, 1.png;eel\n") == [("train/bar, 1.png", "eel")]


def test_an_id_with_two_files_is_refused():
    Path("train/1.jpg").touch()
    with pytest.raises(rm.UserError, match=r"'1' could be train/1\.jpg or train/1\.png"):
        read("id,breed\n" + rows("{id},{label}"))


def test_image_root_serves_every_table_and_suggest(tmp_path):
    saved("id,breed\n0,bar\n1,ring\n", "labels.csv"), saved("id\n2\n3\n", "pool.csv")
    saved("path,label\ntrain/3.png,ring\n", "own.csv")  # its paths start at its own folder
    tables = {"labeled": "labels.csv", "image_root": "train"}
    data = rm.load_data(unlabeled="pool.csv", valid="own.csv", **tables)
    assert data.paths["unlabeled"] == [tmp_path / f"train/{name}.png" for name in NAMES]
    assert data.paths["valid"] == [tmp_path / "train/3.png"]
    asked = rm.suggest("pool.csv", "next.csv", 1, audit=1, backbone="", **tables)
    assert sorted(path.name for path in asked) == ["2.png", "3.png"]
    assert list_labeled(Path("next.csv")).paths == [Path("train/0.png"), Path("train/1.png")]


def zipped(member):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(member, "x")
    return stream.getvalue()


def written(save):
    stream = io.BytesIO()
    save(stream)
    return stream.getvalue()


@pytest.mark.parametrize("size", [0, 2 * 10**9])
@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("photos.zip", zipped("cat/1.jpg"), "Unpack"),
        ("photos.tar", tarfile.TarInfo("cat/1.jpg").tobuf(), "Unpack"),
        ("photos.tgz", gzip.compress(b"x", mtime=0), "Unpack"),
        ("labels.xlsx", zipped("customXml/item1.xml"), "CSV UTF-8"),
        ("labels.csv", zipped("[Content_Types].xml"), "CSV UTF-8"),
        ("labels.xls", b"\xd0\xcf\x11\xe0\xa1\xb1", "CSV UTF-8"),
        ("train.parquet", b"PAR1\x15\x04\x15\0", "CSV UTF-8"),
        ("x.npy", written(lambda file: np.save(file, np.zeros(3))), "from_arrays"),
        ("x.npz", written(lambda file: np.savez(file, np.zeros(3))), "from_arrays"),
        ("data_batch_1", pickle.dumps({}), "from_arrays"),
        ("train.tfrecord-00000", b"\x10\0\0", "from_arrays"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_other_files_are_refused(name, content, kind, size):
    file = saved(content, name)
    os.truncate(file, max(size, len(content)))  # a hole, which takes no room
    for reader in (list_labeled, list_pool):
        with pytest.raises(rm.UserError, match=f"{name}.*{kind}"):
            reader(file)


@pytest.mark.parametrize(
    "text",
    [
        f"label,pixel0\n7,{PIXELS}\n",
        f"emotion,pixels\n0,{PIXELS.replace(',', ' ')}\n",
    ],
    ids=["columns", "cell"],
)
def test_a_table_of_pixels_is_refused(text):
    with pytest.raises(rm.UserError, match="from_arrays"):
        read(text, None)


def test_a_huge_table_and_a_pipe_are_not_read():
    os.truncate(saved("path,label\n" * 100), 2 * 10**9)
    with pytest.raises(rm.UserError, match="1 GB"):
        list_labeled(Path("table.csv"))
    os.mkfifo("pipe.csv")
    with pytest.raises(rm.UserError, match=r"pipe\.csv"):
        list_labeled(Path("pipe.csv"))


def test_a_table_of_something_else_is_refused():
    with pytest.raises(rm.UserError, match="no images"):
        read("city,sales\n" + "Oslo,12\n" * 10_000, None)


def test_many_numbers_beside_a_file_are_not_pixels():
    header = "path,label," + ",".join(f"f{n}" for n in range(100))
    assert read(f"{header}\ntrain/0.png,bar,{PIXELS}\n", None) == [("train/0.png", "bar")]


@pytest.mark.parametrize("name", ["metadata.jsonl", "_classes.csv"])
def test_a_folder_with_another_tool_s_table_points_to_it(name):
    saved("", f"train/{name}")
    with pytest.raises(rm.UserError, match=f"labels in train/{name}, give that file"):
        list_labeled(Path("train"))
