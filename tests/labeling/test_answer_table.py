"""The table that `label` keeps, beside a spreadsheet, a full disk and a restart."""

import random
from pathlib import Path

import pytest

from remixmatch_tf.labeling.live.table import AnswerTable
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables.label_table import Row
from remixmatch_tf.tables.listing import list_labeled

TABLE = Path("labels.csv")


def answer(table, number, label, role=""):
    table.change([Row(Path(f"pool/{number}.png"), label, role)], table.classes)


def stored():
    return {int(row.path.stem): row.label for row in list_labeled(TABLE).every_row}


@pytest.mark.parametrize("is_running", [True, False])
def test_a_stale_save_keeps_both_its_edits_and_the_newer_answers(is_running, pool):
    table = AnswerTable(TABLE)
    for number, label in enumerate(["cat", "cat", "dog", "eel"]):
        answer(table, number, label)
    opened = TABLE.read_text("utf-8-sig").splitlines()
    answer(table, 4, "dog")
    answer(table, 2, "fox")
    opened[1] = opened[1].replace("cat", "ant")
    del opened[2]
    TABLE.write_text(
        "".join(f"{x};{x[:4]}\r\n" for x in opened).replace(",", ";").replace(";path", ";note")
    )
    if is_running:
        assert table.refresh()
    else:
        table = AnswerTable(TABLE)
    assert stored() == {0: "ant", 2: "fox", 3: "eel", 4: "dog"}
    assert table.classes == ["dog", "eel", "fox", "ant"]
    assert "note" in TABLE.read_text()


def test_any_answers_come_back_after_a_restart(pool):
    names = ["=sum", "NA", "a,b", "Cat", "cat", "a;b", "'x'", "?", "-1", "0", ""]
    draw, table, expected = random.Random(0), AnswerTable(TABLE), {}
    for _ in range(60):
        number, label = draw.randrange(30), draw.choice(names)
        answer(table, number, label, role := draw.choice(["", "audit"]))
        expected[number] = label, role
        if draw.random() < 0.3:
            table = AnswerTable(TABLE)
    assert {int(x.path.stem): (x.label, x.role) for x in table.rows.values()} == expected
    assert stored() == {number: label for number, (label, _) in expected.items()}


def test_a_table_that_cannot_be_read_is_never_overwritten(pool):
    table = AnswerTable(TABLE)
    answer(table, 0, "cat")
    TABLE.write_text(broken := "path,label\npool/0.png,cat\npool/0.png,dog\n")
    for _ in range(2):
        with pytest.raises(UserError, match="two answers"):
            table.refresh()
    assert TABLE.read_text() == broken


def test_a_deleted_table_returns_only_while_it_is_open(pool):
    table = AnswerTable(TABLE)
    answer(table, 0, "cat")
    TABLE.unlink()
    table.refresh()
    assert stored() == {0: "cat"}
    TABLE.unlink()
    assert not AnswerTable(TABLE).rows
