"""job.json: the work around a run's own training, and the time that it took."""

import dataclasses
import hashlib
import json
import shutil
import time
from typing import Self

from remixmatch_tf import files
from remixmatch_tf.errors import UserError
from remixmatch_tf.runs.folder import IF_UNRECORDED, Record, RunFolder

FORMAT = 1


@dataclasses.dataclass
class Ledger:
    experiment: str
    """A hash of the settings and data, for as long as no checkpoint vouches for them."""
    seconds: float = 0.0
    cache_sizes: dict[str, int] = dataclasses.field(default_factory=dict)
    side_updates: int = 0
    """The length of the labels-only run, and of all folds of a cross-validation together."""
    folds: dict[str, list[list[float]]] = dataclasses.field(default_factory=dict)
    """Probabilities for the held-out images of each finished fold."""

    @classmethod
    def open(cls, folder: RunFolder, record: Record, is_resumed: bool) -> Self:
        """Discards what another experiment left, if that never reached its own training."""
        settings = {k: v for k, v in record.settings.items() if (k, v) not in IF_UNRECORDED.items()}
        identity = [settings, record.data_fingerprint, record.backbone_digest]
        digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]
        if not folder.ledger.exists():
            return cls(digest)
        try:
            stored = json.loads(folder.ledger.read_text(encoding="utf-8"))
            ledger = cls(**stored) if stored.pop("format") <= FORMAT else None
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{folder.ledger} is damaged. Restore it, or delete it.") from error
        if ledger is None:
            raise UserError(f"{folder.path} was written by a later version. Upgrade remixmatch-tf.")
        if is_resumed or ledger.experiment == digest:
            return ledger
        if ledger.side_updates and folder.labels_only.is_run:
            shutil.rmtree(folder.labels_only.path)
        folder.ledger.unlink()
        return cls(digest)

    def save(self, folder: RunFolder, origin: float) -> None:
        self.seconds = time.monotonic() - origin
        files.write_json(folder.ledger, {"format": FORMAT, **dataclasses.asdict(self)})
