"""The images among which `suggest` picks."""

from collections.abc import Sequence
from pathlib import Path

from remixmatch_tf.images import image_files
from remixmatch_tf.images.image_cache import ImageCache
from remixmatch_tf.images.pixel_file import Images
from remixmatch_tf.images.preparation import Preparation
from remixmatch_tf.images.shape import Shape
from remixmatch_tf.images.storage import Storage
from remixmatch_tf.support.console import warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables.hints import NO_HINTS, Hints
from remixmatch_tf.tables.label_table import SKIP, Row
from remixmatch_tf.tables.listing import (
    blaming,
    cache_key,
    distinct,
    drawn,
    list_pool,
    skipped_warning,
)


def load_candidates(
    pool: Path,
    known: Sequence[Row],
    preparation: Preparation | Shape,
    cache_dir: Path,
    most: int,
    hints: Hints = NO_HINTS,
) -> tuple[list[Row], Images]:
    """A row for each readable file, with the `known` rows first and the others empty; and pixels.

    Of a pool with over `most` files, that many are drawn at random.
    """
    with blaming("images"):
        paths, key = list_pool(pool, hints), cache_key("unlabeled", pool)
    if len(paths) > most:
        warn(f"Picking among a random {most:,} of the {len(paths):,} images; see --sample.")
        paths, key = drawn(paths, most), f"sample of {key}"
    offered = list(distinct([*(row.path for row in known), *paths]).values())
    storage, shape = Storage(cache_dir, is_read_once=True), Preparation.of(preparation).shape
    storage.check_disk(len(offered), shape, "Lower --sample, or give a --cache_dir with more room.")
    cache = ImageCache(storage, preparation, storage.streams("the pool", len(offered), shape))
    batch = cache.read(key, offered)
    check_readable(known, batch.unreadable)
    rows = {row.path: row for row in known}
    unreadable = [file for file in batch.unreadable if file.path not in rows]
    for warning in filter(None, [skipped_warning(unreadable), cache.warning]):
        warn(warning)
    return [rows.get(path, Row(path, "")) for path in batch.paths], batch.images


def check_readable(known: Sequence[Row], unreadable: Sequence[image_files.Unreadable]) -> None:
    """Refuses what training would refuse. A skipped file may well have been deleted since."""
    needed = {row.path for row in known if row.role != SKIP}
    if lost := [file for file in unreadable if file.path in needed]:
        raise UserError(f"--labeled: {image_files.unreadable_error(lost)}")
