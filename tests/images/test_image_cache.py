import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from remixmatch_tf.images import file_reader, image_files, pixel_file
from remixmatch_tf.images.image_cache import ImageCache
from remixmatch_tf.images.storage import Storage

SHAPE = (4, 4, 1)


def save(path, grey):
    Image.new("L", (4, 4), grey).save(path)
    return path


def greys(batch):
    return batch.images[:, 0, 0, 0].tolist()


@pytest.fixture
def paths(tmp_path):
    return [save(tmp_path / f"{grey}.bmp", grey) for grey in (1, 2, 3)]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def decoded(monkeypatch):
    names, read = [], file_reader.read
    monkeypatch.setattr(
        file_reader, "read", lambda path, *how: names.append(path.name) or read(path, *how)
    )
    return names


def read(folder, paths, shape=SHAPE):
    return ImageCache(Storage(folder), shape).read("pool", paths)


def test_a_second_read_finds_the_stored_pixels(folder, paths, decoded):
    read(folder, paths)
    (entry,) = folder.glob("*.pixels")
    inode = entry.stat().st_ino
    again = read(folder, paths)
    assert (greys(again), again.paths, len(decoded)) == ([1, 2, 3], paths, 3)
    assert entry.stat().st_ino == inode
    np.testing.assert_array_equal(np.memmap(entry, mode="r", shape=(3, *SHAPE)), again.images)


def test_only_changed_and_added_files_are_decoded(folder, paths, decoded):
    before = read(folder, paths)
    (entry,) = folder.glob("*.pixels")
    size = entry.stat().st_size
    decoded.clear()
    later = paths[1].stat().st_mtime_ns + 10**9
    os.utime(save(paths[1], 20), ns=(later, later))
    after = read(folder, [save(folder.parent / "4.bmp", 4), paths[2], paths[1]])
    assert (greys(after), sorted(decoded)) == ([4, 3, 20], ["2.bmp", "4.bmp"])
    assert [file.stat().st_size for file in folder.glob("*.pixels")] == [size]
    assert greys(before) == [1, 2, 3]


def test_another_shape_or_format_is_decoded_anew(folder, paths, decoded, monkeypatch):
    read(folder, paths)
    assert read(folder, paths, (2, 2, 3)).images.shape == (3, 2, 2, 3)
    monkeypatch.setattr(pixel_file, "FORMAT", pixel_file.FORMAT + 1)
    assert greys(read(folder, paths)) == [1, 2, 3]
    assert len(decoded) == 9


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:5],
        lambda content: content[:-20],
        lambda content: bytes(len(content)),
        lambda content: b"\xff" + content[1:],
        lambda content: content[:-12] + b"\x01" + content[-11:],
    ],
)
def test_a_damaged_entry_is_rebuilt(folder, paths, damage):
    read(folder, paths)
    (entry,) = folder.glob("*.pixels")
    sound = entry.read_bytes()
    entry.write_bytes(damage(sound))
    assert greys(read(folder, paths)) == [1, 2, 3]
    assert entry.read_bytes() == sound


def test_unreadable_files_are_reported_every_time(folder, paths):
    paths[0].write_text("no image")
    paths[2].unlink()
    for _ in range(2):
        batch = read(folder, paths)
        assert (batch.paths, greys(batch)) == ([paths[1]], [2])
        assert {file.path for file in batch.unreadable} == {paths[0], paths[2]}
    assert read(folder, paths[:1]).images.shape == (0, *SHAPE)


def test_an_unwritable_folder_is_a_warning(folder, paths):
    folder.write_text("a file is in the way")
    cache = ImageCache(Storage(folder), SHAPE)
    assert greys(cache.read("pool", paths)) == [1, 2, 3]
    assert "--cache_dir" in cache.warning


def test_streamed_images_outlast_their_entry(folder, paths):
    images = ImageCache(Storage(folder), SHAPE, streams=True).read("pool", paths).images
    assert greys(read(folder, paths[:1])) == [1]
    assert np.asarray(images[1:][[1, 0]])[:, 0, 0, 0].tolist() == [3, 2]
    assert (images.shape, images[2].shape) == ((3, *SHAPE), SHAPE)


def test_simultaneous_writers_each_get_their_own_images(folder, paths):
    caches = [ImageCache(Storage(folder), SHAPE) for _ in paths]
    with ThreadPoolExecutor(3) as pool:
        batches = list(pool.map(lambda cache, path: cache.read("pool", [path]), caches, paths))
    assert list(map(greys, batches)) == [[1], [2], [3]]
    assert [cache.warning for cache in caches] == [None] * 3


def swap(first, second):
    aside = first.rename(first.with_name("aside"))
    second.rename(first)
    aside.rename(second)


@pytest.mark.parametrize(
    "change",
    [
        swap,
        lambda first, second: swap(first.parent, second.parent),
        lambda first, second: shutil.copy2(second, first),
    ],
    ids=["names swapped", "folders swapped", "overwritten"],
)
def test_other_content_of_the_same_size_and_date_is_noticed(folder, tmp_path, change):
    paths = [tmp_path / name / "0.bmp" for name in "ab"]
    for grey, path in enumerate(paths):
        path.parent.mkdir()
        os.utime(save(path, grey), (1e9, 1e9))
    assert greys(read(folder, paths)) == [0, 1]
    time.sleep(0.02)  # past a tick of the file system's clock
    change(*paths)
    assert greys(read(folder, paths))[0] == 1


def test_what_was_decoded_before_a_stop_is_kept(tmp_path, save_plain, monkeypatch):
    paths = [save_plain(tmp_path / f"{number}.png", number) for number in range(5)]
    monkeypatch.setattr("remixmatch_tf.images.image_cache._BATCH_SIZE", 2)
    read_each, read = image_files.read_each, []

    def stopping_once(asked, how):
        read.extend(asked)
        if len(read) == 4:
            raise KeyboardInterrupt
        return read_each(asked, how)

    monkeypatch.setattr(image_files, "read_each", stopping_once)
    with pytest.raises(KeyboardInterrupt):
        ImageCache(Storage(tmp_path / "cache"), (4, 6, 3)).read("pool", paths)
    images = ImageCache(Storage(tmp_path / "cache"), (4, 6, 3)).read("pool", paths).images
    assert read[4:] == list(map(str, paths[2:]))
    assert images[:, 0, 0, 0].tolist() == [0, 1, 2, 3, 4]


def test_images_that_are_read_once_stream_unless_the_cache_is_unwritable(
    tmp_path, save_plain, monkeypatch
):
    monkeypatch.setattr("remixmatch_tf.images.storage._MOST_READ_ONCE", 1)
    paths = [save_plain(tmp_path / "a.png", 7)]
    for folder, is_held in (("cache", False), ("a.png/cache", True)):
        storage = Storage(tmp_path / folder, is_read_once=True)
        cache = ImageCache(storage, (4, 6, 3), storage.streams("pool", 1, (4, 6, 3)))
        images = cache.read("pool", paths).images
        assert isinstance(images, np.ndarray) == bool(cache.warning) == is_held
