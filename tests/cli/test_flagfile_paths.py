from pathlib import Path

import pytest


@pytest.mark.parametrize("path", ["loop", "loop/a.cfg", "~no-such-user/a.cfg", "x" * 300, "a\0b"])
def test_an_impossible_path_is_a_plain_error(command, path):
    Path("loop").symlink_to("loop")
    Path("outer.cfg").write_text(f"--flagfile={path}\n")
    for given in (path, "outer.cfg"):
        assert "--flagfile=" in command("summarize", f"--flagfile={given}", status=2).err


def test_endless_nesting_is_a_plain_error(command):
    for number in range(1100):
        Path(f"{number}.cfg").write_text(f"--flagfile={number + 1}.cfg\n")
    assert "flagfiles deep" in command("summarize", "--flagfile=0.cfg", status=2).err
