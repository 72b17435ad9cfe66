"""Finds the images whose labels a model learnt, so that it is not scored on their twins."""

from pathlib import Path

import numpy as np

from remixmatch_tf.datasets.screening import Outlines
from remixmatch_tf.images import image_files
from remixmatch_tf.images.twins import thumbnails
from remixmatch_tf.runs import learnt
from remixmatch_tf.runs.folder import Record, RunFolder
from remixmatch_tf.support.console import warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.machine import eval_batch
from remixmatch_tf.tables.listing import list_labeled


def learnt_by(model: Path) -> Outlines | None:
    """None for a named data set's run, and for an export that is outside its run's folder.

    An export holds no thumbnails, because it may be given to people who must not see the images.
    """
    run = RunFolder(model)
    if not run.is_run and model.absolute().parent.name == run.export.parent.name:
        run = RunFolder(model.absolute().parent.parent)
    if run.learnt.exists():
        return learnt.load(run.learnt)
    if not run.is_run or "labeled" not in (record := run.record()).locations:
        return None
    try:
        return _from_files(record)
    except UserError as error:
        warn(f"Cannot look for twins of the images that {run.path} was trained on. {error}")
        return None


def _from_files(record: Record) -> Outlines:
    rows = list_labeled(Path(record.locations["labeled"]), record.hints()).rows
    by_path, preparation = {row.path: row for row in rows}, record.prepared()
    small, read = [], []
    size = eval_batch(preparation.shape)
    for batch in image_files.read_batches(list(by_path), preparation, size, len(rows)):
        small += [thumbnails(batch.images)] if batch.paths else []
        read += [by_path[path] for path in batch.paths]
    if not read:
        raise UserError("None of them can be read.")
    return Outlines.of(np.concatenate(small), (x.label for x in read), (x.group for x in read))
