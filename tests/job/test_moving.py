"""A project that is moved or copied, and what of it is sent on."""

import contextlib
import csv
import os
import shlex
import shutil
import tarfile
from pathlib import Path

import pytest
from tiny import NETWORK, ROOT, words

import remixmatch_tf as rm
from remixmatch_tf.datasets.load import OWN_IMAGES
from remixmatch_tf.runs import places
from remixmatch_tf.runs.folder import RunFolder

SHORT = {"algorithm": "supervised", "train_steps": 2, "batch": 2, "folds": 0, **NETWORK}
RUN = "experiments/run"


@pytest.fixture(scope="module")
def trained(tmp_path_factory, save_plain):
    project = tmp_path_factory.mktemp("alice") / "project"
    for number in range(12):
        save_plain(project / f"pool/{number}.png", (20 * number, 250 * (number % 2), 0))
    for number, name in enumerate(["red", "green"]):
        save_plain(project / f"test/{name}/0.png", (7, 240 * number, 99))
    (project / "labels.csv").write_text("path,label\npool/0.png,red\npool/1.png,green\n")
    with contextlib.chdir(project):
        rm.train(labeled="labels.csv", unlabeled="pool", test="test", run_dir=RUN, **SHORT)
    return project


@pytest.fixture
def project(trained, tmp_path):
    """A copy whose own path is in its runs, as if it had been trained there."""
    project = shutil.copytree(trained, tmp_path / "home/alice/project")
    (project / RUN / ".origin").write_text(str(project / RUN))
    return project


def labels_in(table):
    with open(table, encoding="utf-8-sig") as file:
        return {row["path"]: row["label"] for row in csv.DictReader(file) if row["label"]}


def paths_of(run):
    """As run.json has them, which flags.cfg must agree with."""
    record, flags = RunFolder(run).record(), rm.read_flags(f"--flagfile={run / 'flags.cfg'}")
    found = {
        x: y for x, y in (record.settings | record.locations).items() if x in places.PATH_FLAGS
    }
    found = {name: Path(path) for name, path in found.items() if "/" in path and name != "data_dir"}
    assert found == {name: Path(flags[name]) for name in found}
    return found | {"train_dir": Path(flags["train_dir"])}


def test_every_flag_of_own_images_is_known_to_be_a_path():
    assert set(OWN_IMAGES) == set(places.IMAGE_FLAGS)


@pytest.mark.slow
def test_a_copy_keeps_its_own_correction(project, command, tmp_path):
    copy = shutil.copytree(project, tmp_path / "copy")
    (copy / "labels.csv").write_text("path,label\npool/0.png,green\npool/1.png,red\n")
    assert all(path.is_relative_to(copy) for path in paths_of(copy / RUN).values())
    command("suggest", f"--model=copy/{RUN}", "--count=1", "--output=copy/next.csv")
    assert labels_in("copy/next.csv") == {"pool/0.png": "green", "pool/1.png": "red"}

    (copy / "labels.csv").unlink()
    refused = command("suggest", f"--model=copy/{RUN}", status=2).err
    assert str(copy / "labels.csv") in refused and "--labeled" in refused
    shutil.rmtree(copy / "test")
    assert "--test" in command("evaluate", f"--model=copy/{RUN}", status=2).err


@pytest.mark.slow
def test_every_command_works_after_a_move(project, command, tmp_path):
    run = project.rename(tmp_path / "moved") / RUN
    command("evaluate", f"--model={run}")
    command("predict", f"--model={run}", "--images=moved/pool")
    command("export", f"--model={run}", "--output=model")
    again = ["train", f"--flagfile={run / 'flags.cfg'}", f"--run_dir={run}"]
    assert "already finished" in command(*again).out
    assert "Resuming from update 2" in command(*again, "--train_steps=3", "--extend").out
    assert not project.exists()


@pytest.mark.parametrize("moved", [RUN, "experiments"])
def test_a_run_that_is_moved_alone_finds_its_data(project, tmp_path, moved):
    (project / moved).rename(tmp_path / Path(moved).name)
    found = paths_of(tmp_path / Path(RUN).relative_to(Path(moved).parent))
    assert [found["labeled"], found["test"]] == [project / "labels.csv", project / "test"]
    assert found["train_dir"] == (project if moved == RUN else tmp_path) / "experiments"


