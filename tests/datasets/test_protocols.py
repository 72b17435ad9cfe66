import numpy as np
import pytest

import remixmatch_tf as rm
from remixmatch_tf.config.defaults import configure
from remixmatch_tf.datasets.arrays import NO_LABEL
from remixmatch_tf.datasets.load import DataOptions
from remixmatch_tf.datasets.named import protocol, protocol_splits, splits
from remixmatch_tf.datasets.named.names import DatasetName
from remixmatch_tf.datasets.named.source import Records, Source
from remixmatch_tf.support.errors import UserError

NAMES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
LABELS = np.random.default_rng(0).permutation(np.arange(50_000, dtype=np.int32) % 10)
TAIL = [4000, 2397, 1437, 861, 516, 309, 185, 111, 66, 40]


def split_of(dataset, labels=LABELS, **flags):
    options, records = DataOptions(dataset=dataset, **flags), Records(labels, None)
    source = Source(records, records, NAMES, None)
    return protocol_splits.split(options.name, source, options.protocol(), options.labeled_in_pool)


def counts(rows):
    return np.bincount(LABELS[rows], minlength=10).tolist()


@pytest.mark.parametrize(("skew", "pool"), [(100, TAIL), (1, [4000] * 10), ("1/100", TAIL[::-1])])
def test_cifar10_lt_has_its_published_counts(skew, pool):
    split = split_of("c.1@1236-5000", label_skew=100, pool_skew=skew, pool_largest=4000)
    assert counts(split.labeled) == [500, 299, 179, 107, 64, 38, 23, 13, 8, 5]
    assert counts(split.unlabeled) == pool
    parts = np.concatenate([split.labeled, split.unlabeled, split.valid])
    assert len(np.unique(parts)) == len(parts)


@pytest.mark.parametrize("skew", ["1", "7.5", "100", "150", "1/50"])
def test_a_total_gives_the_counts_of_the_largest_class_that_has_it(skew):
    for classes in (2, 10, 100):
        shares = protocol.tail(skew, classes)
        for largest in (150, 500, 1500, 1777):
            expected = protocol.counts_from_largest(shares, largest)
            assert protocol.counts_from_total(shares, expected.sum()).tolist() == expected.tolist()
            assert protocol.largest_within(shares, expected) == largest
            assert protocol.counts_from_total(shares, largest * 3 + 1).sum() == largest * 3 + 1


def test_a_skewed_pool_keeps_the_plain_labels_and_is_as_large_as_it_can_be():
    plain = splits.split(DatasetName.parse("c.2@250-0"), LABELS)
    split = split_of("c.2@250-0", pool_skew=100)
    np.testing.assert_array_equal(split.labeled, plain.labeled)
    assert counts(split.unlabeled)[::9] == [4975, 49]


def test_the_split_s_seed_governs_the_draw():
    first, again, second = (
        split_of(f"c.{seed}@100-0", label_skew=5, pool_skew=10, pool_largest=100)
        for seed in (1, 1, 2)
    )
    for part in ("labeled", "unlabeled"):
        np.testing.assert_array_equal(getattr(first, part), getattr(again, part))
        assert np.isin(getattr(first, part), getattr(second, part)).mean() < 0.1


@pytest.mark.parametrize("known", ["2-7", "horse, 2,cat,4-6", range(2, 8), NAMES[2:8]])
def test_unknown_classes_have_no_labels_and_stay_in_the_pool(known):
    split = split_of("c.1@150-0", known_classes=known)
    assert counts(split.labeled) == [0, 0, 25, 25, 25, 25, 25, 25, 0, 0]
    assert counts(split.unlabeled) == [5000] * 10


def test_a_name_beats_a_number_and_a_lone_number_counts_classes():
    assert protocol.Protocol(known_classes="0,1").known("1234567890").tolist() == [0, 9]
    assert protocol.Protocol(known_classes="3").known(NAMES).tolist() == [0, 1, 2]
    odd = ["1-2", "a, b", 'say "c"', "d"]
    assert protocol.Protocol(known_classes=protocol.spelled_classes(odd[:3])).known(odd).size == 3


