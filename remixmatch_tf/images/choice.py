"""Settles a set's preparation from its flags and a sample of its training images."""

import collections
import dataclasses
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from remixmatch_tf.images import file_reader, image_files, pixel_budget, value_range
from remixmatch_tf.images.preparation import AUTO, ImageFlags, Preparation, ValueRange
from remixmatch_tf.images.remarks import FileRemarks, Traits

_HELD_OUT_SAMPLE = 30


@dataclasses.dataclass(frozen=True)
class _Look:
    """A sampled file."""

    path: Path
    traits: Traits
    extent: ValueRange | None = None
    full_scale: float | None = None


def choose(
    flags: ImageFlags,
    training: Sequence[Sequence[Path]],
    held_out: Sequence[Sequence[Path]] = (),
    shaping: Sequence[Path] | None = None,
) -> tuple[Preparation, list[str]]:
    """The preparation, and warnings of what it loses.

    Each group of `training` files is sampled, so that a large pool doesn't hide the labelled ones.
    `held_out` groups bear only on the warnings. `shaping` replaces `training` for the shape.
    """
    paths = [path for group in training for path in group] if shaping is None else shaping
    asked = flags.at((0, 0, 0))
    channels = flags.channels or image_files.native_channels(paths, asked)
    side = flags.image_size
    height, width = (side, side) if side else image_files.native_size(paths, asked)
    looks = _look_at([path for group in training for path in image_files.spread(group)], asked)

    ends = asked.value_range
    if flags.value_range == AUTO:
        ends = _estimate(looks)
    is_deep = bool(looks) and all(look.traits.is_deep for look in looks)
    preparation = dataclasses.replace(
        asked,
        shape=(height, width, channels),
        value_range=ends,
        deep_only=is_deep and ends not in (None, *value_range.WHOLE_TYPES),
    )
    others = [path for group in held_out for path in image_files.spread(group, _HELD_OUT_SAMPLE)]
    looks += _look_at(others, asked)
    remarks = FileRemarks(preparation, "sampled image")
    remarks.add((look.path for look in looks), (look.traits for look in looks))
    return preparation, list(remarks.warnings())


def _estimate(looks: Sequence[_Look]) -> ValueRange | None:
    """None if there are no deep files, or several types that are each well filled.

    One range for 16-bit files and floats from 0 to 1 would turn the latter black.
    """
    by_type = collections.defaultdict(list)
    for look in looks:
        if look.extent:
            by_type[look.full_scale].append(look.extent)
    are_filled = all(value_range.estimate(own) == (0, top) for top, own in by_type.items())
    if are_filled and len(by_type) != 1:
        return None
    return value_range.estimate([extent for own in by_type.values() for extent in own])


def _look_at(paths: Sequence[Path], asked: Preparation) -> list[_Look]:
    """Unreadable files are left for the full reading to report."""

    @pixel_budget.sharing()
    def look(path: Path) -> _Look | None:
        if size := file_reader.plain_size(path):
            return _Look(path, Traits(*size))
        picture = file_reader.read(path, asked.bands)
        if isinstance(picture, file_reader.Unreadable):
            return None
        extent = value_range.extent(picture.values) if picture.is_deep else None
        return _Look(path, Traits.of(picture), extent, picture.full_scale)

    with file_reader.libraries_quiet(), ThreadPoolExecutor(image_files.thread_count()) as pool:
        return list(filter(None, pool.map(look, paths)))
