import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import scipy.special
import tensorflow as tf
from PIL import Image

from remixmatch_tf.images.decoding import fit
from remixmatch_tf.images.image_files import read_images
from remixmatch_tf.serving.predictor import Predictor
from remixmatch_tf.serving.saved_model import FORMAT, stored_description
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.machine import eval_batch

DESCRIPTION = "assets.extra/remixmatch.json"
NOISE = np.random.default_rng(0).integers(0, 256, (300, 9, 14, 3), np.uint8)


def expected_probabilities(images):
    return scipy.special.softmax(np.mean(images, axis=(1, 2)) * 4 / 255, axis=1)


@pytest.fixture(scope="module")
def signatures(export_dir):
    model = tf.saved_model.load(str(export_dir))
    yield model.signatures  # yielding keeps the model alive


@pytest.fixture
def export_copy(export_dir, tmp_path):
    return shutil.copytree(export_dir, tmp_path / "model")


def test_the_export_describes_itself(export_dir, predictor, tmp_path):
    assert predictor.image_shape == (4, 6, 3)
    assert predictor.class_names == ("=red", "grün", "青")
    assert stored_description(export_dir)["step"] == 640
    assert stored_description(tmp_path / "nothing") == {}


def test_probabilities_are_the_networks_over_several_batches(predictor):
    images = NOISE[:, :4, :6]
    assert len(images) > eval_batch(predictor.image_shape)
    expected = expected_probabilities(images)
    np.testing.assert_allclose(predictor.probabilities(images), expected, atol=1e-6)


def test_larger_images_get_smaller_batches():
    assert [eval_batch((side, side, 3)) for side in (28, 96, 1000)] == [256, 56, 1]


@pytest.mark.parametrize("images", [NOISE[:5], NOISE[:5, ..., :1]])
def test_other_sizes_and_channels_are_fitted(predictor, images):
    expected = expected_probabilities(fit(images, (4, 6, 3)).numpy())
    np.testing.assert_allclose(predictor.probabilities(images), expected, atol=1e-6)


def test_files_score_exactly_as_the_pixels_that_training_reads(signatures, tmp_path):
    paths = [tmp_path / f"image.{suffix}" for suffix in ("jpg", "png", "webp", "gif", "bmp")]
    exif = Image.Exif()
    exif[274] = 6
    for path, pixels in zip(paths, NOISE, strict=False):
        Image.fromarray(pixels).save(path, exif=exif)
    served = signatures["serving_default"](image_bytes=tf.constant([p.read_bytes() for p in paths]))
    trained = signatures["pixels"](pixels=tf.constant(read_images(paths, (4, 6, 3))))
    assert served.keys() == {"probabilities", "class_ids", "class_names", "accepted"}
    for name in served:
        np.testing.assert_array_equal(served[name], trained[name])


@pytest.mark.parametrize(("content", "cause"), [(b"", "is empty"), (b"II*\0", "format is TIFF")])
def test_the_export_keeps_its_input_checks(signatures, content, cause):
    with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
        signatures["serving_default"](image_bytes=tf.constant([content]))


def test_empty_batches_give_empty_results(signatures, predictor):
    result = signatures["serving_default"](image_bytes=tf.constant([], tf.string))
    assert {name: value.shape for name, value in result.items()} == {
        "probabilities": (0, 3),
        "class_ids": (0,),
        "class_names": (0,),
        "accepted": (0,),
    }
    assert predictor.probabilities(NOISE[:0]).shape == (0, 3)


@pytest.mark.slow
def test_it_loads_without_keras_or_this_package(export_dir, save_plain, tmp_path):
    script = """
import sys
sys.modules.update(keras=None, remixmatch_tf=None, PIL=None)
import tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
result = model.signatures["serving_default"](image_bytes=tf.io.read_file(sys.argv[2])[None])
print(result["class_ids"].numpy()[0], result["class_names"].numpy()[0].decode())
"""
    image = save_plain(tmp_path / "blue.jpg", (0, 0, 255), size=(40, 50))
    command = [sys.executable, "-X", "utf8", "-c", script, export_dir, image]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", cwd=tmp_path)
    assert done.stdout == "2 青\n", done.stderr


def test_exporting_again_replaces_the_model_and_keeps_added_files(export_copy, write_model):
    (export_copy / "notes.txt").write_text("mine")
    write_model(export_copy, step=1280)
    assert stored_description(export_copy)["step"] == 1280
    assert (export_copy / "notes.txt").read_text() == "mine"
    assert list(export_copy.parent.iterdir()) == [export_copy]


@pytest.mark.slow
def test_a_path_may_look_like_a_pattern(write_model, tmp_path):
    write_model(tmp_path / "runs [old]")
    probabilities = Predictor(tmp_path / "runs [old]").probabilities(NOISE[:1, :4, :6])
    np.testing.assert_allclose(probabilities, expected_probabilities(NOISE[:1, :4, :6]), atol=1e-6)


def test_other_folders_and_files_are_left_alone(write_model, tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    for output in (tmp_path, tmp_path / "thesis.tex"):
        with pytest.raises(UserError, match="left alone"):
            write_model(output)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_folder_without_an_export_is_refused(tmp_path):
    with pytest.raises(UserError, match="not an exported model"):
        Predictor(tmp_path)


def test_a_newer_format_is_refused(export_copy):
    (export_copy / DESCRIPTION).write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(UserError, match="Upgrade"):
        Predictor(export_copy)


@pytest.mark.parametrize("name", [DESCRIPTION, "saved_model.pb", "variables/variables.index"])
def test_a_half_copied_export_is_refused(export_copy, name):
    content = (export_copy / name).read_bytes()
    (export_copy / name).write_bytes(content[: len(content) // 2])
    with pytest.raises(UserError, match="damaged"):
        Predictor(export_copy)


def test_images_may_be_lists_of_any_sizes_or_pillow_images(predictor):
    images = [NOISE[0], NOISE[1, :5].astype(np.float32), Image.fromarray(NOISE[0, ..., 0])]
    batches = [NOISE[:1], NOISE[1:2, :5], NOISE[:1, ..., 0]]
    expected = np.concatenate([predictor.probabilities(batch) for batch in batches])
    np.testing.assert_allclose(predictor.probabilities(images), expected, atol=1e-6)
    np.testing.assert_allclose(predictor.probabilities(images[2]), expected[2:], atol=1e-6)
    assert predictor.probabilities([]).shape == (0, 3)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (NOISE / 255, r"x \* 255"),
        (list(NOISE / 127.5 - 1), "127.5"),
        (NOISE[0], "one image"),
        (NOISE.transpose(0, 3, 1, 2), "channels come last"),
        (["a.png"], "holds paths.*predict"),
        (None, "type NoneType"),
    ],
)
def test_other_images_are_refused_with_advice(predictor, images, message):
    with pytest.raises(UserError, match=message):
        predictor.probabilities(images)
