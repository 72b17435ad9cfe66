"""The real TFDS builders on small files in the real archive formats, served from loopback."""

import functools
import hashlib
import http.server
import io
import posixpath
import re
import shutil
import socket
import tarfile
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import tensorflow_datasets as tfds
from PIL import Image
from tensorflow_datasets.core import shuffle
from tensorflow_datasets.core.download import checksums, downloader
from tensorflow_datasets.core.utils import gcs_utils, shard_utils

from remixmatch_tf.datasets.arrays import NO_LABEL
from remixmatch_tf.datasets.named import catalog, tfds_builders, tfds_download
from remixmatch_tf.datasets.named.names import DatasetName
from remixmatch_tf.datasets.named.splits import split
from remixmatch_tf.images.preparation import ImageFlags
from remixmatch_tf.images.storage import Storage
from remixmatch_tf.support.errors import UserError

CIFAR_URL = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz"
WORDS = tuple(f"class {letter}" for letter in "jihgfedcba")


class Mirror:
    """Takes every download in place of the real host."""

    def __init__(self, folder, port, monkeypatch):
        self.folder, self.port, self.monkeypatch = folder, port, monkeypatch
        self.requests = []
        open_url = downloader._open_with_requests

        def on_loopback(url, **options):
            self.requests.append(url)
            return open_url(f"http://127.0.0.1:{self.port}/{posixpath.basename(url)}", **options)

        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(downloader, "_open_with_requests", on_loopback)
        monkeypatch.setattr(downloader, "_open_with_urllib", on_loopback)

    def publish(self, builder, files):
        """Serves the files, and has the builder expect their checksums."""
        infos = tfds.builder_cls(builder).url_infos
        for url in list(infos):
            name = posixpath.basename(url)
            (self.folder / name).write_bytes(files[name])
            digest = hashlib.sha256(files[name]).hexdigest()
            self.monkeypatch.setitem(infos, url, checksums.UrlInfo(len(files[name]), digest, name))


