import time

import numpy as np
import pytest
from PIL import Image

from remixmatch_tf.images import choice, image_files, picture
from remixmatch_tf.images.decoding import fit
from remixmatch_tf.images.preparation import ImageFlags

READERS = {
    "reading": lambda paths: image_files.read_images(paths, (4, 4, 3)),
    "sampling": lambda paths: choice.choose(ImageFlags(image_size=4, channels=3), [paths]),
}


@pytest.mark.parametrize("reader", READERS)
def test_threads_together_decode_no_more_than_one_file_may_hold(reader, tmp_path, monkeypatch):
    Image.new("RGBA", (10, 10)).save(tmp_path / "a.png")
    busy, counts, from_channels = [], [], picture.Picture.from_channels

    def slowly(*arguments):
        busy.append(None)
        time.sleep(0.01)
        counts.append(len(busy))
        busy.pop()
        return from_channels(*arguments)

    monkeypatch.setattr(picture.Picture, "from_channels", slowly)
    monkeypatch.setattr(picture, "MAX_PIXELS", 250)
    monkeypatch.setattr(image_files, "thread_count", lambda: 8)
    READERS[reader]([tmp_path / "a.png"] * 8)
    assert len(counts) == 8
    assert max(counts) <= 2


def test_a_large_image_is_converted_whole_though_in_parts():
    pixels = np.random.default_rng(0).integers(0, 256, (1100, 1000, 4), np.uint8)
    flat = Image.alpha_composite(Image.new("RGBA", (1000, 1100), "white"), Image.fromarray(pixels))
    grey = fit(pixels, (1100, 1000, 1), background="white")
    np.testing.assert_allclose(grey[..., 0], np.asarray(flat.convert("L"), int), atol=1)
