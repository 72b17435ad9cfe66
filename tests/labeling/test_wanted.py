import numpy as np
import pytest

from remixmatch_tf.labeling.wanted import class_numbers, doubtful, likely, named_classes
from remixmatch_tf.support.errors import UserError


def test_names_are_read_as_a_row_of_a_table():
    names = ["a, b", "grün", "c"]
    assert class_numbers('c, "a, b",gru\u0308n,c', names) == [2, 0, 1]
    assert class_numbers(["a, b"], names) == [0]
    with pytest.raises(UserError, match=r"no class 'grun'.*grün"):
        class_numbers("grun", names)


def test_without_a_model_the_labels_and_the_descriptions_name_classes_too(tmp_path):
    (tmp_path / "t.csv").write_text("label,description\nrose,a red flower\nNG3,a scratch\n")
    names, wanted = named_classes("ROSE", tmp_path / "t.csv", ["Rose", "Tulip"])
    assert (names, wanted) == ({"Rose": "a red flower", "Tulip": "", "NG3": "a scratch"}, [0, 2])


@pytest.mark.parametrize("count", [1, 5, 30])
def test_the_classes_share_the_picks_and_near_misses_make_up_the_number(count):
    guesses, random = np.repeat([0, 1, 2], [30, 20, 2]), np.random.default_rng(0)
    logits = 5 * np.eye(3)[guesses]
    logits[:13, 2] = 4
    is_open = np.arange(52) != 30
    picks = likely(random.normal(size=(52, 8)), logits, is_open, [1, 2], count)
    assert len(set(picks)) == count
    assert is_open[picks].all()
    assert np.sum(guesses[picks] == 1) == (count + 1) // 2
    assert all(pick < 13 for pick in picks if guesses[pick] == 0)


def test_a_model_is_not_asked_about_what_it_is_sure_of():
    logits = 9 * np.eye(3)[np.arange(90) % 3]
    logits[:18, 1] = 8.5  # these are close calls, or else the surest of class 1 no longer
    logits[1:18:3, 0] = 8
    picks = doubtful(
        np.random.default_rng(0).normal(size=(90, 8)), logits, np.ones(90, bool), [1], 5
    )
    assert len(set(picks)) == 5
    assert max(picks) < 18
