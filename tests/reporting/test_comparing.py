"""`summarize` with --on, --best, --reference, LaTeX and several folders."""

import json
from pathlib import Path

import pytest

import remixmatch_tf as rm
from remixmatch_tf.cli.arguments import expand
from remixmatch_tf.cli.train import resolve


def change_reports(folder, name, values):
    path = folder / "stats/history.json"
    history = json.loads(path.read_text())
    for report, value in zip(history["reports"], values, strict=True):
        report[name] = value
    path.write_text(json.dumps(history))
    return folder


def means(*folders, **options):
    rows = rm.summarize(folders, **options).rows
    return [cell.mean for cells in rows.values() for cell in cells.values()]


def test_validation_is_compared_if_every_run_has_more_than_one_such_image(write_run, tmp_path):
    real = change_reports(write_run([70, 60], "digits.1@40-500"), "valid", [80, 50])
    assert (means(real), means(real, on="test"), means(real, best=True)) == ([50], [60], [80])
    assert rm.summarize(real).heading.startswith("Validation")
    assert "--on=test" in rm.summarize(real).render()

    token = change_reports(write_run([90, 85], "digits.1@40-1"), "valid", [100, 100])
    assert (means(real, token), means(tmp_path, on="valid")) == ([60, 85], [50])
    assert f"{token}: it has no validation set" in rm.summarize(tmp_path, on="valid").render()


def test_best_takes_each_run_s_highest_evaluation(write_run, command):
    folders = [write_run([50, 90, 70]), write_run([80, 60, 60], "digits.2@40-1")]
    shown = command("summarize", "--best", *folders, folders[0].parent).out
    assert "85.00" in shown and "(2 runs)" in shown and "best evaluation" in shown
    assert "--last" in command("summarize", *folders, "--best", "--last=2", status=2).err


def test_latex_keeps_names_as_text_and_prose_in_comments(write_run, tmp_path):
    write_run(90, algorithm="[a_b&\\input{x}%\nc")
    write_run(80, "digits.2@40-1", algorithm="[a_b&\\input{x}%\nc")
    text = rm.summarize(tmp_path).render("latex")
    lines = [" ".join(x.split()) for x in text.splitlines() if x and not x.startswith("%")]
    assert lines == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"method & digits@40 \\",
        r"\midrule",
        r"{[}a\_b\&\textbackslash{}input\{x\}\% c & 85.00 $\pm$ 7.07 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


@pytest.fixture
def begin(write_run):
    """Writes the start of a preset's run, with an evaluation at every 64 kimg."""

    def write(preset, tests, *flags):
        config = resolve(expand([f"--preset={preset}", *flags])).config
        folder = write_run(tests, updates=config.schedule.updates, **config.result_values())
        return change_reports(folder, "step", [65536 * (n + 1) for n in range(len(tests))])

    return write


@pytest.mark.parametrize(("last", "verdict"), [(50, "within"), (25, "below"), (90, "above")])
def test_an_unfinished_run_is_judged_by_its_preset_s_curve(begin, command, last, verdict):
    run = begin("fixmatch_paper/fixmatch_cifar10", [30, 42, last])
    shown = command("summarize", "--reference", run).out
    assert f"{last}.0% after 192 kimg, which is {verdict}" in shown
    assert "github.com/Linyz2Z" in shown and "strong=randaugment" in shown
    assert Path("reference.png").stat().st_size


def test_other_settings_have_no_curve(begin, command):
    other = begin("fixmatch_paper/fixmatch_cifar10", [30], "--filters=8")
    assert "MixMatch on cifar10@4000" in command("summarize", "--reference", other, status=2).err
    begin("checks/mixmatch_cifar10", [25])
    shown = command("summarize", "--reference", other.parent).out
    assert "No curve is known" in shown and "within" in shown and "Unlike" not in shown


def test_the_quickstart_has_a_curve_of_its_own(begin, command):
    run = change_reports(begin("quickstart", [90]), "step", [8 * 1024])
    shown = command("summarize", "--reference", run).out
    assert "within" in shown and "Unlike" not in shown
