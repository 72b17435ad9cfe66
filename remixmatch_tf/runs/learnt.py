"""stats/learnt.npz: thumbnails of a run's labelled images, with their classes and groups."""

from pathlib import Path

from remixmatch_tf.datasets.screening import Outlines
from remixmatch_tf.runs import stored

FORMAT = 1


def save(outlines: Outlines, path: Path) -> None:
    stored.write(path, FORMAT, vars(outlines))


def load(path: Path) -> Outlines:
    with stored.opened(path, FORMAT) as content:
        return Outlines(**content)
