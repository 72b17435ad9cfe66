"""Which of its stored weights a run serves."""

import datetime
from pathlib import Path

from remixmatch_tf.runs import checkpoints
from remixmatch_tf.runs.assessment import Assessment
from remixmatch_tf.runs.checkpoints import Checkpoint
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.support.console import warn
from remixmatch_tf.support.errors import UserError


def exist(folder: RunFolder) -> bool:
    return bool(_files(folder))


def date(folder: RunFolder) -> str:
    """When the newest weights were saved, in ISO 8601 with the local time zone."""
    seconds = max(path.stat().st_mtime for path in _files(folder))
    return datetime.datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")


def own(folder: RunFolder) -> Checkpoint:
    """A fitted head; or else the best checkpoint on the user's validation images, or the newest."""
    if folder.head.exists():
        return checkpoints.load(folder.head)
    checkpoint = checkpoints.best(folder.tf) or checkpoints.newest(folder.tf, warn)
    if checkpoint is None:
        raise UserError(
            f"The run in {folder.path} has no checkpoint yet. Let it train until it saves one; "
            "--save_kimg sets how often, and Ctrl-C saves at once."
        )
    return checkpoint.exported()


def served_run(folder: RunFolder) -> RunFolder:
    """The run itself; or its labels-only run, if that has beaten the weights that it has now."""
    assessment = Assessment.load(folder.assessment)
    is_beaten = assessment and assessment.pool_hurt and assessment.step == own(folder).step
    return folder.labels_only if is_beaten else folder


def served(folder: RunFolder) -> Checkpoint:
    """The weights that a run serves, with any calibration that they got after training."""
    folder = served_run(folder)
    checkpoint = own(folder)
    assessment = Assessment.load(folder.assessment, checkpoint.step)
    return checkpoint.calibrated(assessment.temperature if assessment else None)


def _files(folder: RunFolder) -> list[Path]:
    return [folder.head] if folder.head.exists() else list(folder.tf.glob("*.npz"))
