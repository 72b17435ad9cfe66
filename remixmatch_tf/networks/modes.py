"""Switches the layers' precision and BatchNorm while a pass is traced."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence

import keras
import tensorflow as tf

from remixmatch_tf.networks.batch_norm import BatchNorm, Groups
from remixmatch_tf.networks.heads import Heads
from remixmatch_tf.networks.layers import Chain, layers_in
from remixmatch_tf.networks.precision import POLICIES, lowered_layers


@dataclasses.dataclass(frozen=True)
class Mode:
    """The way in which a pass is computed."""

    precision: str = "float32"
    synchronized: bool = False
    """BatchNorm measures the batches of all replicas together."""
    groups: Groups | None = None
    """None selects BatchNorm's fused kernel, which is faster unless the pass is compiled."""
    compiled_alone: bool = False
    """The pass is an XLA program of its own, because the loss around it cannot be compiled."""


class Modes:
    """A switch that puts a model and its heads into a `Mode`. Heads keep their own precision."""

    def __init__(
        self, model: keras.Model, heads: Heads, input_shape: Sequence[int], class_count: int
    ) -> None:
        self._task = (model, input_shape, class_count)
        self._lowered: dict[str, list[tuple[keras.Layer, keras.DTypePolicy]]] = {}
        layers = layers_in([*model.layers, *heads.layers.values()])
        kinds = (BatchNorm, keras.layers.BatchNormalization)
        self._norms = [(layer, layer.synchronized) for layer in layers if isinstance(layer, kinds)]
        self._own_norms = [layer for layer in layers if isinstance(layer, BatchNorm)]
        # A user's model or head may relate the images of a batch in ways that cannot be seen here.
        is_built_in = isinstance(model, Chain) and heads.are_dense
        self.takes_groups = is_built_in and len(self._own_norms) == len(self._norms)

    def prepare(self, precision: str) -> None:
        """Chooses the layers to lower. That may trace the model, so call it outside any step."""
        if precision not in self._lowered:
            layers = lowered_layers(*self._task, precision) if precision in POLICIES else []
            self._lowered[precision] = [(layer, layer.dtype_policy) for layer in layers]

    @contextlib.contextmanager
    def using(self, mode: Mode) -> Iterator[None]:
        self.prepare(mode.precision)
        # Their own policies were noted beforehand, as another replica may be mid-pass by now.
        policies = self._lowered[mode.precision]
        for layer, _ in policies:
            layer.dtype_policy = POLICIES[mode.precision]
        for layer, _ in self._norms:
            layer.synchronized = mode.synchronized
        for layer in self._own_norms:
            layer.groups = mode.groups
        try:
            yield
            if mode.synchronized:
                # Replicas then trace in turns. None may switch back while another is mid-pass.
                tf.distribute.get_replica_context().merge_call(lambda _: None)
        finally:
            for layer, policy in policies:
                layer.dtype_policy = policy
            for layer, own in self._norms:
                layer.synchronized = own
            for layer in self._own_norms:
                layer.groups = None
