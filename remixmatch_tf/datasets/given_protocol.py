"""Gives a program's own data the long tails and unknown classes that named sets can have."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from remixmatch_tf.datasets.named import protocol as tails
from remixmatch_tf.datasets.named.protocol import Protocol
from remixmatch_tf.datasets.parts import NO_LABEL, Part, Parts
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.settings import Flag, Spec


def checked(label_skew: Any, pool_skew: Any, pool_largest: Any, known_classes: Any) -> Protocol:
    skew = Spec(spelling=tails.spelled_skew)
    return Protocol(
        Flag("label_skew", str, "", skew).checked(label_skew),
        Flag("pool_skew", str, "", skew).checked(pool_skew),
        Flag("pool_largest", int, 0, Spec(at_least=0)).checked(pool_largest),
        Flag("known_classes", str, "", Spec(spelling=tails.spelled_classes)).checked(known_classes),
    )


def applied(data: Parts, protocol: Protocol, seed: int) -> Parts:
    if protocol.pool_largest and not protocol.pool_skew:
        raise UserError("pool_largest goes with pool_skew. Add that; 1 gives equal classes.")
    known, generator = protocol.known(data.class_names), np.random.default_rng(seed)
    names = tuple(data.class_names[number] for number in known)
    labels = tails.renumbered(data.labeled.labels, known)
    rows: dict[str, Any] = dict.fromkeys(("unlabeled", "valid", "test"), slice(None))
    rows["labeled"] = np.flatnonzero(labels != NO_LABEL)
    if protocol.label_skew:
        rows["labeled"] = _tail(labels, names, protocol.label_skew, 0, generator)
    if protocol.pool_skew:
        if NO_LABEL in (hidden := data.unlabeled.labels):
            raise UserError("pool_skew needs the class of every pool image. Give hidden_labels.")
        skew, largest = protocol.pool_skew, protocol.pool_largest
        rows["unlabeled"] = _tail(hidden, data.class_names, skew, largest, generator)

    changes: dict[str, Any] = {}
    for name, own in rows.items():
        part = getattr(data, name)
        changes[name] = Part(part.images[own], tails.renumbered(part.labels[own], known))
    files = {name: np.array(own, object) for name, own in data.paths.items()}
    paths = {name: own[rows.get(name, slice(None))].tolist() for name, own in files.items()}
    title = f"{data.name} ({protocol})" if data.name and protocol else data.name
    return dataclasses.replace(data, **changes, class_names=names, paths=paths, name=title)


def _tail(
    labels: np.ndarray,
    class_names: Sequence[str],
    skew: str,
    largest: int,
    generator: np.random.Generator,
) -> np.ndarray:
    """The rows that stay, in their order."""
    by_class = [np.flatnonzero(labels == number) for number in range(len(class_names))]
    shares = tails.tail(skew, len(class_names))
    most = tails.largest_within(shares, np.array(list(map(len, by_class))))
    if largest > most:
        raise UserError(f"pool_largest={largest} needs more images. Give {most} at most.")
    counts = tails.counts_from_largest(shares, largest or most)
    if counts.min() < 1:
        raise UserError(
            f"A skew of {skew} leaves {class_names[int(counts.argmin())]} without an image, since "
            f"the largest class has {counts.max():,}. Give more images, or a skew nearer to 1."
        )
    pairs = zip(by_class, counts, strict=True)
    return np.sort(np.concatenate([generator.permutation(own)[:count] for own, count in pairs]))
