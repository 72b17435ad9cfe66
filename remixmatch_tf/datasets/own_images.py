"""From --labeled, --unlabeled, --valid and --test to the images of an experiment."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from remixmatch_tf.datasets import checks
from remixmatch_tf.datasets.arrays import NO_LABEL, Audit, Data, Part
from remixmatch_tf.images import choice, image_files
from remixmatch_tf.images.image_cache import Decoded, ImageCache
from remixmatch_tf.images.pixel_file import Images, pixel_hash, pixel_hashes
from remixmatch_tf.images.preparation import ImageFlags
from remixmatch_tf.images.storage import Storage
from remixmatch_tf.support.console import counted
from remixmatch_tf.support.errors import UserError, did_you_mean
from remixmatch_tf.tables import class_doubts
from remixmatch_tf.tables.hints import NO_HINTS, Hints
from remixmatch_tf.tables.label_table import AUDIT, OTHER, ROLES, TEST, VALID, Row
from remixmatch_tf.tables.listing import (
    Listing,
    blaming,
    cache_key,
    distinct,
    drawn,
    left_out_warning,
    list_labeled,
    list_pool,
    pool_rows,
    skipped_warning,
)
from remixmatch_tf.tables.table_paths import OWN_FOLDERS


@dataclasses.dataclass(frozen=True)
class OwnImages:
    """The user's images, with a table of their counts and what else the user should be told."""

    data: Data
    summary: str
    warnings: list[str]


def load(
    labeled: Path,
    unlabeled: Path | None,
    valid: Path | None,
    test: Path | None,
    *,
    flags: ImageFlags,
    labeled_in_pool: bool,
    cache_dir: Path,
    stream: bool | None = None,
    is_read_once: bool = False,
    pool_sample: Callable[[int], int] = lambda _: 0,
    hints: Hints = NO_HINTS,
) -> OwnImages:
    """Finds, decodes and checks the images.

    The classes come from `labeled` alone, and the shape and the value range from the training
    images alone. `pool_sample` says, for a number of classes, how much of `unlabeled` to read.
    """
    sources = {"labeled": labeled, "valid": valid, "test": test}
    listings, warnings = _list_parts(labeled, {VALID: valid, TEST: test}, hints)
    with blaming("unlabeled"):
        in_pool = pool_rows(unlabeled, hints) if unlabeled else []
    every_row = in_pool + [row for each in listings.values() for row in each.every_row]
    named = {os.path.realpath(row.path): row.group for row in every_row if row.group}
    for part, source in (sources | {"unlabeled": unlabeled}).items():
        if source and (x := image_files.left_out_warning(source.expanduser(), part != "unlabeled")):
            warnings.append(x)
    listed = [row.path for row in in_pool]
    known = listings["labeled"]
    if 0 < (most := pool_sample(len(known.class_names))) < len(listed):
        warnings.append(
            f"Using a random {most:,} of the {len(listed):,} unlabelled images; see --pool_sample."
        )
        listed = drawn(listed, most)
    offered = known.without_label + listed
    own = distinct(known.paths)
    taken = own.keys() | distinct([row.path for row in known.with_role(*ROLES)])
    others = [path for real, path in distinct(offered).items() if real not in taken]
    pool = [*own.values(), *others] if labeled_in_pool else others

    held_out = [listings["valid"].paths, listings["test"].paths]
    with blaming("labeled"):  # the sample starts with a labelled image
        preparation, losses = choice.choose(flags, [list(own.values()), others], held_out)
    warnings += losses
    count = len(pool) + sum(len(listing.rows) for listing in listings.values())
    storage = Storage(cache_dir.expanduser(), stream, is_read_once)
    cache = ImageCache(storage, preparation, storage.streams("this run", count, preparation.shape))
    numbers = {name: number for number, name in enumerate(known.class_names)}
    parts, paths = {}, {}
    # The pool comes last: it takes longest, and no file in it can stop the run.
    for part, listing in listings.items():
        batch = cache.read(cache_key(part, sources[part] or labeled), listing.paths)
        if batch.unreadable:
            raise UserError(f"--{part}: {image_files.unreadable_error(batch.unreadable)}")
        labels = np.array([numbers[row.label] for row in listing.rows], np.int32)
        parts[part], paths[part] = Part(batch.images, labels), batch.paths
    audit = _read_audit(cache, labeled, known.audit)
    other = _read_other(cache, labeled, known.with_role(OTHER), parts["labeled"])
    batch = cache.read(cache_key("unlabeled", unlabeled or labeled), pool)
    batch = _without_copies(batch, _set_aside_hashes(cache, labeled, known, audit, other))
    parts["unlabeled"] = Part(batch.images, np.full(len(batch.paths), NO_LABEL, np.int32))
    paths["unlabeled"] = batch.paths
    warnings += filter(None, [skipped_warning(batch.unreadable), cache.warning])
    files = [path for each in (*paths.values(), audit.paths if audit else []) for path in each]
    groups = {x: named[real] for x in files if named and (real := os.path.realpath(x)) in named}

    four = parts["labeled"], parts["unlabeled"], parts["valid"], parts["test"]
    data = Data(*four, known.class_names, paths, audit, preparation, groups, other=other)
    summary = _summary(data, len(own) if labeled_in_pool else 0, len(known.skipped))
    return OwnImages(data, summary, warnings + checks.check(data))


