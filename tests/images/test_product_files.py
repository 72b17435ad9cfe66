import shutil

import pytest
from matplotlib.figure import Figure
from PIL import Image

from remixmatch_tf.images import image_files
from remixmatch_tf.images.image_cache import ImageCache
from remixmatch_tf.images.storage import Storage
from remixmatch_tf.support import console, pictures


@pytest.fixture
def classes(tmp_path):
    for name in ("cat", "dog"):
        (tmp_path / name).mkdir()
        Image.new("RGB", (2, 2)).save(tmp_path / name / "1.png")
    (tmp_path / "empty").mkdir()
    (tmp_path / "empty" / ".gitkeep").touch()
    return {"cat": [tmp_path / "cat/1.png"], "dog": [tmp_path / "dog/1.png"], "empty": []}


def test_runs_caches_and_exports_are_no_classes(classes, golden, tmp_path):
    shutil.copytree(golden / "run_format_1", tmp_path / "experiments/deep/run")
    (tmp_path / "experiments/latest").symlink_to("deep/run")
    (tmp_path / "experiments/notes.txt").touch()
    (tmp_path / "best").symlink_to("experiments/latest")
    shutil.copytree(golden / "run_format_1/export/1", tmp_path / "model")
    ImageCache(Storage(tmp_path / "cache"), (2, 2, 3)).read("key", classes["cat"])
    assert image_files.find_labeled(tmp_path) == classes


def test_a_class_keeps_its_images_when_a_run_is_written_into_it(classes, golden, tmp_path):
    shutil.copytree(golden / "run_format_1", tmp_path / "cat", dirs_exist_ok=True)
    assert image_files.find_labeled(tmp_path) == classes


def test_previews_and_plots_are_not_images_to_learn_from(classes, tmp_path):
    for name in ("preview.png", "cat/sheet.jpg", "sheets/a.png"):
        pictures.save(Figure(figsize=(1, 1)), tmp_path / name, "preview", "--output")
    shutil.copy(tmp_path / "preview.png", tmp_path / "dog/copy.png")
    assert image_files.find_labeled(tmp_path) == classes
    assert image_files.find_images(tmp_path) == classes["cat"] + classes["dog"]


def test_reading_reports_progress_on_standard_error_unless_quiet(classes, monkeypatch, capsys):
    monkeypatch.setattr(console, "_SECONDS_BETWEEN_LINES", 0)
    image_files.read_images(classes["cat"], (2, 2, 3))
    printed = capsys.readouterr()
    assert printed.err.startswith("Images 1/1") and not printed.out
    with console.quietly():
        image_files.read_images(classes["cat"], (2, 2, 3))
    assert capsys.readouterr() == ("", "")
