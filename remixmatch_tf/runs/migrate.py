"""Brings what earlier releases stored in a run's folder to today's form, as it is loaded."""

import contextlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from remixmatch_tf.runs import places

IF_UNRECORDED: dict[str, Any] = {
    "align": False,
    "debias": 0,
    "teacher": "",
    "rounds": 1,
    "ema_span": 0,
    "bn_span": 0,
    "wd_span": 0,
    "grey": 0,
    "wrap": False,
    "readings": "last",
    "tuned_blocks": 0,
    "labeled_views": 128,
    "neighbor_search": "exact",
    "framing": "crop",
    "bands": "",
    "select_by": "accuracy",
    "shuffle_buffer": 0,
}
"""What a run that is older than these flags did."""

_LAST_WITH_ABSOLUTE_PATHS = 4


def paths_from_run(values: Mapping[str, Any], folder: Path) -> tuple[dict[str, Any], Path | None]:
    """Flags from a run's run.json or flags.cfg, with their paths spelled as they are stored today.

    Up to format 4 these were absolute. For such a run, this also gives the folder that it was in.
    """
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads((folder / "run.json").read_text(encoding="utf-8"))
        if record["format"] <= _LAST_WITH_ABSOLUTE_PATHS:
            written_in = _former_place(folder)
            return places.stored(values, written_in), written_in
    return dict(values), None


def _former_place(folder: Path) -> Path:
    """Where a run was, judging by the absolute paths in its flags.cfg.

    Its project was --train_dir, the folder above that, or the folder of its images. A run that is
    no longer in there has moved with the project, if its content is found in a folder above it.
    """
    lines = (folder / "flags.cfg").read_text(encoding="utf-8")
    written = {name: Path(text) for name, text in re.findall(r"^--(\w+)=(/.*)$", lines, re.M)}
    used = [written[name] for name in places.PATH_FLAGS if name in written]
    projects = [written["train_dir"], written["train_dir"].parent]
    if images := [written[name].parent for name in places.IMAGE_FLAGS if name in written]:
        projects.append(Path(os.path.commonpath(images)))
    for project in (Path(os.path.realpath(each)) for each in projects):
        if folder.is_relative_to(project):
            break
        real = (Path(os.path.realpath(path.parent), path.name) for path in used)
        ways = [path.relative_to(project) for path in real if project in path.parents]
        hits = {new: sum(_evidence(new / way, folder) for way in ways) for new in folder.parents}
        if hits[best := max(hits, key=hits.__getitem__)] > 1:  # one may be a mere namesake
            return project / folder.relative_to(best)
    return folder


def _evidence(place: Path, folder: Path) -> int:
    return os.path.exists(place) + folder.is_relative_to(place)


def job_state(stored: dict[str, Any], version: int, time_budget: str) -> dict[str, Any]:
    """The content of job.json. `time_budget` is that of its run."""
    if version == 1:
        # Without a time budget, a comparison was as long as the run that it was made for.
        return stored | {"compared_length": time_budget or str(stored.get("side_updates", 0))}
    return stored


def hashed_settings(settings: Mapping[str, Any], folder: Path) -> list[dict[str, Any]]:
    """The forms in which a job.json may have hashed these settings, today's first.

    Paths were hashed as absolute ones, and a flag is left out where it does what older runs did.
    """
    kept = {name: x for name, x in settings.items() if (name, x) not in IF_UNRECORDED.items()}
    return [places.stored(kept, folder), kept]


def job_began_in(folder: Path) -> bool:
    """Whether this is the folder of a job of format 1 that has yet to write its run.json.

    Such a job did that only after it had prepared its run's training.
    """
    with contextlib.suppress(OSError, ValueError, AttributeError):
        stored = json.loads((folder / "job.json").read_text(encoding="utf-8"))
        if stored.keys() >= {"format", "experiment", "side_updates"}:
            return True
    return (folder / "round_1" / "run.json").is_file()
