"""Hidden labels, long tails and names for a program's own arrays."""

import keras
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tiny import make_trainer, trained

import remixmatch_tf as rm

NAMES = np.array(["ant", "bee", "cow"])


def insects(pool=300, labels=24, hidden=True, seed=0, **options):
    """The class decides how bright an image is."""
    generator = np.random.default_rng(seed)

    def part(count):
        classes = np.arange(count) % 3
        noise = generator.integers(0, 80, (count, 8, 8))
        return (noise + 80 * classes[:, None, None]).astype("uint8"), NAMES[classes]

    images, truth = part(pool)
    options = {"hidden_labels": truth if hidden else None, "test": part(30), **options}
    return rm.Data.from_arrays(*part(labels), images, **options)


def test_a_protocol_gives_the_counts_of_its_flags_and_keeps_images_with_their_labels():
    data = insects(name="insects").with_protocol(label_skew=4, pool_skew="1/100", known_classes=3)
    assert data.label_counts().tolist() == [8, 4, 2]
    assert np.bincount(data.unlabeled.labels).tolist() == [1, 10, 100]
    for part in (data.labeled, data.unlabeled):
        np.testing.assert_array_equal(part.images[:, 0, 0, 0] // 80, part.labels)
    assert "insects" in data.name and "1:100" in data.name

    draws = [insects().with_protocol(pool_skew=4, seed=x).fingerprint() for x in (0, 0, 1)]
    assert draws[0] == draws[1] != draws[2]


def test_unknown_classes_lose_their_labels_but_stay_in_the_pool_and_the_test():
    data = insects().with_protocol(known_classes=["ant", "cow"])
    assert (data.class_names, len(data.labeled), len(data.unlabeled)) == (("ant", "cow"), 16, 300)
    assert data.test.labels[:3].tolist() == [0, -1, 1]


@pytest.mark.parametrize(
    ("hidden", "flags", "fact"),
    [
        (False, {"pool_skew": 2}, "hidden_labels"),
        (True, {"label_skew": 100}, "bee"),
        (True, {"pool_skew": 2, "pool_largest": 101}, "100 at most"),
        (True, {"pool_skew": "steep"}, "1/100"),
    ],
)
def test_an_impossible_protocol_is_refused(hidden, flags, fact):
    with pytest.raises(rm.UserError, match=fact):
        insects(hidden=hidden).with_protocol(**flags)


def test_hidden_labels_must_match_the_pool():
    with pytest.raises(rm.UserError, match="hidden_labels"):
        insects(hidden_labels=NAMES)


def test_nothing_learns_from_hidden_labels():
    states = [trained(make_trainer("pseudo_label", insects(hidden=x)), 3) for x in (True, False)]
    np.testing.assert_array_equal(states[0]["weights"], states[1]["weights"])


@pytest.mark.slow
def test_named_data_and_networks_make_a_readable_table(tmp_path):
    def network(name, width):
        layers = keras.layers
        return keras.Sequential([layers.Flatten(), layers.Dense(width), layers.Dense(2)], name=name)

    for seed, name, width in ((0, "slim", 2), (1, "slim", 2), (0, "wide", 9)):
        data = insects(seed=seed, name="insects").with_protocol(known_classes=2)
        flags = {"batch": 8, "train_steps": 4, "train_dir": tmp_path}
        result = rm.train("pseudo_label", data=data, network=network(name, width), **flags)
    assert result.auroc is not None
    tags = EventAccumulator(str(result.run_dir / "tf")).Reload().Tags()["tensors"]
    assert any("pseudo_label_accuracy" in tag for tag in tags)
    table = rm.summarize(tmp_path)
    [column] = table.columns
    assert column.startswith("insects") and column.endswith("@16")
    assert sorted(len(cells[column].splits) for cells in table.rows.values()) == [1, 2]
    assert all(name in table.render() for name in ("slim", "wide"))
