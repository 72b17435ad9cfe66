"""Whole jobs that earlier releases wrote. Never regenerate them: every release must open them."""

import csv
import json
import re
import shutil
import tarfile

import numpy as np
import pytest
from tiny import NETWORK, ROOT, assert_close, final_state, words

import remixmatch_tf as rm
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.serving.saved_model import stored_description

pytestmark = pytest.mark.slow
FORMAT_1 = {
    "folds": "own.d.d.rac.43c36599/FlexMatch_*",
    "cached": "own.d.d.rac.06ae8c66/FixMatch_RA_*",
    "frozen": "own.d.d.d.3c2b2b83/FixMatch_*",
    "rounds": "own.d.d.d.6e0f6f4a/PiModel_*",
}


def unpack(folder, pattern, version=1):
    with tarfile.open(ROOT / f"tests/golden/jobs_format_{version}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    for path in (*folder.rglob("*.json"), *folder.rglob("flags.cfg")):
        path.write_text(path.read_text().replace("@ROOT@", str(folder)))
    [run] = (folder / "experiments").glob(pattern)
    return run


def percentages(page):
    """Without their intervals, whose formula may change."""
    return re.findall(r'<span class="figure">([\d.]+)%', page.read_text())


@pytest.mark.parametrize("name", FORMAT_1)
def test_it_resumes_exports_and_predicts_alike(name, tmp_path, command):
    run = unpack(tmp_path, FORMAT_1[name])
    expected, figures = final_state(run), percentages(run / "report.html")
    images = rm.load_data(labeled="photos/test", image_size=8, framing="crop").labeled.images
    before = rm.load_model(run / "export/1").probabilities(images)

    command("export", f"--model={run}", "--output=new")
    command("predict", "--model=new", "--images=photos/test", "--output=new.csv")
    with open("new.csv", encoding="utf-8-sig") as file:
        confidence = [float(row["confidence"]) for row in csv.DictReader(file)]
    np.testing.assert_allclose(confidence, before.max(1), atol=1e-5)

    checkpoints.listing(run / "tf")[-1].unlink()
    shutil.rmtree(run / "export")
    printed = command("train", f"--flagfile={run / 'flags.cfg'}", f"--run_dir={run}")
    assert "Resuming from update 32" in printed.out
    assert "First, to compare" not in printed.out
    reached = final_state(run)
    if name == "frozen":  # the backbone's weights have left the checkpoints
        assert expected.pop("statistics").size > 1000
        assert reached.pop("statistics").size == 0
    assert_close(reached, expected, 1e-3)  # another processor rounds differently
    np.testing.assert_allclose(rm.load_model(run).probabilities(images), before, atol=1e-3)
    shown = percentages(run / "report.html")
    assert shown[0] == figures[0]
    assert set(figures[:4]) <= set(shown)


@pytest.mark.parametrize("name", ["graph", "tuned"])
def test_format_2_exports_alike_and_goes_on(name, tmp_path, command):
    run = unpack(tmp_path, name, version=2)
    images = rm.load_data(labeled="photos/test", image_size=8, framing="crop").labeled.images
    before = rm.load_model(run / "export/1").probabilities(images)
    again = "train", f"--flagfile={run / 'flags.cfg'}", f"--run_dir={run}"
    command(*again)
    command("export", f"--model={run}", "--output=new")
    for place in (run, "new"):
        np.testing.assert_allclose(rm.load_model(place).probabilities(images), before, atol=1e-4)

    checkpoints.listing(run / "tf")[-1].unlink()
    shutil.rmtree(run / "export")
    printed = command(*again)
    assert ("Resuming from update 32" in printed.out) == (name == "tuned")
    assert not any(word in printed.out for word in ("Cross-validation", "First, to"))
    after = rm.load_model(run).probabilities(images)
    # Both guess the pool anew, by today's method.
    np.testing.assert_allclose(after, before, atol=0.02 if name == "tuned" else 0.2)


def test_a_swin_run_of_the_first_release_serves_its_stored_export(tmp_path, command):
    run = unpack(tmp_path, FORMAT_1["cached"])
    config = tmp_path / "backbone/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"model_type": "swin"}))
    assert "Copying" in command("export", f"--model={run}", "--output=new").err
    assert (tmp_path / "new/saved_model.pb").read_bytes() == (
        run / "export/1/saved_model.pb"
    ).read_bytes()
    command("train", f"--flagfile={run / 'flags.cfg'}", f"--run_dir={run}", status=2)


def test_its_labels_only_run_goes_on_with_its_own_scaling_of_features(tmp_path, command):
    baseline = unpack(tmp_path, FORMAT_1["cached"]) / "labels_only"
    expected = final_state(baseline)
    checkpoints.listing(baseline / "tf")[-1].unlink()
    command("train", f"--flagfile={baseline / 'flags.cfg'}", f"--run_dir={baseline}")
    assert_close(final_state(baseline), expected, 1e-4)


@pytest.mark.parametrize("by_flagfile", [True, False])
def test_a_run_on_deep_images_keeps_its_scaling(by_flagfile, tmp_path, command):
    run = unpack(tmp_path, "own.*/PseudoLabel_*", "1_deep")
    expected = final_state(run)
    checkpoints.listing(run / "tf")[-1].unlink()
    shutil.rmtree(run / "export")
    data = {"labeled": "scans/labeled", "unlabeled": "scans/pool"}
    typed = words(**data, **NETWORK, algorithm="pseudo_label", batch=32, train_steps=35, folds=0)
    flags = [f"--flagfile={run / 'flags.cfg'}"] if by_flagfile else typed
    printed = command("train", *flags, f"--run_dir={run}")
    assert "Resuming from update 32" in printed.out
    assert "of 256 levels" in printed.err
    assert final_state(run)["updates"] == expected["updates"]
    assert "--value_range=full\n" in (run / "flags.cfg").read_text()
    assert rm.load_data(**data).preparation.value_range == (0, 4095)


def test_a_run_of_the_first_fast_recipe_keeps_that_recipe(tmp_path, command):
    run = unpack(tmp_path, "mnist5k.*/QuickMatch_*", "1_fast")
    expected = final_state(run)
    checkpoints.listing(run / "tf")[-1].unlink()
    shutil.rmtree(run / "export")
    typed = words(dataset="mnist5k.1@20-10", image_size=8, filters=4, scales=1, train_steps=72)
    refused = command("train", "--preset=fast_cpu", *typed, f"--run_dir={run}", status=2).err
    assert f"To resume it, give --flagfile={run / 'flags.cfg'}" in refused
    assert (
        "Resuming from update 64"
        in command("train", f"--flagfile={run / 'flags.cfg'}", f"--run_dir={run}").out
    )
    assert_close(final_state(run), expected, 1e-3)


def test_format_3_keeps_its_familiarity_and_its_audit_s_calibration(tmp_path, command):
    run = unpack(tmp_path, "audited", version=3)
    command("export", f"--model={run}", "--output=new")
    images = rm.load_data(labeled="labels.csv", unlabeled="heap").unlabeled.images
    old, new = (rm.load_model(place).outputs(images) for place in (run / "export/1", "new"))
    np.testing.assert_allclose(new["probabilities"], old["probabilities"], atol=1e-4)
    # These are the run's own images, which no longer count as their own neighbours.
    assert np.all(new["familiarity"] <= old["familiarity"] + 0.1)
    assert 0.3 < new["familiarity"].mean() < 0.7
    stored, written = (stored_description(place) for place in (run / "export/1", tmp_path / "new"))
    assert written.items() >= {name: stored[name] for name in ("date", "accuracy")}.items()
    assert "audit, 32 images" in command("summarize", "experiments").out


def test_format_4_keeps_its_score_for_unknown_images_and_resumes(tmp_path, command):
    run = unpack(tmp_path, "open_set", version=4)
    command("export", f"--model={run}", "--output=new")
    images = rm.load_data(labeled="photos/labeled", image_size=8).labeled.images
    old, new = (rm.load_model(place).unknown(images) for place in (run / "export/1", "new"))
    np.testing.assert_allclose(new, old, atol=1e-5)

    expected = final_state(run)
    checkpoints.listing(run / "tf")[-1].unlink()
    shutil.rmtree(run / "export")
    printed = command("train", f"--flagfile={run / 'flags.cfg'}", f"--run_dir={run}")
    assert "Resuming from update 32" in printed.out
    assert_close(final_state(run), expected, 1e-3)
