"""The folder of one run, and the record that says what it is."""

import contextlib
import dataclasses
import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from remixmatch_tf.images.preparation import Preparation
from remixmatch_tf.runs import migrate, places, stored
from remixmatch_tf.support import files
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables.hints import Hints

FORMAT = 5

OWN_NETWORK = "own"
"""Stands for --arch in the record when the user's code made the model."""


@dataclasses.dataclass(frozen=True)
class Record:
    """The content of run.json: enough to check a resume, and to export without the data.

    Its paths are absolute here, and start at the run's folder in the file.
    """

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
    """A hash of the code in the user's own algorithm, network and augmentation."""
    teacher_digest: str = ""
    """A hash of the weights that labelled the pool."""
    preparation: dict[str, Any] = dataclasses.field(default_factory=dict)
    """How its files were read, apart from the shape."""
    backbone_revision: str = ""
    """The backbone's commit on Hugging Face, which a resume and an export take again."""
    network_name: str = ""
    """What the user calls a network of their own. Like `data_name`, it only serves tables."""
    data_name: str = ""
    label_count: int = 0
    valid_count: int = 0
    versions: dict[str, str] = dataclasses.field(default_factory=dict)
    """Of this package and its libraries, when the run began."""

    def prepared(self) -> Preparation:
        """How to read files for this run's model."""
        height, width, channels = self.image_shape
        return Preparation.from_json((height, width, channels), self.preparation)

    def hints(self) -> Hints:
        """How to find the images of this run's tables."""
        given = {flag: Path(place) for flag, place in self.locations.items()}
        others = {flag: x for flag, x in given.items() if flag in ("unlabeled", "valid", "test")}
        names = frozenset(self.class_names)
        return Hints(given.get("image_root"), names, others, cache_dir=given.get("cache_dir"))

    def check_backbone(self, digest: str) -> None:
        if digest != self.backbone_digest:
            raise UserError(
                f"The weights in {self.settings['backbone']}, or how they are read, have changed "
                "since the run began. Restore the earlier ones, or train anew in another --run_dir."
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
    def head(self) -> Path:
        """The weights of the photos job, which has no checkpoints."""
        return self.path / "head.npz"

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
        saved = ("job.json", "head.npz", "export/1", "tf/*.npz", "round_1/tf/*.npz")
        return any(any(self.path.glob(pattern)) for pattern in saved)

    def record(self) -> Record:
        path = self.path / "run.json"
        if not self.is_run:
            raise UserError(
                f"{self.path} is not a run's folder: it has no run.json. "
                "Give the folder that training printed."
            )
        remedy = "Restore it from a backup, or if another program wrote it, choose another folder."
        with stored.opened(path, FORMAT, remedy) as content:
            groups = {name: content[name] for name in ("settings", "locations")}
            now = self.located(groups["settings"] | groups["locations"])
            content |= {group: {name: now[name] for name in groups[group]} for group in groups}
            return Record(**content)

    def place(self, flag: str, remedy: str = "") -> Path | None:
        """What the run was given as this flag, if that was a path. It is an error if it is gone."""
        record = self.record()
        place = (record.settings | record.locations).get(flag, "")
        if not os.path.isabs(place):
            return None
        if not os.path.exists(place):
            again = shlex.join([f"--flagfile={self.flagfile}", f"--run_dir={self.path}"])
            remedy = remedy or f"tell the run where it is: remixmatch train {again} --{flag}=PATH"
            raise UserError(
                f"The run in {self.path} was trained with a --{flag} that is no longer at {place}. "
                f"Put it back, or {remedy}"
            )
        return Path(place)

    def stored(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Flags' values as the run writes them down, with paths that start at its folder."""
        return places.stored(values, self.path)

    def located(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Stored values, with the absolute paths of where those things are now."""
        folder = Path(os.path.realpath(self.path))
        values, written_in = migrate.paths_from_run(values, folder)
        if not written_in and self._origin.is_file():
            written_in = Path(os.fsdecode(self._origin.read_bytes()))
        return places.located(values, written_in or folder, folder)

    @property
    def _origin(self) -> Path:
        """Holds the folder's own path, in case the run is later moved away from its data."""
        return self.path / ".origin"

    def describe(self, record: Record, flagfile: str, args: Mapping[str, Any]) -> None:
        content = dataclasses.asdict(record)
        content |= {name: self.stored(content[name]) for name in ("settings", "locations")}
        stored.write(self.path / "run.json", FORMAT, content)
        with files.staged(self._origin) as draft:
            draft.write_bytes(os.fsencode(os.path.realpath(self.path)))
        files.write_text(self.flagfile, flagfile)
        files.write_json(self.path / "args" / "args.json", self.stored(dict(sorted(args.items()))))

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
        written += [self.head, self.own_sample]
        if not migrate.job_began_in(self.path):
            written += [self.job_state, self.teacher_labels, self.labels_only.path]
        if taken := [path for path in written if os.path.lexists(path)]:
            raise UserError(
                f"{self.path} is not a run of remixmatch-tf, and training would overwrite "
                f"{taken[0].name} in it. Choose another --run_dir or --train_dir."
            )


@contextlib.contextmanager
def explaining_bad_folder(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"Cannot keep a run in {path}: {error.strerror}. "
            "Choose another --run_dir or --train_dir."
        ) from error
