"""One update as pure functions of the training state, to which the trainer adds `duration`.

`propose` is one replica's share of the work. Its results are averaged over replicas, and `commit`
turns them into the next state. The order is the one that the golden data fixes: weight average,
kernel decay, passes and optimiser, then statistics and trackers.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from remixmatch_tf.algorithms.base import POOL_LABELS, Batch, Context, Loss
from remixmatch_tf.config.config import Config
from remixmatch_tf.data.arrays import NO_LABEL
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.networks.modes import Mode
from remixmatch_tf.optim import loss_scale
from remixmatch_tf.rng import Key
from remixmatch_tf.training import snapshots
from remixmatch_tf.training.passes import Passes

State = Mapping[str, tf.Tensor]

TOTAL_LOSS = "losses/total"
_STORED_LABELS = f"algorithm/{POOL_LABELS}"


class Proposal(NamedTuple):
    averaged: dict[str, Any]
    """The gradient, the new statistics and trackers, and the metrics."""
    gathered: dict[str, tf.Tensor]
    """One row per image, joined in replica order: CTAugment's probe, and new pool labels."""


class Step:
    def __init__(self, config: Config, classifier: Classifier, mode: Mode) -> None:
        self._mode = mode
        self._config = config
        self._classifier = classifier
        self._cta = config.plan.cta
        self._scales_loss = config.run.precision == "float16" or classifier.has_float16_layers

    def initial_state(self, pool_size: int) -> dict[str, np.ndarray]:
        """Counters are int64, since a compiled GPU step cannot reach an int32 variable."""
        trackers = self._config.algorithm.initial_state(self._classifier.class_count)
        if self._config.algorithm.keeps_pool_labels:
            trackers = {**trackers, POOL_LABELS: np.full(pool_size, -1)}
        slots = self._config.optimizer.initial_slots(self._classifier.weights.size)
        state = {"updates": np.zeros((), np.int64), **self._classifier.initial_state()}
        state |= _prefixed("optimizer/", slots)
        state |= _prefixed("algorithm/", {k: np.asarray(v, "float32") for k, v in trackers.items()})
        if self._scales_loss:
            state |= loss_scale.initial_state()
        if self._cta:
            state |= snapshots.initial_state(self._cta.initial_rates())
        return state

    def propose(self, state: State, inputs: Mapping[str, Any], replica: tf.Tensor) -> Proposal:
        config, algorithm = self._config, self._config.algorithm
        state = {**state, **self._averaged_and_decayed(state)}
        key = Key.of(config.run.seed, state["updates"], replica)
        labels = tf.one_hot(inputs["labels"], self._classifier.class_count)
        batch = Batch(inputs["images"], labels, inputs["views"])
        context = Context(
            self._images_seen(state),
            state["duration"],
            _under("algorithm/", state),
            algorithm.draw(key.fold("algorithm"), batch),
        )

        scale = state["loss_scale"] if self._scales_loss else 1.0
        with tf.GradientTape() as tape:
            tape.watch(state["weights"])
            net = Passes(self._classifier, state, key.fold("passes"), self._mode)
            loss = algorithm.loss(net, batch, context)
            total = loss.total + self._classifier.penalty(net.weights)
            scaled = total * scale
        gradient = tape.gradient(scaled, state["weights"], unconnected_gradients="zero") / scale

        averaged = {
            "gradient": gradient,
            "statistics": self._classifier.statistics.pack(net.statistics),
            "trackers": dict(loss.state),
            "metrics": {**loss.metrics, **_guess_metrics(loss, inputs), TOTAL_LOSS: total},
        }
        gathered = {}
        if self._cta:
            probabilities = tf.nn.softmax(net.teacher(inputs["probe"], training=False))
            proximity = tf.reduce_sum(probabilities * labels, -1)
            gathered = {"bins": inputs["probe_bins"], "proximity": proximity}
        if algorithm.keeps_pool_labels:
            gathered |= {"pool_rows": inputs["pool_rows"], POOL_LABELS: loss.pool_labels}
        return Proposal(averaged, gathered)

    def commit(self, state: State, proposal: Proposal) -> tuple[State, dict[str, tf.Tensor]]:
        """The entries of the state that change, and the update's metrics."""
        optimizer, (averaged, gathered) = self._config.optimizer, proposal
        changes = self._averaged_and_decayed(state)
        weights, gradient, rate = changes["weights"], averaged["gradient"], self._rate(state)
        metrics = {**averaged["metrics"], "monitors/lr": rate}
        if optimizer.wd_mode == "l2":
            kernels = weights * self._kernel_mask()
            metrics["losses/wd"] = tf.nn.l2_loss(kernels)
            metrics[TOTAL_LOSS] += optimizer.wd * metrics["losses/wd"]
            gradient += optimizer.wd * kernels

        layout = self._classifier.weights
        direction, slots = optimizer.direction(gradient, _under("optimizer/", state), layout)
        changes["weights"] = weights - self._weight_rates(state) * direction
        changes["statistics"] = self._statistics(state, averaged["statistics"])
        changes |= _prefixed("optimizer/", slots) | _prefixed("algorithm/", averaged["trackers"])
        if POOL_LABELS in gathered:
            changes[_STORED_LABELS] = _relabeled(state[_STORED_LABELS], gathered)
        if self._cta:
            bins, proximity = gathered["bins"], gathered["proximity"]
            changes["cta/rates"] = self._cta.update(state["cta/rates"], bins, proximity)
        if self._scales_loss:
            changes = loss_scale.unless_overflowed(state, changes, gradient)
            metrics["monitors/loss_scale"] = state["loss_scale"]
        changes["updates"] = state["updates"] + 1
        if self._cta:
            changes["cta/snapshots"] = snapshots.renewed({**state, **changes})
        return changes, metrics

    def _averaged_and_decayed(self, state: State) -> dict[str, tf.Tensor]:
        optimizer, weights = self._config.optimizer, state["weights"]
        decay = self._decay(optimizer.ema, optimizer.ema_span, state)
        ema = decay * state["ema"] + (1 - decay) * weights
        if optimizer.wd_mode == "decay":
            weights *= 1 - optimizer.wd * self._weight_rates(state) * self._kernel_mask()
        return {"ema": ema, "weights": weights}

    def _statistics(self, state: State, moved: tf.Tensor) -> tf.Tensor:
        """The layers' momentum is fixed before the run's length is known, so --bn_span lengthens
        the move that they made."""
        network, before = self._config.architecture, state["statistics"]
        if not network.bn_span or self._classifier.backbone:
            return moved
        momentum = self._decay(network.bn_momentum, network.bn_span, state)
        return before + (moved - before) * ((1 - momentum) / (1 - network.bn_momentum))

    def _decay(self, most: float, span: float, state: State) -> tf.Tensor | float:
        """Lowered, if need be, until its moving average covers only that share of the run."""
        if not span:
            return most
        updates = span * state["duration"] / self._config.schedule.batch
        return tf.clip_by_value(1 - 1 / updates, 0, most)

    def _kernel_mask(self) -> tf.Tensor:
        layout = self._classifier.weights
        return tf.cast(tf.range(layout.size) < layout.leading_size, tf.float32)

    def _images_seen(self, state: State) -> tf.Tensor:
        return tf.cast(state["updates"] * self._config.schedule.batch, tf.float32)

    def _weight_rates(self, state: State) -> tf.Tensor:
        return self._rate(state) * self._classifier.rate_factors(self._config.transfer.backbone_lr)

    def _rate(self, state: State) -> tf.Tensor:
        schedule, views = self._config.schedule, self._config.algorithm.views()
        progress = tf.minimum(self._images_seen(state) / state["duration"], 1.0)
        images = schedule.batch * (1 + views.ratio if views.number else 1)
        return self._config.optimizer.rate(progress, images)


