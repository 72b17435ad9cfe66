"""Run folders that earlier releases wrote. Never regenerate them: every release must open them."""

import json
import shutil

import numpy as np
import pytest
from tiny import ROOT, assert_close, final_state

import remixmatch_tf as rm
from remixmatch_tf.runs import checkpoints

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("name", ["run_format_1"])]


@pytest.fixture
def run(name, tmp_path):
    return shutil.copytree(ROOT / "tests/golden" / name, tmp_path / "run")


def test_it_resumes_to_the_state_that_it_once_reached(run, command):
    expected = final_state(run)
    checkpoints.listing(run / "tf")[-1].unlink()
    printed = command("train", f"--flagfile={run / 'flags.cfg'}", f"--run_dir={run}")
    assert "Resuming from update 32" in printed.out
    assert_close(final_state(run), expected, 1e-3)  # another processor rounds differently


def test_its_export_opens_and_equals_a_new_one(run, command):
    command("export", f"--model={run}", "--output=new")
    images = rm.load_data("mnist5k-0").test.images[::10]
    old, new = (rm.load_model(path).probabilities(images) for path in (run / "export/1", "new"))
    np.testing.assert_allclose(new, old, atol=1e-5)
    logged = json.loads((run / "stats/accuracy.json").read_text())["last01"]
    assert rm.evaluate(run).accuracy == pytest.approx(logged, abs=0.2)
    assert f"{logged:.2f}" in command("summarize", run, "--last=1", "--on=test").out
