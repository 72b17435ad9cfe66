"""What an algorithm is given and what it returns."""

import abc
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import keras
import numpy as np
import tensorflow as tf

from remixmatch_tf.losses import ramp
from remixmatch_tf.networks.heads import Placed
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.rng import Key
from remixmatch_tf.support.settings import Settings, setting

Tensors = Mapping[str, tf.Tensor]
Whole = Callable[[tf.Tensor], tf.Tensor]
"""Joins every replica's rows of a float32 tensor."""

POOL_LABELS = "pool_labels"
POOL_ROWS = "pool_rows"
_STRENGTHS = ("weak", "strong", "jitter")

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


@dataclasses.dataclass(frozen=True)
class _Unpackable:
    """A dataclass that unpacks like a named tuple of its positional fields.

    Keyword-only fields are left out, so adding one never breaks `images, labels, views = batch`.
    """

    def __iter__(self) -> Iterator[Any]:
        return (getattr(self, each.name) for each in dataclasses.fields(self) if not each.kw_only)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, index: int | slice) -> Any:
        return tuple(self)[index]

    def _replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)


@dataclasses.dataclass(frozen=True)
class Views(_Unpackable):
    """The augmented copies of its images that an algorithm needs for one update.

    A strong view gets the policy that --strong names, and so do the labelled images unless
    --strong_labeled is off. Cached features lack the `labeled` views, so with those a backbone must
    be frozen or fine-tuned.
    """

    number: int
    """How many independent views each unlabelled image gets."""
    ratio: int = 1
    """How many unlabelled images there are for each labelled one."""
    _: dataclasses.KW_ONLY
    strengths: tuple[str, ...] = ()
    """Each of those views as "weak", "strong" or "jitter". If it is empty, --anchoring decides."""
    labeled: tuple[str, ...] = ()
    """Further views of the labelled images, each with one of those strengths."""

    def __post_init__(self) -> None:
        for name, given in (("strengths", self.strengths), ("labeled", self.labeled)):
            if not isinstance(given, Sequence) or any(x not in _STRENGTHS for x in given):
                raise UserError(
                    f"Views has {name}={given!r}. Give a tuple with 'weak', 'strong' or 'jitter' "
                    "for each view, such as ('strong',)."
                )
        if self.strengths and len(self.strengths) != self.number:
            raise UserError(
                f"Views asks for {self.number} views but has {len(self.strengths)} strengths. "
                "Give one strength for each view."
            )


@dataclasses.dataclass(frozen=True)
class Batch(_Unpackable):
    """One replica's share of an update. Its images are augmented, and lie in [-1, 1].

    A row may occur twice in a batch. `tf.math.unsorted_segment_mean` and its relatives cope with
    that, and skip a row of -1. For a statistic of all replicas' shares, write for example
    `tf.reduce_mean(batch.whole(guess), 0)`, and let `reads_whole_batch` return true.
    """

    images: tf.Tensor
    """The labelled images."""
    labels: tf.Tensor
    """Their classes, one-hot."""
    views: tuple[tf.Tensor, ...]
    """The views of the unlabelled images."""
    _: dataclasses.KW_ONLY
    labeled_views: tuple[tf.Tensor, ...] = ()
    """The further views of the labelled images that `Views.labeled` asks for."""
    labeled_rows: tf.Tensor | None = None
    """Each image's int64 row in the labelled set, or -1 for a pool image that a teacher labels."""
    pool_rows: tf.Tensor | None = None
    """Each unlabelled image's int64 row in the pool. It is None if there are no views."""
    whole: Whole = tf.identity
    """Joins every replica's rows of a float32 tensor, with gradient. See `reads_whole_batch`."""


class Context(NamedTuple):
    """What a loss can read besides the network and the batch."""

    step: tf.Tensor
    """Labelled images seen before this update, as a float."""
    duration: tf.Tensor
    """Labelled images in the whole run, as a float."""
    state: Tensors
    """The current values of the arrays from `initial_state` and `initial_banks`."""
    draws: Tensors
    """The random numbers that `draw` returned for this update."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sizes:
    """The sizes of a run's data, from which an algorithm shapes its banks."""

    classes: int
    labeled: int
    """The number of labelled images, which `Batch.labeled_rows` stays below."""
    pool: int
    """The number of unlabelled images, which `Batch.pool_rows` stays below."""
    batch: int
    """Labelled images in one update, over all replicas."""
    labels: np.ndarray
    """The class number of each labelled image."""
    embedding: int = 0
    """The width of `Outputs.embedding`."""


