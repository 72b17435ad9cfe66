"""Runs with --p_unlabeled=estimate."""

import numpy as np
import pytest
from tiny import NETWORK, assert_identical, final_state, make_trainer, trained

import remixmatch_tf as rm
from remixmatch_tf.config.defaults import configure
from remixmatch_tf.datasets.arrays import Data, Part
from remixmatch_tf.datasets.survey.class_shares import Predictions
from remixmatch_tf.datasets.survey.survey import survey_pool
from remixmatch_tf.job.task import Task
from remixmatch_tf.judging.pool_review import PoolReview
from remixmatch_tf.judging.report import collapse_warnings
from remixmatch_tf.reporting.findings import collapse_warning

ESTIMATING = {"p_unlabeled": "estimate", "strong": "none", "w_rot": 0}


def dark_and_bright(pool, labels=(6, 6)):
    generator = np.random.default_rng(0)

    def part(counts):
        classes = np.repeat(np.int32([0, 1]), counts)
        images = generator.integers(0, 100, (len(classes), 8, 8, 1))
        return Part((images + 100 * classes[:, None, None, None]).astype("uint8"), classes)

    return Data(part(labels), part(pool), part([0, 0]), part([4, 4]), ("dark", "bright"))


@pytest.mark.parametrize("algorithm", ["quickmatch", "remixmatch"])
@pytest.mark.slow
def test_the_estimate_is_the_prior_of_the_images_that_are_drawn(algorithm, monkeypatch):
    monkeypatch.setattr(Predictions, "skill", lambda _: 0)
    data = dark_and_bright([170, 30], labels=(4, 12))
    config = configure(algorithm, {"dataset": "", "batch": 512, **NETWORK, **ESTIMATING})
    config = config.fitted(data.image_shape)
    feed = Task.of(config, data, None).feed(config, 1)
    drawn = feed.inputs(feed.arrays, np.int64(0), np.int64(0), static=False)["hidden_labels"]
    prior = make_trainer(algorithm, data, **ESTIMATING).state()["algorithm/p_data"]
    assert np.mean(drawn) > 0.2
    assert prior[1] == pytest.approx(np.mean(drawn), abs=0.1)


def test_the_guesses_for_an_uneven_pool_of_easy_classes_are_not_aligned():
    trainer = make_trainer("quickmatch", dark_and_bright([170, 30]), debias=1, **ESTIMATING)
    assert not [name for name in trained(trainer, 1) if name.startswith("algorithm/")]


@pytest.mark.slow
def test_a_pool_like_the_labels_trains_exactly_as_with_their_proportions():
    data = dark_and_bright([40, 40])
    estimated, copied = (
        trained(make_trainer("quickmatch", data, **ESTIMATING | {"p_unlabeled": word}), 2)
        for word in ("estimate", "labels")
    )
    assert_identical(estimated, copied)


@pytest.mark.parametrize(
    ("algorithm", "switch"), [("quickmatch", "align"), ("remixmatch", "use_dm")]
)
def test_only_a_run_that_aligns_surveys(algorithm, switch):
    assert configure(algorithm, ESTIMATING).surveys_pool
    assert not configure(algorithm, ESTIMATING | {switch: False}).surveys_pool
    assert configure(algorithm, ESTIMATING).unaligned().values()[switch] is False


def test_flexmatch_is_warned_that_images_left_out_prolong_its_warm_up():
    flags = {"p_unlabeled": "estimate", "align": True}
    assert "--nothreshold_warmup" in configure("flexmatch", flags).cautions()[0]
    assert not configure("flexmatch", flags | {"threshold_warmup": False}).cautions()
    assert not configure("flexmatch", flags | {"align": False}).cautions()


@pytest.mark.parametrize(("are_right", "warnings"), [(True, 0), (False, 1)])
def test_right_guesses_for_an_uneven_pool_are_no_collapse(are_right, warnings):
    data = dark_and_bright([480, 20])
    config = configure("quickmatch", {"dataset": "", **NETWORK, **ESTIMATING})
    config = config.fitted(data.image_shape)
    task, guesses = Task.of(config, data, None), data.unlabeled.labels * are_right
    odds, labeled = np.eye(2)[guesses], np.eye(2)[data.labeled.labels]
    review = PoolReview(
        data, task.pool(config), np.arange(500), odds, odds, np.zeros(500, bool), labeled
    )
    assert collapse_warning(data.class_names, data.label_counts(), review.guess_counts())
    assert len(collapse_warnings(config, review)) == warnings


@pytest.mark.slow
@pytest.mark.parametrize("skill", [0, 1])
def test_a_run_tells_of_its_survey_and_resumes_exactly(tmp_path, capsys, monkeypatch, skill):
    monkeypatch.setattr(Predictions, "skill", lambda _: skill)
    flags = {"batch": 8, "debias": 1, "train_dir": tmp_path, **NETWORK, **ESTIMATING}
    flags |= {"data": dark_and_bright([190, 10]), "warmup_pos": 0, "compare": False}
    rm.train("quickmatch", run_dir=tmp_path / "whole", train_steps=6, **flags)
    left_out = 200 - len(set(survey_pool(flags["data"]).rows))
    assert left_out > 0
    printed = capsys.readouterr().out
    assert f"drawn less often, and {left_out} of them never." in printed
    assert ("the guesses are not aligned" in printed) == bool(skill)
    rm.train("quickmatch", run_dir=tmp_path / "parts", train_steps=3, **flags)
    rm.train("quickmatch", run_dir=tmp_path / "parts", train_steps=6, extend=True, **flags)
    assert_identical(final_state(tmp_path / "whole"), final_state(tmp_path / "parts"))


@pytest.mark.slow
def test_a_run_warns_if_it_cannot_survey(tmp_path, capsys):
    flags = {"batch": 8, "train_steps": 1, "train_dir": tmp_path, "compare": False, **NETWORK}
    rm.train("quickmatch", data=dark_and_bright([90, 10], (2, 2)), **flags, **ESTIMATING)
    assert "because a class has under 3 labels" in capsys.readouterr().err
