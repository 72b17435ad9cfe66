import re

import pytest
import tensorflow as tf


def test_help_explains_the_usual_flags_and_shows_switches_as_their_texts_mean_them(command):
    shown = " ".join(command("train", "--help").out.split())
    assert "learning rate" in shown and "weight decay" in shown
    assert re.search(r"--extend Allow", shown) and "--noextend" not in shown
    assert "--[no]nccl" in command("train", "--helpfull").out


@pytest.mark.parametrize(
    ("wrong", "meant"),
    [
        ("num_labels", "dataset"),
        ("resume", "run_dir"),
        ("learning_rate", "lr"),
        ("weight-decay", "wd"),
        ("batch_size", "batch"),
        ("bacth", "batch"),
        ("flagfil", "flagfile"),
        ("wandb", None),
        ("epochs", None),
        ("num_workers", None),
    ],
)
def test_a_wrong_flag_is_matched_by_name_or_meaning_or_not_at_all(command, wrong, meant):
    said = command("train", f"--{wrong}=1", status=2).err
    assert re.findall(r"Did you mean --(\w+)", said) == ([meant] if meant else [])


@pytest.mark.parametrize("words", [["--version"], ["train", "--version"]])
def test_the_version_names_tensorflow_s_too(command, words):
    assert re.match(rf"remixmatch-tf \d.*tensorflow {tf.__version__}", command(*words).out)
