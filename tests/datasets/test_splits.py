import numpy as np
import pytest

from remixmatch_tf.datasets.arrays import NO_LABEL
from remixmatch_tf.datasets.named.names import DatasetName
from remixmatch_tf.datasets.named.splits import mix_classes, split
from remixmatch_tf.support.errors import UserError

TEN_BY_TEN = np.arange(100) % 10


def split_of(text, labels, **options):
    return split(DatasetName.parse(text), np.asarray(labels, np.int32), **options)


def mix_one_at_a_time(labels, skip):
    """The rule as the original applies it, with an argmax for every record."""
    shares = np.bincount(labels) / np.bincount(labels).max()
    taken = np.zeros(len(shares), int)
    queues, order = [[] for _ in shares], []
    for record in np.setdiff1d(np.arange(len(labels)), skip):
        queues[labels[record]].append(record)
        while queues[turn := np.argmax(shares - taken / max(taken.max(), 1))]:
            order.append(queues[turn].pop(0))
            taken[turn] += 1
    return order + [record for queue in queues for record in queue]


def test_every_golden_split_is_matched_index_for_index(golden):
    with np.load(golden / "splits.npz") as file:
        arrays = dict(file)
    checked = 0
    for key, expected in arrays.items():
        vector, kind, *size = key.split("/")
        labels = arrays[f"{vector}/labels"]
        if kind == "labels":
            continue
        text = f"set.{size[0] if size else '1@400'}-0"
        result = split_of(text, labels, labeled_in_pool=kind != "unlabelled_mixmatch")
        actual = result.labeled if kind == "labelled" else result.unlabeled
        np.testing.assert_array_equal(actual, expected, err_msg=key)
        checked += 1
    assert checked == 34


def test_sorting_gives_the_order_of_the_one_at_a_time_rule():
    random = np.random.default_rng(0)
    for _ in range(300):
        # Small sizes make ties common.
        sizes = random.integers(1, random.choice([4, 13, 60]), random.integers(2, 9))
        labels = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
        skip = random.permutation(len(labels))[: random.choice([0, 1, len(labels) // 3])]
        assert mix_classes(labels, skip).tolist() == mix_one_at_a_time(labels, skip)


def test_a_set_as_large_as_svhn_is_split_in_proportion():
    shares = np.arange(10, 0, -1) / 55
    labels = np.random.default_rng(0).choice(10, 604_388, p=shares)
    result = split_of("svhn.1@1100-0", labels)
    np.testing.assert_allclose(np.bincount(labels[result.labeled]), shares * 1100, atol=2)
    np.testing.assert_array_equal(np.sort(result.unlabeled), np.arange(len(labels)))


def test_no_label_count_starves_or_exhausts_a_class():
    labels = np.repeat([0, 2, 3, 4], [1, 30, 2, 7])  # class 1 has no records
    for count in range(4, 41):
        labeled = split_of(f"set.5@{count}-0", labels).labeled
        assert len(set(labeled)) == count
        assert set(labels[labeled]) == {0, 2, 3, 4}


def test_validation_is_neither_labelled_nor_in_the_pool():
    order = mix_classes(TEN_BY_TEN)
    result = split_of("set.1@40-30", TEN_BY_TEN)
    np.testing.assert_array_equal(result.unlabeled, order[30:])
    assert result.valid.tolist() == [n for n in order[:30] if n not in result.labeled]
    assert 0 < len(result.valid) < 30


def test_all_labels_holds_out_the_first_records():
    result = split_of("set-7", TEN_BY_TEN)
    assert result.valid.tolist() == list(range(7))
    assert result.labeled.tolist() == result.unlabeled.tolist() == list(range(7, 100))


@pytest.mark.parametrize("text", ["set.3@100-5", "set.3@20-5", "set-5"])
def test_records_without_a_label_only_join_the_end_of_the_pool(text):
    result = split_of(text, [*TEN_BY_TEN, *[NO_LABEL] * 50])
    assert max(result.labeled) < 100
    assert all(result.valid < 100)
    assert result.unlabeled[-50:].tolist() == list(range(100, 150))


def test_official_folds_serve_their_own_label_count_only():
    folds = [np.arange(20)[::-1], np.arange(50, 70)]
    assert split_of("set.0@20-0", TEN_BY_TEN, folds=folds).labeled.tolist() == list(range(20))
    assert split_of("set.1@20-0", TEN_BY_TEN, folds=folds).labeled.tolist() == list(range(50, 70))
    assert len(split_of("set.7@30-0", TEN_BY_TEN, folds=folds).labeled) == 30
    with pytest.raises(UserError, match="seed from 0 to 1"):
        split_of("set.2@20-0", TEN_BY_TEN, folds=folds)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("set.1@9-0", {}, "from 10 to 100"),
        ("set.1@101-0", {}, "from 10 to 100"),
        ("set.1@10-100", {}, "99 at most"),
        ("set.1@60-40", {"labeled_in_pool": False}, "39 at most"),
        ("set-91", {}, "90 at most"),
        ("set-999999999999999999", {}, "90 at most"),
    ],
)
def test_impossible_counts_are_refused_with_the_limit(text, options, message):
    with pytest.raises(UserError, match=f"--dataset={text} .*{message}"):
        split_of(text, TEN_BY_TEN, **options)


def test_the_stated_limits_are_possible():
    assert len(split_of("set.1@10-99", TEN_BY_TEN).unlabeled) == 1
    assert len(split_of("set-90", TEN_BY_TEN).labeled) == 10
    assert len(split_of("set.1@100-0", TEN_BY_TEN, labeled_in_pool=False).unlabeled) == 0
