import re
import subprocess
import sys
import tomllib
import zipfile

import pytest
from packaging.requirements import Requirement
from tiny import DIGITS, ROOT, words


@pytest.mark.slow
def test_the_wheel_trains_a_preset_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")

    flags = ["--preset=quickstart", *words(**DIGITS, train_steps=2, strong="none", run_dir="run")]
    script = "from remixmatch_tf.cli import main; print(main.__file__); main.main()"
    command = [sys.executable, "-c", script, "train", *flags]
    printed = subprocess.check_output(command, cwd=tmp_path / "site", text=True)
    assert printed.startswith(str(tmp_path / "site"))
    assert (tmp_path / "site/run/export/1/saved_model.pb").is_file()


def test_the_pins_cover_and_satisfy_the_dependencies():
    pins = dict(re.findall(r"^(\S+)==(\S+)", (ROOT / "requirements.txt").read_text(), re.MULTILINE))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = project["dependencies"] + project["optional-dependencies"]["pretrained"]
    needed = list(map(Requirement, lines))
    assert {each.name for each in needed} == pins.keys()
    assert all(pins[each.name] in each.specifier for each in needed)
