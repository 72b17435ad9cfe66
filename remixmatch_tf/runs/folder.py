"""The folder of one run, and the record that says what it is."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from remixmatch_tf import files
from remixmatch_tf.errors import UserError

FORMAT = 1

IF_UNRECORDED = {"align": False, "teacher": "", "rounds": 1} | dict.fromkeys(
    ("ema_span", "bn_span", "grey"), 0
)
"""What a run that is older than these flags did."""

OWN_NETWORK = "own"
"""Stands for --arch in the record when a Python program supplied the model."""


@dataclasses.dataclass(frozen=True)
class Record:
    """The content of run.json: enough to check a resume, and to export without the data."""

    settings: dict[str, Any]
    """The flags that decide what the run learns."""
    changed: list[str]
    """Those that differ from the algorithm's defaults."""
    updates: int
    locations: dict[str, str]
    """Where the data was: the flags that hold its paths."""
    data_fingerprint: str
    image_shape: list[int]
    class_names: list[str]
    heads: dict[str, int]
    backbone_digest: str = ""
    """A hash of the pretrained weights that the run began from."""

    def check_backbone(self, digest: str) -> None:
        if digest != self.backbone_digest:
            raise UserError(
                f"The weights in {self.settings['backbone']} have changed since the run began. "
                "Restore the earlier ones, or train anew in another --run_dir."
            )


@dataclasses.dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def flagfile(self) -> Path:
        return self.path / "flags.cfg"

    @property
    def tf(self) -> Path:
        return self.path / "tf"

    @property
    def stats(self) -> Path:
        return self.path / "stats"

    @property
    def export(self) -> Path:
        return self.path / "export" / "1"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def ledger(self) -> Path:
        return self.path / "job.json"

    @property
    def labels_only(self) -> "RunFolder":
        """The run that --compare trains."""
        return RunFolder(self.path / "labels_only")

    @property
    def lesson(self) -> Path:
        return self.path / "teacher_labels.npz"

    def round(self, number: int) -> "RunFolder":
        """One of the runs that --rounds trains before this one, from 1."""
        return RunFolder(self.path / f"round_{number}")

    @property
    def is_run(self) -> bool:
        return (self.path / "run.json").is_file()

    def record(self) -> Record:
        path = self.path / "run.json"
        if not self.is_run:
            raise UserError(
                f"{self.path} is not a run's folder: it has no run.json. "
                "Give the folder that training printed."
            )
        try:
            stored = json.loads(path.read_text(encoding="utf-8"))
            if stored.pop("format") <= FORMAT:
                return Record(**stored)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{path} is damaged. Restore it from a backup.") from error
        raise UserError(f"{self.path} was written by a later version. Upgrade remixmatch-tf.")

    def describe(self, record: Record, flagfile: str, args: Mapping[str, Any]) -> None:
        files.write_json(self.path / "run.json", {"format": FORMAT, **dataclasses.asdict(record)})
        files.write_text(self.flagfile, flagfile)
        files.write_json(self.path / "args" / "args.json", dict(sorted(args.items())))

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Makes the folder and keeps other processes out. The lock dies with its process."""
        lock = filelock.FileLock(self.path / ".lock", blocking=False)
        try:
            self._refuse_strangers_files()
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise UserError(
                f"Another process is training in {self.path}. Stop it, or choose another --run_dir."
            ) from None
        except OSError as error:
            raise UserError(
                f"Cannot use {self.path} as the run's folder: {error.strerror}. "
                "Choose another --run_dir or --train_dir."
            ) from error
        try:
            yield
        finally:
            lock.release()

    def _refuse_strangers_files(self) -> None:
        ours = (self.flagfile, self.path / "args", self.tf, self.stats, self.export, self.report)
        taken = [path for path in ours if path.exists()]
        if taken and not self.is_run:
            raise UserError(
                f"{self.path} is not a run of remixmatch-tf, and training would overwrite "
                f"{taken[0].name} in it. Choose another --run_dir or --train_dir."
            )
