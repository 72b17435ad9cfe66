import pytest
from matplotlib.figure import Figure
from PIL import Image

from remixmatch_tf.support import pictures
from remixmatch_tf.support.errors import UserError


def save(path, purpose="plot", width=1):
    pictures.save(Figure(figsize=(width, 1)), path, purpose, "--plot")


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".svg", ".pdf"])
def test_only_an_unchanged_picture_is_replaced(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    save(path)
    first = path.read_bytes()
    save(path, width=2)
    assert path.read_bytes() != first

    Figure().savefig(path)
    for content in (path.read_bytes(), first + b"a caption"):
        path.write_bytes(content)
        with pytest.raises(UserError, match=r"--plot=.* left alone\. Give another name"):
            save(path)
        assert path.read_bytes() == content


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_stamped_image_is_sound(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    save(path)
    with Image.open(path) as image:
        image.verify()
    assert pictures.is_stamped(str(path))


def test_summarize_refuses_a_photo_before_it_reads_the_runs(command, tmp_path):
    Image.new("RGB", (2, 2)).save(tmp_path / "photo.png")
    assert "left alone" in command("summarize", ".", "--plot=photo.png", status=2).err
