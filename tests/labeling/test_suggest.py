import csv

import numpy as np
import pytest

import remixmatch_tf as rm
from remixmatch_tf.datasets import candidates


def test_the_filled_in_file_trains(command, save_plain, tmp_path):
    for number in range(8):
        color = (200 + number, 0, 0) if number % 2 else (0, 0, 200 + number)
        save_plain(tmp_path / f"=pool/{number}.png", color)
    save_plain(tmp_path / "=pool/copy.png", (201, 0, 0))
    words = ["suggest", "--images==pool", "--backbone=", "--count=2"]
    assert "8 different images" in command(*words, "--count=9", status=2).err
    assert "Wrote 2 images" in command(*words).out
    assert "may hold your labels" in command(*words, status=2).err

    table = tmp_path / "to_label.csv"
    header, *rows = csv.reader(table.read_text(encoding="utf-8-sig").splitlines())
    assert all(path.startswith("./=pool/") and not label for path, label in rows)
    with pytest.raises(rm.UserError, match="label"):
        rm.load_data(labeled=table)
    filled = [f"{path},{'red' if int(path[-5]) % 2 else 'blue'}" for path, _ in rows]
    table.write_text("\n".join([",".join(header), *filled]))
    data = rm.load_data(labeled=table, unlabeled="=pool")
    assert (data.class_names, len(data.unlabeled)) == (("blue", "red"), 9)


def test_a_large_pool_is_sampled_and_stays_on_disk(command, save_plain, tmp_path, monkeypatch):
    for number in range(40):
        save_plain(tmp_path / f"pool/{number}.png", (5 * number, 0, 0))
    words = ["suggest", "--images=pool", "--backbone=", "--count=3", "--sample=10"]
    assert "a random 10 of the 40 images" in command(*words, "--output=held.csv").err
    monkeypatch.setattr("remixmatch_tf.images.storage._MOST_READ_ONCE", 0)
    command(*words, "--output=streamed.csv")
    assert (tmp_path / "held.csv").read_bytes() == (tmp_path / "streamed.csv").read_bytes()
    rows, pixels = candidates.load_candidates(tmp_path / "pool", [], (4, 4, 3), tmp_path, 10)
    assert len(rows) == len(pixels) == 10
    assert not isinstance(pixels, np.ndarray)
    assert "Raise it" in command(*words, "--sample=2", status=2).err
