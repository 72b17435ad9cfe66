import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest

from remixmatch_tf.support.cells import text_cell
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables import label_table
from remixmatch_tf.tables.label_table import Row

CLEAN = "path,label\nx/a.jpg,cat\nb.png,café\nc.jpg,\n"


def read(folder, content, **options):
    table = folder / "labels.csv"
    table.write_bytes(content.encode() if isinstance(content, str) else content)
    return label_table.read(table, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("/", "\\"),
        unicodedata.normalize("NFD", CLEAN),
        "Pets; May, June,\n,\n\n" + CLEAN + ",\n\n",
        "Photos such as a.jpg\n" + CLEAN,
        "Pets, May\n" + CLEAN.replace(",", ";"),
        "x/a.jpg,cat\nb.png,café\nc.jpg",
        "Pets\ncat;x/a.jpg\ncafé;b.png\n;c.jpg\n",
        "Datei;Tier\nx/a.jpg;cat\nb.png;café\nc.jpg;\n",
        "path,species\nx/a.jpg,cat\nb.png,café\nc.jpg,\n",
        ',LABEL,Notes,File Name\n0,cat,"two\nlines",x/a.jpg\n1,café,d.jpg,b.png\n2,,,c.jpg\n',
        "image,path,class,label\n1,x/a.jpg,0,cat\n2,b.png,1,café\n3,c.jpg,,\n",
        ' path , label \n "x/a.jpg" , "cat" \nb.png,café\xa0\n c.jpg , \n',
        "path,label\nx/a.jpg,cat\n\ufeffpath,label\nb.png,café\nc.jpg,\n",
        "x/a.jpg,cat\npath,label\nb.png,café\nc.jpg,\n",
    ],
)
def test_saved_forms_give_the_clean_rows(tmp_path, text):
    assert read(tmp_path, text) == [
        Row(tmp_path / "x" / "a.jpg", "cat"),
        Row(tmp_path / "b.png", "café"),
        Row(tmp_path / "c.jpg", ""),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "d.jpg,Cat", "line 5: 'Cat' is nearly 'cat' of line 2. Spell"),
        (CLEAN + "d.jpg,cat\u200b", "line 5: .* is nearly 'cat'"),
        ("a.jpg,1\n\nb.jpg,1.0", "line 3: '1.0' is nearly '1' of line 1"),
        (CLEAN + "d.jpg,cat.", "'cat.' is nearly 'cat'"),
        ("path,confidence\na.jpg,0.9", "line 2: '0.9' may not be a label"),
        ("a.jpg,01\nb.jpg,1", "'1' is nearly '01'"),
        (CLEAN + "d.jpg,#N/A", "line 5: '#N/A' could be a class or a missing label"),
        ("a.jpg,0\nb.jpg,-1", "line 2: '-1' could be"),
        (CLEAN + ",dog", "line 5: the label 'dog' has no path"),
        (CLEAN + "d.jpg,dog, big", "line 5: 'big' lies beyond"),
        (CLEAN + 'd.jpg,"dog\ne.jpg,cat\n', "line 5: .* quotation marks"),
        (CLEAN + 'd.jpg,"dog\ne.jpg,cat"\n', "line 5: .* several lines"),
        ("1,a.jpg,cat", r"line 1: the label could be '1' \(column 1\) or 'cat' \(column 3\)"),
        ("path,label,label\na.jpg,cat,dog", "line 2: the label could be 'cat'"),
        ("a.jpg,b.jpg,cat", "the path could be"),
        ("id,label\n17,cat", "lists no images"),
        ("", "lists no images"),
        ("path,label\n", "lists no images"),
        ("path,label,note\n,,later\n", "lists no images"),
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
        ("a.jpg,cat".encode("utf-16-le"), "CSV UTF-8"),
    ],
)
def test_doubtful_tables_get_a_message(tmp_path, content, message):
    with pytest.raises(UserError, match=f"labels.csv.*{message}"):
        read(tmp_path, content)


def test_a_mistyped_first_row_is_not_taken_for_a_title(tmp_path):
    assert read(tmp_path, "a.jgp,cat\nb.jpg,cat")[0] == Row(tmp_path / "a.jgp", "cat")


def test_labels_can_be_left_unread(tmp_path):
    rows = read(tmp_path, "a.jpg,cat,1\nb.jpg,Cat,2", with_labels=False)
    assert rows == [Row(tmp_path / "a.jpg", ""), Row(tmp_path / "b.jpg", "")]


def test_existing_files_settle_the_delimiter_and_the_accents(tmp_path):
    file = tmp_path / unicodedata.normalize("NFD", "é, 1.jpg")
    file.touch()
    assert read(tmp_path, "é, 1.jpg\n") == [Row(file, "")]
    assert read(tmp_path, f"{file};cat\n") == [Row(file, "cat")]


def test_predictions_read_back_from_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("out").mkdir()
    names = ["=1+1", "-", "'tis", ""]
    for number in range(4):
        Path(f"={number}.jpg").touch()
    text = "".join(f"./={i}.jpg,{text_cell(name)},0.5,dog\n" for i, name in enumerate(names))
    rows = read(Path("out"), "\ufeffpath,label,confidence,label_2\n" + text)
    assert rows == [Row(Path(f"={i}.jpg"), name) for i, name in enumerate(names)]


def test_a_missing_file_is_not_replaced_by_its_namesake_elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("set").mkdir()
    for name in ["set/a.jpg", "a.jpg", "b.jpg"]:
        Path(name).touch()
    rows = read(Path("set"), "a.jpg,cat\nb.jpg,dog")
    assert [row.path for row in rows] == [Path("set/a.jpg"), Path("set/b.jpg")]


def test_tensorflow_is_not_imported():
    code = "import sys, remixmatch_tf.tables.label_table; print('tensorflow' in sys.modules)"
    root = Path(label_table.__file__).parents[2]
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root).strip() == b"False"
