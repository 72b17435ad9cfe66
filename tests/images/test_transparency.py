"""A shape on transparency stays visible, whatever its colour and whoever reads it."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import remixmatch_tf as rm
from remixmatch_tf.images import in_memory
from remixmatch_tf.images.decoding import decode, fit
from remixmatch_tf.images.image_files import read_images, thumbnail
from remixmatch_tf.images.preparation import Preparation
from remixmatch_tf.runs import migrate

COLORS = [(255,) * 3, (240,) * 3, (128,) * 3, (0,) * 3, (255, 255, 0), (255, 0, 0)]
GREY = Preparation((12, 12, 1))


def shape_in(color, *beside):
    """A bar of each colour. The transparent pixels have the first one too, as editors save them."""
    pixels = np.full((12, 12, 4), (*color, 0), np.uint8)
    for number, own in enumerate([color, *beside]):
        pixels[2:10, 1 + 4 * number : 3 + 4 * number] = (*own, 255)
    return pixels


@pytest.fixture(scope="module")
def in_graph():
    return tf.function(lambda x: decode(x, GREY), [tf.TensorSpec([], tf.string)], autograph=False)


@pytest.mark.parametrize("suffix", ["png", "gif", "webp"])
def test_every_reader_shows_a_shape_of_any_colour_alike(suffix, tmp_path, in_graph):
    path, shapes = tmp_path / f"a.{suffix}", np.stack(list(map(shape_in, COLORS)))
    for shape, from_batch in zip(shapes, fit(shapes, GREY.shape), strict=True):
        Image.fromarray(shape).save(path, lossless=True)
        [pixels] = read_images([path], GREY)
        assert abs(int(pixels[5, 1, 0]) - int(pixels[0, 0, 0])) > 64
        assert np.ptp(thumbnail(path, GREY, 800)[..., 1]) > 64
        [from_pillow] = next(in_memory.model_batches([Image.fromarray(shape)], GREY, 1))
        for other in (in_graph(path.read_bytes()), from_batch, from_pillow):
            np.testing.assert_array_equal(other, pixels)


def test_white_stays_the_background_unless_it_hides_a_part_of_the_outline():
    white, black = COLORS[0], COLORS[3]
    framed = shape_in(black)
    framed[2:10, 1:8], framed[3:9, 2:7] = (*black, 255), 255
    images = np.stack([framed, shape_in(black, white), shape_in(white, COLORS[2])])
    assert fit(images, GREY.shape)[:, 0, 0, 0].numpy().tolist() == [255, 128, 0]


@pytest.mark.slow
def test_a_stored_run_or_export_goes_on_laying_shapes_on_white(tmp_path):
    earlier = {"framing": "crop", "value_range": None, "bands": [], "deep_only": False}
    for name in ("a", "b"):
        (tmp_path / "set" / name).mkdir(parents=True)
        Image.fromarray(shape_in(COLORS[0])).save(path := tmp_path / "set" / name / "1.png")
    for stored in (None, earlier | {"legacy": False}):
        reading = migrate.preparation(stored)
        assert read_images([path], Preparation.from_json(GREY.shape, reading)).min() == 255
    places = {"labeled": str(tmp_path / "set"), "cache_dir": str(tmp_path / "cache")}
    assert rm.load_data(**places).labeled.images.min() == 128
    assert rm.load_data(**places, background="white").labeled.images.min() == 255
