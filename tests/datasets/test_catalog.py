"""The embedded digits and folder sets, through the catalogue."""

import shutil

import numpy as np
import pytest
from PIL import Image

from remixmatch_tf.datasets.named import catalog
from remixmatch_tf.datasets.named.names import DatasetName
from remixmatch_tf.datasets.named.splits import split
from remixmatch_tf.images.preparation import ImageFlags
from remixmatch_tf.images.storage import Storage
from remixmatch_tf.support.errors import UserError

SIZES = {"cat": 12, "dog": 6, "émeu": 6}


def load(text, data_dir, **options):
    names = ("image_size", "channels", "framing", "bands")
    flags = ImageFlags(**{name: options.pop(name) for name in names if name in options})
    return catalog.load(DatasetName.parse(text), data_dir, flags=flags, **options)


def save(path, color, size=(10, 8)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, color).save(path)


@pytest.fixture
def pets(tmp_path):
    """Red is an image's class; green its position among the files sorted by class and name."""
    position = 0
    for label, (name, size) in enumerate(SIZES.items()):
        for number in range(size):
            save(tmp_path / "pets/train" / name / f"{number:02}.png", (label, position, 200))
            position += 1
    save(tmp_path / "pets/test/émeu/0.png", (2, 0, 200))
    save(tmp_path / "pets/test/cat/0.png", (0, 0, 200))
    return tmp_path / "pets"


def test_a_folder_set_is_decoded_once_for_all_its_splits(pets, monkeypatch):
    storage = Storage(pets.parent / "cache")
    load("pets.1@6-3", pets.parent, storage=storage)
    expected = load("pets.2@9-1", pets.parent).fingerprint()
    with monkeypatch.context() as patch:
        patch.setattr("remixmatch_tf.images.image_files._prepare", None)
        assert load("pets.2@9-1", pets.parent, storage=storage).fingerprint() == expected
    save(pets / "test/cat/0.png", (0, 9, 9))
    assert load("pets.2@9-1", pets.parent, storage=storage).test.images[..., 1].max() == 9


def test_mnist5k_is_balanced_and_keeps_its_test_images_apart(tmp_path):
    data = load("mnist5k.1@40-0", tmp_path / "absent")
    assert data.image_shape == (28, 28, 1)
    assert data.class_names == tuple("0123456789")
    for part, per_class in ((data.labeled, 4), (data.unlabeled, 400), (data.test, 100)):
        assert np.bincount(part.labels).tolist() == [per_class] * 10
        assert (part.images.dtype, part.labels.dtype) == (np.uint8, np.int32)
    every_image = [*data.unlabeled.images, *data.test.images]
    assert len({image.tobytes() for image in every_image}) == 5000


def test_mnist5k_labels_belong_to_their_images(tmp_path):
    data = load("mnist5k.2@500-100", tmp_path)
    means = np.stack([data.labeled.images[data.labeled.labels == c].mean(0) for c in range(10)])
    for part in (data.unlabeled, data.valid, data.test):
        distances = [((part.images - mean) ** 2).sum(axis=(1, 2, 3)) for mean in means]
        assert np.mean(np.argmin(distances, axis=0) == part.labels) > 0.65


def test_a_name_always_means_the_same_images(tmp_path):
    assert load("mnist5k.1@40-100", tmp_path).fingerprint() == "c6a6b50803531ac7"


def test_all_labels_shares_one_array(tmp_path):
    data = load("mnist5k-500", tmp_path)
    assert (len(data.labeled), len(data.unlabeled), len(data.valid)) == (3500, 3500, 500)
    assert np.shares_memory(data.labeled.images, data.unlabeled.images)


def test_mnist5k_can_be_resized_and_coloured(tmp_path):
    own = load("mnist5k.1@40-0", tmp_path)
    data = load("mnist5k.1@40-0", tmp_path, image_size=14, channels=3)
    assert data.image_shape == (14, 14, 3)
    np.testing.assert_allclose(
        data.unlabeled.images.mean((1, 2, 3)), own.unlabeled.images.mean((1, 2, 3)), atol=1
    )


