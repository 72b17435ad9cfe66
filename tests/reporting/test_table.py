import itertools
import json
import subprocess
import sys
from pathlib import Path

import pytest

from remixmatch_tf.reporting import methods
from remixmatch_tf.reporting.results import collect, run_folders
from remixmatch_tf.reporting.table import summarize
from remixmatch_tf.runs.folder import FORMAT
from remixmatch_tf.support.errors import UserError


def means(root):
    rows = summarize(root).rows.items()
    return [(name, {column: cell.mean for column, cell in cells.items()}) for name, cells in rows]


def names(root):
    return list(summarize(root).rows)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_score_is_the_median_of_the_last_twenty(write_run):
    run = write_run([0] * 1004 + list(range(61, 80)) + [100])
    assert means(run) == [("remixmatch", {"digits@40": 70.5})]
    assert summarize(run, last=1).rows["remixmatch"]["digits@40"].mean == 100


@pytest.mark.parametrize("reports", [2, 9, 32, 150])
def test_short_runs_are_ranked_by_where_they_end(write_run, tmp_path, reports):
    write_run([70] * reports, algorithm="fast")
    write_run([10] * (reports - 1) + [90], algorithm="good")
    assert means(tmp_path) == [("fast", {"digits@40": 70}), ("good", {"digits@40": 90})]
    assert not summarize(tmp_path).notes


def test_the_heading_says_how_the_runs_were_scored(write_run, tmp_path):
    def heading(root, **options):
        return summarize(root, **options).render().splitlines()[0].partition(", ")[2]

    short, long = write_run([50] * 32), write_run([50] * 200)
    assert heading(short) == "at the end of each run."
    assert heading(long) == "the median of each run's last 20 evaluations."
    assert heading(tmp_path, last=5) == "the median of each run's last 5 evaluations."
    assert heading(tmp_path) == (
        "the median of the last 20 evaluations for 1 long run, "
        "and the last evaluation for 1 short run."
    )


def test_naming_rows_takes_work_in_proportion_to_their_number(write_run, tmp_path):
    def calls(runs):
        counter = itertools.count()
        sys.setprofile(lambda *_: next(counter))
        try:
            rows, _ = methods.sort_into_methods(runs)
        finally:
            sys.setprofile(None)
        assert len({row.name for row in rows}) == len(runs)
        return next(counter)

    for number in range(400):  # most rows begin with the same name, and need `lr` to differ
        write_run(90, K=2 + number % 2, lr=number / 1000)
    runs, _ = collect([tmp_path])
    assert calls(runs) < 12 * calls(runs[:40])


def test_a_median_of_early_training_gets_a_note(write_run, tmp_path):
    write_run([10, 98], algorithm="quickmatch")
    write_run([10, 98], "digits.1@250-1", algorithm="quickmatch")
    write_run([10, 97.5, 98], algorithm="converged")
    write_run([10] * 40 + [90] * 19 + [98], algorithm="long")
    table = summarize(tmp_path, last=20)
    assert table.rows["quickmatch"]["digits@40"].mean == 54
    assert table.notes[0] == (
        "The median reaches back to early training and understates quickmatch on digits@40; "
        "quickmatch on digits@250. Give --last=1 to score the final weights."
    )
    assert not any("--last=1" in note for note in summarize(tmp_path, last=1).notes)


def test_the_three_formats(write_run, tmp_path):
    for split, score in enumerate([90, 92, 97]):
        write_run(score, f"digits.{split}@40-1", seed=split, rerun=str(split))
    write_run(99, "digits.1@250-1")
    write_run(80, algorithm="pi_model")
    table = summarize(tmp_path)
    assert table.render("text").splitlines()[3:] == [
        "method      digits@40              digits@250",
        "----------  ---------------------  -------------",
        "pi_model    80.00 (1 run)",
        "remixmatch  93.00 ± 3.61 (3 runs)  99.00 (1 run)",
    ]
    assert table.render("markdown").splitlines()[3:6] == [
        "| method     | digits@40             | digits@250    |",
        "| ---------- | --------------------- | ------------- |",
        "| pi_model   | 80.00 (1 run)         |               |",
    ]
    assert summarize(tmp_path, error=True).render("csv").splitlines() == [
        "method,data,error,deviation,deviation_within_split,runs,splits",
        "pi_model,digits@40,20.0000,,,1,1",
        "remixmatch,digits@40,7.0000,3.6056,,3,3",
        "remixmatch,digits@250,1.0000,,,1,1",
    ]
    assert "7.00 ± 3.61" in summarize(tmp_path, error=True).render("text")
    with pytest.raises(UserError, match="--format=html"):
        table.render("html")


def test_seeds_are_averaged_within_their_split_first(write_run, tmp_path):
    for split, scores in enumerate([[58, 60, 62], [79, 81], [70]]):
        for seed, score in enumerate(scores):
            write_run(score, f"digits.{split}@10-1", seed=seed)
    lines = summarize(tmp_path).render().splitlines()
    assert "remixmatch  70.00 ± 10.00 (6 runs, 3 splits)" in lines
    assert lines[-1].split() == ["remixmatch", "digits@10", "10.00", "1.83"]  # √((8 + 2) / 3)


