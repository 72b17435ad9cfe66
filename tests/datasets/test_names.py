import pytest

from remixmatch_tf.datasets.named.names import DatasetName, weak_defaults
from remixmatch_tf.support.errors import UserError


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("cifar10.3@250-5000", ("cifar10", 3, 250, 5000)),
        ("svhn_noextra.0@40-0", ("svhn_noextra", 0, 40, 0)),
        ("cifar10-1", ("cifar10", None, None, 1)),
        ("my-set.v1.2.7@10-1", ("my-set.v1.2", 7, 10, 1)),
        ("scans-2024-5", ("scans-2024", None, None, 5)),
        ("emnist/letters:3.1.0.2@52-1", ("emnist/letters:3.1.0", 2, 52, 1)),
        ("fleurs d'été-0", ("fleurs d'été", None, None, 0)),
    ],
)
def test_names_parse_and_print(text, fields):
    assert DatasetName.parse(text) == DatasetName(*fields)
    assert str(DatasetName.parse(text)) == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "<set>.<seed>@<labels>-<valid>"),
        ("svhn", "<set>.<seed>@<labels>-<valid>"),
        ("svhn.3@40", "<set>.<seed>@<labels>-<valid>"),
        ("svhn@40-5", "<set>.<seed>@<labels>-<valid>"),
        ("svhn.3@all-1", "<set>-<valid> for all labels"),
        ("svhn.-3@40-1", "whole"),
        ("svhn.3@" + "9" * 5000 + "-1", "whole"),
        ("svhn.3@0-1", "no labels"),
        ("svhn.4294967296@40-1", "below 4294967296"),
        ("/data/svhn.1@40-1", "--data_dir"),
        ("../svhn-1", "--data_dir"),
        ("...1@40-1", "--data_dir"),
        ("C:\\photos", "--data_dir"),
        ("gs://bucket/svhn-1", "local folder"),
    ],
    ids=lambda value: value[:24],
)
def test_malformed_names_are_explained(text, message):
    with pytest.raises(UserError, match=f"--dataset=.*{message}"):
        DatasetName.parse(text)


@pytest.mark.parametrize(
    ("set_name", "expected"),
    [
        ("cifar10", (True, 4)),
        ("cifar100", (True, 4)),
        ("stl10", (True, 12)),
        ("svhn", (False, 4)),
        ("svhn_noextra", (False, 4)),
        ("svhn_cropped", (False, None)),
        ("mnist5k", (False, None)),
        ("kmnist", (False, None)),
        ("emnist/balanced:3.1.0", (False, None)),
        ("binary_alpha_digits", (False, None)),
        ("fashion_mnist", (True, None)),
        ("digital_art", (True, None)),
    ],
)
def test_weak_defaults(set_name, expected):
    assert weak_defaults(set_name) == expected
