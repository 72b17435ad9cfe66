"""Tries the table reader on random tables, for a given time.

    python benchmarks/fuzz_tables.py --seconds=600

A case is a function of its seed, which is printed if it fails: repeat it with --seed=N --cases=1.
tests/tables/test_table_properties.py runs the first few cases of each property.
"""

import argparse
import collections
import contextlib
import csv
import io
import itertools
import json
import os
import random
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

from remixmatch_tf.labeling import label_studio, sheet
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables import class_doubts
from remixmatch_tf.tables.hints import Hints
from remixmatch_tf.tables.label_table import Row
from remixmatch_tf.tables.listing import list_labeled, list_pool

_HANG_SECONDS = 20
_PICTURE = "data:image/jpeg;base64,"

_CLASSES = [
    "cat",
    "golden retriever",
    "café",
    "犬",
    "7",
    "12",
    "tench, Tinca",
    'a 5" nail',
    "l'eau",
]
_STEMS = ["a", "IMG_00", "my photo ", "é", "x/y", "a,b", "2024.05.0", "10"]
_ODD_CLASSES = ["NA", "1.1", "1.10", "01", "1", "-1", "0", "Cat", "cat", "?", "unlabeled", "label"]
_ODD_CLASSES += ["'NA'", "'=x", "=x'", "a;b", "nan", "x.jpg", "e\u0301", "é", "audit"]
_ODD_TEXT = [
    *"ab1 .,;|\t\r\n\"'\\=+-@$%#{}[]é犬\xa0\ufeff\u200b\u2028\x1c",
    "\\x41",
    '" ,',
    "sep=;",
]
_FRAGMENTS = [
    *(text.encode() for text in _ODD_TEXT + _ODD_CLASSES),
    *(
        b"\0",
        b"\xff",
        b"\\ud800",
        b"\\u0000",
        b"%00",
        b"null",
        b"1e999",
        b"[]",
        b"{}",
        b"../",
        b"/",
    ),
    *(b"path", b"role", b"skip", b".png", b"annotation_id", b"PK\x03\x04", b"sep=", b"s3://b/"),
]


def saved_forms_agree(rng: random.Random, folder: Path) -> None:
    """However a table is saved, it gives the same rows."""
    table, hints, rows = _saved_table(rng, folder)
    listing = list_labeled(table, hints)
    assert listing.rows == [row for row in rows if row.label], table.read_bytes()
    assert listing.without_label == [row.path for row in rows if not row.label], table.read_bytes()
    assert list_pool(table, hints) == [row.path for row in rows], table.read_bytes()


def own_tables_read_back(rng: random.Random, folder: Path) -> None:
    """Any file name and any class name come back from `suggest`'s table and tasks."""
    names = [*rng.sample(_ODD_CLASSES, 4), *(_odd_text(rng) for _ in range(3))]
    stems = {_odd_text(rng, [os.fsdecode(b"\xff"), os.fsdecode(b"\xe9")]) for _ in range(8)}
    paths = [
        folder / f"{stem}{n}{rng.choice(['.png', ' '])}" for n, stem in enumerate(sorted(stems))
    ]
    rows = [Row(path, rng.choice(names)) for path in paths]
    for path in paths:
        path.touch()
    asked, table = sheet.Sheet.of({paths[0]: ""}, rows[1:], names), folder / "own.csv"
    sheet.write(asked, table)
    label_studio.write(asked, table, [_PICTURE])
    for written in (table, label_studio.paths_beside(table)[0]):
        listing = list_labeled(written)
        assert listing.without_label == paths[:1], (written.name, listing.without_label, paths[0])
        for found, row in zip(listing.rows, rows[1:], strict=True):
            assert found == row, (written.name, found, row)


def damage_gets_rows_or_a_message(rng: random.Random, folder: Path) -> None:
    """Whatever a file holds, reading it raises nothing but UserError."""
    table, hints, rows = _saved_table(rng, folder)
    if rng.random() < 0.2:
        label_studio.write(sheet.Sheet.of({rows[0].path: ""}, rows, _CLASSES), table, [_PICTURE])
        table = label_studio.paths_beside(table)[0]
    content = table.read_bytes()
    for _ in range(rng.choice([1, 1, 2, 4, 16])):
        content = _damaged(rng, content)
    table.write_bytes(content)
    with contextlib.suppress(UserError):
        assert list_pool(table, hints) is not None
    with contextlib.suppress(UserError):
        listing = list_labeled(table, hints)
        "".join(listing.class_names).encode()  # an export must be able to store them
        if listing.rows:
            class_doubts.doubts(listing.class_names, [row.label for row in listing.rows])


PROPERTIES = (saved_forms_agree, own_tables_read_back, damage_gets_rows_or_a_message)


def try_case(check: Callable[[random.Random, Path], None], seed: int) -> None:
    with tempfile.TemporaryDirectory() as name, contextlib.redirect_stderr(io.StringIO()):
        folder = Path(name).resolve()
        with contextlib.chdir(folder):
            check(random.Random(seed), folder)


def _odd_text(rng: random.Random, more: Sequence[str] = ()) -> str:
    return "".join(rng.choices([*_ODD_TEXT, *more], k=rng.randint(1, 5)))


