"""Which training records are labelled, unlabelled and held out, as Google's code chose them."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from remixmatch_tf.datasets.arrays import NO_LABEL
from remixmatch_tf.datasets.named.names import DatasetName
from remixmatch_tf.support.errors import UserError


@dataclasses.dataclass(frozen=True)
class Split:
    """The numbers of the records in each part. `valid` shares none with the other two."""

    labeled: np.ndarray
    unlabeled: np.ndarray
    valid: np.ndarray


def split(
    name: DatasetName,
    labels: np.ndarray,
    *,
    labeled_in_pool: bool = True,
    folds: Sequence[np.ndarray] = (),
) -> Split:
    """Divides the records that have these labels into labelled, unlabelled and validation.

    The set's official `folds` are used when the name asks for as many labels as a fold has.
    """
    if name.labels is None:
        return _label_all(name, labels)
    return around(name, labels, choose_labeled(name, labels, folds), labeled_in_pool)


def around(
    name: DatasetName, labels: np.ndarray, labeled: np.ndarray, labeled_in_pool: bool
) -> Split:
    """The split that has these labelled records."""
    pool = mix_classes(labels, skip=None if labeled_in_pool else labeled)
    available = int(np.count_nonzero(labels[pool] != NO_LABEL))
    limit = max(0, min(available, len(pool) - 1))
    if name.valid > limit:
        raise UserError(
            f"--dataset={name} holds out {name.valid:,} images for validation, but {name.set} "
            f"can spare {limit:,} at most. Lower the number after the last dash."
        )
    held_out = pool[: name.valid]
    return Split(labeled, pool[name.valid :], held_out[~np.isin(held_out, labeled)])


def mix_classes(labels: np.ndarray, skip: np.ndarray | None = None) -> np.ndarray:
    """The original's unlabelled order: classes take turns in proportion to their sizes.

    Once the class whose turn it is has run out, which takes `skip`, the others follow one after
    another. Records without a label come last.
    """
    turns = _turns(labels)
    kept = np.ones(len(labels), bool)
    if skip is not None:
        kept[skip] = False
    queues = [queue[kept[queue]] for queue in _by_class(labels)]
    positions = _by_class(turns)
    stop = min(
        (
            own[len(queue)]
            for own, queue in zip(positions, queues, strict=True)
            if len(own) > len(queue)
        ),
        default=len(turns),
    )
    taken = np.bincount(turns[:stop], minlength=len(queues))
    leftovers = [queue[count:] for queue, count in zip(queues, taken, strict=True)]
    unknown = np.flatnonzero(labels == NO_LABEL)
    return np.concatenate([_deal(queues, turns[:stop]), *leftovers, unknown])


def _label_all(name: DatasetName, labels: np.ndarray) -> Split:
    known = np.flatnonzero(labels != NO_LABEL)
    labeled = known[name.valid :]
    if len(np.unique(labels[labeled])) < len(np.unique(labels[known])):
        limit = min(np.searchsorted(known, queue[-1]) for queue in _by_class(labels) if len(queue))
        raise UserError(
            f"--dataset={name} holds out {name.valid:,} of {len(known):,} images for validation, "
            f"which leaves a class with none to train on. Hold out {limit:,} at most."
        )
    pool = np.concatenate([labeled, np.flatnonzero(labels == NO_LABEL)])
    return Split(labeled, pool, known[: name.valid])


def choose_labeled(
    name: DatasetName, labels: np.ndarray, folds: Sequence[np.ndarray]
) -> np.ndarray:
    assert name.seed is not None and name.labels is not None
    if folds and name.labels == len(folds[0]):
        if name.seed >= len(folds):
            raise UserError(
                f"--dataset={name}: with {name.labels} labels the seed picks one of "
                f"{name.set}'s official folds. Use a seed from 0 to {len(folds) - 1}."
            )
        return np.unique(folds[name.seed])
    queues = shuffled_classes(labels, name.seed)
    classes, available = sum(len(queue) > 0 for queue in queues), sum(map(len, queues))
    if not classes <= name.labels <= available:
        raise UserError(
            f"--dataset={name} asks for {name.labels:,} labels in all, but there are "
            f"{classes:,} classes to label, with {available:,} training images. "
            f"Put a number from {classes} to {available} after the @."
        )
    return np.sort(_deal(queues, _turns(labels)[: name.labels]))


def shuffled_classes(labels: np.ndarray, seed: int) -> list[np.ndarray]:
    """Each class's records, in the order in which they get labels. Seed 0 doesn't shuffle."""
    queues = _by_class(labels)
    if seed:
        random = np.random.RandomState(seed)
        for queue in queues:
            random.shuffle(queue)
    return queues


def _turns(labels: np.ndarray) -> np.ndarray:
    """The class of each successive pick. Every class gets as many turns as it has records.

    The original picks one record at a time, from the first argmax of s - n / max(n, 1), where s is
    a class's size over the largest size and n counts its picks so far. Only the first largest
    class can raise max(n), and it does so once no score is above its own zero. So the picks fall
    into rounds of constant max(n), each in order of falling score, and one sort finds them all.
    """
    sizes = np.bincount(labels[labels != NO_LABEL])
    classes = np.repeat(np.arange(len(sizes)), sizes)
    picks = np.concatenate([np.arange(size) for size in sizes])
    # The first round with a positive score; zero will do for a class that wins the tie.
    wins_tie = classes <= sizes.argmax()
    rounds = np.maximum((picks * sizes.max() - wins_tie) // sizes[classes] + 1, 1)
    scores = sizes[classes] / sizes.max() - picks / rounds
    return classes[np.lexsort((classes, -scores, rounds))]


def _by_class(labels: np.ndarray) -> list[np.ndarray]:
    """For each class, its positions in ascending order."""
    order = np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[order], np.arange(labels.max() + 1))
    return np.split(order, starts)[1:]


def _deal(queues: list[np.ndarray], turns: np.ndarray) -> np.ndarray:
    """For each turn, the next record of that class's queue."""
    counts = np.bincount(turns, minlength=len(queues))
    records = np.empty(len(turns), np.int64)
    records[np.argsort(turns, kind="stable")] = np.concatenate(
        [queue[:count] for queue, count in zip(queues, counts, strict=True)]
    )
    return records