def test_a_lone_split_shows_the_deviation_over_seeds(write_run, tmp_path):
    for seed, score in enumerate([58, 60, 62]):
        write_run(score, "digits-1", seed=seed)
    assert summarize(tmp_path).render().endswith("60.00 ± 2.00 (3 runs, 1 split)\n")


def test_validation_sizes_and_own_arrays_get_their_own_columns(write_run, tmp_path):
    for dataset in ["digits.1@40-1", "digits.1@40-500", "digits-1", "digits.1@100-1"]:
        write_run(90, dataset)
    for fingerprint in ["aaaaaaaaaaaa", "bbbbbbbbbbbb"]:
        edit(write_run(90, "") / "run.json", data_fingerprint=fingerprint)
    expected = [
        "digits@40-1",
        "digits@40-500",
        "digits@100",
        "digits",
        "own aaaaaaaa",
        "own bbbbbbbb",
    ]
    assert summarize(tmp_path).columns == expected


def test_ablations_are_named_by_what_they_change(write_run, tmp_path):
    for given in [{"K": 16}, {"K": 2}, {"w_rot": 0.0}, {"use_xe": False, "w_match": 75.0}, {}]:
        write_run(90, **given)
    assert names(tmp_path) == [
        "remixmatch",
        "remixmatch K=2",
        "remixmatch K=16",
        "remixmatch use_xe=false w_match=75",
        "remixmatch w_rot=0",
    ]


def test_a_preset_keeps_the_plain_name_when_an_ablation_restores_a_default(write_run, tmp_path):
    for score, given in enumerate([{"K": 1}, {"w_rot": 0.0}, {}, {"strong": "none"}]):
        write_run(score, **{"K": 2, "lr": 0.01, **given})
    assert [(name, cells["digits@40"]) for name, cells in means(tmp_path)] == [
        ("remixmatch", 2),
        ("remixmatch K=1", 0),
        ("remixmatch strong=none", 3),
        ("remixmatch w_rot=0", 1),
    ]
    assert summarize(tmp_path).notes == ["remixmatch alone has K=2."]


def test_dependent_settings_go_to_a_note_unless_they_tell_rows_apart(write_run, tmp_path):
    write_run(90)
    write_run(91, optimizer="sgd", lr=0.03, momentum=0.9)
    assert names(tmp_path) == ["remixmatch", "remixmatch optimizer=sgd"]
    assert summarize(tmp_path).notes == ["remixmatch optimizer=sgd also has lr=0.03, momentum=0.9."]
    write_run(92, optimizer="sgd", lr=0.03, momentum=0.5)
    assert names(tmp_path)[1:] == [
        "remixmatch optimizer=sgd momentum=0.5",
        "remixmatch optimizer=sgd momentum=0.9",
    ]


def test_settings_that_follow_the_data_set_share_a_row(write_run, tmp_path):
    write_run(90, "cifar.1@40-1", w_match=75.0, shift=4)
    write_run(91, "digits.1@40-1", w_match=250.0, shift=3, flip=False)
    write_run(92, "digits.1@40-1", w_match=250.0, shift=3, flip=False, K=4)
    write_run(93, "stl.1@40-1", w_match=50.0, shift=12, K=4)
    write_run(94, "cifar.1@40-1", w_match=75.0, shift=4, flip=False)
    assert means(tmp_path) == [
        ("remixmatch", {"cifar@40": 90, "digits@40": 91}),
        ("remixmatch K=4", {"digits@40": 92, "stl@40": 93}),
        ("remixmatch flip=false", {"cifar@40": 94}),
    ]
    notes = summarize(tmp_path).notes
    assert notes == ["remixmatch has w_match 75 on cifar, 250 on digits, 50 on stl."]


def test_runs_that_differ_in_anything_else_are_never_averaged(write_run, tmp_path):
    choices = [{}, {"flip": False}, {"strong": "none"}, {"lr": 0.1}, {"new": 1}, {"prior": [1, 2]}]
    distinct = [{}, *(a | b for a, b in itertools.combinations(choices, 2))]
    for given in distinct:
        write_run(90, **given)
        edit(write_run([90, 90], **given) / "run.json", changed=[])
    rows = summarize(tmp_path).rows
    assert [len(cells["digits@40"].runs) for cells in rows.values()] == [1] * 2 * len(distinct)


