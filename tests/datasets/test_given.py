"""`Data` from what programs hold: floats, Pillow images, names, lists of files and datasets."""

import io
import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.support.errors import UserError

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 8, 10, 3), np.uint8)
IMAGES[0, :2, 0] = [[0], [255]]
LABELS = np.array([1, 0, 2, 1, 0, 2])
NAMES = ["dog", "cat", "猫", "dog", "cat", "猫"]
CLASSES = ("cat", "dog", "猫")
slices = tf.data.Dataset.from_tensor_slices


def assert_holds(part, images, labels=LABELS):
    np.testing.assert_array_equal(part.images, images)
    np.testing.assert_array_equal(part.labels, labels)


def write(folder, images):
    paths = [folder / name / f"{row}.png" for row, name in enumerate(NAMES)]
    for path, image in zip(paths, images, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return paths


@pytest.mark.parametrize(
    "images",
    [
        IMAGES.astype(np.float32),
        IMAGES * 0.999,
        tf.constant(IMAGES, tf.bfloat16),
        list(tf.constant(IMAGES)),
        list(map(Image.fromarray, IMAGES)),
    ],
    ids=["whole floats", "resized floats", "a tensor", "tensors", "Pillow"],
)
def test_pixels_come_in_many_forms(images):
    assert_holds(Data.from_arrays(images, LABELS).labeled, IMAGES)


def test_a_pillow_image_is_read_as_its_file_would_be():
    upright, exif, file = Image.fromarray(IMAGES[0]), Image.Exif(), io.BytesIO()
    exif[274] = 6
    upright.rotate(90, expand=True).save(file, "PNG", exif=exif)
    palette, clear = upright.quantize(9), Image.new("RGBA", upright.size)
    images = [Image.open(file), palette, clear, upright.convert("L")]
    shown = [upright, palette.convert("RGB"), IMAGES[0] | 255, images[3].convert("RGB")]
    assert_holds(Data.from_arrays(images, [0, 1, 0, 1]).labeled, shown, [0, 1, 0, 1])


@pytest.mark.parametrize(
    ("images", "error"),
    [
        (IMAGES / 255, 0),
        (IMAGES / 127.5 - 1, 0),
        (IMAGES / 240 - 0.03, 9),
        (IMAGES * 1.04 - 5, 6),
        (IMAGES.astype(np.uint16) * 16, 1),
        (IMAGES / 50 + 293, 30),
        (IMAGES / 50, 30),
        (IMAGES.astype(np.int16) * 8 - 1000, 30),
    ],
)
def test_following_the_advice_on_other_values_gives_the_picture(images, error):
    with pytest.raises(UserError, match="not pixels from 0 to 255") as refusal:
        Data.from_arrays(images, LABELS)
    (advice,) = re.findall(r"(?:[Pp]ass|as in) (.*astype\('uint8'\))", str(refusal.value))
    mended = Data.from_arrays(eval(advice, {"x": images, "np": np}), LABELS)
    np.testing.assert_allclose(mended.labeled.images, IMAGES.astype(int), atol=error)


def test_blank_and_faint_arrays_are_pointed_out(capsys):
    Data.from_arrays((IMAGES / 256).astype(np.uint8), LABELS)
    assert re.search("6 of 6 labelled images.*blank.*astype", capsys.readouterr().err)
    Data.from_arrays(IMAGES, LABELS, IMAGES // 16)
    assert "pool image spans only 16 of 256" in capsys.readouterr().err
    Data.from_arrays(IMAGES, LABELS)
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    "labels", [NAMES, np.array(NAMES), np.array(NAMES, object), tf.constant(NAMES), iter(NAMES)]
)
def test_labels_may_be_names(labels):
    data = Data.from_arrays(IMAGES, labels, test=(IMAGES[:1], ["猫"]))
    assert data.class_names == CLASSES
    assert (data.labeled.labels.tolist(), data.test.labels.tolist()) == (LABELS.tolist(), [2])


def test_class_names_give_the_order_of_named_labels(capsys):
    data = Data.from_arrays(IMAGES, NAMES, class_names=CLASSES[::-1], valid=(IMAGES, LABELS * 1.0))
    assert_holds(data.labeled, IMAGES, 2 - LABELS)
    assert_holds(data.valid, IMAGES)
    Data.from_arrays(IMAGES, ["Cat", *NAMES[1:]])
    assert "'Cat' and 'cat'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"images": (IMAGES - 120.0) / 60}, "standardised"),
        ({"images": np.where(IMAGES, IMAGES, np.nan)}, "NaN"),
        ({"images": np.array(["a.png"] * 6)}, "holds paths"),
        ({"images": "photos"}, "holds paths"),
        ({"images": None}, "type NoneType"),
        ({"images": {"cat": IMAGES}}, "type dict"),
        ({"images": [None] * 6}, "holds NoneType"),
        ({"images": list(zip(IMAGES, LABELS, strict=True))}, "without their labels"),
        ({"images": list(IMAGES.transpose(0, 3, 1, 2))}, "channels come last"),
        ({"images": np.concatenate([IMAGES, IMAGES[..., :1]], 3)}, "no alpha"),
        ({"images": slices(IMAGES)}, "from_dataset"),
        ({"labels": None}, "type NoneType"),
        ({"labels": "abcabc"}, "type str"),
        ({"labels": [*NAMES[:5], None]}, "None in row 5"),
        ({"labels": [*NAMES[:5], np.nan]}, "nan in row 5"),
        ({"labels": [*NAMES[:5], ""]}, "'' in row 5"),
        ({"labels": [*NAMES[:5], -1]}, "mixes names and numbers"),
        ({"labels": [*NAMES[:5], ["cat", "dog"]]}, "one class"),
        ({"labels": np.where(LABELS, LABELS, np.nan)}, "such as nan"),
        ({"test": (IMAGES[:1], ["dogs"])}, "Did you mean dog"),
        ({"test": (IMAGES, LABELS)}, "`test` has numbers"),
        ({"class_names": dict(enumerate(CLASSES))}, "type dict"),
        ({"class_names": set(CLASSES)}, "no order"),
        ({"class_names": 3}, "type int"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(UserError, match=message):
        Data.from_arrays(**{"images": IMAGES, "labels": NAMES} | changes)


def test_a_closed_pillow_image_is_named(tmp_path):
    with Image.open(write(tmp_path, IMAGES)[0]) as image:
        pass
    with pytest.raises(UserError, match=r"load\(\) on each before"):
        Data.from_arrays([image] * 6, NAMES)


def test_files_are_read_as_the_command_reads_them(tmp_path, capsys):
    paths = write(tmp_path, IMAGES[..., 0].astype(np.uint16) * 16)
    pool = (path for path in [*paths[:2], tmp_path / "lost.png"])
    data = Data.from_files(np.array(paths, str), NAMES, pool, test=(paths[:1], ["dog"]))
    assert_holds(data.labeled, IMAGES[..., :1])
    assert_holds(data.unlabeled, IMAGES[:2, ..., :1], [-1, -1])
    assert (data.class_names, data.preparation.value_range) == (CLASSES, (0, 4095))
    assert data.paths["unlabeled"] == paths[:2]
    printed = capsys.readouterr()
    assert "value_range='0,4095'" in printed.out
    assert "lost.png" in printed.err
    padded = Data.from_files(paths, LABELS, image_size=10, framing="pad")
    np.testing.assert_array_equal(padded.labeled.images[:, 1:9], IMAGES[..., :1])


@pytest.mark.parametrize(
    ("paths", "flags", "message"),
    [
        (["lost.png"] * 6, {}, "lost.png: No such file"),
        ("photos", {}, "a list of the image files' paths"),
        (IMAGES, {}, "from_arrays"),
        (["a.png"], {}, "for 1 images"),
        (["a.png"] * 6, {"framing": "padded"}, "Did you mean pad"),
        (["a.png"] * 6, {"image_size": (8, 8)}, "whole number"),
    ],
)
def test_mistakes_with_files_are_named(paths, flags, message):
    with pytest.raises(UserError, match=message):
        Data.from_files(paths, NAMES, **flags)


@pytest.mark.parametrize("batch", [0, 4])
@pytest.mark.parametrize(
    "elements",
    [
        (IMAGES, LABELS),
        (IMAGES[..., 0], LABELS[:, None] * 1.0),
        (IMAGES.astype(np.float32), np.eye(3)[LABELS]),
        {"image": IMAGES, "label": NAMES, "id": LABELS},
    ],
    ids=["pairs", "grey", "one-hot", "dicts"],
)
def test_datasets_may_be_batched_or_not(elements, batch):
    images = elements["image"] if isinstance(elements, dict) else elements[0]
    labeled, pool = (x.batch(batch) if batch else x for x in (slices(elements), slices(images)))
    data = Data.from_dataset(labeled, pool, test=labeled)
    expected = images.reshape(6, 8, 10, -1)
    assert_holds(data.labeled, expected)
    assert_holds(data.test, expected)
    assert_holds(data.unlabeled, expected, [-1] * 6)


def test_keras_folders_keep_their_class_names_even_if_one_lacks_a_class(tmp_path):
    write(tmp_path / "all", IMAGES)
    for path in write(tmp_path / "few", IMAGES)[1::3]:
        path.unlink()
    (tmp_path / "few/cat").rmdir()
    labeled, test = (
        keras.utils.image_dataset_from_directory(tmp_path / name, image_size=(5, 5), shuffle=False)
        for name in ("all", "few")
    )
    data = Data.from_dataset(labeled, test=test)
    assert data.class_names == CLASSES
    assert_holds(data.test, data.labeled.images[2:], [1, 1, 2, 2])


def test_a_dataset_of_several_sizes_is_framed(capsys):
    strips = slices((IMAGES, LABELS)).map(lambda image, label: (image[: 2 + label], label))
    with pytest.raises(UserError, match=r"differ in size.*image_size"):
        Data.from_dataset(strips)
    Data.from_dataset(strips, image_size=10, framing="crop")
    assert "drops 70% of a typical image" in capsys.readouterr().err
    data = Data.from_dataset(strips, image_size=10)
    np.testing.assert_array_equal(data.labeled.images[1, 4:6], IMAGES[1, :2])
    assert data.preparation.framing == "pad"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: (IMAGES, LABELS), "type tuple"),
        (lambda: slices(IMAGES), r"neither \(image, label\)"),
        (lambda: slices({"x": IMAGES, "y": LABELS}), r"neither \(image, label\)"),
        (lambda: slices((IMAGES, LABELS)).repeat(), "never ends"),
        (lambda: slices((IMAGES, LABELS)).repeat().filter(lambda x, y: y >= 0), "repeat"),
        (lambda: slices((IMAGES / 255, LABELS)), r"x \* 255"),
        (lambda: slices((NAMES, LABELS)), "from_files"),
        (lambda: slices((IMAGES.transpose(0, 3, 1, 2), LABELS)), "channels come last"),
        (lambda: slices((IMAGES, LABELS)).take(0), "empty"),
        (lambda: slices(NAMES).map(tf.io.read_file), "failed"),
    ],
)
def test_mistakes_with_datasets_are_named(make, message, monkeypatch):
    monkeypatch.setattr("remixmatch_tf.datasets.given._MOST_DATASET_BYTES", 10**4)
    with pytest.raises(UserError, match=message):
        Data.from_dataset(make())
