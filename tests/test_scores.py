import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from remixmatch_tf.support.scores import Scores, unknown_score


def test_mean_recall_weighs_classes_alike():
    labels = np.array([0] * 8 + [2] * 2)
    assert Scores.of(labels, np.zeros(10, int), np.zeros(10)) == Scores(80, 50)


def test_a_worked_example_with_unknown_images():
    labels, guesses = np.array([0, 0, 1, 1, -1, -1]), np.array([0, 0, 1, 0, 0, 1])
    scores = Scores.of(labels, guesses, np.array([0.1, 0.6, 0.2, 0.3, 0.7, 0.3]))
    assert scores == Scores(75, 75, auroc=100 * 6.5 / 8, open_recall=50)
    assert Scores.of(labels, guesses, np.zeros(6), labels < 0).open_recall == pytest.approx(250 / 3)
    assert Scores.of(labels[4:], guesses[4:], np.zeros(2)) == Scores()


def test_auroc_agrees_with_scikit_learn_on_tied_scores():
    random = np.random.default_rng(0)
    labels = random.integers(-1, 3, 500)
    values = (random.random(500) + 0.3 * (labels < 0)).round(1)
    expected = roc_auc_score(labels < 0, values)
    assert Scores.of(labels, labels, values).auroc == pytest.approx(100 * expected)


def test_an_unsure_model_suggests_an_unknown_class():
    probabilities = np.array([[0.25, 0.75], [0.5, 0.5]])
    assert unknown_score({"probabilities": probabilities}).tolist() == [0.25, 0.5]


def test_a_model_s_own_score_comes_first():
    outputs = {"probabilities": np.array([[0.5, 0.5]]), "unknown": np.array([0.125])}
    assert unknown_score(outputs).tolist() == [0.125]