def _relabeled(stored: tf.Tensor, gathered: State) -> tf.Tensor:
    """An image may be in a batch twice. A maximum then has one outcome, unlike a scatter."""
    newest = tf.math.unsorted_segment_max(
        tf.cast(gathered[POOL_LABELS], tf.float32), gathered["pool_rows"], stored.shape[0]
    )
    return tf.where(newest >= 0, newest, stored)


def _guess_metrics(loss: Loss, inputs: Mapping[str, Any]) -> dict[str, tf.Tensor]:
    """Hidden labels are read here alone, so no algorithm can learn from them.

    A `shares/` pair is a numerator and a denominator, divided only after averaging over updates.
    """
    metrics = {} if loss.mask is None else {"monitors/mask": tf.reduce_mean(loss.mask)}
    if loss.guess is not None and "hidden_labels" in inputs:
        known = tf.cast(inputs["hidden_labels"] != NO_LABEL, tf.float32)
        right = tf.cast(tf.argmax(loss.guess, -1) == inputs["hidden_labels"], tf.float32)
        counted = {"pseudo_label_accuracy": known}
        if loss.mask is not None:
            counted["pseudo_label_accuracy_used"] = known * loss.mask
        for name, weight in counted.items():
            sums = [100 * tf.reduce_sum(right * weight), tf.reduce_sum(weight)]
            metrics[f"shares/{name}"] = tf.stack(sums)
    return metrics


def _prefixed(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {prefix + name: value for name, value in values.items()}


def _under(prefix: str, state: State) -> dict[str, tf.Tensor]:
    return {name.removeprefix(prefix): state[name] for name in state if name.startswith(prefix)}