def test_runs_without_a_score_are_left_out_with_a_note(write_run, tmp_path):
    write_run(90)
    write_run([50, 60], updates=1000)
    (write_run(50) / "stats/history.json").unlink()
    write_run(None)
    (write_run(50) / "run.json").write_text("{")
    (write_run(50) / "run.json").unlink()
    edit(write_run(50) / "stats/history.json", reports=[{"updates": 1}])
    edit(write_run(50) / "run.json", format=FORMAT + 1)
    write_run(float("nan"))
    table = summarize(tmp_path)
    assert len(table.rows["remixmatch"]["digits@40"].runs) == 1
    assert [note.partition(": ")[2] for note in table.notes] == [
        "unfinished, at 2 of 1,000 updates.",
        "unfinished, at 0 of 1 updates.",
        "it has no test set.",
        *["run.json or stats/history.json is damaged."] * 3,
        "a later version wrote it; upgrade remixmatch-tf.",
        "its history has values that are not numbers.",
    ]
    assert f"- Left out {tmp_path / 'deep' / 'run001'}: unfinished" in table.render()


def test_a_folder_without_scores_says_why(write_run, tmp_path):
    with pytest.raises(UserError, match="There is no folder"):
        summarize(tmp_path / "nowhere")
    write_run(50, updates=2)
    with pytest.raises(UserError, match=r"no finished run.*\n.*unfinished"):
        summarize(tmp_path)


def test_a_linked_run_counts_once(write_run, tmp_path):
    (tmp_path / "latest").symlink_to(write_run(90))
    (tmp_path / "deep" / "up").symlink_to(tmp_path)
    assert "90.00 (1 run)" in summarize(tmp_path).render()


def test_a_linked_run_is_listed_under_its_own_name(write_run, tmp_path):
    run = write_run(90)
    (tmp_path / "a_link").symlink_to(run)
    assert list(run_folders([tmp_path], [])) == [run]


def test_a_budget_names_its_row_without_the_length_that_it_lacks(write_run, tmp_path):
    write_run(90)
    write_run(80, time_budget="30s")
    assert names(tmp_path) == ["remixmatch", "remixmatch time_budget=30s"]


def test_names_stay_text(write_run, tmp_path):
    write_run(90, "=<b>|_猫_.1@40-1")
    table = summarize(tmp_path)
    assert ",'=<b>|_猫_@40," in table.render("csv")
    assert r"| =\<b\>\|\_猫\_@40 |" in table.render("markdown")


def test_reporting_needs_no_tensorflow():
    script = "import sys, remixmatch_tf.reporting.curves; print('tensorflow' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[2])
    assert output.strip() == b"False"


def test_students_share_a_cell_only_if_their_teachers_are_alike(write_run, tmp_path):
    for split in (1, 2):
        dataset = f"digits.{split}@40-1"
        for views in (1, 2):
            teacher = write_run(50, dataset, K=views)
            student = write_run(60 + 10 * views, dataset, teacher=str(teacher))
            write_run(0, dataset).rename(student / "round_1")
    cells = [cell for row in summarize(tmp_path).rows.values() for cell in row.values()]
    assert sorted((cell.mean, len(cell.runs)) for cell in cells) == [
        (50, 2),
        (50, 2),
        (70, 2),
        (80, 2),
    ]


def test_each_protocol_has_its_own_cell_and_a_row_of_other_measures(write_run, tmp_path):
    def write(scores, *arguments, **flags):
        path = write_run(*arguments, **flags) / "stats/history.json"
        (report,) = json.loads(path.read_text())["reports"]
        edit(path, reports=[report | {"scores": {"test": scores}}])

    write({"mean_recall": 90}, 90)
    write({"mean_recall": 60}, 70, pool_skew="1/100")
    for split, auroc in ((1, 70), (2, 80)):
        scores = {"mean_recall": 50, "auroc": auroc, "open_recall": 40}
        write(scores, 50, f"digits.{split}@40-1", known_classes="a,b")
    table = summarize(tmp_path)
    plain, open_set, skewed = table.columns
    assert (plain, skewed) == ("digits@40", "digits@40 pool 1:100")
    assert means(tmp_path) == [("remixmatch", {plain: 90, skewed: 70, open_set: 50})]
    assert table.notes == [f"{open_set.removeprefix('digits@40 ')} is a,b."]
    rows = [" ".join(line.split()) for line in table.render().splitlines()]
    assert f"remixmatch {open_set} 50.00 ± 0.00 75.00 ± 7.07 40.00 ± 0.00" in rows
    assert f"remixmatch {skewed} 60.00" in rows
    header, _, line, _ = (each.split(",") for each in table.render("csv").splitlines())
    assert dict(zip(header, line, strict=True))["auroc"] == "75.0000"


@pytest.mark.parametrize("digest", ["code_digest", "backbone_digest"])
def test_runs_of_other_code_or_weights_are_not_averaged_as_seeds(write_run, tmp_path, digest):
    for seed, (accuracy, value) in enumerate([(90, "aa"), (92, "aa"), (50, "bb")]):
        path = write_run(accuracy, seed=seed) / "run.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {digest: value}))
    rows = summarize(tmp_path).rows.values()
    assert sorted(cell.mean for row in rows for cell in row.values()) == [50, 91]
