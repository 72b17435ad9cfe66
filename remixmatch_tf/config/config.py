"""A run's settings."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from remixmatch_tf.algorithms import ALGORITHMS
from remixmatch_tf.algorithms.base import Algorithm
from remixmatch_tf.algorithms.common.prior import (
    ESTIMATE,
    FROM_LABELS,
    PRIOR_WORDS,
    described,
    in_class_order,
)
from remixmatch_tf.algorithms.graph import GraphStudent
from remixmatch_tf.algorithms.supervised import Supervised
from remixmatch_tf.augment.plan import Augmentation, Plan
from remixmatch_tf.backbones.transfer import Transfer
from remixmatch_tf.config.lengths import ROUND_SEPARATOR
from remixmatch_tf.config.options import RunOptions, Schedule, SelfTraining
from remixmatch_tf.datasets.load import DataOptions
from remixmatch_tf.datasets.named.names import weak_defaults
from remixmatch_tf.datasets.named.protocol import spelled_classes
from remixmatch_tf.images.preparation import AUTO, FULL
from remixmatch_tf.networks.architecture import Architecture
from remixmatch_tf.networks.precision import POLICIES
from remixmatch_tf.optim.optimizer import Optimizer
from remixmatch_tf.support import own_code
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.own_code import CODE_FLAGS
from remixmatch_tf.support.settings import Flag, Settings

GROUPS: tuple[type[Settings], ...] = (
    DataOptions,
    Schedule,
    RunOptions,
    Architecture,
    Transfer,
    Optimizer,
    Augmentation,
    SelfTraining,
)
SHARED_FLAGS = {name: flag for group in GROUPS for name, flag in group.flags().items()}
LENGTH_FLAGS = ("train_kimg", "train_steps", "train_pflop", "time_budget", "train_plan")

_MOST_VIEWS = 256
_MOST_IMAGES_PER_UPDATE = 2**18
_BLEND_FLAGS = {"neighbors", "neighbor_search"}
_VIEW_FLAGS = {"cached_views", "labeled_views"}
_TRAINER_FLAGS = {
    *(*Schedule.flags(), *Optimizer.flags(), *Augmentation.flags(), *SelfTraining.flags()),
    *("smoothing", "dropout", "shuffle_buffer", "select_by", "extend", "augment_in"),
    *("xla", "replicas", "all_gpus", "nccl", "sync_bn"),
}
_CTA_FLAGS = {"cta_variant", "adepth", "ath", "adecay"}


@dataclasses.dataclass(frozen=True)
class Config:
    """Every setting of a run, in groups. `defaults.configure` makes one from flags."""

    algorithm: Algorithm
    data: DataOptions
    schedule: Schedule
    run: RunOptions
    architecture: Architecture
    transfer: Transfer
    optimizer: Optimizer
    augmentation: Augmentation
    self_training: SelfTraining

    def __post_init__(self) -> None:
        if self.self_training.is_student and self.has_graph_teacher:
            raise UserError(
                "--algorithm=graph has the graph for its teacher, so it takes no --teacher or "
                "--rounds. Drop them, or give --algorithm=supervised or fixmatch."
            )
        if self.self_training.is_student and self.transfer.is_cached:
            raise UserError(
                "--teacher and --rounds train a student on images, not on cached features. Give "
                "--backbone_mode=frozen or finetune, or an --arch."
            )
        self._check_update_size()

    def check_complete(self) -> None:
        """Refuses settings that can be compared with others, but not trained."""
        planned_rounds = self.schedule.train_plan.count(ROUND_SEPARATOR) + 1
        if planned_rounds not in (1, self.self_training.rounds):
            raise UserError(
                f"--train_plan has the lengths of {planned_rounds} rounds. Give "
                f"--rounds={planned_rounds}, or another length, such as --train_steps."
            )
        if self.has_graph_teacher and not self.transfer.backbone:
            raise UserError(
                "--algorithm=graph compares images by a pretrained backbone's features. Give "
                "--preset=photos, or a --backbone. For a network from scratch, give another "
                "--algorithm, such as fixmatch."
            )
        if self.algorithm.views().labeled and self.transfer.is_cached:
            raise UserError(
                f"{self.algorithm_name} needs further views of the labelled images, which cached "
                "features don't have. Give --backbone_mode=frozen or finetune, or an --arch."
            )

    def _check_update_size(self) -> None:
        """Merely tracing a far larger update would take minutes and gigabytes."""
        views = self.algorithm.views()
        if views.number > _MOST_VIEWS:
            raise UserError(
                f"{self.algorithm_name} would make {views.number:,} views of each unlabelled "
                f"image, and the limit is {_MOST_VIEWS}. Lower --K or --nu."
            )
        if self.images_per_update > _MOST_IMAGES_PER_UPDATE:
            raise UserError(
                f"An update would hold {self.images_per_update:,} images, and the limit is "
                f"{_MOST_IMAGES_PER_UPDATE:,}. Lower --batch, --uratio or --K."
            )

    @property
    def images_per_update(self) -> int:
        """The labelled images, and every view of the unlabelled ones."""
        views = self.algorithm.views()
        return self.schedule.batch * (1 + views.number * views.ratio)

    @property
    def algorithm_name(self) -> str:
        return name_of(type(self.algorithm))

    @property
    def set_name(self) -> str:
        return self.data.name.set if self.data.name else ""

    @property
    def plan(self) -> Plan:
        views = self.algorithm.views()
        return self.augmentation.plan(
            views.number,
            self.set_name,
            noised=self._is_noised_student,
            strengths=views.strengths,
            labeled_views=views.labeled,
        )

    @property
    def uses_pool(self) -> bool:
        has_teacher = self.self_training.is_student or self.has_graph_teacher
        return bool(self.algorithm.views().number) or has_teacher

    @property
    def has_baseline(self) -> bool:
        """Whether the job also makes a model of the labels alone."""
        return self.run.compare and self.uses_pool

    @property
    def reports_recall(self) -> bool:
        """Whether the console gives mean recall, and the open-set measures, beside accuracy."""
        return bool(self.data.protocol()) or self.run.select_by == "mean_recall"

    @property
    def surveys_pool(self) -> bool:
        values = self.values()
        return values.get("p_unlabeled") == ESTIMATE and values.get(self._alignment_switch, False)

    @property
    def _alignment_switch(self) -> str:
        return "use_dm" if "use_dm" in self.algorithm.flags() else "align"

    @property
    def has_graph_teacher(self) -> bool:
        return isinstance(self.algorithm, GraphStudent)

    @property
    def fits_head(self) -> bool:
        """Whether the model is linear in fixed features, so that the photos job fits it at once."""
        transfer = self.transfer
        is_plain = transfer.cached_views == transfer.labeled_views == 0
        is_labels_alone = type(self.algorithm) is Supervised and is_plain
        return transfer.is_cached and (self.has_graph_teacher or is_labels_alone)

    @property
    def _is_noised_student(self) -> bool:
        """A student that trains on images gets them strongly augmented, unlike its teacher."""
        is_tuned = self.has_graph_teacher and not self.transfer.is_cached
        return self.self_training.is_student or (is_tuned and bool(self.transfer.backbone))

    def lasting(self, updates: int) -> Self:
        """With this length in place of its own."""
        return dataclasses.replace(self, schedule=self.schedule.lasting(updates))

    def with_cache_sizes(self, sizes: Mapping[str, int]) -> Self:
        """With --cached_views or --cached_pool fixed, so that a rerun reads the same features."""
        return dataclasses.replace(
            self, transfer=Transfer.pick({**self.transfer.values(), **sizes})
        )

    def labels_only(self) -> Self:
        """The baseline that differs in nothing but leaving the pool unused."""
        supervised, noise = ALGORITHMS["supervised"](), self.augmentation
        if self._is_noised_student:
            strong = "randaugment" if noise.strong == "none" else noise.strong
            noise = dataclasses.replace(noise, strong=strong, strong_labeled=True)
        transfer = self.transfer
        if self.has_graph_teacher:
            transfer = dataclasses.replace(transfer, cached_views=0, labeled_views=0)
        return dataclasses.replace(
            self,
            algorithm=supervised,
            augmentation=noise,
            transfer=transfer,
            self_training=SelfTraining(),
        )

    def flags(self) -> dict[str, Flag]:
        return self.algorithm.flags() | SHARED_FLAGS | self.architecture.flags()

    def values(self) -> dict[str, Any]:
        """The flags that have a value and bear on this run."""
        name = self.algorithm_name
        source = "" if name in ALGORITHMS else own_code.source_of(type(self.algorithm))
        values: dict[str, Any] = {"algorithm": source or name}
        for field in dataclasses.fields(self):
            values |= getattr(self, field.name).values()
        idle = self.idle_flags()
        return {
            name: value for name, value in values.items() if value is not None and name not in idle
        }

    def result_values(self) -> dict[str, Any]:
        """The flags that decide what the run learns. Own code goes by its name, not its file."""
        neutral = {name for name, flag in self.flags().items() if flag.spec.neutral}
        # The data's fingerprint covers what these give, so runs with the same pixels stay alike.
        if self.data.value_range in (AUTO, FULL):
            neutral.add("value_range")
        values = {name: value for name, value in self.values().items() if name not in neutral}
        return values | {x: own_code.name_of(values[x]) for x in CODE_FLAGS if x in values}

    def code(self) -> list[Any]:
        """The algorithm's class, and any functions that the flags name."""
        values = self.values()
        named = [flag for flag in ("arch", "strong") if own_code.is_source(values.get(flag))]
        return [type(self.algorithm), *(own_code.load(values[flag], flag) for flag in named)]

    def idle_flags(self) -> set[str]:
        """Flags that the other settings leave without effect."""
        idle = self.optimizer.idle_flags() | self.transfer.idle_flags()
        idle |= self.architecture.idle_flags()
        idle |= self.algorithm.idle_flags() | self.self_training.idle_flags()
        if self.has_graph_teacher and self.transfer.backbone:
            idle = (idle | _BLEND_FLAGS | _VIEW_FLAGS) - {"cached_pool"}
        else:
            idle |= {"guide", "describe"}
        if self.augmentation.strong != "cta":
            idle |= _CTA_FLAGS
        length = next(name for name in reversed(LENGTH_FLAGS) if getattr(self.schedule, name))
        idle |= set(LENGTH_FLAGS) - {length}
        if self.fits_head:
            idle |= (_TRAINER_FLAGS | _BLEND_FLAGS) - {"time_budget"}
            idle |= {"precision"} if self.run.precision in POLICIES else set()
        if self.data.labeled:
            idle.add("data_dir")
        if self.data.pool_skew:
            idle.add("labeled_in_pool")
        if self.data.dataset:
            idle.add("select_by")
        # A teacher has seen the labels that a fold would hold out.
        if self.data.dataset or self.data.valid or self.data.test or self.self_training.is_student:
            idle.add("folds")
        if not self.uses_pool:
            idle.add("compare")
        return idle

    def cautions(self) -> list[str]:
        """Settings that are valid, but unlikely to be what was meant."""
        if self.fits_head:
            return []
        found, optimizer = self.augmentation.cautions(self.algorithm.views().number), self.optimizer
        if optimizer.lr_schedule == "linear" and optimizer.lr_end > optimizer.lr:
            found.append(
                f"The learning rate rises, from {optimizer.lr} to --lr_end={optimizer.lr_end}."
            )
        own, switch = self.algorithm.values(), self._alignment_switch
        if own.get("p_unlabeled") == FROM_LABELS and own.get(switch):
            found.append(
                f"{self.algorithm_name} assumes that the pool's classes have the proportions of "
                "the labelled images. If not, give --p_unlabeled=estimate, "
                f"--p_unlabeled=CLASS=WEIGHT,… or --no{switch}."
            )
        if self.surveys_pool and own.get("threshold_warmup"):
            found.append(
                f"{self.algorithm_name} counts the images that a survey leaves out as unlearnt, "
                "which can keep its thresholds low to the end. Give --nothreshold_warmup."
            )
        if own.get("window") and not self.data.dataset:
            found.append(
                f"{self.algorithm_name} assumes that the pool's classes are equally common. If "
                "not, give --window=0."
            )
        return found

    def for_classes(self, class_names: Sequence[str], tell: Callable[[str], None]) -> Self:
        """With --known_classes by name, and any weights in --p_unlabeled as a plain list.

        `tell` gets the meaning of those weights.
        """
        data = self.data
        if data.known_classes:
            data = dataclasses.replace(data, known_classes=spelled_classes(class_names))
        return dataclasses.replace(self._with_plain_prior(class_names, tell), data=data)

    def _with_plain_prior(self, class_names: Sequence[str], tell: Callable[[str], None]) -> Self:
        given = self.values().get("p_unlabeled", "")
        if given in PRIOR_WORDS:
            return self
        weights = in_class_order(given, class_names)
        tell(described(weights, class_names))
        return self.with_prior(weights)

    def with_prior(self, weights: str) -> Self:
        change: dict[str, Any] = {"p_unlabeled": weights}
        return dataclasses.replace(self, algorithm=dataclasses.replace(self.algorithm, **change))

    def unaligned(self) -> Self:
        change: dict[str, Any] = {self._alignment_switch: False}
        return dataclasses.replace(self, algorithm=dataclasses.replace(self.algorithm, **change))

    def fitted(self, image_shape: tuple[int, int, int]) -> Self:
        """With the defaults that depend on the images resolved."""
        flip, shift = weak_defaults(self.set_name)
        shift = shift or min(image_shape[:2]) // 8
        if crop := self.augmentation.crop:
            image_shape, shift = (crop, crop, image_shape[2]), 0
        return dataclasses.replace(
            self,
            architecture=self.architecture.fitted(image_shape),
            augmentation=self.augmentation.fitted(flip, shift),
        )


def name_of(kind: type[Algorithm]) -> str:
    return next((name for name, known in ALGORITHMS.items() if known is kind), kind.__name__)