@dataclasses.dataclass(frozen=True)
class Loss:
    """What an algorithm computed from one batch."""

    total: tf.Tensor
    """The scalar that training minimises."""
    metrics: Tensors = dataclasses.field(default_factory=dict)
    """TensorBoard scalars. A vector's index replaces `{}` in its tag, or else follows a slash."""
    state: Tensors = dataclasses.field(default_factory=dict)
    """New values for entries of the state. Replicas' values are averaged."""
    guess: tf.Tensor | None = None
    """Class probabilities for the unlabelled images, to score against hidden labels."""
    mask: tf.Tensor | None = None
    """The weight of each guess in the loss."""
    pool_labels: tf.Tensor | None = None
    """With `keeps_pool_labels`: a class to store for each unlabelled image, or -1 to store none."""
    rows: Tensors = dataclasses.field(default_factory=dict)
    """Tensors for `update_banks`. Replicas' values are joined along the first axis."""


@dataclasses.dataclass(frozen=True)
class Outputs:
    """Everything that one pass of the network computes, in float32."""

    logits: tf.Tensor
    embedding: tf.Tensor
    heads: Mapping[str, Any]
    """What each of the algorithm's heads returned, by the head's name."""


class Network(Protocol):
    """The model as a loss sees it: forward passes whose results are float32."""

    def __call__(
        self,
        images: tf.Tensor,
        *,
        update_statistics: bool = False,
        head: str | None = None,
        float32: bool = False,
    ) -> tf.Tensor:
        """Returns the logits of a training pass, which is normalised by its own batch.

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
        """Does the same as a call for each batch, but lets a compiled step run them as one pass.

        `update_statistics` is the index of the marked batch. `heads` names a head for each batch,
        with None for the classes.
        """

    def summed(
        self,
        losses: Sequence[Callable[[tf.Tensor], tf.Tensor]],
        batches: Sequence[tf.Tensor],
        *,
        update_statistics: int | None = None,
        heads: Sequence[str | None] = (),
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """Like `each`, in far less memory, if each batch has a loss that reads only its logits.

        Returns the sum of those losses, and the logits. Only the sum carries a gradient, and that
        flows through these passes alone.
        """

    def teacher(
        self, images: tf.Tensor, *, training: bool = True, update_statistics: bool = False
    ) -> tf.Tensor:
        """Returns the averaged weights' logits, which carry no gradient.

        With `training` off, the pass uses the moving statistics and no dropout.
        """

    def outputs(
        self,
        images: tf.Tensor,
        *,
        averaged: bool = False,
        training: bool = True,
        update_statistics: bool = False,
    ) -> Outputs:
        """Returns the logits, the embedding and every head's output, all from one pass.

        With `averaged`, the pass uses the averaged weights and carries no gradient.
        """


@dataclasses.dataclass(frozen=True, kw_only=True)
class Algorithm(Settings, abc.ABC):
    """A training method: its hyper-parameters, as fields, and its loss.

    A subclass is a frozen, keyword-only dataclass that defines `views` and `loss`. The loss is
    traced without AutoGraph, so branch on tensors with `tf.where`.
    """

    defaults: ClassVar[Mapping[str, Any]] = {}
    """Its own defaults for the flags that all algorithms share."""
    variants: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Further defaults, each of which applies under one value of --strong."""
    keeps_pool_labels: ClassVar[bool] = False
    """If true, the state has the bank `pool_labels`: a class for each pool image, at first -1."""

    def __post_init__(self) -> None:
        super().__post_init__()
        flags = self.flags()
        for name, written in vars(type(self)).items():
            # Python would silently go on with the inherited default.
            is_value = name in flags and isinstance(written, int | float | str)
            is_ignored = is_value and written != flags[name].default
            if is_ignored or isinstance(written, dataclasses.Field):
                raise UserError(
                    f"{type(self).__name__} sets {name}, but not as a field. Give it a type, as in "
                    f"`{name}: float = 0.5`, and put @dataclasses.dataclass(frozen=True, "
                    "kw_only=True) above the class."
                )

    @abc.abstractmethod
    def views(self) -> Views:
        """Says which augmented views each batch must hold."""

    @abc.abstractmethod
    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        """Computes one replica's loss. It is traced once, so it must have no side effects."""

    def reads_whole_batch(self) -> bool:
        """Says whether the loss calls `Batch.whole`. XLA cannot compile such a loss on replicas."""
        return False

    def heads(self) -> Mapping[str, Any]:
        """Names the extra layers that read the network's embedding.

        Each is the width of a dense layer, a Keras layer, or a function
        `(embedding_width, class_count) -> layer`.

        A head may return a dict of tensors. Heads are trained, decayed and averaged like the
        network, and --precision doesn't apply to them.
        """
        return {}

    def served_head(self) -> str | None:
        """Names the head that is evaluated and exported. None means the network's own logits.

        `export` runs no stored code. So it can rebuild a served or open-set head, and any head that
        those read, only if each is a width, one of these Keras layers or a Sequential of them:
        Dense, Activation, ReLU, LeakyReLU, BatchNormalization, LayerNormalization,
        UnitNormalization, Rescaling and Dropout. Any other is exported only when its training ends.
        """
        return None

    def open_set_head(self) -> str | None:
        """Names a head with a logit for each class and a last one for images of no class.

        The probability of that last one is then served as `unknown`.
        """
        return None

    def head_inputs(self) -> Mapping[str, str]:
        """Names, for each head that doesn't read the embedding, the earlier head that it reads."""
        return {}

    def head_plan(self) -> dict[str, Any]:
        """Returns the heads, with their inputs and uses, as the value that a `Classifier` takes."""
        plan = dict(self.heads())
        for name, head in plan.items():
            if isinstance(head, keras.Layer):
                # The classifier makes it again once the run's seed governs the initialisers.
                plan[name] = lambda *_, name=name: self.heads()[name]
        served, open_set, inputs = self.served_head(), self.open_set_head(), self.head_inputs()
        named: dict[str, list[str | None]] = {
            "served_head": [served],
            "open_set_head": [open_set],
            "head_inputs": list(inputs),
        }
        for method, names in named.items():
            if strangers := [name for name in names if name is not None and name not in plan]:
                raise UserError(
                    f"{method}() names {strangers[0]!r}, but heads() has {list(plan)}. Name one of "
                    "those, or leave that method out."
                )
        for name in plan.keys() & {served, open_set, *inputs}:
            plan[name] = Placed(plan[name], inputs.get(name), name == served, name == open_set)
        return plan

    def idle_flags(self) -> set[str]:
        """Returns those of its own flags that have no effect at the other flags' values."""
        return {name for name, flag in self.flags().items() if flag.spec.inert}

    def fitted(self, label_counts: np.ndarray) -> Self:
        """Returns a copy with the settings that depend on each class's number of labels."""
        return self

    def initial_state(self, class_count: int) -> dict[str, np.ndarray]:
        """Returns float arrays that pass from one update to the next, and into checkpoints."""
        return {}

    def initial_banks(self, sizes: Sizes) -> dict[str, np.ndarray]:
        """Returns further arrays of the state, whose shapes or values depend on the data."""
        return {POOL_LABELS: np.full(sizes.pool, -1)} if self.keeps_pool_labels else {}

    def update_banks(self, state: Tensors, rows: Tensors) -> Tensors:
        """Returns new values for entries of the state, given every replica's `Loss.rows`.

        It runs after each loss, on a state that already has the averages of `Loss.state`.
        """
        if not self.keeps_pool_labels:
            return {}
        stored, given = state[POOL_LABELS], tf.cast(rows[POOL_LABELS], tf.float32)
        # An image may be in a batch twice. A maximum then has one outcome, unlike a scatter.
        newest = tf.math.unsorted_segment_max(given, rows[POOL_ROWS], stored.shape[0])
        return {POOL_LABELS: tf.where(newest >= 0, newest, stored)}

    def draw(self, key: Key, batch: Batch) -> Tensors:
        """Returns all the random numbers that one call of `loss` needs."""
        return {}


@dataclasses.dataclass(frozen=True, kw_only=True)
class RampedAlgorithm(Algorithm):
    """An algorithm whose unlabelled term is phased in over a share of the run."""

    warmup_pos: float = setting(
        0.4, "Share of the run over which the unlabelled loss rises to its full weight.", at_least=0
    )

    def warmup(self, context: Context) -> tf.Tensor:
        return ramp(context.step, self.warmup_pos * context.duration)


def unused_smoothing(default: float) -> Any:
    return setting(default, "Has no effect; the original code accepts it too.", inert=True)