def test_far_images_stay_and_a_linked_folder_comes_along(tmp_path):
    for folder in ("disk/pool", "disk/test", "project/labeled", f"project/{RUN}"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "project/linked").symlink_to(tmp_path / "disk")
    given = {"labeled": "project/labeled", "unlabeled": "disk/pool", "test": "project/linked/test"}
    was = tmp_path / "project" / RUN
    stored = places.stored({name: str(tmp_path / path) for name, path in given.items()}, was)
    os.renames(tmp_path / "project", tmp_path / "deeper/down")
    found = places.located(stored, was, tmp_path / "deeper/down" / RUN)
    expected = ["deeper/down/labeled", "disk/pool", "deeper/down/linked/test"]
    assert list(found.values()) == [str(tmp_path / path) for path in expected]


def test_a_run_s_flagfile_is_refused_outside_its_folder(project, command):
    shutil.copy(project / RUN / "flags.cfg", "mine.cfg")
    assert "the run's own flags.cfg" in command("train", "--flagfile=mine.cfg", status=2).err


@pytest.mark.parametrize("change", ["none", "move", "copy", "run alone"])
@pytest.mark.parametrize(("version", "name"), [(1, "*/FixMatch_batch*"), (3, "audited")])
def test_an_older_run_follows_its_project(version, name, change, tmp_path):
    old = now = tmp_path / "old"
    with tarfile.open(ROOT / f"tests/golden/jobs_format_{version}.tar.xz") as archive:
        archive.extractall(old, filter="data")
    for path in (*old.rglob("*.json"), *old.rglob("flags.cfg")):
        path.write_text(path.read_text().replace("@ROOT@", str(old)))
    if change in ("move", "copy"):
        now = Path({"move": shutil.move, "copy": shutil.copytree}[change](old, tmp_path / "a/new"))
    [run] = (now / "experiments").glob(name)
    run = run.rename(tmp_path / "run") if change == "run alone" else run
    found = paths_of(run)
    assert all(path.is_relative_to(now) for path in found.values())
    assert found["labeled"].exists() and found.get("backbone", now).exists()


@pytest.mark.slow
def test_a_moved_student_is_found_by_its_own_command(command, tmp_path, monkeypatch):
    flags = ["train", *words(**SHORT, dataset="mnist5k.1@20-10", image_size=8, strong="none")]
    Path("project").mkdir()
    monkeypatch.chdir("project")
    command(*flags, "--run_dir=teacher")
    command(*flags, "--teacher=teacher")
    monkeypatch.chdir(Path(shutil.move(tmp_path / "project", tmp_path / "moved")))
    assert "already finished" in command(*flags, "--teacher=teacher").out


def test_what_is_sent_on_names_no_folder_above_the_project(project, command, monkeypatch):
    monkeypatch.chdir(project)
    command("suggest", f"--model={RUN}", "--count=2", "--label_studio")
    written = [x for x in project.rglob("*") if x.is_file() and "cache" not in x.parts]
    assert {"report.html", "saved_model.pb", "to_label.html"} <= {x.name for x in written}
    assert [x.name for x in written if b"alice" in x.read_bytes()] == [".origin"]


@pytest.mark.slow
@pytest.mark.parametrize("home", ["home/alice", "home/bob"])
def test_a_report_from_elsewhere_names_no_owner_and_its_command_works(
    project, command, tmp_path, monkeypatch, home
):
    monkeypatch.setenv("HOME", str(tmp_path / home))
    data = words(labeled=project / "labels.csv", unlabeled=project / "pool")
    command("train", *data, *words(**SHORT), f"--run_dir={project / 'far'}")
    page = (project / "far/report.html").read_text()
    assert "alice" not in page
    assert ("in the folder that holds" in page) == (home == "home/bob")
    monkeypatch.chdir(project if home == "home/bob" else tmp_path)
    line = page[page.index("remixmatch suggest") :].partition("<")[0].replace("&#39;", "'")
    assert "Wrote" in command(*shlex.split(line)[1:], "--count=2").out