@dataclasses.dataclass(frozen=True)
class Survey:
    """How many images a folder or table has, and the short side of a typical one."""

    count: int
    side: int


def survey(flag: str, source: Path, hints: Hints) -> Survey:
    """Looks at a sample of the images that the option `flag` names."""
    with blaming(flag):
        if flag == "labeled":
            listing = list_labeled(source, hints)
            paths = listing.paths + listing.without_label
        else:
            paths = list_pool(source, hints)
    return Survey(len(paths), image_files.typical_side(paths))


def _list_parts(
    labeled: Path, held_out: dict[str, Path | None], hints: Hints
) -> tuple[dict[str, Listing], list[str]]:
    """A part that no flag gives is made of the rows of `labeled` with that role."""
    with blaming("labeled"):
        known = list_labeled(labeled, hints)
        _check_enough(labeled, known)
    listings = {"labeled": known}
    warnings = class_doubts.doubts(known.class_names, [row.label for row in known.rows])
    hints = dataclasses.replace(hints, class_names=frozenset(known.class_names))
    for part, source in held_out.items():
        listing = known.only(part)
        with blaming(part if source else "labeled"):
            if source:
                whole = list_labeled(source, hints)
                role = whole.first_role(part, VALID, TEST)
                listing = whole.only(role) if role else whole.only("", AUDIT)
            _check_held_out(part, source or labeled, listing, known, hints)
        if listing.without_label:
            warnings.append(left_out_warning(source or labeled, listing))
        listings[part] = listing
    return listings, warnings


def _check_enough(source: Path, listing: Listing) -> None:
    if len(names := {row.label for row in listing.rows}) < 2:
        found = f"the one class {min(names)!r}" if names else "no class"
        is_nested = source.is_dir() and len({path.parent for path in listing.paths}) > 1
        deeper = (
            f" If they are its subfolders, give --labeled={source / min(names)}."
            if is_nested
            else ""
        )
        raise UserError(
            f"{source} has training images of {found}; those with a role, such as test or audit, "
            f"don't count. Label images of two or more classes.{deeper}"
        )


