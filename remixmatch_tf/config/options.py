"""The flags that every algorithm shares, apart from the network, augmentation and optimiser."""

import dataclasses
import functools
import math
import re
from typing import ClassVar, Self

from remixmatch_tf.config.lengths import ROUND_SEPARATOR, Lengths
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.settings import Settings, setting

PERIODS = 20
"""How often a run evaluates or saves when its period is given as 0."""

LATEST = "latest"
"""The link in --train_dir that points at the newest run with a short name."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Schedule(Settings):
    """How long a run trains, and how often it evaluates and saves."""

    heading: ClassVar[str] = "Length (a kimg is 1024 labelled images)"

    batch: int = setting(64, "Labelled images in each update, over all replicas.", at_least=1)
    train_kimg: int = setting(65536, "The length of the run, in kimg.", at_least=1)
    train_steps: int | None = setting(None, "The length of the run in updates instead.", at_least=1)
    train_pflop: float | None = setting(
        None, "The job's training compute instead, in units of 10^15 FLOPs.", above=0, below=1e9
    )
    time_budget: str = setting("", "The time for the whole job instead, such as 90s, 30m or 1h30m.")
    train_plan: str = setting(
        "", "The lengths that a time budget planned instead, as a run's flags.cfg records them."
    )
    report_kimg: int = setting(
        64,
        f"Evaluate after every so many kimg. 0 evaluates {PERIODS} times in all.",
        at_least=0,
        neutral=True,
    )
    save_kimg: int = setting(
        64,
        f"Save after every so many kimg. 0 saves {PERIODS} times in all.",
        at_least=0,
        neutral=True,
    )
    keep_ckpt: int = setting(
        50, "Keep this many of the newest checkpoints. 0 keeps them all.", at_least=0, neutral=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.time_budget:
            budget_seconds(self.time_budget)
        if self.train_plan:
            Lengths.of_rounds(self.train_plan)

    @property
    def seconds(self) -> float:
        """The time budget; 0 if there is none."""
        return budget_seconds(self.time_budget) if self.time_budget else 0

    @functools.cached_property
    def lengths(self) -> Lengths:
        """This run's own plans, which follow those of any earlier rounds."""
        if self.train_plan:
            return Lengths.of_rounds(self.train_plan)[-1]
        return Lengths.fixed(self.updates)

    @property
    def duration(self) -> int:
        """Labelled images in the run. A budget first has to be resolved to `train_steps`."""
        if self.train_plan:
            return self.lengths.updates * self.batch
        return self.train_steps * self.batch if self.train_steps else self.train_kimg * 1024

    @property
    def updates(self) -> int:
        return math.ceil(self.duration / self.batch)

    def duration_at(self, updates_done: int) -> int:
        """The `duration` that the next update's schedules read, whatever is planned later."""
        if not self.train_plan:
            return self.duration
        return round(self.lengths.apparent(updates_done) * self.batch)

    def lasting(self, updates: int) -> Self:
        return dataclasses.replace(self.following(""), train_steps=updates)

    def following(self, plan: str) -> Self:
        """With this --train_plan in place of its own length."""
        return dataclasses.replace(
            self, train_steps=None, train_pflop=None, time_budget="", train_plan=plan
        )

    def replanned(self, updates_done: int, updates: int) -> Self:
        """With a new length from now on."""
        earlier = self.train_plan.split(ROUND_SEPARATOR)[:-1]
        own = self.lengths.changed(updates_done, updates)
        return self.following(ROUND_SEPARATOR.join([*earlier, str(own)]))

    def period(self, period_kimg: int) -> int:
        """In labelled images. It follows the first plan alone, so that a rerun has the same."""
        return period_kimg * 1024 or math.ceil(self.duration_at(0) / PERIODS)

    def is_due(self, period_kimg: int, updates_done: int) -> bool:
        """Whether the latest update ended a period, or the run."""
        into_period = updates_done * self.batch % self.period(period_kimg)
        return into_period < self.batch or updates_done == self.updates


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunOptions(Settings):
    """Where a run is kept, what it is compared with, and how it uses the machine."""

    heading: ClassVar[str] = "Run"

    seed: int = setting(
        0,
        "Decides the initial weights, the batches and their augmentation.",
        at_least=0,
        below=2**31,
    )
    train_dir: str = setting(
        "./experiments", "The folder in which runs get their folders.", neutral=True
    )
    run_group: str = setting(
        "", "Give the run a short name, in this subfolder of --train_dir.", neutral=True
    )
    rerun: str = setting("", "A name that sets a repeat apart from a run with the same flags.")
    run_dir: str = setting(
        "",
        "Train or resume in exactly this folder. Without it, the same command also resumes.",
        neutral=True,
    )
    extend: bool = setting(False, "Allow a run to resume with another length.", neutral=True)
    compare: bool = setting(
        False, "Also train on the labels alone, and report whether the pool helped.", neutral=True
    )
    folds: int = setting(
        3,
        "Without --valid or --test, estimate the accuracy by cross-validation with this many "
        "folds. 0 skips that.",
        choices=(0, 2, 3, 4, 5, 10),
        neutral=True,
    )
    select_by: str = setting(
        "accuracy",
        "The measure on --valid that chooses the checkpoint. mean_recall weighs all classes alike.",
        choices=("accuracy", "mean_recall"),
    )
    precision: str = setting(
        "float32",
        "The number type of the training passes. auto takes bfloat16 if the hardware has it. For "
        "cached features auto is the default, and on a CPU it computes those of DINOv2 and SigLIP "
        "in int8, which nothing else can use.",
        choices=("float32", "bfloat16", "float16", "int8", "auto"),
    )
    augment_in: str | None = setting(
        None,
        "Augment in tf.data (a CPU's default), or in the compiled step (a GPU's).",
        choices=("pipeline", "step"),
        neutral=True,
    )
    xla: bool | None = setting(
        None,
        "Compile the step. By default that is done on a GPU, and with --augment_in=step.",
        neutral=True,
    )
    replicas: int | None = setting(
        None,
        "Share each batch among this many devices. The default is as many GPUs as suit --batch.",
        at_least=1,
        at_most=64,
        neutral=True,
    )
    all_gpus: bool = setting(
        False, "Without --replicas, use every GPU, however few images each gets.", neutral=True
    )
    nccl: bool = setting(
        True,
        "Let GPUs exchange through NCCL. Otherwise workers use TensorFlow's ring, and the replicas "
        "of one process sum on its first device.",
        neutral=True,
    )
    sync_bn: bool = setting(False, "Let BatchNorm normalise over all replicas together.")
    log_device_placement: bool = setting(
        False, "Print the device on which each op runs.", neutral=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for flag, name in (("rerun", self.rerun), ("run_group", self.run_group)):
            if name in (".", "..") or set(name) & set("/\\"):
                raise UserError(f"--{flag}={name}: must be a plain folder name, such as second.")
        if self.run_group == LATEST:
            raise UserError(f"--run_group={LATEST} is the link to the newest run. Choose another.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SelfTraining(Settings):
    """Whether a run is a student, which also learns from labels that a teacher gives the pool."""

    heading: ClassVar[str] = "Self-training"

    teacher: str = setting("", "A run or an export whose guesses for the pool become extra labels.")
    rounds: int = setting(
        1, "Train this many models in a row, each the teacher of the next.", at_least=1, at_most=20
    )
    teacher_keep: float = setting(
        0.5,
        "The share of the pool that the teacher labels, surest images first.",
        above=0,
        at_most=1,
    )
    teacher_share: float = setting(
        0.75, "The share of each labelled batch that has the teacher's labels.", above=0, below=1
    )

    @property
    def is_student(self) -> bool:
        return bool(self.teacher) or self.rounds > 1

    def idle_flags(self) -> set[str]:
        return set() if self.is_student else {"teacher_keep", "teacher_share"}

    def taught(self, batch: int, share: float | None = None) -> int:
        """How many images of a student's batch have the teacher's label: some, but never all."""
        if batch < 2:
            raise UserError(
                "A student needs two labelled images on each replica: one with your label, and one "
                "with its teacher's. Raise --batch."
            )
        return max(min(round((share or self.teacher_share) * batch), batch - 1), 1)


def budget_seconds(text: str) -> float:
    amount = r"([0-9]{1,9}(?:\.[0-9]+)?)"
    match = re.fullmatch("".join(f"(?:{amount}{unit})?" for unit in "dhms"), text)
    parts = zip(match.groups("0"), (86400, 3600, 60, 1), strict=True) if match else ()
    seconds = sum(float(number) * unit for number, unit in parts)
    if not seconds:
        raise UserError(f"--time_budget={text}: give a time with units, such as 90s, 30m or 1h30m.")
    return seconds
