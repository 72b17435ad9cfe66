"""`predict` and `export` replace their own earlier output, and nothing else."""

import json
import os
import shutil
from pathlib import Path

import pytest
import tensorflow as tf

from remixmatch_tf.images.preparation import Preparation
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.serving import portable
from remixmatch_tf.serving.export import export_run
from remixmatch_tf.serving.predict import predict
from remixmatch_tf.serving.saved_model import Served, stored_description
from remixmatch_tf.support import files
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables import label_table

PHOTO, TABLE = Path("a.png"), Path("predictions.csv")


@pytest.fixture(autouse=True)
def _beside_a_photo(tmp_path, monkeypatch, save_plain):
    monkeypatch.chdir(tmp_path)
    save_plain(PHOTO, (0, 0, 255))


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(reason, function, *arguments, **options):
    before = contents()
    with pytest.raises(UserError, match=reason):
        function(*arguments, **options)
    assert contents() == before


def test_predict_replaces_its_own_untouched_output(predictor):
    TABLE.touch()  # as mktemp leaves it
    predict(predictor, PHOTO, TABLE)
    predict(predictor, PHOTO, TABLE, top_k=2)
    assert "label_2" in TABLE.read_text(encoding="utf-8-sig")


@pytest.mark.parametrize("name", ["labels.csv", "a.png", "link.csv", "dangling.csv", "pipe.csv"])
def test_predict_refuses_other_files_before_it_opens_the_model(command, predictor, name):
    Path("labels.csv").write_text("path,label\na.png,cat\n")
    predict(predictor, PHOTO, TABLE)
    Path("link.csv").symlink_to(TABLE)
    Path("dangling.csv").symlink_to("nowhere")
    os.mkfifo("pipe.csv")
    assert_refused(f"--output={name} .* left alone. Give", predict, predictor, PHOTO, Path(name))
    printed = command("predict", "--model=missing", "--images=.", f"--output={name}", status=2)
    assert "left alone" in printed.err


def test_corrected_predictions_are_kept(predictor):
    predict(predictor, PHOTO, TABLE)
    TABLE.write_bytes(TABLE.read_bytes().replace("青".encode(), b"red"))
    assert_refused("already exists", predict, predictor, PHOTO, TABLE)


def test_corrections_saved_during_a_prediction_are_kept(predictor, monkeypatch):
    outputs = predictor.outputs

    def while_the_user_saves(images):
        TABLE.write_text("corrected")
        return outputs(images)

    monkeypatch.setattr(predictor, "outputs", while_the_user_saves)
    with pytest.raises(UserError, match="left alone"):
        predict(predictor, PHOTO, TABLE)
    assert TABLE.read_text() == "corrected"


@pytest.mark.parametrize("name", [TABLE, "link.csv"])
def test_predictions_that_were_read_as_labels_are_kept(predictor, name):
    predict(predictor, PHOTO, TABLE)
    Path("link.csv").symlink_to(TABLE)
    label_table.read(Path(name))
    assert_refused("already exists", predict, predictor, PHOTO, TABLE)


def test_an_impossible_place_is_refused_before_any_image_is_read(predictor):
    assert_refused("a.png is not a folder", predict, predictor, Path("missing"), PHOTO / TABLE)


@pytest.mark.parametrize("output", [".", "..", "../../link"])
def test_export_never_replaces_the_working_directory(export_dir, write_model, monkeypatch, output):
    shutil.copytree(export_dir, "model")
    Path("model/empty").mkdir()
    Path("link").symlink_to("model/empty")
    monkeypatch.chdir("model/empty")
    assert_refused("working directory", write_model, Path(output))
    assert Path.cwd().is_dir()


def test_export_leaves_runs_and_their_models_alone(golden):
    run = RunFolder(golden / "run_format_1")
    shutil.copytree(run.path, "other")
    assert_refused("is a run's folder", export_run, run, Path("other"))
    assert_refused("another run keeps its model", export_run, run, Path("other/export/1"))


def test_export_does_not_write_through_links(export_dir, write_model):
    shutil.copytree(export_dir, "model")
    Path("model/variables").rename("shared")
    Path("model/variables").symlink_to(Path("shared").resolve())
    assert_refused("a link in place of its variables", write_model, Path("model"))
    Path("loop").symlink_to("loop")
    assert_refused("left alone", write_model, Path("loop"))


def test_an_export_of_the_first_release_is_replaced(golden, write_model):
    shutil.copytree(golden / "run_format_1/export/1", "model")
    write_model(Path("model"), step=7)
    assert stored_description(Path("model"))["step"] == 7


def test_added_files_survive_a_kill_between_the_two_renames(export_dir, write_model):
    aside = files.hidden_beside(Path("model"), "previous")
    shutil.copytree(export_dir, aside)
    (aside / "notes.txt").write_text("mine")
    write_model(Path("model"))
    assert Path("model/notes.txt").read_text() == "mine"
    assert not aside.exists()


def test_files_named_like_drafts_are_kept(export_dir, write_model):
    shutil.copytree(export_dir, "model")
    lookalikes = [Path(".model.partial"), Path(".model.previous")]
    for path in lookalikes:
        path.write_text("mine")
    write_model(Path("model"))
    assert [path.read_text() for path in lookalikes] == ["mine", "mine"]


@pytest.mark.parametrize("format", portable.SUFFIXES)
def test_portable_models_replace_only_an_unchanged_export(format):
    model = Path(f"model{portable.SUFFIXES[format]}")
    side = Path(f"{model}.json")

    def write(step=0):
        def network(pixels):
            return {"logits": tf.cast(pixels[:, 0, 0], tf.float32)}

        portable.write_portable(
            format, Served(network, [], Preparation((2, 2, 3)), "abc", step), Path()
        )

    side.write_text('{"mine": 1}')
    assert_refused("json already exists", write)
    model.write_text("mine")
    assert_refused("already exists", write)

    side.unlink()
    model.unlink()
    write(step=2)
    write(step=3)
    assert json.loads(side.read_text())["step"] == 3

    for path, edit in [(model, b"quantised"), (side, side.read_bytes().replace(b'"b"', b'"bee"'))]:
        original = path.read_bytes()
        path.write_bytes(edit)
        assert_refused("already exists", write)
        path.write_bytes(original)
    model.unlink()
    write(step=4)
    assert json.loads(side.read_text())["step"] == 4
