"""Finds out whether a run is scored on images whose labels it learnt."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from remixmatch_tf.data.own.hints import Hints
from remixmatch_tf.data.own.listing import distinct, list_labeled
from remixmatch_tf.errors import UserError
from remixmatch_tf.runs.folder import RunFolder


def training_files(run: RunFolder) -> set[str]:
    """The real paths in the run's --labeled today; none if that is gone, or for an export."""
    record = run.record() if run.is_run else None
    if not record or not (source := record.locations.get("labeled")):
        return set()
    root = record.locations.get("image_root")
    hints = Hints(Path(root) if root else None, frozenset(record.class_names))
    try:
        return set(distinct(list_labeled(Path(source), hints).paths))
    except (UserError, OSError):
        return set()


def flattery_warnings(paths: Sequence[Path], learnt: Mapping[Path, set[str]]) -> Iterator[str]:
    """`learnt` has the `training_files` of each run."""
    real = list(map(os.path.realpath, paths))
    for run, own in learnt.items():
        if count := sum(path in own for path in real):
            yield (
                f"{run} learnt the labels of {count:,} of these {len(paths):,} images, which "
                "flatters it. Score it on an audit or a test set."
            )
