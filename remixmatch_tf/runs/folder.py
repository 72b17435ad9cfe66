"""The folder of one run, and the record that says what it is."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from remixmatch_tf import files
from remixmatch_tf.data.images.preparation import Preparation
from remixmatch_tf.errors import UserError

FORMAT = 4

IF_UNRECORDED = {
    "align": False,
    "debias": 0,
    "teacher": "",
    "rounds": 1,
    "ema_span": 0,
    "bn_span": 0,
    "wd_span": 0,
    "grey": 0,
    "wrap": False,
    "readings": "last",
    "tuned_blocks": 0,
    "labeled_views": 128,
    "neighbor_search": "exact",
    "framing": "crop",
    "bands": "",
    "select_by": "accuracy",
    "shuffle_buffer": 0,
}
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
    heads: dict[str, Any]
    backbone_digest: str = ""
    """A hash of the pretrained weights that the run began from."""
    code_digest: str = ""
    """A hash of the code in the user's own algorithm and layers."""
    teacher_digest: str = ""
    """A hash of the weights that labelled the pool."""
    preparation: dict[str, Any] | None = None
    """How its files were read, apart from the shape."""
    backbone_revision: str = ""
    """The backbone's commit on Hugging Face, which a resume and an export take again."""

    def prepared(self) -> Preparation:
        """How to read files for this run's model."""
        height, width, channels = self.image_shape
        return Preparation.from_json((height, width, channels), self.preparation)

    def check_backbone(self, digest: str) -> None:
        # A suffix marks the same weights under a corrected reading.
        if digest.startswith(f"{self.backbone_digest}+"):
            raise UserError(
                f"This run was trained by a release that read {self.settings['backbone']} at its "
                "top-left patch alone, so its classifier doesn't fit the corrected features. Train "
                "anew in another --run_dir."
            )
        if digest != self.backbone_digest:
            raise UserError(
                f"The weights in {self.settings['backbone']} have changed since the run began. "
                "Restore the earlier ones, or train anew in another --run_dir."
            )


@dataclasses.dataclass(frozen=True)
class RunFolder:
    """Knows where a run keeps each of its files."""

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
    def job_state(self) -> Path:
        return self.path / "job.json"

    @property
    def labels_only(self) -> "RunFolder":
        """The run that --compare trains."""
        return RunFolder(self.path / "labels_only")

    @property
    def teacher_labels(self) -> Path:
        return self.path / "teacher_labels.npz"

    @property
    def guesses(self) -> Path:
        return self.path / "guesses.npz"

    @property
    def own_sample(self) -> Path:
        return self.path / "own_sample.npz"

    @property
    def learnt(self) -> Path:
        return self.stats / "learnt.npz"

    @property
    def assessment(self) -> Path:
        return self.stats / "assessment.json"

    @property
    def folds(self) -> Path:
        """The checkpoints of a cross-validation's folds, for as long as they are unfinished."""
        return self.tf / "folds"

    def round(self, number: int) -> "RunFolder":
        """One of the runs that --rounds trains before this one, from 1."""
        return RunFolder(self.path / f"round_{number}")

    @property
    def is_run(self) -> bool:
        return (self.path / "run.json").is_file()

    @property
    def has_work(self) -> bool:
        """Whether some start has saved progress here."""
        saved = ("job.json", "export/1", "tf/*.npz", "round_1/tf/*.npz")
        return any(any(self.path.glob(pattern)) for pattern in saved)

    def record(self) -> Record:
        path = self.path / "run.json"
        if not self.is_run:
            raise UserError(
                f"{self.path} is not a run's folder: it has no run.json. "
                "Give the folder that training printed."
            )
        try:
            stored = json.loads(path.read_text(encoding="utf-8"))
            if stored.pop("format") <= FORMAT or "data_fingerprint" not in stored:
                return Record(**stored)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(
                f"{path} is damaged, or was not written by remixmatch-tf. Restore it from a "
                "backup, or choose another folder."
            ) from error
        raise UserError(f"{self.path} was written by a later version. Upgrade remixmatch-tf.")

    def describe(self, record: Record, flagfile: str, args: Mapping[str, Any]) -> None:
        files.write_json(self.path / "run.json", {"format": FORMAT, **dataclasses.asdict(record)})
        files.write_text(self.flagfile, flagfile)
        files.write_json(self.path / "args" / "args.json", dict(sorted(args.items())))

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Makes the folder and keeps other processes out. The lock dies with its process."""
        lock = filelock.FileLock(self.path / ".lock", blocking=False)
        with explaining_bad_folder(self.path):
            self._refuse_strangers_files()
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise UserError(
                    f"Another process is training in {self.path}. Stop it, or choose another "
                    "--run_dir."
                ) from None
        try:
            yield
        finally:
            lock.release()

    def _refuse_strangers_files(self) -> None:
        """Other tools write files named run.json too, so only its content shows whose it is."""
        if (self.path / "run.json").exists():
            self.record()
            return
        written = [self.flagfile, self.path / "args", self.tf, self.stats, self.export, self.report]
        written += [self.guesses, self.own_sample]
        # In format 1, a job wrote run.json only after it had prepared its run's training.
        if not (self._has_own_job_state() or self.round(1).is_run):
            written += [self.job_state, self.teacher_labels, self.labels_only.path]
        if taken := [path for path in written if os.path.lexists(path)]:
            raise UserError(
                f"{self.path} is not a run of remixmatch-tf, and training would overwrite "
                f"{taken[0].name} in it. Choose another --run_dir or --train_dir."
            )

    def _has_own_job_state(self) -> bool:
        with contextlib.suppress(OSError, ValueError, AttributeError):
            stored = json.loads(self.job_state.read_text(encoding="utf-8"))
            return stored.keys() >= {"format", "experiment", "side_updates"}
        return False


@contextlib.contextmanager
def explaining_bad_folder(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Cannot keep a run in {path}: {error.strerror}. "
            "Choose another --run_dir or --train_dir."
        ) from error
