"""--teacher and --rounds."""

import dataclasses
import shutil

import numpy as np
import pytest
import tensorflow as tf
from tiny import DIGITS, NETWORK, assert_identical, final_state, random_data, words

import remixmatch_tf as rm
from remixmatch_tf.config.defaults import configure
from remixmatch_tf.datasets.arrays import Part
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.runs.teacher_labels import TeacherLabels
from remixmatch_tf.training.feeds.images import ImageFeed
from remixmatch_tf.training.feeds.taught import TaughtFeed

SHORT = {**NETWORK, "batch": 8, "ema": 0.5, "bn_momentum": 0.5, "lr": 0.03, "strong": "none"}


def train(folder, data=None, **flags):
    flags = {**SHORT, "train_steps": 60, "color_ops": False, **flags}
    return rm.train("supervised", data=data or random_data(), run_dir=folder, quiet=True, **flags)


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    return train(tmp_path_factory.mktemp("teacher")).run_dir


def test_a_lesson_has_each_class_s_surest_images_in_the_labelled_proportions():
    guesses = np.array([0, 0, 0, 0, 0, 0, 1, 3])
    certainty = np.array([0.5, 0.9, 0.6, 0.8, 0.7, 0.4, 0.3, 1.0])
    lesson = TeacherLabels.of(guesses, certainty, np.array([1, 2, 1, 0]), keep=1)
    assert lesson.rows.tolist() == [1, 3, 6, 6, 6, 6]
    assert lesson.labels.tolist() == [0, 0, 1, 1, 1, 1]


def test_a_student_s_batch_ends_with_pool_images_under_the_teacher_s_labels():
    data, flags = random_data(), {"dataset": "", "batch": 8, "teacher": "x", "augment": "x.x"}
    config = configure("supervised", {**flags, "strong": "cta", "strong_labeled": False})
    images = ImageFeed(config, data, 1)
    feed = TaughtFeed(config, images, TeacherLabels(np.array([4]), np.array([2])), 1)
    images._plan = dataclasses.replace(
        config.plan, labeled=configure("supervised", {}).plan.labeled
    )
    inputs = feed.inputs(feed.arrays, *tf.constant([0, 0], tf.int64), static=False)
    assert inputs["labels"].numpy()[2:].tolist() == [2] * 6
    pixels = np.rint((inputs["images"] + 1) * 127.5)
    assert [np.array_equal(each, data.unlabeled.images[4]) for each in pixels] == [0] * 2 + [1] * 6
    assert config.plan.cta, "a student is noised"
    assert configure("supervised", flags).plan.labeled.is_strong


@pytest.mark.slow
def test_a_student_of_another_size_learns_from_its_teacher_and_outlives_it(teacher, tmp_path):
    """Its own labels are all wrong, and its classes are in another order."""
    data, own_teacher = random_data(), shutil.copytree(teacher, tmp_path / "teacher")
    wrong = Part(data.labeled.images, (data.labeled.labels + 1) % 3)
    parts = wrong, data.unlabeled, data.valid, Part(data.test.images, 2 - data.test.labels)
    reordered = rm.Data(*parts, data.class_names[::-1])
    flags = {"teacher": own_teacher, "teacher_share": 0.9, "filters": 8}
    flags |= {"lr": 0.01, "batch": 16, "ema": 0.9, "bn_momentum": 0.9}
    result = train(tmp_path / "student", reordered, **flags, train_steps=150)
    lesson = TeacherLabels.load(RunFolder(result.run_dir).teacher_labels)
    assert np.mean(lesson.labels == 2 - data.unlabeled.labels[lesson.rows]) > 0.9
    assert (
        np.mean(rm.load_model(result.run_dir).class_ids(data.test.images) == parts[3].labels) > 0.6
    )

    shutil.rmtree(own_teacher)
    train(tmp_path / "student", reordered, **flags, train_steps=152, extend=True)
    assert final_state(result.run_dir)["updates"] == 152


@pytest.mark.slow
def test_rounds_equal_a_chain_of_teachers_and_resume_exactly(command, tmp_path):
    flags = words(**DIGITS, algorithm="pi_model", train_steps=4, report_kimg=1, save_kimg=0)
    printed = command("train", *flags, "--rounds=2", "--run_dir=both")
    assert "Round 2 of 2" in printed.out
    assert "Model-labelled" in printed.out
    end = final_state("both")
    command("train", *flags, "--teacher=both/round_1", "--run_dir=student")
    assert_identical(final_state("student"), end)

    checkpoints.listing(tmp_path / "both" / "tf")[-1].unlink()
    shutil.rmtree("both/round_1")
    assert "Resuming from update 3" in command("train", *flags, "--rounds=2", "--run_dir=both").out
    assert_identical(final_state("both"), end)


@pytest.mark.slow
def test_mistakes(teacher, tmp_path):
    data = random_data()
    no_pool = dataclasses.replace(data, unlabeled=Part(data.test.images[:0], data.test.labels[:0]))
    with pytest.raises(rm.UserError, match="--teacher: there is no folder"):
        train(tmp_path, teacher=tmp_path / "absent")
    with pytest.raises(rm.UserError, match=r"other classes.*'3'"):
        train(tmp_path, random_data(classes=4), teacher=teacher)
    with pytest.raises(rm.UserError, match="there are none"):
        train(tmp_path, no_pool, teacher=teacher)
    with pytest.raises(rm.UserError, match="not on cached features"):
        configure("fixmatch", {"backbone": "x", "backbone_mode": "cached", "rounds": 2})
    (tmp_path / "lesson.npz").write_bytes(b"PK\x03\x04")
    with pytest.raises(rm.UserError, match="damaged"):
        TeacherLabels.load(tmp_path / "lesson.npz")
    with pytest.raises(rm.UserError, match="Raise --batch"):
        train(tmp_path, teacher=teacher, batch=2, replicas=2)


@pytest.mark.parametrize("algorithm", ["supervised", "quickmatch", "fixmatch", "mixmatch"])
def test_a_student_s_baseline_has_the_same_noise(algorithm):
    config = configure(algorithm, {"rounds": 2, "compare": True})
    assert config.values()["compare"]
    assert config.labels_only().plan.labeled == config.plan.labeled