@pytest.fixture(autouse=True)
def mirror(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("mirror")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield Mirror(folder, server.server_port, monkeypatch)
        server.shutdown()


@pytest.fixture(autouse=True)
def several_shards(monkeypatch):
    """The large sets span many files, which TFDS would interleave."""
    monkeypatch.setattr(shard_utils.ShardConfig, "get_number_shards", lambda *_, **__: 2)


@pytest.fixture
def offline(mirror):
    """Points the mirror at a port of ours that refuses connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        mirror.port = closed.getsockname()[1]
        yield closed


def load(text, data_dir, **options):
    names = ("image_size", "channels", "framing", "bands")
    flags = ImageFlags(**{name: options.pop(name) for name in names if name in options})
    return catalog.load(DatasetName.parse(text), data_dir, flags=flags, **options)


def fabricate(count, seed, classes=10, side=32, channels=3):
    """Distinct images, with noise in one corner so that they compress well, and labels."""
    random = np.random.default_rng(seed)
    images = np.zeros((count, side, side, channels), np.uint8)
    images[:, :3, :5] = random.integers(0, 256, (count, 3, 5, channels))
    return images, random.permutation(np.arange(count) % classes).astype(np.uint8)


def tar_gz(folder, files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(f"{folder}/{name}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def lines(items):
    return "".join(f"{item}\n" for item in items).encode()


def cifar_rows(images, *labels):
    return np.column_stack([*labels, images.transpose(0, 3, 1, 2).reshape(len(images), -1)])


def publish_cifar10(mirror):
    train, test = fabricate(100, seed=0), fabricate(20, seed=1)
    batches = np.split(cifar_rows(*train), 5)
    files = {f"data_batch_{i + 1}.bin": batch.tobytes() for i, batch in enumerate(batches)}
    files |= {"test_batch.bin": cifar_rows(*test).tobytes(), "batches.meta.txt": lines(WORDS)}
    mirror.publish("cifar10", {"cifar-10-binary.tar.gz": tar_gz("cifar-10-batches-bin", files)})
    return train, test


def assert_follows_files(data, text, train, test):
    """Every part is what the split picks from the records in their files' order."""
    images, labels = train
    chosen = split(DatasetName.parse(text), labels.astype(np.int32))
    for name in ("labeled", "unlabeled", "valid"):
        np.testing.assert_array_equal(getattr(data, name).images, images[getattr(chosen, name)])
        np.testing.assert_array_equal(getattr(data, name).labels, labels[getattr(chosen, name)])
    np.testing.assert_array_equal(data.test.images, test[0])
    np.testing.assert_array_equal(data.test.labels, test[1])


@pytest.mark.slow
def test_cifar10_downloads_once_and_keeps_its_file_order(mirror, tmp_path):
    train, test = publish_cifar10(mirror)
    data = load("cifar10.3@25-12", tmp_path)
    assert_follows_files(data, "cifar10.3@25-12", train, test)
    assert data.class_names == WORDS

    shutil.rmtree(tmp_path / "downloads")
    assert_follows_files(load("cifar10:3.0.2-7", tmp_path), "cifar10-7", train, test)
    assert load("cifar10-0", tmp_path, image_size=16, channels=1).image_shape == (16, 16, 1)
    assert mirror.requests == [CIFAR_URL]
    with pytest.raises(UserError, match="--image_size"):
        load("cifar10-0", tmp_path, image_size=10**6)

    shard = next(tmp_path.glob("cifar10/*/*train.tfrecord*"))
    shard.write_bytes(shard.read_bytes()[:-100])
    with pytest.raises(UserError, match=r"cifar10/3\.0\.2.*Delete that folder"):
        load("cifar10-0", tmp_path)


def test_a_streamed_set_is_decoded_once_for_all_its_splits(mirror, tmp_path):
    train, test = publish_cifar10(mirror)
    storage, inodes = Storage(tmp_path / "cache", stream=True), []
    for text in ("cifar10.3@25-12", "cifar10-7"):
        data = load(text, tmp_path, storage=storage)
        assert not isinstance(data.unlabeled.images, np.ndarray)
        assert_follows_files(data, text, train, test)
        inodes.append({path.stat().st_ino for path in tmp_path.glob("cache/*.pixels")})
    assert inodes[0] == inodes[1]
    assert len(inodes[0]) == 1


def test_a_set_in_memory_is_read_back_without_tfds_until_its_files_change(
    mirror, tmp_path, monkeypatch, capsys
):
    train, test = publish_cifar10(mirror)
    storage, opened, find = Storage(tmp_path / "cache"), [], tfds_builders.find
    first = load("cifar10.1@20-5", tmp_path, storage=storage)
    assert_follows_files(first, "cifar10.1@20-5", train, test)
    monkeypatch.setattr(tfds_builders, "find", lambda *given: opened.append(1) or find(*given))

    again = load("cifar10.1@20-5", tmp_path, storage=storage)
    assert (again.fingerprint(), again.preparation) == (first.fingerprint(), first.preparation)
    other = load("cifar10.2@10-1", tmp_path, storage=storage)
    assert_follows_files(other, "cifar10.2@10-1", train, test)
    assert not opened

    (cached,) = storage.cache_dir.glob("*.pixels")
    shard = next(tmp_path.glob("cifar10/*/*.tfrecord*"))
    for spoil in (shard.touch, lambda: cached.write_bytes(cached.read_bytes()[1:])):
        spoil()
        assert (
            load("cifar10.1@20-5", tmp_path, storage=storage).fingerprint() == first.fingerprint()
        )
        assert opened.pop()
    assert load("cifar10.1@20-5", tmp_path, storage=storage, image_size=8).image_shape == (8, 8, 3)

    unwritable = Storage(cached / "folder")
    assert load("cifar10.1@20-5", tmp_path, storage=unwritable).fingerprint() == first.fingerprint()
    assert "Choose another --cache_dir" in capsys.readouterr().err


def test_cifar100_uses_the_fine_labels(mirror, tmp_path, monkeypatch):
    monkeypatch.setattr(shuffle, "MAX_MEM_BUFFER_SIZE", 0)  # sort on disk, as for large sets
    train, test = fabricate(200, seed=0, classes=100), fabricate(10, seed=1)
    files = {
        "train.bin": cifar_rows(train[0], train[1] // 5, train[1]).tobytes(),
        "test.bin": cifar_rows(test[0], test[1] // 5, test[1]).tobytes(),
        "coarse_label_names.txt": lines(f"coarse {n}" for n in range(20)),
        "fine_label_names.txt": lines(f"fine {n}" for n in range(100)),
    }
    mirror.publish("cifar100", {"cifar-100-binary.tar.gz": tar_gz("cifar-100-binary", files)})
    data = load("cifar100.1@100-1", tmp_path)
    assert_follows_files(data, "cifar100.1@100-1", train, test)
    assert data.class_names[99] == "fine 99"


def test_svhn_makes_digit_zero_the_last_class_and_puts_extra_after_train(mirror, tmp_path):
    parts = {"train": fabricate(43, 0), "extra": fabricate(57, 1), "test": fabricate(20, 2)}
    files = {}
    for name, (images, labels) in parts.items():
        matlab = io.BytesIO()
        scipy.io.savemat(matlab, {"X": np.moveaxis(images, 0, -1), "y": labels[:, None] + 1})
        files[f"{name}_32x32.mat"] = matlab.getvalue()
    mirror.publish("svhn_cropped", files)

    data = load("svhn.2@25-3", tmp_path)
    both = [np.concatenate(pair) for pair in zip(parts["train"], parts["extra"], strict=True)]
    assert_follows_files(data, "svhn.2@25-3", both, parts["test"])
    assert data.class_names == tuple("1234567890")
    data = load("svhn_noextra.2@25-3", tmp_path)
    assert_follows_files(data, "svhn_noextra.2@25-3", parts["train"], parts["test"])


@pytest.mark.slow
def test_stl10_recovers_its_order_and_uses_the_official_folds(mirror, tmp_path):
    train, test = fabricate(1010, seed=0, side=96), fabricate(10, seed=1, side=96)
    unlabeled, _ = fabricate(40, seed=2, side=96)
    folds = [np.random.default_rng(seed).permutation(1010)[:1000] for seed in range(10)]
    files = {
        "train_X.bin": train[0].transpose(0, 3, 2, 1).tobytes(),
        "train_y.bin": (train[1] + 1).tobytes(),
        "test_X.bin": test[0].transpose(0, 3, 2, 1).tobytes(),
        "test_y.bin": (test[1] + 1).tobytes(),
        "unlabeled_X.bin": unlabeled.transpose(0, 3, 2, 1).tobytes(),
        "class_names.txt": lines(WORDS),
        "fold_indices.txt": lines(" ".join(map(str, fold)) + " " for fold in folds),
    }
    mirror.publish("stl10", {"stl10_binary.tar.gz": tar_gz("stl10_binary", files)})

    data = load("stl10.1@500-5", tmp_path)
    pool = np.concatenate([train[0], unlabeled]), np.array([*train[1].tolist(), *[NO_LABEL] * 40])
    assert_follows_files(data, "stl10.1@500-5", pool, test)
    assert np.bincount(data.labeled.labels).tolist() == [50] * 10

    shutil.rmtree(tmp_path / "downloads")
    data = load("stl10.3@1000-1", tmp_path)
    np.testing.assert_array_equal(data.labeled.images, train[0][np.sort(folds[3])])

    (tmp_path / "stl10/fold_indices.txt").unlink()
    with pytest.raises(UserError, match=r"Copy stl10_binary/fold_indices\.txt"):
        load("stl10.3@1000-1", tmp_path)


def test_another_set_of_mixed_sizes_without_a_test_split(mirror, tmp_path):
    names = ["dandelion", "daisy", "tulips", "sunflowers", "roses"]
    files = {}
    for number in range(15):
        photo = io.BytesIO()
        Image.new("RGB", (9 + number, 20), (number % 5 * 50,) * 3).save(photo, "JPEG")
        files[f"{names[number % 5]}/{number}.jpg"] = photo.getvalue()
    mirror.publish("tf_flowers", {"flower_photos.tgz": tar_gz("flower_photos", files)})

    with pytest.raises(UserError, match=r"differ in size\. Give --image_size"):
        load("tf_flowers.1@5-0", tmp_path)
    assert not mirror.requests
    data = load("tf_flowers.1@5-0", tmp_path, image_size=8)
    assert data.class_names == tuple(names)
    assert (data.unlabeled.images.shape, data.test.images.shape) == ((15, 8, 8, 3), (0, 8, 8, 3))
    np.testing.assert_allclose(
        data.unlabeled.images[:, 4, 4, 0], data.unlabeled.labels * 50, atol=2
    )


class Contest(tfds.core.GeneratorBasedBuilder):
    """A user's own builder: no checksums, unusual keys and withheld test labels."""

    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = (tfds.core.BuilderConfig(name="full"), tfds.core.BuilderConfig(name="exam"))

    def _info(self):
        features = {
            "scan": tfds.features.Image(shape=(4, 6, 1)),
            "grade": tfds.features.ClassLabel(names=["low", "high"]),
        }
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("scan", "grade"),
        )

    def _split_generators(self, dl_manager):
        grades = list(dl_manager.download("https://example.invalid/grades.bin").read_bytes())
        splits = {"train": grades, "validation": [1, 1, 1], "test": [NO_LABEL] * 2}
        if self.builder_config.name == "exam":
            del splits["train"]
        return {name: self._generate_examples(grades) for name, grades in splits.items()}

    def _generate_examples(self, grades):
        for key, grade in enumerate(grades):
            yield key, {"scan": np.full((4, 6, 1), grade + 1, np.uint8), "grade": grade}


def test_validation_stands_in_for_withheld_test_labels(mirror, tmp_path):
    (mirror.folder / "grades.bin").write_bytes(bytes([0, 1, 0, 1, 0]))
    data = load("contest/full:1.0.0-0", tmp_path)
    assert (data.image_shape, data.class_names) == ((4, 6, 1), ("low", "high"))
    assert data.test.labels.tolist() == [1, 1, 1]
    np.testing.assert_array_equal(data.labeled.images[:, 0, 0, 0], data.labeled.labels + 1)
    with pytest.raises(UserError, match="no train split, only validation, test"):
        load("contest/exam-0", tmp_path)


def wanted_files(text, data_dir):
    """The addresses and paths in the message of a failed download."""
    start = time.monotonic()
    with pytest.raises(UserError, match="Cannot download") as refusal:
        load(text, data_dir)
    assert time.monotonic() - start < 20
    return {url: Path(path) for url, path in re.findall(r"(\S+)\n +as (.+)", str(refusal.value))}


def test_offline_the_named_file_is_checked_and_used(mirror, offline, tmp_path):
    train, test = publish_cifar10(mirror)
    file = tmp_path / "downloads/manual/cifar10/cifar-10-binary.tar.gz"
    assert wanted_files("cifar10-1", tmp_path) == {CIFAR_URL: file}

    archive = (mirror.folder / file.name).read_bytes()
    file.write_bytes(archive[:-1])
    with pytest.raises(UserError, match=f"{re.escape(str(file))}.*wrong checksum"):
        load("cifar10-1", tmp_path)
    file.write_bytes(archive)
    assert_follows_files(load("cifar10-1", tmp_path), "cifar10-1", train, test)
    assert mirror.requests == [CIFAR_URL]


def test_offline_all_files_are_named(mirror, offline, tmp_path):
    files = wanted_files("svhn-1", tmp_path).values()
    assert {file.name for file in files} == {f"{n}_32x32.mat" for n in ("train", "test", "extra")}
    while len(mirror.requests) < len(files):  # TFDS's threads must not outlive the mirror
        time.sleep(0.01)


def test_a_silent_server_times_out(offline, tmp_path, monkeypatch):
    offline.listen()
    monkeypatch.setattr(tfds_download, "_TIMEOUT_SECONDS", (0.2, 0.2))
    assert list(wanted_files("cifar10-1", tmp_path)) == [CIFAR_URL]


@pytest.mark.parametrize(("page", "cause"), [(None, "404"), (b"Please log in", "wrong checksum")])
def test_a_server_without_the_file_is_explained(mirror, tmp_path, page, cause):
    if page:
        (mirror.folder / "cifar-10-binary.tar.gz").write_bytes(page)
    with pytest.raises(UserError, match=f"Cannot download cifar10: .*{cause}.*by hand"):
        load("cifar10-1", tmp_path)


@pytest.mark.parametrize(
    ("set_name", "message"),
    [
        ("huggingface:cifar10", "Hugging Face or community"),
        ("kaggle:cats", "Hugging Face or community"),
        ("cifar10/data_dir=elsewhere", "no known set"),
        ("imagenet2012_fewshot", "Google Cloud"),
        ("cifar10_n", "unpickles"),
        ("iris", "not an image classification set"),
        ("dsprites", "not an image classification set"),
        ("squad", "not an image classification set"),
        ("emnist/runes", "no config runes. Use emnist, emnist/byclass"),
        ("cifar10:9.9.9", r"3\.0\.2.*Correct the name"),
        ("resisc45", "downloads/manual/resisc45 as the manual_dir"),
    ],
)
def test_unusable_sets_are_refused_before_any_download(mirror, tmp_path, set_name, message):
    with pytest.raises(UserError, match=message):
        load(f"{set_name}-1", tmp_path)
    assert not mirror.requests


def test_an_unusable_data_dir_is_explained(mirror, tmp_path):
    publish_cifar10(mirror)
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match=r"--data_dir=.*file is a writable folder"):
        load("cifar10-1", tmp_path / "file")
    (tmp_path / "cifar10/3.0.2").mkdir(parents=True)
    with pytest.raises(UserError, match=r"holds no prepared data\. Delete it"):
        load("cifar10-1", tmp_path)


@pytest.mark.parametrize("data_dir", ["gs://bucket/data", "/gs/bucket/data"])
def test_a_remote_data_dir_never_reaches_tfds(data_dir, monkeypatch):
    monkeypatch.setattr(tfds, "builder", lambda *_, **__: pytest.fail("reached TFDS"))
    with pytest.raises(UserError, match="remote store"):
        load("cifar10-1", Path(data_dir))


def test_the_google_cloud_switches_are_set_again_for_every_use(monkeypatch):
    visibility = tfds.core.visibility
    monkeypatch.setattr(tfds, "list_builders", lambda **_: [])
    monkeypatch.setattr(gcs_utils, "_is_gcs_disabled", False)
    monkeypatch.setattr(visibility, "_current_available", set(visibility.DatasetType))
    tfds_builders.names()
    assert gcs_utils._is_gcs_disabled is True
    assert visibility.get_availables() == [visibility.DatasetType.TFDS_PUBLIC]
    monkeypatch.delattr(gcs_utils, "_is_gcs_disabled")
    with pytest.raises(UserError, match="cannot be kept off Google Cloud"):
        tfds_builders.names()


def test_the_refused_builders_are_those_whose_source_names_a_bucket_or_unpickles():
    risky = re.compile(r"gs://|gcs_path|pickle\.load|allow_pickle=True")
    found = {
        file.stem.removesuffix("_dataset_builder")
        for package in tfds_builders._IMAGE_PACKAGES
        for file in (Path(tfds.__file__).parent / package).rglob("*.py")
        if not file.stem.endswith("_test") and risky.search(file.read_text(encoding="utf-8"))
    }
    assert found == set(tfds_builders._REFUSED)
