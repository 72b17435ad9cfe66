import errno
import itertools
import os
import unicodedata

import numpy as np
import pytest
from PIL import Image

from remixmatch_tf.images import image_files
from remixmatch_tf.support.errors import UserError


def save(path, size=(6, 4), color=(200, 30, 30), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L" if isinstance(color, int) else "RGB", size, color).save(path, "PNG", **options)
    return path


def test_images_are_found_at_any_depth_without_litter(tmp_path):
    wanted = [save(tmp_path / name) for name in ["a.JPG", "b.png", "x/c.tiff", "x/y/d.webp"]]
    for name in [
        ".DS_Store",
        "._a.JPG",
        "Thumbs.db",
        "a.NEF",
        "__MACOSX/a.jpg",
        "x/.cache/e.png",
    ]:
        save(tmp_path / name)
    (tmp_path / "notes.txt").write_text("BMW, P1 and other cars")
    assert image_files.find_images(tmp_path) == wanted


def test_images_are_found_by_content_and_other_files_are_counted(tmp_path):
    wanted = [save(tmp_path / "cat" / name) for name in ["1", "2.mpo", "3.jpg_large"]]
    save(tmp_path / "cat" / "4.dng")
    for name in ("5.dcm", "6"):
        (tmp_path / "cat" / name).write_bytes(bytes(128) + b"DICM")
    (tmp_path / "cat" / "1.txt").write_text("P1 is a cat")
    (tmp_path / "README.md").touch()
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "run.json").touch()
    assert image_files.find_labeled(tmp_path) == {"cat": wanted}
    in_classes = image_files.left_out_warning(tmp_path, has_classes=True)
    assert f"4 files in {tmp_path}: 2 DICOM, 1 .txt, 1 camera raw." in in_classes
    assert ": 2 DICOM, 1 camera raw." in image_files.left_out_warning(tmp_path, has_classes=False)
    for path in wanted:
        path.unlink()
    for find in (image_files.find_labeled, image_files.find_images):
        with pytest.raises(UserError, match=r"only other files \(2 DICOM"):
            find(tmp_path)


def test_pipes_devices_and_endless_links_are_named_and_never_read(tmp_path):
    save(tmp_path / "fine.png")
    for name in ("pipe.jpg", "pipe"):
        os.mkfifo(tmp_path / name)
    (tmp_path / "zero.png").symlink_to("/dev/zero")
    for name in ("self", "self.jpg"):
        (tmp_path / name).symlink_to(name)
    [batch] = image_files.read_batches(image_files.find_images(tmp_path), (4, 6, 3), 9, 4)
    assert batch.paths == [tmp_path / "fine.png"]
    assert {file.path.name: file.reason for file in batch.unreadable} == {
        "pipe.jpg": "it is a named pipe, not a file",
        "self.jpg": os.strerror(errno.ELOOP),
        "zero.png": "it is a device or a socket, not a file",
    }


def test_mutually_linked_folders_are_each_listed_once(tmp_path):
    paths = [save(tmp_path / "all" / f"{number:02}" / "a.png") for number in range(50)]
    for path, other in itertools.permutations(paths, 2):
        (path.parent / other.parent.name).symlink_to(other.parent)
    assert image_files.find_images(tmp_path / "all") == paths
    assert [path.resolve() for path in image_files.find_images(paths[0].parent)] == paths


def test_a_link_to_the_root_brings_no_other_class_in(tmp_path):
    cat, dog = save(tmp_path / "cat" / "1.png"), save(tmp_path / "dog" / "2.png")
    (tmp_path / "cat" / "up").symlink_to(tmp_path)
    assert image_files.find_labeled(tmp_path) == {"cat": [cat], "dog": [dog]}


def test_a_single_file_is_taken_whatever_its_name(tmp_path):
    assert image_files.find_images(save(tmp_path / "upload")) == [tmp_path / "upload"]


def test_links_are_followed_but_not_in_circles(tmp_path):
    save(tmp_path / "store" / "a.png")
    (tmp_path / "pool").mkdir()
    (tmp_path / "pool" / "linked").symlink_to(tmp_path / "store")
    (tmp_path / "store" / "back").symlink_to(tmp_path / "pool")
    assert image_files.find_images(tmp_path / "pool") == [tmp_path / "pool" / "linked" / "a.png"]