def _check_held_out(
    part: str, source: Path, held_out: Listing, known: Listing, hints: Hints
) -> None:
    files, audited = distinct(held_out.paths), distinct([row.path for row in known.audit])
    if part == VALID and (shared := [path for real, path in files.items() if real in audited]):
        raise UserError(
            f"{source} has images of the audit, such as {shared[0]}. They would choose the model "
            "that they then judge. Remove them, or leave out --valid."
        )
    if hints.image_root and 2 * len(files.keys() & distinct(known.paths)) > len(files):
        raise UserError(
            f"Most of {source} leads to training files, such as {held_out.paths[0]}, since "
            f"--image_root serves every table. {OWN_FOLDERS}"
        )
    if strangers := sorted({row.label for row in held_out.rows} - set(known.class_names)):
        listed = ", ".join(map(repr, strangers[:10])) + (", …" if len(strangers) > 10 else "")
        raise UserError(
            f"{source} holds out classes that --labeled lacks: {listed}. Rename or remove them, or "
            f"add training images of them.{did_you_mean(strangers[0], known.class_names)}"
        )


def _read_audit(cache: ImageCache, source: Path, rows: Sequence[Row]) -> Audit | None:
    if not rows:
        return None
    batch = _read_role(cache, source, rows)
    return Audit(batch.images, tuple(row.label for row in rows), batch.paths)


def _read_other(cache: ImageCache, source: Path, rows: Sequence[Row], known: Part) -> Images | None:
    if not rows:
        return None
    batch, labeled = _read_role(cache, source, rows), set(map(pixel_hash, known.images))
    for path, image in zip(batch.paths, batch.images, strict=True):
        if pixel_hash(image) in labeled:
            raise UserError(
                f"--labeled: {path} has the role other, but a copy of it has a label. Keep one."
            )
    return batch.images


def _read_role(cache: ImageCache, source: Path, rows: Sequence[Row]) -> Decoded:
    batch = cache.read(cache_key(rows[0].role, source), [row.path for row in rows])
    if batch.unreadable:
        raise UserError(f"--labeled: {image_files.unreadable_error(batch.unreadable)}")
    return batch


def _set_aside_hashes(
    cache: ImageCache, source: Path, known: Listing, audit: Audit | None, other: Images | None
) -> set[bytes]:
    """Of the audit's images, the `other` ones, and the skipped ones that can still be read."""
    hashes = set(map(pixel_hash, audit.images)) if audit else set()
    hashes.update(() if other is None else map(pixel_hash, other))
    if known.skipped:
        skipped = cache.read(cache_key("skipped", source), [row.path for row in known.skipped])
        hashes.update(map(pixel_hash, skipped.images))
    return hashes


def _without_copies(pool: Decoded, unwanted: set[bytes]) -> Decoded:
    """The pool, less the images with these hashes."""
    if not unwanted:
        return pool
    kept = [row for row, x in enumerate(pixel_hashes(pool.images)) if x not in unwanted]
    if len(kept) == len(pool.paths):
        return pool
    images = pool.images[np.array(kept, np.int64)]
    return Decoded([pool.paths[row] for row in kept], images, pool.unreadable)


def _summary(data: Data, labeled_in_pool: int, skipped: int) -> str:
    parts = {"labelled": data.labeled, "valid": data.valid, "test": data.test}
    shown = {title: part.labels for title, part in parts.items() if len(part)}
    counts = np.stack([np.bincount(x, minlength=len(data.class_names)) for x in shown.values()], 1)
    rows = zip([*counts, counts.sum(axis=0)], [*data.class_names, "(all)"], strict=True)
    pool = f"Unlabelled pool: {counted(len(data.unlabeled), 'image')}"
    aside = [f"Skipped by their role: {counted(skipped, 'image')}"] if skipped else []
    if data.other is not None:
        aside.append(f"None of these: {counted(len(data.other), 'example')}")
    if audit := data.audit:
        waiting = f", {audit.waiting:,} without a label yet" if audit.waiting else ""
        aside.append(f"Audit, never trained on: {counted(len(audit.names), 'image')}{waiting}")
    # Names come last, where their width in any script cannot upset the columns.
    return "\n".join(
        [
            "".join(f"{title:>9}" for title in shown) + "  class",
            *("".join(f"{count:9,}" for count in row) + f"  {name}" for row, name in rows),
            f"{pool}, the {labeled_in_pool:,} labelled included" if labeled_in_pool else pool,
            *aside,
        ]
    )
