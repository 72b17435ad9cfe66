"""What a report recommends and whom it accuses, from made-up findings."""

import collections
import shlex

import numpy as np
import pytest

from remixmatch_tf.labeling.wanted import class_numbers
from remixmatch_tf.reporting.advice import next_steps
from remixmatch_tf.reporting.findings import Findings, Foreign, Group, Picture
from remixmatch_tf.reporting.page import write_page
from remixmatch_tf.reporting.pool_map import PoolMap
from remixmatch_tf.reporting.suspects import suspect_rows
from remixmatch_tf.reporting.thresholds import recommended, thresholds
from remixmatch_tf.reporting.trials import Kind, Trial
from remixmatch_tf.support.opinions import Opinions

NAMES = ("patches", "scratches", "pits")


def trial(kind, right=(40, 40, 20), wrong=(0, 0, 0)):
    labels = np.concatenate([np.repeat([0, 1, 2], right), np.repeat([0, 1, 2], wrong)])
    guesses = np.concatenate([np.repeat([0, 1, 2], right), np.repeat([1, 2, 0], wrong)])
    return Trial(kind, labels, Opinions.of(np.eye(3)[guesses]))


def findings(**changes):
    usual = {"method": "graph", "class_names": NAMES, "label_counts": np.array([8, 8, 8])}
    return Findings(**usual | {"trials": [trial(Kind.AUDIT)], "pool": "my heap"} | changes)


@pytest.mark.parametrize(
    ("changes", "action"),
    [
        ({}, "Use the model"),
        ({"trials": []}, "Label an audit"),
        ({"trials": [trial(Kind.FOLDS)]}, "Label an audit"),
        ({"trials": [], "pool": ""}, "give them as the test set"),
        ({"trials": [trial(Kind.AUDIT, (4, 4, 2))]}, "Add 50 images to the audit"),
        ({"trials": [trial(Kind.TEST, (7, 7, 5))]}, "Add 50 random images to the test set"),
        ({"waiting_audit": 7}, "Label the 7 audit images"),
        ({"missing_classes": collections.Counter(["rust"])}, "Label five images of “rust”"),
        ({"label_counts": np.array([8, 1, 8])}, "Label five more of “scratches”"),
        ({"label_counts": np.array([8, 8, 3])}, "Label five more of “pits”"),
        ({"trials": [trial(Kind.TEST, (60, 10, 30), (0, 9, 0))]}, "five more of “scratches”"),
        ({"trials": [trial(Kind.TEST, (80, 80, 80), (9, 9, 9))]}, "Label 10 more images"),
        ({"suspect_count": 2}, "Check 2 labels"),
        ({"foreign": Foreign(0.2, [], True)}, "unlike every class"),
    ],
)
def test_the_first_step(changes, action):
    assert action in next_steps(findings(**changes))[0].action


def test_only_one_step_starts_a_round_and_it_goes_on_where_the_labels_are_kept():
    own = {"trials": [], "label_counts": np.array([8, 1, 8])}
    for table, program in (("", "suggest"), ("heap-labels.csv", "label")):
        steps = next_steps(findings(**own, live_table=table))
        assert [step.command.split()[1:2] for step in steps] == [[program], [], []]


def test_a_weak_class_is_told_in_images():
    [step, *_] = next_steps(findings(trials=[trial(Kind.TEST, (90, 7, 90), (0, 3, 0))]))
    assert "7 of 10" in step.reason


def test_a_useless_model_is_not_recommended():
    steps = next_steps(findings(trials=[trial(Kind.AUDIT, (5, 5, 5), (40, 40, 40))]))
    assert [step.action.split()[0] for step in steps] == ["Label"]


def test_a_command_survives_the_shell():
    assert "--images=my heap" in shlex.split(next_steps(findings(trials=[]))[0].command)
    names = ('a, "b"', "$c", "d")
    step = next_steps(findings(class_names=names, label_counts=np.array([1, 1, 8])))[0]
    flags = dict(word.split("=", 1) for word in shlex.split(step.command)[2:])
    assert (class_numbers(flags["--classes"], names), flags["--count"]) == ([0, 1], "10")


def test_cross_validation_is_not_called_the_accuracy():
    assert "has not been measured" in findings(trials=[trial(Kind.FOLDS)]).headline()
    assert "100.0% of 100 audit images" in findings().headline()


def test_a_class_with_few_images_says_so_in_place_of_0(tmp_path):
    write_page(findings(trials=[trial(Kind.AUDIT, (40, 40, 0), (0, 0, 2))]), tmp_path / "r.html")
    row = (tmp_path / "r.html").read_text().split("<bdi>pits</bdi>")[1].split("</tr>")[0]
    assert "too few images to measure" in row
    assert "%" not in row


def test_names_stay_text_in_every_part_of_the_page(tmp_path):
    names = ("<i>a", '"><i>b', "</title><i>c")
    pictures = [Picture(np.zeros((4, 4, 3), np.uint8), "<i>.png", names[0], names[1], 0.5)]
    points = np.random.default_rng(0).normal(size=(24, 4))
    own = findings(
        class_names=names,
        label_counts=np.array([1, 8, 8]),
        missing_classes=collections.Counter(["<i>"]),
        guess_counts=np.array([1, 2, 3]),
        pool_map=PoolMap.of(points, np.arange(24) % 4 - 1, 0),
        typical={names[0]: pictures},
        foreign=Foreign(0.1, [Group(0.1, pictures)], True),
        suspects=pictures,
        second_opinion="a fold",
        run_dir="<i>",
    )
    write_page(own, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "<i>" not in page
    assert page.count("<circle") == 24


def test_the_threshold_cuts_off_the_unsure_mistakes_and_stays_put():
    confidence = np.linspace(0.6, 1, 200)
    best = recommended(thresholds(confidence, np.arange(200) >= 35))
    assert (best.confidence, best.coverage, best.error.value) == (0.7, 75, 0)
    assert recommended(thresholds(confidence, np.arange(200) % 9 > 0)).confidence == 0.7
    assert recommended(thresholds(confidence / 2, np.ones(200, bool))).coverage == 100


def test_the_recommended_threshold_keeps_its_stated_error():
    random, kept = np.random.default_rng(0), 0
    for _ in range(200):
        confidence = random.uniform(0.5, 1, 50)  # calibrated, so the true error is known
        best = recommended(thresholds(confidence, random.random(50) < confidence))
        kept += 100 * (1 - max(best.confidence, 0.5)) / 2 <= best.error.high
    assert kept >= 0.92 * 200


def test_a_class_s_only_label_is_never_accused():
    labels = np.array([0, 0, 0, 1, 2, 2])
    opinions = Opinions.of(np.eye(3)[[0, 0, 2, 0, 2, 2]], labels)
    for fold, votes in [(opinions, opinions), (opinions, None), (None, opinions)]:
        assert suspect_rows(labels, fold, votes).tolist() == [2]


def test_two_opinions_must_agree_to_accuse():
    labels = np.array([0, 0, 1, 1])
    fold, votes = (Opinions.of(np.eye(2)[each], labels) for each in ([1, 1, 1, 1], [0, 1, 1, 0]))
    assert suspect_rows(labels, fold, votes).tolist() == [1]


def test_a_lone_opinion_that_is_often_wrong_accuses_nothing():
    labels = np.array([0, 0, 0, 1, 1, 1])
    assert not len(suspect_rows(labels, None, Opinions.of(np.eye(2)[[1, 1, 0, 1, 1, 0]], labels)))
