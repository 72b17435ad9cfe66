"""Short folder names, and the link to the newest run."""

import datetime
import os

import pytest
from tiny import DIGITS, NETWORK, random_data

import remixmatch_tf as rm
from remixmatch_tf.cli.arguments import expand
from remixmatch_tf.cli.train import resolve
from remixmatch_tf.datasets.screening import Screening
from remixmatch_tf.job.run import Run
from remixmatch_tf.job.task import Task
from remixmatch_tf.runs.choice import claimed_run
from remixmatch_tf.runs.records import record_of
from remixmatch_tf.training.clock import Clock


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def opening(line, classes=3):
    data = random_data(classes=classes)
    config = resolve(expand([*line.split(), "--filters=2"])).config.fitted(data.image_shape)
    record = record_of(config, Screening.of(data), Task.of(config, data, None).classifier)
    return claimed_run(config, record, 12, lambda x: Run.open(config, record, x, Clock(0)))


def folder(line, classes=3, saves=True):
    with opening(line, classes) as run:
        if saves:
            run.save_state()
        return run.folder.path.as_posix().removeprefix("experiments/")


def test_a_preset_s_runs_are_named_by_what_sets_them_apart():
    name = "quickstart/remixmatch-mnist5k.1@40-1"
    expected = {
        "": name,
        "--lr=0.1": f"{name}_lr0.1",
        "--seed=2 --rerun=b": f"{name}-seed2-b",
        "--strong=none": f"{name}_reduxswap_strongnone",
        "--lr=0.1 --wd=0.1 --w_kl=0.25 --w_match=0.25 --beta=0.25": f"{name}-2",
        "--algorithm=supervised": "quickstart/supervised-mnist5k.1@40-1",
        "--train_steps=7": name,
    }
    for _ in range(2):  # the second time finds them again
        assert {line: folder(f"--preset=quickstart {line}") for line in expected} == expected


def test_own_images_are_named_by_day_and_labels_and_latest_follows(monkeypatch):
    line, today = "--algorithm=pi_model --labeled=week$1.csv", datetime.date.today()
    first = folder(line)
    assert first == f"own/{today}-pi_model-week_1-12labels"
    assert folder(line, classes=4) == f"{first}-2" == os.readlink("experiments/latest")
    os.rename(f"experiments/{first}", "experiments/own/2020-01-01-renamed")
    assert folder(line) == "own/2020-01-01-renamed" == os.readlink("experiments/latest")


def test_a_failed_start_gives_up_its_name_but_a_running_one_keeps_it():
    name = folder("--preset=quickstart --lr=9", saves=False)
    with opening("--preset=quickstart") as run:
        assert run.folder.path.as_posix().endswith(name)
        assert folder("--preset=quickstart --lr=0.1") == f"{name}_lr0.1"


def test_a_user_s_own_latest_is_left_alone(tmp_path, capsys):
    (tmp_path / "experiments").mkdir()
    (tmp_path / "experiments/latest").write_text("mine")
    folder("--preset=quickstart")
    assert (tmp_path / "experiments/latest").read_text() == "mine"
    assert "not made a link" in capsys.readouterr().err


def test_a_teacher_given_as_latest_is_the_run_that_it_points_at_now(tmp_path):
    name = folder("--preset=quickstart")
    config = resolve(expand(["--teacher=experiments/latest"])).config
    assert config.self_training.teacher == str(tmp_path / "experiments" / name)


@pytest.mark.slow
def test_a_preset_s_flags_go_with_another_algorithm_and_other_keywords(capsys):
    from remixmatch_tf.algorithms import MixMatch

    small = {**DIGITS, **NETWORK, "train_steps": 1, "strong": "none"}
    flags = rm.read_flags("--preset=quickstart") | small
    result = rm.train(MixMatch(warmup_kimg=3), **flags, quiet=True)
    assert "ignores its K, warmup_kimg" in capsys.readouterr().err
    assert "--warmup_kimg=3\n" in (result.run_dir / "flags.cfg").read_text()

    flags = rm.read_flags("--preset=fast_cpu", "--algorithm=supervised")
    assert not flags.keys() & {"run_dir", "seed", "dataset", "train_steps", "flip"}
    result = rm.train(**flags | small | {"precision": "float32"}, run_dir="mine", quiet=True)
    assert "--nostrong_labeled\n" in (result.run_dir / "flags.cfg").read_text()


@pytest.mark.parametrize("start", ["--preset=quickstart", "--algorithm=fixmatch"])
def test_each_protocol_has_a_folder_of_its_own(start):
    lines = ["", "--pool_skew=100", "--pool_skew=1/100", "--pool_skew=100 --pool_largest=99"]
    lines += ["--label_skew=100", "--known_classes=a,b", "--known_classes=a,c"]
    names = [folder(f"{start} {line}") for line in lines]
    assert len(set(names)) == len(lines)
    assert "pool1to100" in names[2]
    assert folder(f"{start} --pool_skew=0.01") == names[2]
