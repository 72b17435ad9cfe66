"""Holds the training state in variables and runs the step on its devices."""

import dataclasses
import functools
import gc
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from remixmatch_tf.augment.views import as_floats
from remixmatch_tf.config.config import Config
from remixmatch_tf.networks.batch_norm import Groups
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.networks.modes import Mode
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.training import flops, snapshots
from remixmatch_tf.training.distributed import exchanges
from remixmatch_tf.training.distributed.devices import Devices, place
from remixmatch_tf.training.distributed.memory import check_fits_host, kept_bytes
from remixmatch_tf.training.distributed.workers import Order, Orders
from remixmatch_tf.training.feeds.base import Feed
from remixmatch_tf.training.metrics import Metrics
from remixmatch_tf.training.step import Proposal, State, Step
from remixmatch_tf.training.young_averages import YoungAverages

Inputs = Mapping[str, Any]


class Trainer:
    """The state of one training, and the compiled step that advances it by one batch of a feed."""

    def __init__(
        self,
        config: Config,
        feed: Feed,
        classifier: Classifier,
        devices: Devices,
        orders: Orders | None = None,
    ) -> None:
        """With `orders`, the other workers are told to do whatever this trainer does."""
        algorithm = config.algorithm.fitted(feed.data.label_counts())
        config, replicas = dataclasses.replace(config, algorithm=algorithm), devices.replicas
        synchronized = config.run.sync_bn and replicas > 1
        self._feed = feed
        self.placement = place(config, devices, feed)
        mode = Mode(config.run.precision, synchronized, Groups() if self.placement.xla else None)
        loss_exchanges = replicas > 1 and algorithm.reads_whole_batch()
        mode = dataclasses.replace(mode, compiled_alone=loss_exchanges and self.placement.xla)
        whole = exchanges.whole if loss_exchanges else tf.identity
        self._step = Step(config, classifier, mode, whole)
        # Joined passes compute results that are never used, and each replica repeats the commit.
        is_plain = replicas == 1 and not (mode.groups and classifier.modes.takes_groups)
        self._counted_step = None if is_plain else Step(config, classifier, Mode())
        trained_on = [feed.data.labeled, feed.data.unlabeled][: 1 + config.uses_pool]
        self._young_averages = YoungAverages(classifier, list(filter(len, trained_on)))
        self._traced_inputs: Inputs = {}
        self._traced_results: list[tf.Tensor] = []
        self.metrics = Metrics()
        self.updates = 0
        self._strategy = devices.strategy()
        self._orders = orders
        self._batches: Iterator[Inputs] | None = None
        self._first_batch = 0  # the update at which `_dataset` starts
        self._memory_is_unchecked, self._kept_bytes = devices.kind == "CPU", 0

        initial = self._step.initial_state(feed.data)
        if moments := feed.input_moments():
            initial["input_mean"], initial["input_std"] = moments
        in_step = self.placement.augments_in_step
        self._order(Order.BUILD)
        with self._strategy.scope():
            self.variables = _per_replica(initial)
            # A variable, so that a time budget can set the length without a second compilation.
            self.length = _per_replica({"duration": np.array(config.schedule.duration, "float32")})
        if in_step and devices.kind == "GPU":
            gc.collect()  # a finished fold's copy of the data is held by its traced functions
        self._on_device = _copied_to(devices, self._feed.arrays if in_step else {})
        with tf.device("CPU:0"):
            copied = {name: initial[name] for name in initial.keys() & {"cta/snapshots"}}
            self._on_host = {} if in_step else _per_replica(self._feed.arrays | copied)

        compiled = functools.partial(tf.function, jit_compile=self.placement.xla, autograph=False)
        self._inputs_in_step: Callable = functools.partial(feed.inputs, static=True)
        if self.placement.compiles_feed_alone or mode.compiled_alone:
            self._inputs_in_step = compiled(self._inputs_in_step, jit_compile=True)
        if replicas == 1:
            self.step_function = compiled(self._update_alone)
        else:
            # XLA can neither reduce across replicas nor assign to mirrored variables.
            propose = self._propose if synchronized or loss_exchanges else compiled(self._propose)
            mirrored = functools.partial(
                self._update_mirrored, propose, compiled(self._step.commit)
            )
            self.step_function = tf.function(mirrored, autograph=False)

    @property
    def others_signals(self) -> list[int]:
        """The signals that other workers have received."""
        return self._orders.signals if self._orders else []

    @functools.cached_property
    def flops_per_update(self) -> int:
        """The FLOPs of an update as one replica does it, pass by pass, so on any machine the same.

        It raises `flops.UncountableError` if they depend on the data.
        """
        if not self._traced_inputs:
            self.trace()
        if not (step := self._counted_step):
            return flops.count(self._traced_results, tf.nest.flatten(self._traced_inputs))

        def whole_batch(share: tf.Tensor) -> tf.TensorSpec:
            rows = share.shape[0] * self.placement.devices.replicas
            return tf.TensorSpec([rows, *share.shape[1:]], share.dtype)

        def update(state: State, inputs: Inputs) -> tuple[State, State]:
            return step.commit(state, step.propose(state, inputs, tf.constant(0, tf.int64)))

        variables = self.variables | self.length
        traced = tf.function(update, autograph=False).get_concrete_function(
            {name: tf.TensorSpec(each.shape, each.dtype) for name, each in variables.items()},
            tf.nest.map_structure(whole_batch, self._traced_inputs),
        )
        return flops.count(traced.outputs)

    def trace(self) -> None:
        """Traces the step now, which the first update would otherwise do."""
        self._order(Order.TRACE)  # workers number their exchanges in the order of tracing
        is_piped = not self.placement.augments_in_step
        self.step_function.get_concrete_function(self._dataset.element_spec if is_piped else None)

    def update(self, inputs: Inputs | None = None) -> None:
        """Runs one update, on the run's own next batch unless `inputs` are given."""
        self._order(Order.UPDATE)
        is_piped = inputs is None and not self.placement.augments_in_step
        if self._memory_is_unchecked:
            # Tracing measures the step. It comes first, as even one batch may be too large.
            self.step_function.get_concrete_function(
                self._dataset.element_spec if is_piped else inputs
            )
            check_fits_host(self._kept_bytes)
            self._memory_is_unchecked = False
        if is_piped:
            inputs = self._next_batch()
        try:
            self.metrics.add(self.step_function(inputs))
        except tf.errors.InvalidArgumentError as error:
            if not (unsupported := re.search(r"unsupported operations.*: (\w+) \(", error.message)):
                raise
            raise UserError(
                f"XLA cannot compile the step, which uses {unsupported[1]}. Turn it off with "
                "--noxla (in Python, xla=False), or remove that layer."
            ) from error
        self.updates += 1
        if self.updates % snapshots.PERIOD == 0:
            self._publish_rates()

    def state(self) -> dict[str, np.ndarray]:
        return {name: self._first_copy(name).numpy() for name in self.variables}

    def for_export(self, state: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Returns the entries of a `state` that its export takes other values for, if any."""
        duration = self._strategy.experimental_local_results(self.length["duration"])[0]
        decays = self._step.decays({"duration": duration.read_value()})
        return self._young_averages.replacements(state, *decays)

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        if self._orders:
            self._orders.restore(state)
        for name, variable in self.variables.items():
            self._set(variable, state[name])
        self.updates = int(state["updates"])
        self._batches = None
        if self.updates != self._first_batch:
            vars(self).pop("_dataset", None)
        self._publish_rates()

    def set_duration(self, labeled_images: int) -> None:
        self._order(Order.SET_DURATION, labeled_images)
        self._set(self.length["duration"], np.array(labeled_images, "float32"))

    def _order(self, order: Order, number: int = 0) -> None:
        if self._orders:
            self._orders.give(order, number)

    def _set(self, variable: tf.Variable, value: np.ndarray) -> None:
        for copy in self._strategy.experimental_local_results(variable):
            copy.assign(value)

    def _update_alone(self, inputs: Inputs | None) -> tf.Tensor:
        state, replica = _values(self.variables | self.length), tf.constant(0, tf.int64)
        proposal = self._propose(state, _values(self._on_device), inputs, replica)
        changes, metrics = self._step.commit(state, proposal)
        self._traced_results = [*changes.values(), *filter(tf.is_symbolic_tensor, metrics.values())]
        return self._assign(changes, metrics)

    def _update_mirrored(
        self, propose: Callable, commit: Callable, inputs: Inputs | None
    ) -> tf.Tensor:
        def on_replica(inputs: Inputs | None, held: Mapping[str, tf.Variable]) -> tf.Tensor:
            context, state = (
                tf.distribute.get_replica_context(),
                _values(self.variables | self.length),
            )
            replica = tf.cast(context.replica_id_in_sync_group, tf.int64)
            own = propose(state, _values(held), inputs, replica)
            # The values travel as one vector, and an algorithm's metrics may have any type.
            floats = tf.nest.map_structure(lambda each: tf.cast(each, tf.float32), own.averaged)
            averaged = context.all_reduce("MEAN", floats)
            gathered = exchanges.gathered(own.gathered)
            return self._assign(*commit(state, Proposal(averaged, gathered)))

        results = self._strategy.run(
            tf.autograph.experimental.do_not_convert(on_replica), (inputs, self._on_device)
        )
        return self._strategy.experimental_local_results(results)[0]

    def _propose(
        self, state: State, arrays: State, inputs: Inputs | None, replica: tf.Tensor
    ) -> Proposal:
        if inputs is None:
            inputs = self._inputs_in_step({**arrays, **state}, state["updates"], replica)
        self._traced_inputs = inputs = as_floats(inputs)
        proposal = self._step.propose(state, inputs, replica)
        self._kept_bytes = kept_bytes(tf.compat.v1.get_default_graph())
        return proposal

    def _assign(self, changes: State, metrics: State) -> tf.Tensor:
        for name, value in changes.items():
            self.variables[name].assign(value)
        return self.metrics.pack(metrics)

    @functools.cached_property
    def _dataset(self) -> tf.data.Dataset:
        devices, as_pixels = self.placement.devices, self.placement.ships_pixels
        self._first_batch = self.updates
        dataset = self._feed.dataset(self._on_host, self.updates, devices.own_replicas, as_pixels)
        if devices.replicas == 1:
            return dataset
        return self._strategy.distribute_datasets_from_function(lambda _: dataset)

    def _next_batch(self) -> Inputs:
        if self._batches is None:
            self._batches = iter(self._dataset)
        return next(self._batches)

    def _publish_rates(self) -> None:
        if "cta/snapshots" in self._on_host:
            self._on_host["cta/snapshots"].assign(self._first_copy("cta/snapshots"))

    def _first_copy(self, name: str) -> tf.Variable:
        return self._strategy.experimental_local_results(self.variables[name])[0]


def _copied_to(devices: Devices, arrays: Mapping[str, np.ndarray]) -> dict[str, tf.Variable]:
    """Gives each of this process's replicas a copy of the data.

    A strategy's own variables would be broadcast by the chief, which cannot be done with uint8.
    Nor is it needed, since every worker has the data.
    """

    def copies(context: tf.distribute.experimental.ValueContext) -> dict[str, tf.Variable]:
        with tf.device(devices.names[context.replica_id_in_sync_group % len(devices.names)]):
            return {name: tf.Variable(array, trainable=False) for name, array in arrays.items()}

    return devices.strategy().experimental_distribute_values_from_function(copies)


def _per_replica(arrays: Mapping[str, np.ndarray]) -> dict[str, tf.Variable]:
    """Makes variables with a copy on each replica. All commit one proposal, so they stay equal."""
    return {
        name: tf.Variable(
            array,
            trainable=False,
            synchronization=tf.VariableSynchronization.ON_READ,
            aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA,
        )
        for name, array in arrays.items()
    }


def _values(variables: Mapping[str, tf.Variable]) -> dict[str, tf.Tensor]:
    return {name: variable.read_value() for name, variable in variables.items()}
