"""How a run stores the paths that its flags hold, and finds them again after a move or a copy."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from remixmatch_tf.support import own_code, paths

IMAGE_FLAGS = ("labeled", "unlabeled", "valid", "test", "image_root")
MODEL_FLAGS = ("teacher", "backbone", "guide")
_OTHER_FLAGS = ("describe", "data_dir", "cache_dir", "train_dir")
PATH_FLAGS = (*IMAGE_FLAGS, *MODEL_FLAGS, *own_code.CODE_FLAGS, *_OTHER_FLAGS)

RUN = "{run}/"
"""Begins a path that starts at the run's own folder."""


def stored(values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The flags' values, with each absolute path given from the run's folder instead."""
    absolute = [name for name in PATH_FLAGS if os.path.isabs(values.get(name) or "")]
    return {**values, **{x: f"{RUN}{paths.relative(Path(values[x]), folder)}" for x in absolute}}


def located(values: Mapping[str, Any], written_in: Path, folder: Path) -> dict[str, Any]:
    """Undoes `stored` for a run that was in `written_in`, and is now in `folder`.

    What is found from the run's present folder came along with it, and so did everything that lay
    as near to the run. The rest stayed where it was. So a copy of a project never falls back on
    the original's files, while a run that was moved alone still finds its data.
    """
    ways = {
        name: Path(values[name].removeprefix(RUN))
        for name in PATH_FLAGS
        if (values.get(name) or "").startswith(RUN)
    }
    before, now = (
        {name: Path(os.path.normpath(start / way)) for name, way in ways.items()}
        for start in (written_in, folder)
    )
    # Any place has folders above it, so one of those counts only if the way down is named alike.
    above = {name for name in ways if folder.is_relative_to(now[name])}
    found = {name for name in ways.keys() - above if _exists(name, str(now[name]))}
    reach = max((paths.climb(ways[name]) for name in found if now[name] != before[name]), default=0)
    for name in above:
        steps = paths.climb(ways[name])
        if steps > 1 and folder.parts[-steps:] == written_in.parts[-steps:]:
            found.add(name)
    places = {x: now[x] if x in found or paths.climb(ways[x]) <= reach else before[x] for x in ways}
    return {**values, **{name: str(place) for name, place in places.items()}}


def _exists(flag: str, place: str) -> bool:
    return os.path.exists(own_code.file_of(place) if flag in own_code.CODE_FLAGS else place)
