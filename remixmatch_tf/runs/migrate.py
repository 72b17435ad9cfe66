"""Brings what earlier releases stored to today's form, as it is loaded.

No other module knows that earlier formats exist. `tests/golden` has whole jobs in each of them.
"""

import contextlib
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from remixmatch_tf.backbones import snapshot
from remixmatch_tf.runs import places
from remixmatch_tf.support.errors import UserError

if TYPE_CHECKING:  # `summarize` reads runs without TensorFlow
    from remixmatch_tf.networks.classifier import Classifier

_IF_UNRECORDED: dict[str, Any] = {
    "align": False,
    "debias": 0,
    "teacher": "",
    "rounds": 1,
    "ema_span": 0,
    "bn_span": 0,
    "wd_span": 0,
    "grey": 0,
    "wrap": False,
    "guide": "",
    "readings": "last",
    "tuned_blocks": 0,
    "layer_decay": 1,
    "clip_norm": 0,
    "labeled_views": 128,
    "neighbor_search": "exact",
    "framing": "crop",
    "bands": "",
    "select_by": "accuracy",
    "shuffle_buffer": 0,
    "precision": "float32",
}
"""What a run that is older than these flags did."""

_LAST_WITHOUT_PREPARATION, _LAST_WITH_ABSOLUTE_PATHS = 2, 4  # formats of run.json


def upgraded(path: Path, version: int, content: dict[str, Any]) -> dict[str, Any]:
    """The content of one of a run's files, which is stored in this version of its format."""
    match path.name, version:
        case "run.json", _:
            return _record(content, version)
        case "job.json", 1:
            return _first_job_state(content, path.parent)
        case "own_sample.npz", 1:
            return content | {"counts_margins": True}
    return content


def _record(content: dict[str, Any], version: int) -> dict[str, Any]:
    settings = _IF_UNRECORDED | content["settings"]
    digest = content.get("backbone_digest", "").removesuffix("+mean")
    if version == 1 and _is_swin(settings.get("backbone", "")):
        # No backbone has this digest, so the run serves its stored export and trains no further.
        digest = "read at its top-left patch"
    reading = preparation(content.get("preparation"))
    return content | {"settings": settings, "backbone_digest": digest, "preparation": reading}


def _is_swin(backbone: str) -> bool:
    with contextlib.suppress(UserError):  # whatever needs the backbone will say that it is gone
        if backbone and (config := snapshot.find(backbone, "config.json")):
            return bool(re.search(rb'"(model_type|class_name)": *"[Ss]win', config.read_bytes()))
    return False


def preparation(stored: Mapping[str, Any] | None) -> dict[str, Any]:
    """How a run or an export reads files."""
    first = {"framing": "crop", "value_range": None, "bands": (), "deep_only": False, "full": True}
    stored = stored or first
    return {"background": "white", "full": stored.get("legacy"), "reduces_jpegs": False, **stored}


def export_description(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {"own_guesses": [], **stored, "preparation": preparation(stored.get("preparation"))}


def flagfile_values(written: Mapping[str, str | None]) -> dict[str, str | None]:
    """The flags in a run's flags.cfg, as they are spelled today."""
    is_renamed = written.get("value_range") == "legacy"
    return {**written, "value_range": "full"} if is_renamed else dict(written)


def reads_other_files_now(folder: Path) -> bool:
    """Whether an unfinished run's unchanged folders may give more images than they then did."""
    return _format(folder) <= _LAST_WITHOUT_PREPARATION and not (folder / "export/1").exists()


def _format(folder: Path) -> int:
    return json.loads((folder / "run.json").read_text(encoding="utf-8"))["format"]


def paths_from_run(values: Mapping[str, Any], folder: Path) -> tuple[dict[str, Any], Path | None]:
    """Flags from a run's run.json or flags.cfg, with their paths spelled as they are stored today.

    Up to format 4 these were absolute. For such a run, this also gives the folder that it was in.
    """
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        if _format(folder) <= _LAST_WITH_ABSOLUTE_PATHS:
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


def _first_job_state(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Its folds kept whole probabilities, which say nothing without labels. They train again."""
    settings = json.loads((folder / "run.json").read_text(encoding="utf-8"))["settings"]
    # Without a time budget, a comparison was as long as the run that it was made for.
    length = settings.get("time_budget") or str(content.get("side_updates", 0))
    return content | {"compared_length": length, "folds": {}}


def state_for(classifier: "Classifier", state: Mapping[str, Any]) -> Mapping[str, Any]:
    """A checkpoint of format 1 holds a frozen backbone's weights among its `statistics`."""
    variables, stored = classifier.model.non_trainable_weights, state.get("statistics", np.zeros(0))
    constant = set(map(id, classifier.constants))
    sizes = [int(np.prod(variable.shape)) for variable in variables]
    if not constant or stored.size != sum(sizes):
        return state
    is_kept = np.repeat(np.array([id(each) not in constant for each in variables], bool), sizes)
    return {**state, "statistics": stored[is_kept]}


def job_began_in(folder: Path) -> bool:
    """Whether this is the folder of a job of format 1 that has yet to write its run.json.

    Such a job did that only after it had prepared its run's training.
    """
    with contextlib.suppress(OSError, ValueError, AttributeError):
        stored = json.loads((folder / "job.json").read_text(encoding="utf-8"))
        if stored.keys() >= {"format", "experiment", "side_updates"}:
            return True
    return (folder / "round_1" / "run.json").is_file()
