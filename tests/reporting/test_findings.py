import numpy as np
import pytest
import scipy.special
import scipy.stats

from remixmatch_tf.judging.folds import Folds
from remixmatch_tf.reporting.findings import collapse_warning
from remixmatch_tf.reporting.trials import Kind, Trial
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.support.opinions import Opinions
from remixmatch_tf.support.shares import Share
from remixmatch_tf.training.selection import Selection, cautious_temperature, fit_temperature


@pytest.mark.parametrize("right", [0, 8, 10])
def test_the_interval_is_clopper_and_pearsons(right):
    exact = 100 * np.array(scipy.stats.binomtest(right, 10).proportion_ci())
    assert Share.of(np.arange(10) < right) == pytest.approx((10 * right, *exact))


def test_the_gains_interval_covers_the_truth():
    generator, labels, covered = np.random.default_rng(0), np.zeros(100, int), 0
    for _ in range(500):
        chance = generator.random(100)  # 12% are wins and 4% losses
        own, other = (chance > 0.12) & (chance < 0.3), chance < 0.26
        opinions = (Opinions.of(np.eye(2)[each.astype(int)]) for each in (own, other))
        gain = Trial(Kind.TEST, labels, *opinions).gain()
        covered += gain.low <= 8 <= gain.high
    assert 0.93 < covered / 500 < 0.99


def test_confusion_and_calibration():
    own = Opinions.of(np.array([[0.6, 0.4, 0], [0.35, 0.65, 0], [0, 1, 0]]))
    trial = Trial(Kind.TEST, np.array([0, 0, 1]), own, None)
    assert trial.confusion("abc") == {("a", "a"): 1, ("a", "b"): 1, ("b", "b"): 1}
    bins = [(each.images, each.confidence, each.accuracy.value) for each in trial.calibration()]
    assert bins == [(2, 62.5, 50), (1, 100, 100)]


def test_a_class_with_under_five_images_has_no_recall():
    labels, guesses = np.repeat([0, 1, -1], [5, 4, 5]), np.repeat([0, 2], [4, 10])
    trial = Trial(Kind.AUDIT, labels, Opinions.of(np.eye(3)[guesses]))
    assert {label: share.value for label, share in trial.recalls().items()} == {0: 80}
    assert trial.accuracy().value == pytest.approx(100 * 4 / 14)


def test_a_small_audit_moves_the_temperature_less_than_a_large_one():
    generator = np.random.default_rng(0)
    logits = generator.normal(0, 2, (5000, 4))
    labels = generator.multinomial(1, scipy.special.softmax(logits, 1)).argmax(1)
    assert cautious_temperature(3 * logits, labels) == pytest.approx(3, rel=0.05)
    # With no mistake, the plain fit would make every confidence 100%.
    assert 0.3 < cautious_temperature(logits[:30], logits[:30].argmax(1)) < 1


@pytest.mark.parametrize(
    ("labels", "guesses", "warns"),
    [
        ([2, 2, 2], [95, 5, 0], True),
        ([2, 2, 2], [50, 30, 20], False),
        ([18, 1, 1], [90, 6, 4], False),
    ],
)
def test_collapse_is_judged_against_the_labels(labels, guesses, warns):
    assert bool(collapse_warning("abc", np.array(labels), np.array(guesses))) == warns


def test_the_temperature_undoes_overconfidence():
    generator = np.random.default_rng(0)
    logits = generator.normal(0, 2, (5000, 4))
    labels = generator.multinomial(1, scipy.special.softmax(logits, 1)).argmax(1)
    assert fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.05)


def test_the_best_checkpoint_survives_worse_ones_and_a_resume(tmp_path):
    state = dict.fromkeys(("ema", "statistics", "input_mean", "input_std"), np.zeros(1))
    for step, right in enumerate([1, 3, 3, 2]):
        logits = np.eye(2)[(np.arange(4) < right).astype(int)]
        Selection(tmp_path, "accuracy").offer(
            checkpoints.Checkpoint(state, step, 0), {"accuracy": right / 4}, logits, np.ones(4, int)
        )
    best = checkpoints.best(tmp_path)
    assert best.step == 2
    assert "temperature" not in best.state


def test_folds_share_each_class_evenly():
    labels = np.repeat([0, 1, 2], [9, 3, 6])
    numbers = Folds(3, labels, np.arange(len(labels))).numbers
    assert [np.bincount(labels[numbers == fold]).tolist() for fold in range(3)] == [[3, 1, 2]] * 3