def test_one_ratio_has_one_spelling():
    def spellings(*values):
        return {DataOptions(pool_skew=value).pool_skew for value in values}

    assert spellings(100, "100.0", "100:1", "200/2") == {"100"}
    assert spellings(0.01, "1/100", "1:100") == {"1/100"}
    for value in np.random.default_rng(0).lognormal(0, 3, 200):
        assert spellings(*spellings(value)) == spellings(value)


@pytest.mark.parametrize(
    ("dataset", "flags", "message"),
    [
        *[("c.1@250-1", {"pool_skew": x}, "1/100 for") for x in ("0", "-100", "1/0", "nan", "x")],
        (
            "c.1@200-1",
            {"label_skew": 100},
            "leaves truck without a label. Put a number from 242 to",
        ),
        ("c.1@20000-1", {"label_skew": 100}, "more images of airplane than the 5,000"),
        ("c.1@99999999999999999-1", {"label_skew": 100}, "more images of airplane"),
        ("c.1@250-0", {"pool_skew": "1/9", "pool_largest": 4976}, "of truck .* Give 4975 at most"),
        (
            "c.1@250-0",
            {"pool_skew": 100, "pool_largest": 99},
            "truck without.*Raise --pool_largest",
        ),
        ("c.1@250-0", {"pool_skew": 10_000}, "truck without a pool image"),
        ("c.1@50000-0", {"pool_skew": 1}, "without a pool image"),
        ("c.1@250-0", {"pool_largest": 9}, "goes with --pool_skew"),
        ("c-1", {"pool_skew": 9}, r"such as --dataset=c\.1@250-1"),
        ("", {"pool_skew": 9, "labeled": "photos"}, "not from your own images"),
        ("c.1@250-0", {"known_classes": "cat,dogs"}, "'dogs', which is no class. Did you mean dog"),
        ("c.1@250-0", {"known_classes": "2-10"}, "'10', which is no class"),
        ("c.1@250-0", {"known_classes": "cat,3"}, "twice"),
        ("c.1@250-0", {"known_classes": "cat"}, "nothing to tell apart"),
        ("c.1@250-0", {"known_classes": ","}, "nothing to tell apart"),
        ("c.1@250-0", {"known_classes": 11}, "from 2 to 10"),
        ("c.1@10001-0", {"known_classes": 2}, "2 to 10000"),
    ],
)
def test_an_impossible_request_is_explained(dataset, flags, message):
    with pytest.raises(UserError, match=message):
        split_of(dataset, **flags)


def test_a_pool_without_classes_cannot_be_skewed():
    with pytest.raises(UserError, match="needs the class of every pool image"):
        split_of("c.1@10-0", np.array([*LABELS[:200], NO_LABEL]), pool_skew=2)


def test_loading_renumbers_the_classes_and_tells_the_counts():
    told, plain = [], rm.load_data("mnist5k.1@40-100")
    config = configure("fixmatch", {"dataset": "mnist5k.1@30-100", "known_classes": "7,2-3"})
    data = config.data.load(told.append)
    assert data.class_names == ("2", "3", "7")
    assert config.for_classes(data.class_names, print).data.known_classes == "2,3,7"
    renumbered = np.array([NO_LABEL, NO_LABEL, 0, 1, *[NO_LABEL] * 3, 2, NO_LABEL, NO_LABEL])
    for own, whole in ((data.test, plain.test), (data.unlabeled, plain.unlabeled)):
        np.testing.assert_array_equal(own.images, whole.images)
        np.testing.assert_array_equal(own.labels, renumbered[whole.labels])
    assert np.sum(data.valid.labels == NO_LABEL) == 70
    assert told[0].splitlines()[1].split() == ["0", "390", "10", "100", "0", "(unknown)"]
