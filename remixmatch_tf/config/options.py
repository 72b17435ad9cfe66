"""The flags that every algorithm shares, apart from the network, augmentation and optimiser."""

import dataclasses
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, Self

from remixmatch_tf.console import warn
from remixmatch_tf.data.arrays import Data
from remixmatch_tf.data.images.storage import Storage
from remixmatch_tf.data.named import catalog
from remixmatch_tf.data.named.names import DatasetName
from remixmatch_tf.data.own import own_images
from remixmatch_tf.errors import UserError
from remixmatch_tf.settings import Settings, setting

DEFAULT_DATA_DIR = "~/tensorflow_datasets"
OWN_IMAGES = ("labeled", "unlabeled", "valid", "test")
PERIODS = 20


@dataclasses.dataclass(frozen=True, kw_only=True)
class DataOptions(Settings):
    heading: ClassVar[str] = "Data"

    dataset: str = setting(
        "cifar10.3@250-5000", "<set>.<seed>@<labels>-<valid>, or <set>-<valid> for all labels."
    )
    data_dir: str = setting(
        "", f"Where data sets live; default: $ML_DATA, else {DEFAULT_DATA_DIR}.", neutral=True
    )
    labeled: str = setting("", "Your class folders or CSV, instead of --dataset.", neutral=True)
    unlabeled: str = setting("", "Your pool: a folder or a CSV.", neutral=True)
    valid: str = setting("", "Your validation images, like --labeled.", neutral=True)
    test: str = setting("", "Your test images, like --labeled.", neutral=True)
    cache_dir: str = setting("", "Pixels and features; default: in --train_dir.", neutral=True)
    stream: bool | None = setting(
        None, "Read images from --cache_dir as needed; default: if large.", neutral=True
    )
    image_size: int = setting(
        0, "Resize and crop to this side; 0 keeps the data's.", at_least=0, at_most=4096
    )
    channels: int = setting(0, "Grey or colour; 0 keeps the data's.", choices=(0, 1, 3))
    labeled_in_pool: bool = setting(True, "Labelled images are also unlabelled ones.")
    whiten: bool = setting(False, "Standardise each channel.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.labeled and (stray := [flag for flag in OWN_IMAGES if getattr(self, flag)]):
            raise UserError(
                f"--{stray[0]} goes with --labeled, not with --dataset. Give --labeled."
            )

    @property
    def name(self) -> DatasetName | None:
        """None with the user's own files or arrays."""
        return DatasetName.parse(self.dataset) if self.dataset else None

    def load(self, tell: Callable[[str], None] | None = None) -> Data:
        """`tell` is given a table of the user's own images by class."""
        if self.labeled:
            unlabeled, valid, test = (
                Path(path) if path else None for path in (self.unlabeled, self.valid, self.test)
            )
            own = own_images.load(
                Path(self.labeled),
                unlabeled,
                valid,
                test,
                image_size=self.image_size,
                channels=self.channels,
                labeled_in_pool=self.labeled_in_pool,
                cache_dir=Path(self.cache_dir),
                stream=self.stream,
            )
            if tell:
                tell(own.summary)
            for warning in own.warnings:
                warn(warning)
            return own.data
        if self.name is None:
            raise UserError("--dataset is empty. Name a data set, such as mnist5k.1@40-1.")
        return catalog.load(
            self.name,
            Path(self.data_dir),
            Storage(Path(self.cache_dir), self.stream),
            image_size=self.image_size,
            channels=self.channels,
            labeled_in_pool=self.labeled_in_pool,
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Schedule(Settings):
    heading: ClassVar[str] = "Length (a kimg is 1024 labelled images)"

    batch: int = setting(64, "Labelled images per update, over all replicas.", at_least=1)
    train_kimg: int = setting(65536, "Length of the run.", at_least=1)
    train_steps: int | None = setting(None, "The length in updates instead.", at_least=1)
    time_budget: str = setting("", "The length as wall-clock time instead: 90s, 30m, 1h30m.")
    report_kimg: int = setting(
        64, f"Evaluation period; 0 is 1/{PERIODS} of the run.", at_least=0, neutral=True
    )
    save_kimg: int = setting(64, "Checkpoint period, likewise.", at_least=0, neutral=True)
    keep_ckpt: int = setting(50, "Checkpoints kept; 0 keeps all.", at_least=0, neutral=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.time_budget:
            budget_seconds(self.time_budget)

    @property
    def duration(self) -> int:
        """Labelled images in the run. A time budget first has to be resolved to `train_steps`."""
        return self.train_steps * self.batch if self.train_steps else self.train_kimg * 1024

    @property
    def updates(self) -> int:
        return math.ceil(self.duration / self.batch)

    def lasting(self, updates: int) -> Self:
        return dataclasses.replace(self, time_budget="", train_steps=updates)

    def is_due(self, period_kimg: int, updates_done: int) -> bool:
        """Whether the latest update ended a period, or the run."""
        period = period_kimg * 1024 or math.ceil(self.duration / PERIODS)
        into_period = updates_done * self.batch % period
        return into_period < self.batch or updates_done == self.updates


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunOptions(Settings):
    heading: ClassVar[str] = "Run"

    seed: int = setting(0, "Initialisation, sampling, augmentation.", at_least=0, below=2**31)
    train_dir: str = setting("./experiments", "Root of the run folders.", neutral=True)
    rerun: str = setting("", "An extra folder level, for a repeat.")
    run_dir: str = setting("", "The run's exact folder instead.", neutral=True)
    extend: bool = setting(False, "Let a run resume with another length.", neutral=True)
    compare: bool = setting(False, "Also train on the labels alone, and report.", neutral=True)
    folds: int = setting(
        3,
        "Cross-validation without --valid or --test; 0 skips it.",
        choices=(0, 2, 3, 4, 5, 10),
        neutral=True,
    )
    precision: str = setting(
        "float32",
        "Type of the training passes.",
        choices=("float32", "bfloat16", "float16", "auto"),
    )
    augment_in: str | None = setting(
        None,
        "tf.data or the device; default: step on a GPU.",
        choices=("pipeline", "step"),
        neutral=True,
    )
    xla: bool | None = setting(
        None, "Compile the step; default: on a GPU or with step.", neutral=True
    )
    replicas: int | None = setting(
        None, "Devices to mirror over; default: all GPUs.", at_least=1, at_most=64, neutral=True
    )
    sync_bn: bool = setting(False, "BatchNorm normalises over all replicas together.")
    log_device_placement: bool = setting(False, "Print where each op runs.", neutral=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rerun in (".", "..") or set(self.rerun) & set("/\\"):
            raise UserError(f"--rerun={self.rerun}: must be a plain folder name, such as second.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SelfTraining(Settings):
    heading: ClassVar[str] = "Self-training"

    teacher: str = setting("", "A run or an export that labels the pool for this one.")
    rounds: int = setting(1, "Trainings in a row, each teaching the next.", at_least=1, at_most=20)
    teacher_keep: float = setting(
        0.5, "Share of the pool that it labels, surest first.", above=0, at_most=1
    )
    teacher_share: float = setting(
        0.75, "Share of --batch that has the teacher's labels.", above=0, below=1
    )

    @property
    def is_student(self) -> bool:
        return bool(self.teacher) or self.rounds > 1

    def idle_flags(self) -> set[str]:
        return set() if self.is_student else {"teacher_keep", "teacher_share"}

    def taught(self, batch: int) -> int:
        """Images with the teacher's label. Both kinds are in every batch."""
        if not self.is_student:
            return 0
        if batch < 2:
            raise UserError(
                "A student needs two labelled images on each replica: one with your label, and one "
                "with its teacher's. Raise --batch."
            )
        return max(min(round(self.teacher_share * batch), batch - 1), 1)


def budget_seconds(text: str) -> float:
    amount = r"([0-9]{1,9}(?:\.[0-9]+)?)"
    match = re.fullmatch("".join(f"(?:{amount}{unit})?" for unit in "dhms"), text)
    parts = zip(match.groups("0"), (86400, 3600, 60, 1), strict=True) if match else ()
    seconds = sum(float(number) * unit for number, unit in parts)
    if not seconds:
        raise UserError(f"--time_budget={text}: give a time with units, such as 90s, 30m or 1h30m.")
    return seconds
