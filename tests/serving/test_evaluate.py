import re

import numpy as np
import pytest

from remixmatch_tf.serving.abstention import Abstention
from remixmatch_tf.serving.evaluate import evaluate, evaluate_arrays
from remixmatch_tf.serving.predictor import Predictor
from remixmatch_tf.support.errors import UserError

GREEN, BLUE = (0, 255, 0), (0, 0, 255)


def test_folders_are_matched_to_classes_by_name(predictor, save_plain, tmp_path):
    save_plain(tmp_path / "gru\u0308n" / "1.png", GREEN)
    save_plain(tmp_path / "青" / "1.png", BLUE, size=(20, 30))
    save_plain(tmp_path / "青" / "2.png", GREEN)
    result = evaluate(predictor, tmp_path)
    assert (result.count, result.accuracy) == (3, 200 / 3)
    assert result.recall == {"grün": 100, "青": 50}
    assert str(result).splitlines() == [
        "Mistakes:",
        f"  {tmp_path / '青' / '2.png'}: 青, taken for grün",
        " recall  images  class",
        "100.00%       1  grün",
        " 50.00%       2  青",
        "mean recall 75.00%",
        "accuracy 66.67% (2 of 3 images)",
    ]


def test_a_class_that_the_model_lacks_is_named_and_counts_as_strangers(
    predictor, save_plain, tmp_path, capsys
):
    save_plain(tmp_path / "grun" / "1.png", GREEN)
    save_plain(tmp_path / "青" / "1.png", BLUE)
    result = evaluate(predictor, tmp_path)
    assert re.search(r"lacks grun, so 1 image .* strangers.*mean grün", capsys.readouterr().err)
    assert (result.accuracy, result.strangers, result.error) == (100, 1, 50)


@pytest.fixture
def mixed_test(save_plain, tmp_path):
    """Two sure hits, a sure miss, an unsure miss and a dark hit; a dark and a bright stranger."""
    for number, color in enumerate([GREEN, (0, 250, 0), BLUE, (250, 240, 0), (0, 60, 0)]):
        save_plain(tmp_path / "test" / "grün" / f"{number}.png", color)
    for number, color in enumerate([(0, 0, 0), BLUE]):
        save_plain(tmp_path / "test" / "junk" / f"{number}.png", color)
    return tmp_path / "test"


@pytest.mark.parametrize(
    ("abstention", "coverage", "wrong", "given", "strangers_refused"),
    [
        (Abstention(), 100, 4, 7, 0),
        (Abstention(unfamiliar=0.5), 80, 3, 5, 1),
        (Abstention(below=0.9), 60, 2, 4, 1),
        (Abstention(below=0.55, unfamiliar=0.5), 60, 2, 4, 1),
    ],
)
def test_coverage_is_printed_beside_error(
    wary_predictor, mixed_test, abstention, coverage, wrong, given, strangers_refused
):
    result = evaluate(wary_predictor, mixed_test, abstention)
    assert (result.accuracy, result.coverage) == (60, coverage)
    assert result.error == pytest.approx(100 * wrong / given)
    assert (result.strangers, result.strangers_refused) == (2, strangers_refused)
    assert f"coverage {coverage}.00%" in str(result)
    assert f"({wrong} of {given} labels are wrong)" in str(result)


def test_refusing_every_image_prints_no_error_rate(wary_predictor, mixed_test):
    printed = str(evaluate(wary_predictor, mixed_test, Abstention(below=1)))
    assert "coverage 0.00%" in printed
    assert "error" not in printed


def test_a_model_without_familiarity_cannot_abstain_by_it(predictor, mixed_test):
    with pytest.raises(UserError, match="no familiarity"):
        evaluate(predictor, mixed_test, Abstention(unfamiliar=0.05))


@pytest.mark.slow
def test_two_models_are_paired_by_class_name(predictor, write_model, save_plain, tmp_path):
    for number in range(12):
        save_plain(tmp_path / "test" / "grün" / f"{number}.png", (0, 255 - number, 0))
    save_plain(tmp_path / "test" / "青" / "1.png", BLUE)
    write_model(tmp_path / "other", names=("grün", "=red", "青"))
    contest = evaluate(predictor, tmp_path / "test", other=Predictor(tmp_path / "other")).against
    assert (contest.count, contest.accuracy) == (13, 100)
    assert contest.other_accuracy == pytest.approx(100 / 13)
    assert "--model is better: +92.3 points" in str(contest)


@pytest.mark.parametrize("merged_name", ["warm", "red"])
@pytest.mark.parametrize("is_test_merged", [True, False])
@pytest.mark.slow
def test_merging_classes_makes_neither_model_better(
    write_model, save_plain, tmp_path, merged_name, is_test_merged
):
    names, merged = ("red", "green", "blue"), (merged_name, merged_name, "blue")
    for number in range(30):
        colour = tuple((255 - number) * np.eye(3, dtype=int)[number % 3])
        name = (merged if is_test_merged else names)[number % 3]
        save_plain(tmp_path / "test" / name / f"{number}.png", colour)
    write_model(tmp_path / "old", names=names)
    write_model(tmp_path / "new", names=merged[1:], mixing=[[1, 0], [1, 0], [0, 1]])
    old, new = Predictor(tmp_path / "old"), Predictor(tmp_path / "new")
    for model, other in [(old, new), (new, old)]:
        contest = evaluate(model, tmp_path / "test", other=other).against
        assert (contest.accuracy, contest.other_accuracy, contest.gain.value) == (100, 100, 0)
        assert contest.count + contest.left_out == 30


def test_an_unreadable_image_is_an_error_not_a_smaller_test_set(predictor, save_plain, tmp_path):
    save_plain(tmp_path / "青" / "1.png", BLUE)
    (tmp_path / "青" / "2.png").touch()
    with pytest.raises(UserError, match=r"2\.png"):
        evaluate(predictor, tmp_path)


def test_arrays_give_the_confusion_matrix(predictor):
    images = np.tile(np.uint8([GREEN, GREEN, BLUE])[:, None, None], (1, 4, 6, 1))
    result = evaluate_arrays(predictor, images, np.array([0, 1, 2]))
    assert result.confusion.tolist() == [[0, 1, 0], [0, 1, 0], [0, 0, 1]]
    assert result.accuracy == 200 / 3


@pytest.mark.parametrize("labels", [[0], [0, 3], [-1, 0], [0.0, 1.0], [[0, 1], [1, 0]]])
def test_labels_must_be_one_class_number_an_image(predictor, labels):
    with pytest.raises(UserError, match="label"):
        evaluate_arrays(predictor, np.zeros((2, 4, 6, 3), np.uint8), np.array(labels))
