import csv
import json

import pytest

from remixmatch_tf.reporting.curves import plot_curves
from remixmatch_tf.reporting.table import summarize
from remixmatch_tf.runs.assessment import Assessment, Estimate
from remixmatch_tf.support.errors import UserError


@pytest.fixture
def write_own(write_run):
    def write(date, labels, percent, test=None):
        folder = write_run([test], dataset="")
        rest = {"locations": {}, "data_fingerprint": "", "image_shape": [], "heads": {}}
        record = json.loads((folder / "run.json").read_text()) | {"class_names": ["a", "b"]}
        (folder / "run.json").write_text(json.dumps(record | rest))
        estimate = percent and Estimate(percent, percent - 9, percent + 5, 50, "audit")
        Assessment(1, date, labels, estimate).save(folder / "stats/assessment.json")
        return folder

    return write


def test_runs_without_a_test_set_are_listed_by_date(write_own, tmp_path):
    later = write_own("2026-03-09T12:00:00+00:00", 60, 92)
    write_own("2026-03-09T12:00:00+00:00", 60, 84).rename(later / "labels_only")
    earlier = write_own("2026-03-09T13:00:00+09:00", 25, None)
    table = summarize(tmp_path)
    assert [run.folder for run in table.by_date] == [earlier, later]
    assert table.notes == []
    first, second = table.render().splitlines()[-2:]
    assert first.split()[2:6] == ["25", "2", "not", "measured"]
    assert "92.0% (83.0 to 97.0)  audit, 50 images  84.0%" in second
    record = list(csv.DictReader(table.render("csv").splitlines()))[1]
    assert (record["labels"], record["accuracy"], record["labels_only"]) == ("60", "92", "84")
    with pytest.raises(UserError, match="--plot"):
        plot_curves(table, tmp_path / "curves.png")


def test_the_papers_table_follows_unless_by_date_is_given(write_own, write_run, tmp_path, command):
    write_run(90.0)
    assert "own images" in command("summarize", tmp_path, "--by_date", status=2).err
    write_own("2026-03-09T12:00:00+00:00", 60, 92)
    assert all(x in command("summarize", tmp_path).out for x in ("92.0%", "digits@40"))
    assert "digits@40" not in command("summarize", "--by_date", tmp_path).out
    assert command("summarize", tmp_path, "--format=csv").out.startswith("method,data,")


def test_a_damaged_assessment_gets_a_note(write_own, tmp_path):
    write_own("2026-03-09T12:00:00+00:00", 60, 92)
    (write_own("", 1, 50) / "stats/assessment.json").write_text("{")
    table = summarize(tmp_path)
    assert len(table.by_date) == 1
    assert "assessment.json is damaged" in table.notes[-1]
