import csv

import pytest


@pytest.fixture
def pool(save_plain, tmp_path, monkeypatch):
    """Thirty different images, in the folder that the test runs in."""
    monkeypatch.chdir(tmp_path)
    for number in range(30):
        save_plain(tmp_path / f"pool/{number}.png", (8 * number, 250 * (number % 2), 0))
    return tmp_path / "pool"


@pytest.fixture(scope="session")
def rows_of():
    def read(table):
        with open(table, encoding="utf-8-sig", newline="") as stream:
            return [tuple(row) for row in csv.reader(stream)]

    return read
