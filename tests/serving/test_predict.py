import csv
import os
from pathlib import Path

import pytest

from remixmatch_tf.serving.abstention import Abstention
from remixmatch_tf.serving.predict import predict
from remixmatch_tf.support.errors import UserError

GREEN, BLUE, BLACK = (0, 255, 0), (0, 0, 255), (0, 0, 0)
SURE = "0.964663"  # e⁴ / (e⁴ + 2)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows(path="labels.csv"):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_a_nested_folder_becomes_a_csv_that_spreadsheets_read(predictor, save_plain):
    save_plain(Path('pool/a, "b".png'), GREEN)
    save_plain(Path("pool/deep/空.png"), BLUE, size=(50, 20))
    summary = predict(predictor, Path("pool"), Path("labels.csv"))
    assert rows() == [
        ["path", "label", "confidence", "guess"],
        ['pool/a, "b".png', "grün", SURE, "grün"],
        ["pool/deep/空.png", "青", SURE, "青"],
    ]
    assert Path("labels.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert summary.counts == {"=red": 0, "grün": 1, "青": 1}
    assert "2 of 2 images in labels.csv" in str(summary)


def test_without_an_output_only_the_csv_is_printed(predictor, save_plain, capsys):
    predict(predictor, save_plain(Path("a.png"), BLUE), None)
    assert capsys.readouterr().out == f"path,label,confidence,guess\na.png,青,{SURE},青\n"


def test_cells_never_begin_like_formulas(predictor, save_plain):
    predict(predictor, save_plain(Path("=1+1.png"), (255, 0, 0)), Path("labels.csv"))
    assert rows()[1] == ["./=1+1.png", "'=red", SURE, "'=red"]


def test_names_that_are_not_utf8_are_escaped(predictor, save_plain):
    try:
        save_plain(Path(os.fsdecode(b"pool/caf\xe9.png")), BLUE)
    except (OSError, UnicodeError):
        pytest.skip("this file system takes valid names only")
    predict(predictor, Path("pool"), Path("labels.csv"))
    assert rows()[1][0] == r"pool/caf\xe9.png"


def test_top_k_adds_columns_up_to_the_number_of_classes(predictor, save_plain):
    predict(predictor, save_plain(Path("a.png"), (0, 100, 255)), Path("labels.csv"), top_k=5)
    header, row = rows()
    assert header[3:-1] == ["label_2", "confidence_2", "label_3", "confidence_3"]
    assert row[1:-1:2] == ["青", "grün", "'=red"]
    assert sum(map(float, row[2::2])) == pytest.approx(1, abs=1e-5)


def test_unsure_images_get_no_label(predictor, save_plain):
    save_plain(Path("pool/a.png"), BLACK)
    save_plain(Path("pool/b.png"), BLUE)
    summary = predict(predictor, Path("pool"), Path("labels.csv"), abstention=Abstention(0.9))
    assert [row[1:] for row in rows()[1:]] == [["", "0.333333", "'=red"], ["青", SURE, "青"]]
    assert (summary.count, summary.abstained) == (2, 1)


def test_unreadable_files_are_listed_and_the_rest_keep_their_labels(predictor, save_plain):
    for i in range(300):
        save_plain(Path(f"pool/{i:03}.png"), BLUE if i % 2 else GREEN)
    Path("pool/100.png").write_text("lost")
    summary = predict(predictor, Path("pool"), Path("labels.csv"))
    assert [row[:2] for row in rows()[1:]] == [
        [f"pool/{i:03}.png", "青" if i % 2 else "grün"] for i in range(300) if i != 100
    ]
    assert str(summary).startswith("Skipped pool/100.png: it is not a readable")
    assert str(summary).endswith("Labelled 299 of 300 images in labels.csv; 1 unreadable.")


def test_a_failure_keeps_the_earlier_output(predictor, save_plain):
    predict(predictor, save_plain(Path("a.png"), BLUE), Path("labels.csv"))
    Path("bad.png").touch()
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(UserError, match=r"bad\.png"):
        predict(predictor, Path("bad.png"), Path("labels.csv"))
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("flag", "given"),
    [
        ("top_k", {"top_k": 0}),
        ("abstain_below", {"abstention": Abstention(below=90)}),
        ("abstain_below", {"abstention": Abstention(below=float("nan"))}),
        ("abstain_unfamiliar", {"abstention": Abstention(unfamiliar=5)}),
        ("output", {"output": Path(".")}),
    ],
)
def test_bad_values_name_their_flag(predictor, save_plain, flag, given):
    with pytest.raises(UserError, match=f"--{flag}="):
        predict(predictor, save_plain(Path("a.png"), BLUE), **{"output": None} | given)
