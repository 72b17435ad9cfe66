"""A paper's algorithm on cached features from end to end, on a tiny backbone."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tiny import assert_identical, final_state

import remixmatch_tf as rm
from remixmatch_tf.job import comparison, features
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.training.budget import head_length

pytestmark = pytest.mark.slow


def train(flags, run_dir, *more):
    return rm.train(**rm.read_flags(*flags, *more), run_dir=run_dir, quiet=True)


@pytest.fixture(scope="module")
def held_out(photos):
    return [f"--valid={photos / 'valid'}", f"--test={photos / 'test'}"]


@pytest.fixture(scope="module")
def result(flags, held_out, tmp_path_factory):
    return train(flags, tmp_path_factory.mktemp("run"), *held_out)


@pytest.fixture(scope="module")
def pixels(photos):
    return rm.load_data(labeled=photos / "test", image_size=8).labeled.images


def test_the_export_takes_images_and_scores_as_logged(result, pixels):
    assert result.accuracy == rm.evaluate(result.run_dir).accuracy == 100
    classes = rm.load_model(result.export_dir).class_ids(pixels)
    outputs = result.model(pixels / np.float32(127.5) - 1)
    np.testing.assert_array_equal(np.argmax(outputs["logits"], 1), classes)


def test_confidence_is_calibrated_on_the_validation_images(result, photos):
    valid = rm.load_data(labeled=photos / "valid", image_size=8).labeled
    confidence = rm.load_model(result.run_dir).probabilities(valid.images).max(1)
    assert confidence.mean() == pytest.approx(37 / 38, abs=0.02)  # all 36 are right


def test_the_report_compares_and_keeps_names_as_text(result):
    page = result.report.read_text(encoding="utf-8")
    for text in ("36 test images", "labels only", "Confusion", "scaled to fit", "&lt;b&gt;green"):
        assert text in page
    assert "<b>green" not in page
    assert page.count("<img") == page.count('<img src="data:image/png') > 12


def test_labels_only_is_a_run_of_its_own_that_sees_no_blends(result, flags, held_out, tmp_path):
    baseline = result.run_dir / "labels_only"
    assert rm.evaluate(baseline).accuracy == 100
    train(flags, tmp_path, *held_out, "--neighbors=0")
    assert_identical(final_state(baseline), final_state(tmp_path / "labels_only"))


def test_test_labels_change_neither_training_nor_the_choice(result, flags, photos, tmp_path):
    shutil.copytree(photos / "test/青", tmp_path / "test/=red")
    wrong = [f"--valid={photos / 'valid'}", f"--test={tmp_path / 'test'}", "--nocompare"]
    other = train(flags, tmp_path / "run", *wrong)
    assert other.accuracy == 0
    assert_identical(*(checkpoints.best(each.run_dir / "tf").state for each in (result, other)))


@pytest.mark.parametrize("format", ["onnx", "litert"])
def test_portable_exports_match_the_saved_model(result, pixels, command, tmp_path, format):
    command("export", f"--model={result.run_dir}", "--output=out", f"--format={format}")
    [description] = (tmp_path / "out").glob("*.json")
    path = str(description.with_suffix(""))
    if format == "onnx":
        import onnxruntime

        [found] = onnxruntime.InferenceSession(path).run(["probabilities"], {"pixels": pixels})
    else:
        from ai_edge_litert.interpreter import Interpreter

        found = Interpreter(path).get_signature_runner()(pixels=pixels)["probabilities"]
    model = rm.load_model(result.run_dir)
    np.testing.assert_allclose(found, model.probabilities(pixels), atol=1e-4)
    assert tuple(json.loads(description.read_text())["class_names"]) == model.class_names


def test_suggest_with_a_model_keeps_its_labels_and_adds_new_images(result, photos, tmp_path):
    table = tmp_path / "more.csv"
    picks = rm.suggest(photos / "pool", table, 4, model=result.run_dir, cache_dir=tmp_path)
    assert len(set(picks)) == 4
    data = rm.load_data(labeled=table, image_size=8, labeled_in_pool=False, cache_dir=tmp_path)
    assert data.class_names == rm.load_model(result.run_dir).class_names
    assert (len(data.labeled), len(data.unlabeled)) == (6, 4)


def test_a_budgeted_job_resumes_exactly_from_any_stage(flags, tmp_path, monkeypatch):
    """The verdict of the rehearsal is supplied, so that nothing here depends on speed."""
    monkeypatch.setattr(head_length, "converged_length", lambda *_: 80)
    monkeypatch.setattr(features, "SHARE_OF_BUDGET", 1e6)
    timed = [word for word in flags if "cached_views" not in word] + ["--time_budget=5s"]
    timed = rm.read_flags(*timed) | {"cached_views": None, "quiet": True}
    whole = rm.train(**timed, run_dir=tmp_path / "whole")
    assert "--cached_views=8\n" in (whole.run_dir / "flags.cfg").read_text()
    assert "too few to tell" in whole.report.read_text(encoding="utf-8")

    real = comparison.labels_only

    def interrupted(*arguments):
        real(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(comparison, "labels_only", interrupted)
        rm.train(**timed, run_dir=tmp_path / "broken")
    monkeypatch.setattr(features, "SHARE_OF_BUDGET", 0)  # the first start's sizes must stand
    rm.train(**timed, run_dir=tmp_path / "broken")
    checkpoints.listing(tmp_path / "broken/tf")[-1].unlink()
    rm.train(**timed, run_dir=tmp_path / "broken")
    assert_identical(final_state(whole.run_dir), final_state(tmp_path / "broken"))


def test_cross_validation_finds_a_wrong_label(flags, photos, command, tmp_path):
    shutil.copytree(photos / "many", tmp_path / "mine")
    (tmp_path / "mine/青/0.png").rename(tmp_path / "mine/=red/misfiled.png")
    printed = command("train", *flags, "--labeled=mine", "--run_dir=run", "--folds=2")
    assert "24 labelled images, by cross-validation: 95.8%" in printed.out
    page = (tmp_path / "run/report.html").read_text(encoding="utf-8")
    suspects = page[page.index("Suspected wrong") : page.index("Typical images")]
    assert suspects.count("<figure>") == suspects.count("misfiled.png") == 1


def test_other_weights_under_the_same_name_are_refused(flags, make_backbone, tmp_path):
    own = [*flags, f"--backbone={make_backbone(tmp_path / 'model')}", "--nocompare"]
    run = train(own, tmp_path / "run").run_dir
    make_backbone(tmp_path / "model", seed=1)
    rm.export(run, tmp_path / "copy")
    graphs = [each / "saved_model.pb" for each in (tmp_path / "copy", run / "export/1")]
    assert graphs[0].read_bytes() == graphs[1].read_bytes()
    shutil.rmtree(run / "export")
    for work in (lambda: train(own, run), lambda: rm.export(run, tmp_path / "export")):
        with pytest.raises(rm.UserError, match="have changed"):
            work()


def test_features_cannot_be_probed_or_rotated(flags, command):
    assert "needs images" in command("train", *flags, "--strong=cta", status=2).err
    resolved = command("train", *flags, "--algorithm=remixmatch", "--dry_run").out
    assert "--w_rot=0.0\n" in resolved


def test_training_reuses_the_features_that_suggest_made_of_grey_images(backbone, command):
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (6, 9, 9), np.uint8)):
        Path(f"heap/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(f"heap/{number % 2}/{number}.png")
    command("suggest", "--images=heap", "--count=2", f"--backbone={backbone}")
    made = set(Path("experiments/cache/features").rglob("*.npz"))
    flags = ["--preset=photos", "--algorithm=supervised", "--labeled=heap"]
    command("train", *flags, f"--backbone={backbone}", "--cached_views=0")
    assert set(Path("experiments/cache/features").rglob("*.npz")) == made != set()
