"""Finds the images whose labels a model learnt, so that it is not scored on their twins."""

from pathlib import Path

from remixmatch_tf.data.screening import Outlines
from remixmatch_tf.runs import learnt
from remixmatch_tf.runs.folder import RunFolder


def learnt_by(model: Path) -> Outlines | None:
    """None for a named data set's run, and for an export that is outside its run's folder.

    An export holds no thumbnails, because it may be given to people who must not see the images.
    """
    run = RunFolder(model)
    if not run.is_run and model.absolute().parent.name == run.export.parent.name:
        run = RunFolder(model.absolute().parent.parent)
    return learnt.load(run.learnt) if run.learnt.exists() else None
