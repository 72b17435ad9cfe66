"""Draws the random sample on which models are scored."""

import dataclasses
import hashlib
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from remixmatch_tf.datasets.candidates import check_readable
from remixmatch_tf.images import image_files
from remixmatch_tf.images.pixel_file import pixel_hash
from remixmatch_tf.images.preparation import Preparation
from remixmatch_tf.support.console import warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables.hints import Hints
from remixmatch_tf.tables.label_table import AUDIT, Row
from remixmatch_tf.tables.listing import blaming, distinct, list_pool, skipped_warning

_SHAPE = (64, 64, 3)  # for telling copies; a model's own shape would make the draw depend on it
_BATCH_SIZE = 256


def draw_audit(
    pool: Path, known: Sequence[Row], count: int, hints: Hints, reading: Preparation
) -> list[Row]:
    """`count` different images of the pool, none of which is `known` or a copy of one that is."""
    if not count:
        return []
    with blaming("images"):
        listed = distinct(list_pool(pool, hints))
    taken = distinct([row.path for row in known])
    free = in_random_order([path for real, path in listed.items() if real not in taken], pool)
    if len(free) < count:
        raise _too_few(pool, len(free))

    reading = dataclasses.replace(reading, shape=_SHAPE, framing="crop")
    unreadable: list[image_files.Unreadable] = []
    seen = {digest for _, digest in _hashed(list(taken.values()), reading, unreadable)}
    check_readable(known, unreadable)
    unreadable.clear()
    drawn: list[Row] = []
    remaining = iter(free)
    while further := list(itertools.islice(remaining, count - len(drawn))):
        for path, digest in _hashed(further, reading, unreadable):
            if digest not in seen:
                seen.add(digest)
                drawn.append(Row(path, "", AUDIT))
    if warning := skipped_warning(unreadable):
        warn(warning)
    if len(drawn) < count:
        raise _too_few(pool, len(drawn))
    return drawn


def in_random_order(paths: Sequence[Path], pool: Path) -> list[Path]:
    """In the order of a hash of each file's name within the pool.

    A file keeps its place in that order as the pool grows. So a later draw first catches up on the
    new files, and the draws together tend to a random sample of the pool as it is then.
    """
    start = pool if pool.is_dir() else pool.parent
    return sorted(
        paths, key=lambda x: hashlib.sha256(os.fsencode(os.path.relpath(x, start))).digest()
    )


def _hashed(
    paths: Sequence[Path], reading: Preparation, unreadable: list[image_files.Unreadable]
) -> Iterator[tuple[Path, bytes]]:
    """Yields each file with the hash of its pixels, or else adds it to `unreadable`."""
    for batch in image_files.read_batches(paths, reading, _BATCH_SIZE, len(paths)):
        unreadable += batch.unreadable
        yield from zip(batch.paths, map(pixel_hash, batch.images), strict=True)


def _too_few(pool: Path, count: int) -> UserError:
    return UserError(f"{pool} has only {count:,} images without a label or a role. Lower --audit.")