def _saved_table(rng: random.Random, folder: Path) -> tuple[Path, Hints, list[Row]]:
    """A table in a random form, with what it should be read as."""
    root, has_ids = folder / rng.choice(["", "train"]), rng.random() < 0.3
    classes, stem = rng.sample(_CLASSES, rng.randint(2, 4)), rng.choice(_STEMS)
    labels = classes * 2 + rng.choices([*classes, ""], k=rng.choice([0, 3, 10] * 10 + [250]))
    rng.shuffle(labels)
    ending = rng.choice([".jpg", ".JPEG", ".png"])
    rows = [Row(root / f"{stem}{n}{ending}", label) for n, label in enumerate(labels)]
    for row in rows:
        row.path.parent.mkdir(parents=True, exist_ok=True)
        row.path.touch()
    cells = [f"{stem}{n}{'' if has_ids else ending}" for n in range(len(rows))]
    forms = [_as_csv, _as_csv, _as_one_hot, _as_json_lines]
    forms += [] if has_ids and " " in stem else [_as_list]  # such an id would have no evident end
    text = rng.choice(forms)(rng, cells, labels)
    text = rng.choice(["", "\ufeff"]) + text.replace("\n", rng.choice(["\n", "\r\n", "\r"]))
    table = folder / "table.txt"
    table.write_bytes(text.encode())
    return table, Hints(image_root=None if root == folder else root), rows


def _as_csv(rng: random.Random, paths: list[str], labels: list[str]) -> str:
    columns = [
        [rng.choice(["path", "File Name", "image", "id", "image_id", "Datei"]), *paths],
        [rng.choice(["label", "Class", "breed"]), *labels],
    ]
    if columns[1][0] != "breed" and rng.random() < 0.5:
        columns.append(["notes", *rng.choices(["", "blurred", 'a; b, "c"'], k=len(paths))])
    elif rng.random() < 0.3:
        return _joined(rng, list(zip(paths, labels, strict=True)))
    rng.shuffle(columns)
    if rng.random() < 0.2:
        columns.insert(0, ["", *map(str, range(len(paths)))])
    return _joined(rng, list(zip(*columns, strict=True)))


def _as_one_hot(rng: random.Random, paths: list[str], labels: list[str]) -> str:
    classes = sorted(set(labels) - {""})
    marks = rng.choice([("0", "1"), ("0.0", "1.0"), ("FALSE", "TRUE")])
    rows = [
        [path, *(marks[x == y] for x in classes)] for path, y in zip(paths, labels, strict=True)
    ]
    return _joined(rng, [[rng.choice(["filename", "image_id"]), *classes], *rows])


def _as_json_lines(rng: random.Random, paths: list[str], labels: list[str]) -> str:
    lines, is_ascii = [], rng.random() < 0.5
    for path, label in zip(paths, labels, strict=True):
        value = int(label) if label.isdecimal() else label or None
        record = {"file_name": path, "label": rng.choice([value, [value]]), "size": {"w": 1}}
        lines.append(json.dumps(record, ensure_ascii=is_ascii) + "\n")
    return "".join(lines)


def _as_list(rng: random.Random, paths: list[str], labels: list[str]) -> str:
    gap = rng.choice([" ", "   "])
    lines = [f"{path}{gap}{label}\n" for path, label in zip(paths, labels, strict=True)]
    return rng.choice(["", "path label\n"]) + "".join(lines)


def _joined(rng: random.Random, rows: Sequence[Sequence[str]]) -> str:
    stream, delimiter = io.StringIO(), rng.choice(",;\t|")
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(stream, delimiter=delimiter, quoting=quoting, lineterminator="\n").writerows(rows)
    above = rng.choice(["", "", f"sep={delimiter}\n", f"Spring survey{delimiter}\n\n"])
    return above + stream.getvalue() + rng.choice(["", "\n", f"{delimiter}\n"])


def _damaged(rng: random.Random, content: bytes) -> bytes:
    start = rng.randint(0, len(content))
    end = start + rng.choice([0, 0, 1, 3, 20, len(content)])
    piece = rng.choice([b"", rng.randbytes(1), content[start:end], *rng.choices(_FRAGMENTS, k=4)])
    repeats = rng.choice([1] * 20 + [2, 300, 20_000])
    return content[:start] + (piece * repeats)[: 10**5] + content[end:]


def _time_out(*_: object) -> None:
    raise RuntimeError(f"The case took over {_HANG_SECONDS} seconds.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0, help="the first case's")
    parser.add_argument("--cases", type=int, help="stop after this many seeds")
    flags = parser.parse_args()
    signal.signal(signal.SIGALRM, _time_out)
    deadline, failures = time.monotonic() + flags.seconds, collections.Counter[str]()
    tried = 0
    for seed in itertools.islice(itertools.count(flags.seed), flags.cases):
        if time.monotonic() > deadline:
            break
        tried += 1
        for check in PROPERTIES:
            signal.alarm(_HANG_SECONDS)
            try:
                try_case(check, seed)
            except Exception:
                failures[check.__name__] += 1
                print(f"{check.__name__}, seed {seed}:\n{traceback.format_exc()[-1500:]}")
            signal.alarm(0)
    for check in PROPERTIES:
        print(f"{check.__name__}: {tried:,} cases, {failures[check.__name__]:,} failed")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())
