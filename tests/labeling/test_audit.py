"""The roles audit and skip, in `suggest` and in training's loader."""

import collections
import shutil
from pathlib import Path

import pytest

import remixmatch_tf as rm
from remixmatch_tf.labeling import audit, suggest

EARLIER = """path,label,role
pool/0.png,red,
pool/1.png,green,
pool/2.png,red,audit
pool/3.png,,audit
pool/4.png,,skip
"""


def names(paths):
    return [Path(path).name for path in paths]


def with_copies(pool):
    """A table with every kind of row, and a copy in the pool of each of its images."""
    for number in range(5):
        shutil.copy(pool / f"{number}.png", pool / f"copy of {number}.png")
    Path("earlier.csv").write_text(EARLIER)
    return "earlier.csv"


def test_an_audit_is_the_same_whatever_is_picked(command, pool, rows_of, monkeypatch):
    words = ["suggest", "--images=pool", "--audit=6"]
    printed = command(*words, "--count=4", "--backbone=", "--sample=20").out
    assert "10 images to label to to_label.csv, 6 of them for the audit" in printed
    assert "train --preset=photos '--labeled=~/Downloads/to_label-labelled.csv'" in printed
    header, *rows = rows_of("to_label.csv")
    assert header == ("path", "label", "role")
    assert [role for *_, role in rows] == [""] * 4 + ["audit"] * 6
    assert len({path for path, *_ in rows}) == 10

    monkeypatch.setattr(suggest, "_pick", lambda *_, **__: pytest.fail("compared images"))
    assert "remixmatch suggest" in command(*words, "--count=0", "--output=alone.csv").out
    assert rows_of("alone.csv")[1:] == rows[4:]
    moved = shutil.move(pool, pool.with_name("moved"))
    assert names(rm.suggest(moved, "moved.csv", 0, audit=6)) == names(x[0] for x in rows[4:])


def test_every_place_in_a_pool_is_as_likely_to_be_audited(tmp_path):
    tenths = collections.Counter()
    for camera in range(100):
        paths = [tmp_path / f"{camera}_{number:03}.jpg" for number in range(100)]
        tenths.update(paths.index(x) // 10 for x in audit.in_random_order(paths, tmp_path)[:20])
    assert all(160 < tenths[tenth] < 240 for tenth in range(10))  # 200, give or take 3 deviations


@pytest.mark.parametrize(("count", "drawn"), [(25, 0), (0, 25), (15, 10)])
def test_earlier_rows_carry_over_and_no_copy_is_asked_about(pool, rows_of, count, drawn):
    shutil.copy(pool / "9.png", pool / "twin of 9.png")
    (pool / "broken.png").write_text("no image")
    options = {"labeled": with_copies(pool), "backbone": ""}
    asked = names(rm.suggest(pool, "next.csv", count, audit=drawn, **options))
    fresh = [f"{number}.png" for number in range(5, 30)]
    assert sorted(x.removeprefix("twin of ") for x in asked) == sorted([*fresh, "3.png"])
    assert set(rows_of("earlier.csv")) < set(rows_of("next.csv"))
    with pytest.raises(rm.UserError, match=f" {count or drawn} .*without a label or a role"):
        rm.suggest(pool, "more.csv", count + bool(count), audit=drawn + (not count), **options)
    assert not list(Path().glob("more*"))


def test_an_unlabelled_audit_and_a_deleted_skipped_file_carry_over(pool, rows_of, capsys):
    Path("earlier.csv").write_text("path,label,role\npool/3.png,,audit\ngone.png,,skip\n")
    rm.suggest(pool, "next.csv", 1, audit=1, labeled="earlier.csv", backbone="")
    assert rows_of("next.csv")[3:] == rows_of("earlier.csv")[1:]
    assert not capsys.readouterr().err


def test_without_a_role_the_table_has_two_columns(pool, rows_of):
    rm.suggest(pool, "first.csv", 2, backbone="")
    assert rows_of("first.csv")[0] == ("path", "label")
    assert set(map(len, rows_of("first.csv"))) == {2}


@pytest.mark.parametrize(
    ("count", "drawn", "message"),
    [(0, 0, "nothing to label"), (1, -1, "--audit=-1"), (1, 1001, "0 to 1000"), (0, 31, "only 30")],
)
def test_impossible_counts_are_refused(pool, count, drawn, message):
    with pytest.raises(rm.UserError, match=message):
        rm.suggest(pool, "out.csv", count, audit=drawn)


@pytest.mark.parametrize("labeled_in_pool", [True, False])
def test_training_keeps_roles_out(pool, labeled_in_pool):
    data = rm.load_data(labeled=with_copies(pool), unlabeled=pool, labeled_in_pool=labeled_in_pool)
    assert names(data.paths["labeled"]) == ["0.png", "1.png"]
    kept_out = {"2.png", "3.png", "4.png", "copy of 2.png", "copy of 3.png"}
    assert not kept_out & set(names(data.paths["unlabeled"]))
    assert {f"{number}.png" for number in range(5, 30)} < set(names(data.paths["unlabeled"]))
    assert (names(data.audit.paths), data.audit.names) == (["2.png", "3.png"], ("red", ""))


def test_a_class_that_only_roles_have_is_not_learnt(pool):
    Path("t.csv").write_text(EARLIER + "pool/5.png,blue,Audit\npool/6.png,junk,SKIP\n")
    data = rm.load_data(labeled="t.csv")
    assert data.class_names == ("green", "red")
    assert data.audit.names == ("red", "", "blue")


@pytest.mark.parametrize("again", ["pool/2.png,red,audit", "./pool/2.png,,", "pool/4.png,,"])
def test_a_file_with_a_role_may_be_listed_again(pool, again):
    Path("t.csv").write_text(f"{EARLIER}{again}\npool/7.png,,\n")
    data = rm.load_data(labeled="t.csv", labeled_in_pool=False)
    assert names(data.audit.paths) == ["2.png", "3.png"]
    assert names(data.paths["unlabeled"]) == ["7.png"]


@pytest.mark.parametrize("again", ["2.png,red,", "2.png,green,audit", "2.png,,skip", "0.png,,skip"])
def test_a_file_cannot_have_two_roles(pool, again):
    Path("t.csv").write_text(f"{EARLIER}pool/{again}\n")
    with pytest.raises(rm.UserError, match="twice"):
        rm.load_data(labeled="t.csv")
