import csv
import json
import runpy
import shlex
from pathlib import Path

import pytest
from servers import Client, eventually, in_process
from tiny import ROOT


@pytest.mark.slow
def test_the_tutorial_s_commands_run_with_a_tiny_backbone(command, backbone):
    """docs/tutorial_pictures.py runs them with the real one, and in a browser."""
    blocks = runpy.run_path(ROOT / "docs/tutorial_pictures.py")["commands"]()
    label, train, predict, serve = (shlex.split(block)[1:] for block in blocks[1:5])
    runpy.run_path(ROOT / "examples/tutorial/make_heap.py", run_name="__main__")
    truth, tiny = json.loads(Path("answers.json").read_text()), f"--backbone={backbone}"
    with in_process(*label, tiny, "--noopen") as (_, address), Client(address) as client:
        for kind in ["questions", "audit"] * 25:
            image = client.get("state").json()[kind][0]
            name = truth[Path(image["path"]).name]
            client.post(
                "answer", json={"ids": [image["id"]], "label": name, "role": "other" * (not name)}
            )
    assert "audit images" in command(*train, tiny).out
    blank, *digits = csv.DictReader(command(*predict).out.splitlines())
    assert (blank["path"], blank["label"], len(digits)) == ("new/blank.png", "", 5)
    assert Path("sorted/no_label/blank.png").is_symlink()
    with in_process(*serve) as (_, address), Client(address.partition("/v1")[0]) as client:
        answer = eventually(lambda: client.post("/predict", data=Path("new/one.png").read_bytes()))
    assert answer.json()["guess"] == digits[1]["guess"]