@pytest.mark.parametrize("labeled_in_pool", [True, False])
def test_a_folder_is_split_like_its_sorted_files(pets, labeled_in_pool):
    data = load("pets.3@8-5", pets.parent, labeled_in_pool=labeled_in_pool)
    assert data.class_names == tuple(SIZES)
    assert data.image_shape == (8, 10, 3)
    labels = np.repeat(range(3), list(SIZES.values()))
    expected = split(DatasetName.parse("pets.3@8-5"), labels, labeled_in_pool=labeled_in_pool)
    assert sorted(data.labeled.images[:, 0, 0, 1]) == expected.labeled.tolist()
    assert data.unlabeled.images[:, 0, 0, 1].tolist() == expected.unlabeled.tolist()
    assert data.valid.images[:, 0, 0, 1].tolist() == expected.valid.tolist()
    assert data.test.labels.tolist() == [0, 2]
    for part in (data.labeled, data.unlabeled, data.valid, data.test):
        np.testing.assert_array_equal(part.images[:, 0, 0, 0], part.labels)


def test_all_labels_holds_out_every_class_of_a_folder(pets):
    data = load("pets-7", pets.parent)
    assert np.bincount(data.valid.labels).tolist() == [3, 2, 2]
    assert not set(data.valid.images[:, 0, 0, 1]) & set(data.labeled.images[:, 0, 0, 1])


def test_a_folder_needs_no_test_images(pets):
    shutil.rmtree(pets / "test")
    assert load("pets-0", pets.parent, channels=1).test.images.shape == (0, 8, 10, 1)


def test_mixed_sizes_need_an_image_size(pets):
    save(pets / "test/dog/big.png", (1, 0, 200), size=(30, 50))
    with pytest.raises(UserError, match="--image_size"):
        load("pets-0", pets.parent)
    assert load("pets-0", pets.parent, image_size=6).test.images.shape == (3, 6, 6, 3)


def test_the_embedded_set_comes_first_and_a_folder_before_tensorflow_datasets(pets):
    assert load("cifar10-0", pets.rename(pets.with_name("cifar10")).parent).class_names[0] == "cat"
    pets.with_name("cifar10").rename(pets.with_name("mnist5k"))
    assert len(load("mnist5k-0", pets.parent).labeled) == 4000


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda root: save(root / "test/dogs/0.png", 0), "lacks: dogs.*Did you mean dog"),
        (lambda root: (root / "train/fox").mkdir(), "without images: fox"),
        (lambda root: [shutil.rmtree(root / "train" / c) for c in ("dog", "émeu")], "one class"),
        (lambda root: (root / "train").rename(root / "training"), "has no train folder"),
        (lambda root: root.rename(root.with_name("pest")), "pets/train.*Did you mean pest"),
        (lambda root: (root / "train/dog/03.png").write_text("?"), "03.png"),
    ],
)
def test_a_spoilt_folder_is_explained(pets, spoil, message):
    spoil(pets)
    with pytest.raises(UserError, match=message):
        load("pets-0", pets.parent)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("pets.1@25-0", {}, "from 3 to 24"),
        ("pets-0", {"image_size": 10**6}, r"memory. Give --image_size=\d+ or less"),
        ("mnist5k-0", {"image_size": 10**6}, "--image_size"),
        ("pets-0", {"image_size": -1}, "--image_size=-1"),
        ("pets-0", {"channels": 2}, "--channels=2"),
        ("mnist5-0", {}, "Did you mean mnist5k"),
        ("CIFAR_100-0", {}, "Did you mean cifar100"),
        ("svhn_no_extra-0", {}, "Did you mean svhn_noextra"),
        ("x" * 300 + "-0", {}, "--dataset"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_impossible_requests_are_refused_before_decoding(pets, text, options, message):
    (pets / "train/dog/03.png").write_text("decoding would stop here")
    with pytest.raises(UserError, match=message):
        load(text, pets.parent, **options)
