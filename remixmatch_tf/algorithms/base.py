"""What an algorithm is given and what it returns."""

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np
import tensorflow as tf

from remixmatch_tf.losses import ramp
from remixmatch_tf.rng import Key
from remixmatch_tf.settings import Settings, setting

Tensors = Mapping[str, tf.Tensor]

POOL_LABELS = "pool_labels"

# Defaults of the shared flags in the repositories whose defaults are not ReMixMatch's.
MIXMATCH_REPOSITORY: Mapping[str, Any] = {"labeled_in_pool": False}
SUPERVISED_SCRIPTS: Mapping[str, Any] = {"dataset": "cifar10-1", "augment": "d.d", "wd": 0.002}
FIXMATCH_REPOSITORY: Mapping[str, Any] = {
    "dataset": "cifar10.3@250-1",
    "optimizer": "sgd",
    "cta_variant": "fixmatch",
    "strong_labeled": False,
    "cutout": True,
}


class Views(NamedTuple):
    """The unlabelled input of one update. View 0 is weak; the others follow --strong."""

    number: int
    """Independent augmentations of each unlabelled image."""
    ratio: int = 1
    """Unlabelled images per labelled image."""


class Batch(NamedTuple):
    """One replica's augmented images, in [-1, 1], and one-hot labels."""

    images: tf.Tensor
    labels: tf.Tensor
    views: tuple[tf.Tensor, ...]


class Context(NamedTuple):
    step: tf.Tensor
    """Labelled images seen before this update, as a float."""
    duration: tf.Tensor
    """Labelled images in the whole run, as a float."""
    state: Tensors
    draws: Tensors


@dataclasses.dataclass(frozen=True)
class Loss:
    total: tf.Tensor
    metrics: Tensors = dataclasses.field(default_factory=dict)
    """TensorBoard scalars. A vector's tag has `{}` where the index goes."""
    state: Tensors = dataclasses.field(default_factory=dict)
    """New values for entries of the state. Replicas' values are averaged."""
    guess: tf.Tensor | None = None
    """Class probabilities for the unlabelled images, to score against hidden labels."""
    mask: tf.Tensor | None = None
    """The weight of each guess in the loss."""
    pool_labels: tf.Tensor | None = None
    """With `keeps_pool_labels`: a class to store for each unlabelled image, or -1 to store none."""


class Network(Protocol):
    """The model, as forward passes that return float32 logits."""

    def __call__(
        self,
        images: tf.Tensor,
        *,
        update_statistics: bool = False,
        head: str | None = None,
        float32: bool = False,
    ) -> tf.Tensor:
        """A training pass, normalised by its own batch.

        `update_statistics` marks the pass that moves BatchNorm's moving statistics. `head` picks
        one of the algorithm's heads instead of the classes. `float32` overrides --precision.
        """

    def each(
        self,
        batches: Sequence[tf.Tensor],
        *,
        update_statistics: int | None = None,
        heads: Sequence[str | None] = (),
    ) -> list[tf.Tensor]:
        """The same as a call for each batch, but a compiled step can run them as one pass.

        `update_statistics` is the marked batch's place, from 0. `heads` has one for each batch.
        """

    def teacher(
        self, images: tf.Tensor, *, training: bool = True, update_statistics: bool = False
    ) -> tf.Tensor:
        """A pass of the averaged weights; with `training` off, on the moving statistics."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Algorithm(Settings, abc.ABC):
    """A method's hyper-parameters, as fields, and its loss."""

    defaults: ClassVar[Mapping[str, Any]] = {}
    """Its own defaults for shared flags."""
    variants: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Defaults that apply under one value of --strong."""
    keeps_pool_labels: ClassVar[bool] = False
    """The state then has `pool_labels`: a class for each image of the pool, at first -1."""

    @abc.abstractmethod
    def views(self) -> Views: ...

    @abc.abstractmethod
    def loss(self, net: Network, batch: Batch, context: Context) -> Loss: ...

    def heads(self) -> dict[str, int]:
        """Extra dense layers on the network's embedding, with their widths."""
        return {}

    def idle_flags(self) -> set[str]:
        """Those of its own that have no effect."""
        return {name for name, flag in self.flags().items() if flag.spec.inert}

    def fitted(self, label_counts: np.ndarray) -> Self:
        """With the settings that depend on each class's number of labels resolved."""
        return self

    def initial_state(self, class_count: int) -> dict[str, np.ndarray]:
        """Float arrays that pass from one update to the next, and into checkpoints."""
        return {}

    def draw(self, key: Key, batch: Batch) -> Tensors:
        """All the random numbers that one call of `loss` needs."""
        return {}


@dataclasses.dataclass(frozen=True, kw_only=True)
class RampedAlgorithm(Algorithm):
    """A baseline whose unlabelled term is phased in over a share of the run."""

    warmup_pos: float = setting(
        0.4, "Share of the run over which the unlabelled term ramps up.", at_least=0
    )

    def warmup(self, context: Context) -> tf.Tensor:
        return ramp(context.step, self.warmup_pos * context.duration)


def unused_smoothing(default: float) -> Any:
    return setting(default, "No effect, as in the original.", inert=True)
