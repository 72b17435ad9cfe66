import csv
import os
import runpy
import shlex
import sys

import pytest
from tiny import ROOT


@pytest.mark.slow
def test_the_tutorial_s_commands_run_with_a_tiny_backbone(command, backbone, tmp_path, monkeypatch):
    """docs/tutorial_pictures.py runs them with the real one, and also starts the server."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "experiments/tutorial").mkdir(parents=True)
    os.chdir(tmp_path / "experiments/tutorial")
    smaller = {
        "suggest": ["--backbone="],
        "train": [f"--backbone={backbone}", "--image_size=16", "--train_steps=60", "--folds=0"],
    }
    printed = {}
    for line in "".join(runpy.run_path(ROOT / "docs/tutorial_pictures.py")["commands"]()).split(
        "\n"
    ):
        if line.startswith("python "):
            monkeypatch.setattr(sys, "argv", shlex.split(line)[1:])
            runpy.run_path(sys.argv[0], run_name="__main__")
        elif line.startswith("remixmatch "):
            name, *flags = shlex.split(line)[1:]
            printed[name] = command(name, *flags, *smaller.get(name, [])).out
    assert "audit images" in printed["train"]
    assert "runs/second" in printed["summarize"]
    assert "On the same" in printed["evaluate"]
    blank, *digits = csv.DictReader(printed["predict"].splitlines())
    assert (blank["path"], blank["label"], len(digits)) == ("new/blank.png", "", 5)
