"""job.json: how far the work around a run's own training has got."""

import dataclasses
import hashlib
import json
import shutil
from typing import Any, Self

from remixmatch_tf.runs import stored
from remixmatch_tf.runs.folder import Record, RunFolder
from remixmatch_tf.support.console import warn

FORMAT = 2


@dataclasses.dataclass
class JobState:
    """What a training job needs in order to resume, apart from checkpoints."""

    experiment: str
    """A hash of the settings and data. It matters only until the run has a checkpoint."""
    seconds: float = 0.0
    cache_sizes: dict[str, int] = dataclasses.field(default_factory=dict)
    side_updates: int = 0
    """The length of the labels-only run, and of all folds of a cross-validation together."""
    compared_length: str = ""
    """The run's length as the user gave it, at the time when `side_updates` was chosen."""
    folds: dict[str, Any] = dataclasses.field(default_factory=dict)
    """What each finished fold thinks of its held-out images."""

    @classmethod
    def open(cls, folder: RunFolder, record: Record, is_resumed: bool) -> Self:
        """Reads the state. If it is from other settings whose run never began, it is discarded."""
        experiment = _experiment_hash(record, folder)
        if not folder.job_state.exists():
            return cls(experiment)
        with stored.opened(folder.job_state, FORMAT, "Restore it, or delete it.") as content:
            state = cls(**content)
        if is_resumed or state.experiment == experiment:
            return state
        if state.side_updates and folder.labels_only.is_run:
            warn(f"{folder.labels_only.path} was trained with other settings, so it starts again.")
            shutil.rmtree(folder.labels_only.path)
        _remove_unfinished_folds(folder)
        folder.job_state.unlink()
        return cls(experiment)

    def forget_comparison_if_length_changed(self, folder: RunFolder, record: Record) -> None:
        """A longer run would otherwise be compared with a baseline and folds of its old length."""
        length = record.settings.get("time_budget") or str(record.updates)
        if self.compared_length != length:
            self.side_updates, self.compared_length, self.folds = 0, length, {}
            _remove_unfinished_folds(folder)

    def save(self, folder: RunFolder, seconds: float) -> None:
        self.seconds = seconds
        stored.write(folder.job_state, FORMAT, vars(self))


def _experiment_hash(record: Record, folder: RunFolder) -> str:
    digests = record.data_fingerprint, record.backbone_digest, record.code_digest
    identity = json.dumps([folder.stored(record.settings), *digests], sort_keys=True)
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def _remove_unfinished_folds(folder: RunFolder) -> None:
    if folder.folds.exists():
        shutil.rmtree(folder.folds)
