"""What only a real process shows: kills, signals, terminals and start-up noise."""

import contextlib
import os
import pty
import signal
import subprocess
import sys
import termios

import pytest
from tiny import DIGITS, ROOT, assert_identical, final_state, start, wait_for_checkpoint, words

from remixmatch_tf.cli.main import main

# A checkpoint every 43 updates: in the middle of an epoch and of a snapshot period.
FLAGS = words(**DIGITS | {"batch": 24}, train_steps=220, save_kimg=1, adepth=1, adecay=0.7)
USERS_ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "TF_CPP_MIN_LOG_LEVEL"}


@pytest.mark.slow
@pytest.mark.parametrize("placement", ["pipeline", "step"])
def test_a_killed_run_ends_with_the_unbroken_run_s_state(placement, tmp_path, capsys):
    flags = [*FLAGS, f"--augment_in={placement}"]
    with start(*flags, f"--run_dir={tmp_path / 'killed'}") as process:
        wait_for_checkpoint(process, tmp_path / "killed")
        process.kill()
    assert final_state(tmp_path / "killed")["updates"] < 220

    for name in ("killed", "unbroken"):
        assert main(["train", *flags, f"--run_dir={tmp_path / name}"]) == 0
    assert capsys.readouterr().out.count("Resuming from update") == 1
    assert_identical(final_state(tmp_path / "killed"), final_state(tmp_path / "unbroken"))


@pytest.mark.slow
def test_a_terminal_gets_a_bar_and_sigterm_saves(tmp_path):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 100))
    flags = [*FLAGS, "--algorithm=mixmatch", "--train_steps=99999", "--replicas=2"]
    command = [sys.executable, ROOT / "train.py", *flags, f"--run_dir={tmp_path}"]
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=USERS_ENVIRONMENT) as run:
        os.close(terminal)
        wait_for_checkpoint(run, tmp_path)
        run.send_signal(signal.SIGTERM)
        shown = b""
        with contextlib.suppress(OSError):  # how a terminal says that its program has gone
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert run.returncode == 128 + signal.SIGTERM
    text = shown.decode()
    assert text.startswith("Note: With these settings")
    assert "/99999 [00:0" in text
    assert "2 CPU replicas" in text
    assert f"saved at update {final_state(tmp_path)['updates']} of" in text
    assert not any(noise in text for noise in ("WARNING", "I0000", "E0000", "Traceback"))


@pytest.mark.slow
def test_help_is_short_and_quiet():
    with start("--help", env=USERS_ENVIRONMENT) as process:
        out, err = process.communicate()
    assert (process.returncode, err) == (0, "")
    assert len(out.splitlines()) < 150
    assert max(map(len, out.splitlines())) <= 100
