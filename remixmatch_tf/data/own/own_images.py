"""From --labeled, --unlabeled, --valid and --test to the images of an experiment."""

import contextlib
import dataclasses
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from remixmatch_tf.console import counted, warn
from remixmatch_tf.data.arrays import NO_LABEL, Data, Part
from remixmatch_tf.data.images import image_files
from remixmatch_tf.data.images.image_cache import ImageCache
from remixmatch_tf.data.images.pixel_file import Images
from remixmatch_tf.data.images.shape import Shape, check_shape_flags
from remixmatch_tf.data.images.storage import Storage
from remixmatch_tf.data.own import audit, label_table
from remixmatch_tf.data.own.label_table import Row
from remixmatch_tf.errors import UserError, did_you_mean

_LISTED_FILES = 20
_MOST_CANDIDATE_BYTES = 2**26  # beyond this, `suggest` leaves the pixels on disk


@dataclasses.dataclass(frozen=True)
class OwnImages:
    """The user's images, with a table of their counts and what else the user should be told."""

    data: Data
    summary: str
    warnings: list[str]


@dataclasses.dataclass(frozen=True)
class _Listing:
    """What class folders or a table hold. An empty folder is still one of the `class_names`."""

    rows: list[Row]
    without_label: list[Path]
    class_names: tuple[str, ...]

    @property
    def paths(self) -> list[Path]:
        return [row.path for row in self.rows]


def load(
    labeled: Path,
    unlabeled: Path | None,
    valid: Path | None,
    test: Path | None,
    *,
    image_size: int,
    channels: int,
    labeled_in_pool: bool,
    cache_dir: Path,
    stream: bool | None = None,
    pool_sample: int = 0,
) -> OwnImages:
    """Finds, decodes and audits the images. An `image_size` or `channels` of 0 keeps their own.

    The classes come from `labeled` alone, and the shape from the training images alone.
    """
    sources = {"labeled": labeled, "valid": valid, "test": test}
    listings, warnings = _list_parts(sources)
    known = listings["labeled"]
    with _blaming("unlabeled"):
        listed = _list_pool(unlabeled) if unlabeled else []
    if 0 < pool_sample < len(listed):
        warnings.append(
            f"Using a random {pool_sample:,} of the {len(listed):,} unlabelled images. For more, "
            "raise --time_budget or --pool_sample."
        )
        listed = _drawn(listed, pool_sample)
    offered = known.without_label + listed
    own = _distinct(known.paths)
    others = [path for real, path in _distinct(offered).items() if real not in own]
    pool = [*own.values(), *others] if labeled_in_pool else others

    shape = _choose_shape([*own.values(), *others], image_size, channels)
    count = len(pool) + sum(len(listing.rows) for listing in listings.values())
    storage = Storage(cache_dir.expanduser(), stream)
    cache = ImageCache(storage, shape, storage.streams("this run", count, shape))
    numbers = {name: number for number, name in enumerate(known.class_names)}
    parts, paths = {}, {}
    # The pool comes last: it takes longest, and no file in it can stop the run.
    for part, listing in listings.items():
        batch = cache.read(_cache_key(part, sources[part]), listing.paths)
        if batch.unreadable:
            raise UserError(f"--{part}: {image_files.unreadable_error(batch.unreadable)}")
        labels = np.array([numbers[row.label] for row in listing.rows], np.int32)
        parts[part], paths[part] = Part(batch.images, labels), batch.paths
    batch = cache.read(_cache_key("unlabeled", unlabeled or labeled), pool)
    parts["unlabeled"] = Part(batch.images, np.full(len(batch.paths), NO_LABEL, np.int32))
    paths["unlabeled"] = batch.paths
    warnings += filter(None, [_skipped(batch.unreadable), cache.warning])

    data = Data(**parts, class_names=known.class_names, paths=paths)
    summary = _summary(data, len(own) if labeled_in_pool else 0)
    return OwnImages(data, summary, warnings + audit.check(data, paths))


