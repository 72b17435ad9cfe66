"""Splits with long-tailed labels, a long-tailed pool, or classes that have no label."""

from collections.abc import Sequence

import numpy as np

from remixmatch_tf.datasets.arrays import NO_LABEL
from remixmatch_tf.datasets.named import protocol as tails
from remixmatch_tf.datasets.named import splits
from remixmatch_tf.datasets.named.names import DatasetName
from remixmatch_tf.datasets.named.protocol import Protocol
from remixmatch_tf.datasets.named.source import Source
from remixmatch_tf.datasets.named.splits import Split
from remixmatch_tf.support.errors import UserError

_MOST_CLASSES_SHOWN = 20
_POOL_STREAM = 1  # sets the pool's draw apart from that of the labels


def split(name: DatasetName, source: Source, protocol: Protocol, labeled_in_pool: bool) -> Split:
    """Whatever the protocol leaves alone is as in the plain split of the same name."""
    labels, known = source.train.labels, protocol.known(source.class_names)
    known_labels, known_names = (
        tails.renumbered(labels, known),
        [source.class_names[n] for n in known],
    )
    if protocol.label_skew:
        labeled = _skewed_labels(name, known_labels, known_names, protocol.label_skew)
    else:
        folds = () if protocol.known_classes else source.folds
        labeled = splits.choose_labeled(name, known_labels, folds)
    plain = splits.around(name, labels, labeled, labeled_in_pool or bool(protocol.pool_skew))
    if not protocol.pool_skew:
        return plain
    candidates = plain.unlabeled[~np.isin(plain.unlabeled, labeled)]
    return Split(labeled, _skewed_pool(name, source, candidates, protocol), plain.valid)


def counts_table(source: Source, chosen: Split, known: np.ndarray) -> str:
    """The images of each of the set's classes in each part. A long table loses its middle."""
    parts = [source.train.labels[rows] for rows in (chosen.labeled, chosen.unlabeled, chosen.valid)]
    counts = [_counts(labels, len(source.class_names)) for labels in (*parts, source.test.labels)]
    # Names come last, where their width in any script cannot upset the columns.
    lines = [
        "".join(f"{part[number]:11,}" for part in counts)
        + f"  {name}{'' if number in known else ' (unknown)'}"
        for number, name in enumerate(source.class_names)
    ]
    if len(lines) > _MOST_CLASSES_SHOWN:
        half = _MOST_CLASSES_SHOWN // 2
        lines[half:-half] = [f"{'…':>11}"]
    header = "".join(f"{title:>11}" for title in ("labelled", "pool", "validation", "test"))
    return "\n".join([f"{header}  class", *lines])


def _skewed_labels(
    name: DatasetName, labels: np.ndarray, class_names: Sequence[str], skew: str
) -> np.ndarray:
    assert name.seed is not None and name.labels is not None
    shares, available = tails.tail(skew, len(class_names)), _counts(labels, len(class_names))
    fewest = tails.counts_from_largest(shares, 1 / shares.min()).sum()
    most = tails.counts_from_largest(shares, tails.largest_within(shares, available)).sum()
    counts = tails.counts_from_total(shares, min(name.labels, len(labels) + 1))
    if counts.min() < 1 or np.any(counts > available):
        is_short = counts > available
        number = int(np.argmax(is_short) if is_short.any() else np.argmin(counts))
        problem = (
            f"needs more images of {class_names[number]} than the {available[number]:,} it has"
            if is_short.any()
            else f"leaves {class_names[number]} without a label"
        )
        remedy = (
            f"Put a number from {fewest} to {most} after the @, or bring"
            if fewest <= most
            else "Bring"
        )
        raise UserError(
            f"--label_skew={skew} with --dataset={name} {problem}. {remedy} the skew nearer to 1."
        )
    queues = splits.shuffled_classes(labels, name.seed)
    return np.sort(np.concatenate([own[:count] for own, count in zip(queues, counts, strict=True)]))


def _skewed_pool(
    name: DatasetName, source: Source, candidates: np.ndarray, protocol: Protocol
) -> np.ndarray:
    """A random draw from each class of the candidates, which keeps their order."""
    labels, class_names = source.train.labels[candidates], source.class_names
    if NO_LABEL in labels:
        raise UserError(
            f"--pool_skew needs the class of every pool image, and {name.set} has images without "
            "one. Drop it, or choose another set."
        )
    shares, available = (
        tails.tail(protocol.pool_skew, len(class_names)),
        _counts(labels, len(class_names)),
    )
    most = tails.largest_within(shares, available)
    if protocol.pool_largest > most:
        number = int(np.argmin((available + 1) / shares))
        raise UserError(
            f"--pool_largest={protocol.pool_largest} needs more images of {class_names[number]} "
            f"than the {available[number]:,} that --dataset={name} leaves after the labelled and "
            f"validation ones. Give {most} at most, or 0 for as many as there are."
        )
    counts = tails.counts_from_largest(shares, protocol.pool_largest or most)
    if counts.min() < 1:
        remedy = (
            "Raise --pool_largest"
            if 0 < protocol.pool_largest < most
            else "Ask for fewer labelled and validation images"
        )
        raise UserError(
            f"--pool_skew={protocol.pool_skew} leaves {class_names[int(counts.argmin())]} without "
            f"a pool image, since the largest class has {counts.max():,}. {remedy}, or bring the "
            "skew nearer to 1."
        )
    order = np.random.RandomState([name.seed or 0, _POOL_STREAM]).permutation(len(candidates))
    queues = splits.shuffled_classes(labels[order], seed=0)
    drawn = np.concatenate([own[:count] for own, count in zip(queues, counts, strict=True)])
    return candidates[np.sort(order[drawn])]


def _counts(labels: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(labels[labels != NO_LABEL], minlength=classes)
