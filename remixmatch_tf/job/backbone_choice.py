"""Settles which backbone a job may start from, and at which revision."""

from pathlib import Path

from remixmatch_tf.backbones.hub import check_faithful
from remixmatch_tf.config.config import Config
from remixmatch_tf.runs.folder import RunFolder


def settle_revision(config: Config) -> str:
    """Returns the commit that the run in --run_dir began from, or "" to take the flag as it is.

    A stored run goes on with its backbone, but a new one needs a family that is known to be right.
    """
    backbone, folder = config.transfer.backbone, RunFolder(Path(config.run.run_dir).expanduser())
    if config.run.run_dir and folder.is_run and folder.has_work:
        stored = folder.record()
        return stored.backbone_revision if stored.settings.get("backbone") == backbone else ""
    if backbone:
        check_faithful(backbone)
    return ""