@dataclasses.dataclass(frozen=True)
class Survey:
    """How many images a folder or table has, and the short side of a typical one."""

    count: int
    side: int


def survey(flag: str, source: Path) -> Survey:
    """Looks at a sample of the images that the option `flag` names."""
    with _blaming(flag):
        if flag == "labeled":
            listing = _list_labeled(source)
            paths = listing.paths + listing.without_label
        else:
            paths = _list_pool(source)
    return Survey(len(paths), image_files.typical_side(paths))


def load_candidates(
    pool: Path, labeled: Path | None, shape: Shape, cache_dir: Path, most: int
) -> tuple[list[Row], Images]:
    """A row for each readable file, with an empty label unless `labeled` has one; and pixels.

    Of a pool with over `most` files, that many are drawn at random.
    """
    with _blaming("labeled"):
        known = _list_labeled(labeled).rows if labeled else []
    with _blaming("images"):
        paths, key = _list_pool(pool), _cache_key("unlabeled", pool)
    if len(paths) > most:
        warn(f"Picking among a random {most:,} of the {len(paths):,} images; see --sample.")
        paths, key = _drawn(paths, most), f"sample of {key}"
    offered = list(_distinct([*(row.path for row in known), *paths]).values())
    storage = Storage(cache_dir)
    storage.check_disk(len(offered), shape, "Lower --sample, or give a --cache_dir with more room.")
    is_large = len(offered) * math.prod(shape) > _MOST_CANDIDATE_BYTES
    cache = ImageCache(storage, shape, streams=is_large)
    batch = cache.read(key, offered)
    labels = {row.path: row.label for row in known}
    if lost := [file for file in batch.unreadable if file.path in labels]:
        raise UserError(f"--labeled: {image_files.unreadable_error(lost)}")
    for warning in filter(None, [_skipped(batch.unreadable), cache.warning]):
        warn(warning)
    return [Row(path, labels.get(path, "")) for path in batch.paths], batch.images


def read_labeled(path: Path) -> list[tuple[Path, str]]:
    """The files and class names in class folders or a CSV, less its rows without a label."""
    listing = _list_labeled(path)
    if listing.without_label:
        warn(_left_out(path, listing))
    return [(row.path, row.label) for row in listing.rows]


@contextlib.contextmanager
def _blaming(flag: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"--{flag}: {error}") from error
    except OSError as error:
        raise UserError(
            f"--{flag}: Cannot read {error.filename}: {error.strerror}. Check the path."
        ) from error


def _list_parts(sources: dict[str, Path | None]) -> tuple[dict[str, _Listing], list[str]]:
    listings: dict[str, _Listing] = {}
    warnings = []
    for part, source in sources.items():
        if source is None:
            listings[part] = _Listing([], [], ())
            continue
        with _blaming(part):
            listings[part] = listing = _list_labeled(source)
            names = sorted({row.label for row in listing.rows})
            if part == "labeled":
                _check_enough(source, names)
            else:
                _check_known(source, names, listings["labeled"].class_names)
                if listing.without_label:
                    warnings.append(_left_out(source, listing))
    return listings, warnings


def _check_enough(source: Path, names: Sequence[str]) -> None:
    if len(names) < 2:
        raise UserError(
            f"{source} has images of the one class {names[0]!r}. "
            "Label images of two or more classes."
        )


def _check_known(source: Path, names: Sequence[str], known: Sequence[str]) -> None:
    if strangers := sorted(set(names) - set(known)):
        listed = ", ".join(map(repr, strangers[:10])) + (", …" if len(strangers) > 10 else "")
        raise UserError(
            f"{source} has classes that --labeled lacks: {listed}. Rename or remove them, or "
            f"add labelled images of them.{did_you_mean(strangers[0], known)}"
        )


def _skipped(unreadable: Sequence[image_files.Unreadable]) -> str | None:
    heading = f"Skipped {counted(len(unreadable), 'unreadable file')} of the pool:"
    return audit.listing(heading, unreadable, _LISTED_FILES) if unreadable else None