def test_a_missing_or_empty_folder_is_named(tmp_path):
    with pytest.raises(UserError, match="nowhere does not exist"):
        image_files.find_images(tmp_path / "nowhere")
    with pytest.raises(UserError, match="holds no images"):
        image_files.find_images(tmp_path)


def test_classes_are_sorted_by_composed_name(tmp_path):
    decomposed = unicodedata.normalize("NFD", "éclair")
    paths = [
        save(tmp_path / name) for name in ["zebra/day/1.png", f"{decomposed}/1.png", "猫/1.png"]
    ]
    save(tmp_path / "__MACOSX" / "zebra" / "1.png")
    (tmp_path / "none yet").mkdir()
    (tmp_path / "LICENSE.txt").touch()
    assert list(image_files.find_labeled(tmp_path).items()) == [
        ("none yet", []),
        ("zebra", [paths[0]]),
        ("éclair", [paths[1]]),
        ("猫", [paths[2]]),
    ]


def test_labelled_images_must_be_in_class_folders(tmp_path):
    loose = save(tmp_path / "loose.png")
    with pytest.raises(UserError, match="no class folders"):
        image_files.find_labeled(tmp_path)
    with pytest.raises(UserError, match="is a file"):
        image_files.find_labeled(loose)
    save(tmp_path / "cat" / "1.png")
    with pytest.raises(UserError, match=r"loose\.png lies beside"):
        image_files.find_labeled(tmp_path)


def test_a_class_name_that_could_not_be_exported_is_refused(tmp_path):
    try:
        save(tmp_path / os.fsdecode(b"caf\xe9") / "1.png")
    except (OSError, UnicodeError):
        pytest.skip("this file system takes valid names only")
    with pytest.raises(UserError, match="not UTF-8"):
        image_files.find_labeled(tmp_path)


def test_the_native_size_is_the_upright_one(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    paths = [save(tmp_path / "a.png"), save(tmp_path / "b.png", (4, 6), exif=exif)]
    assert image_files.native_size(paths) == (4, 6)


def test_one_channel_needs_every_sampled_image_to_be_grey(tmp_path):
    grey = [save(tmp_path / "a.png", color=9), save(tmp_path / "b.png", color=(7, 7, 7))] * 200
    assert image_files.native_channels(grey) == 1
    mixed = [*grey, save(tmp_path / "c.png")]
    assert image_files.native_channels(mixed) == 3


def test_mixed_or_large_sizes_ask_for_image_size(tmp_path):
    with pytest.raises(UserError, match=r"a\.png is 6×4 but .*b\.png is 5×5.*--image_size"):
        image_files.native_size([save(tmp_path / "a.png"), save(tmp_path / "b.png", (5, 5))])
    with pytest.raises(UserError, match=r"513×4.*--image_size"):
        image_files.native_size([save(tmp_path / "c.png", (513, 4))])


def test_the_sample_passes_over_unreadable_files(tmp_path):
    assert image_files.native_size([tmp_path / "gone.png", save(tmp_path / "a.png")]) == (4, 6)
    with pytest.raises(UserError, match=r"gone\.png"):
        image_files.native_channels([tmp_path / "gone.png"])


def test_images_keep_their_order_across_threads_and_batches(tmp_path):
    levels = np.arange(300) % 251
    paths = [save(tmp_path / f"{i}.png", (4 + i % 3, 4), int(v)) for i, v in enumerate(levels)]
    images = image_files.read_images(paths, (4, 4, 1))
    assert images.dtype == np.uint8
    np.testing.assert_array_equal(images, np.tile(levels[:, None, None, None], (1, 4, 4, 1)))
    assert image_files.read_images([], (4, 4, 1)).shape == (0, 4, 4, 1)


def test_every_unreadable_file_is_counted_and_the_first_are_listed(tmp_path):
    save(tmp_path / "fine.png")
    (tmp_path / "IMG_1.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    (tmp_path / "broken link.png").symlink_to(tmp_path / "gone")
    for i in range(21):
        (tmp_path / f"empty{i}.jpg").touch()
    with pytest.raises(UserError) as caught:
        image_files.read_images(image_files.find_images(tmp_path), (4, 6, 3))
    lines = str(caught.value).splitlines()
    assert "these 23 images" in lines[0]
    assert "IMG_1.HEIC: it is a " in lines[1]
    assert "broken link.png: No such file" in lines[2]
    assert lines[-1] == "  and 3 more"
