"""By default, images that are clearly beyond a run's own get no label."""

import csv

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import remixmatch_tf as rm
from remixmatch_tf.images.decoding import fit
from remixmatch_tf.networks.architecture import Architecture
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.runs.checkpoints import Checkpoint
from remixmatch_tf.runs.own_sample import OwnSample
from remixmatch_tf.serving.export import served_model
from remixmatch_tf.serving.familiarity import Familiarity, appearance
from remixmatch_tf.serving.saved_model import write_saved_model

SHAPE = (32, 32, 3)
BLACK = np.zeros((1, *SHAPE), np.uint8)
NOISE = np.random.default_rng(0).integers(0, 256, (1, *SHAPE), np.uint8)


def scenes(count, seed):
    """Smooth patches of random colours."""
    patches = np.random.default_rng(seed).integers(0, 256, (count, 4, 4, 3))
    return tf.cast(tf.image.resize(patches, SHAPE[:2]), tf.uint8).numpy()


def points(count, seed):
    """Embeddings that point roughly one way, as those of one kind of image do."""
    return np.random.default_rng(seed).normal(2, size=(count, 128)).astype("float32")


def accepted(own, new):
    """Each is a pair of embeddings and pixels."""
    familiarity = Familiarity(own[0], appearance(own[1]).numpy())
    return familiarity.outputs(new[0], appearance(new[1]))["accepted"].numpy()


@pytest.mark.parametrize("count", [4, 12, 40, 400])
def test_ordinary_images_are_accepted_however_few_the_run_has(count):
    own, new = (points(count, 0), scenes(count, 0)), (points(1000, 1), scenes(1000, 1))
    assert accepted(own, new).mean() > 0.995
    assert not accepted(own, (-new[0], new[1])).any()
    assert not accepted(own, (points(2, 1), np.concatenate([BLACK, NOISE]))).any()


def test_frames_of_a_few_videos_do_not_make_the_next_video_strange():
    frames = np.repeat(points(20, 0), 10, 0) + 0.1 * (points(200, 2) - 2)
    own = frames, np.repeat(scenes(20, 0), 10, 0)
    assert accepted(own, (points(1000, 1), scenes(1000, 1))).mean() > 0.995


def test_two_tight_classes_of_plain_shapes_still_refuse_blank_frames_and_noise():
    random, shapes = np.random.default_rng(0), np.full((80, *SHAPE), 128, np.uint8)
    for shape, (top, left, size) in zip(shapes, random.integers(4, 14, (80, 3)), strict=True):
        shape[top : top + size, left : left + size] = 255
    embeddings = np.tile(points(2, 0), (41, 1)) + 0.01 * points(82, 1)
    new = embeddings[40:], np.concatenate([shapes[40:], BLACK, NOISE])
    assert accepted((embeddings[:40], shapes[:40]), new).tolist() == [True] * 40 + [False] * 2


def test_margins_do_not_disguise_a_blank_frame():
    own, blank = (fit(x[:, :20], SHAPE, "pad").numpy() for x in (scenes(40, 0), BLACK + 100))
    assert not accepted((points(40, 0), own), (points(1, 1), blank)).any()


def test_a_stray_in_the_sample_does_not_vouch_for_itself():
    own = np.concatenate([points(59, 0), -points(1, 1)]), np.concatenate([scenes(59, 0), BLACK])
    assert accepted(own, own).tolist() == [True] * 59 + [False]


@pytest.mark.parametrize("blur", [0, 0.2])
def test_an_own_image_or_its_copy_is_no_more_familiar_than_a_new_one(blur):
    own = points(300, 0), points(300, 1)[:, :4]
    familiarity = Familiarity(*own)
    again = familiarity(own[0] + blur * (points(300, 2) - 2), own[1]).numpy()
    assert again.mean() < 0.52  # new images are spread evenly from 0 to 1
    if not blur:
        np.testing.assert_allclose(again, familiarity.of_own(), atol=0.01)


@pytest.mark.slow
def test_predict_and_the_export_refuse_the_same_images(tmp_path, command):
    classifier = Classifier(Architecture(arch="quick", filters=4).fitted(SHAPE).build, SHAPE, 2, {})
    sample = OwnSample(scenes(40, 0), appearance(scenes(40, 0)).numpy())
    checkpoint = Checkpoint(classifier.inference_state(), 0, 0)
    write_saved_model(served_model(classifier, checkpoint, "ab", sample), tmp_path / "model")
    images = np.concatenate([scenes(1, 1), BLACK, NOISE])
    (tmp_path / "in").mkdir()
    for number, image in enumerate(images):
        Image.fromarray(image).save(f"in/{number}.png")

    def rows(*flags):
        printed = command("predict", "--model=model", "--images=in", *flags)
        return list(csv.DictReader(printed.out.splitlines()))

    usual, unchecked = rows(), rows("--abstain_unfamiliar=0")
    assert [row["label"] for row in usual] == [usual[0]["guess"], "", ""]
    assert [row["label"] for row in unchecked] == [row["guess"] for row in usual]
    assert rm.predict("model", "in", "out.csv").abstained == 2
    assert rm.load_model("model").accepted(images).tolist() == [True, False, False]
    files = tf.stack([tf.io.read_file(f"in/{number}.png") for number in range(3)])
    served = tf.saved_model.load("model").signatures["serving_default"](image_bytes=files)
    assert served["accepted"].numpy().tolist() == [True, False, False]


def test_an_export_from_before_there_was_that_output_accepts_everything(golden):
    model = rm.load_model(golden / "run_format_1/export/1")
    assert model.accepted(np.zeros((2, *model.image_shape), np.uint8)).tolist() == [True, True]
