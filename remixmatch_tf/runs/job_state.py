"""job.json: how far the work around a run's own training has got."""

import dataclasses
import hashlib
import json
import shutil
from typing import Any, Self

from remixmatch_tf.runs import migrate
from remixmatch_tf.runs.folder import Record, RunFolder
from remixmatch_tf.support import files
from remixmatch_tf.support.console import warn
from remixmatch_tf.support.errors import UserError

FORMAT = 2


@dataclasses.dataclass
class JobState:
    """What a job needs in order to resume, apart from checkpoints."""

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
        forms = migrate.hashed_settings(record.settings, folder.path)
        hashes = [_experiment_hash(record, settings) for settings in forms]
        experiment = hashes[0]
        if not folder.job_state.exists():
            return cls(experiment)
        state = cls._read(folder)
        if is_resumed or state.experiment in hashes:
            return state
        if state.side_updates and folder.labels_only.is_run:
            warn(f"{folder.labels_only.path} was trained with other settings, so it starts again.")
            shutil.rmtree(folder.labels_only.path)
        _remove_unfinished_folds(folder)
        folder.job_state.unlink()
        return cls(experiment)

    def forget_comparison_if_length_changed(self, folder: RunFolder, record: Record) -> None:
        """A longer run would otherwise be compared with a baseline and folds of its old length."""
        if self.compared_length != _length(record):
            self.side_updates, self.compared_length, self.folds = 0, _length(record), {}
            _remove_unfinished_folds(folder)

    def save(self, folder: RunFolder, seconds: float) -> None:
        self.seconds = seconds
        files.write_json(folder.job_state, {"format": FORMAT, **vars(self)})

    @classmethod
    def _read(cls, folder: RunFolder) -> Self:
        try:
            stored = json.loads(folder.job_state.read_text(encoding="utf-8"))
            version = stored.pop("format")
            if version <= FORMAT:
                return cls(**migrate.job_state(stored, version, _budget(folder.record())))
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{folder.job_state} is damaged. Restore it, or delete it.") from error
        raise UserError(f"{folder.path} was written by a later version. Upgrade remixmatch-tf.")


def _experiment_hash(record: Record, settings: dict[str, Any]) -> str:
    identity = [settings, record.data_fingerprint, record.backbone_digest]
    if record.code_digest:
        identity.append(record.code_digest)
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]


def _budget(record: Record) -> str:
    return record.settings.get("time_budget", "")


def _length(record: Record) -> str:
    return _budget(record) or str(record.updates)


def _remove_unfinished_folds(folder: RunFolder) -> None:
    if folder.folds.exists():
        shutil.rmtree(folder.folds)