def _left_out(table: Path, listing: _Listing) -> str:
    rows = counted(len(listing.without_label), "row")
    return audit.listing(f"Left out {rows} of {table} with no label:", listing.without_label)


def _list_labeled(source: Path) -> _Listing:
    source = source.expanduser()
    if source.is_dir():
        classes = image_files.find_labeled(source)
        rows = [Row(path, name) for name, paths in classes.items() for path in paths]
        names = set(classes)
    elif source.exists() and not image_files.has_image_suffix(source.name):
        rows = _read_table(source, with_labels=True)
        names = {row.label for row in rows} - {""}
        if not names:
            raise UserError(f"{source} has no labels. Fill in a column named label.")
    else:
        raise UserError(
            f"{source} {'is one image' if source.exists() else 'does not exist'}. "
            "Give a folder with a subfolder for each class, or a CSV file of path and label."
        )
    # A file that is listed twice counts once, unless its labels conflict, which the audit reports.
    distinct: dict[tuple[str, str], Row] = {}
    for row in rows:
        distinct.setdefault((os.path.realpath(row.path), row.label), row)
    return _Listing(
        [row for row in distinct.values() if row.label],
        [row.path for row in distinct.values() if not row.label],
        tuple(sorted(names)),
    )


def _list_pool(source: Path) -> list[Path]:
    source = source.expanduser()
    if source.is_dir() or not source.exists() or image_files.has_image_suffix(source.name):
        return image_files.find_images(source)
    return [row.path for row in _read_table(source, with_labels=False)]


def _read_table(table: Path, *, with_labels: bool) -> list[Row]:
    rows = label_table.read(table, with_labels=with_labels)
    if not any(os.path.exists(row.path) for row in rows):
        raise UserError(
            f"None of the files in {table} exists; the first would be {rows[0].path}. "
            "Write paths that are absolute or start at the CSV's folder."
        )
    return rows


def _drawn(paths: Sequence[Path], count: int) -> list[Path]:
    """The same random sample every time. A larger one includes a smaller one."""
    return [paths[row] for row in np.sort(np.random.default_rng(0).permutation(len(paths))[:count])]


def _distinct(paths: Sequence[Path]) -> dict[str, Path]:
    """Each file's first mention, by its real path."""
    first: dict[str, Path] = {}
    for path in paths:
        first.setdefault(os.path.realpath(path), path)
    return first


def _choose_shape(paths: Sequence[Path], image_size: int, channels: int) -> Shape:
    check_shape_flags(image_size, channels)
    with _blaming("labeled"):  # the sample starts with a labelled image
        own_channels = channels or image_files.native_channels(paths)
    height, width = (image_size,) * 2 if image_size else image_files.native_shape(paths)[:2]
    return height, width, own_channels


def _cache_key(part: str, source: Path | None) -> str:
    """A table counts as its folder, so that saving it under a new name costs no decoding."""
    if source is None:
        return part
    source = source.expanduser().resolve()
    return f"{part} {source if source.is_dir() else source.parent}"


def _summary(data: Data, labeled_in_pool: int) -> str:
    parts = {"labelled": data.labeled, "valid": data.valid, "test": data.test}
    shown = {title: part.labels for title, part in parts.items() if len(part)}
    counts = np.stack([np.bincount(x, minlength=len(data.class_names)) for x in shown.values()], 1)
    rows = zip([*counts, counts.sum(axis=0)], [*data.class_names, "(all)"], strict=True)
    pool = f"Unlabelled pool: {counted(len(data.unlabeled), 'image')}"
    # Names come last, where their width in any script cannot upset the columns.
    return "\n".join(
        [
            "".join(f"{title:>9}" for title in shown) + "  class",
            *("".join(f"{count:9,}" for count in row) + f"  {name}" for row, name in rows),
            f"{pool}, the {labeled_in_pool:,} labelled included" if labeled_in_pool else pool,
        ]
    )
