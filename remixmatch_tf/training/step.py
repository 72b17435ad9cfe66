"""One update, as pure functions of the training state and the run's `duration`.

`propose` is one replica's share of the work. Its results are averaged or gathered over replicas,
and `commit` turns them into the next state. The order is the original code's: weight average,
kernel decay, passes and optimiser, then the statistics and the algorithm's state.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from remixmatch_tf.algorithms import checked
from remixmatch_tf.algorithms.base import Batch, Context, Loss, Sizes, Whole
from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.arrays import NO_LABEL, Data
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.networks.layers import layers_in
from remixmatch_tf.networks.modes import Mode
from remixmatch_tf.optim import loss_scale
from remixmatch_tf.support.rng import Key
from remixmatch_tf.training import snapshots
from remixmatch_tf.training.passes import Passes

State = Mapping[str, tf.Tensor]

TOTAL_LOSS = "losses/total"


class Proposal(NamedTuple):
    """What one replica computed from its batch."""

    averaged: dict[str, Any]
    """The gradient, the new statistics, the algorithm's new state, and the metrics."""
    gathered: dict[str, tf.Tensor]
    """Rows that are joined in replica order: CTAugment's probe, and the algorithm's own."""


class Step:
    """The arithmetic of one update. It holds no state of its own."""

    def __init__(
        self, config: Config, classifier: Classifier, mode: Mode, whole: Whole = tf.identity
    ) -> None:
        self._mode = mode
        self._whole = whole
        self._config = config
        self._classifier = classifier
        classifier.modes.prepare(mode.precision)
        self._cta = config.plan.cta
        self._scales_loss = config.run.precision == "float16" or classifier.has_float16_layers

    def initial_state(self, data: Data) -> dict[str, np.ndarray]:
        """Returns the first state. It has no int32, which a compiled GPU step cannot reach."""
        sizes = Sizes(
            classes=self._classifier.class_count,
            labeled=len(data.labeled),
            pool=len(data.unlabeled),
            batch=self._config.schedule.batch,
            labels=data.labeled.labels.copy(),
            embedding=self._classifier.embedding_width,
        )
        slots = self._config.optimizer.initial_slots(self._classifier.weights.size)
        state = {"updates": np.zeros((), np.int64), **self._classifier.initial_state()}
        state |= _prefixed("optimizer/", slots)
        state |= _prefixed("algorithm/", checked.initial_state(self._config.algorithm, sizes))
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
        batch = Batch(
            inputs["images"],
            labels,
            inputs["views"],
            labeled_views=inputs.get("labeled_views", ()),
            labeled_rows=inputs.get("labeled_rows"),
            pool_rows=inputs.get("pool_rows"),
            whole=self._whole,
        )
        context = Context(
            self._images_seen(state),
            state["duration"],
            _under("algorithm/", state),
            algorithm.draw(key.fold("algorithm"), batch),
        )

        scale = state["loss_scale"] if self._scales_loss else 1.0
        with tf.GradientTape() as tape:
            tape.watch(state["weights"])
            net = Passes(self._classifier, state, key.fold("passes"), self._mode, scale)
            loss = checked.loss(algorithm, net, batch, context)
            total = loss.total + self._classifier.penalty(net.weights)
            scaled = total * scale
        gradient = tape.gradient(scaled, state["weights"], unconnected_gradients="zero") / scale

        averaged = {
            "gradient": gradient,
            "statistics": self._classifier.statistics.pack(net.statistics),
            "algorithm": checked.changes(loss.state, context.state, "Loss.state"),
            "metrics": {**loss.metrics, **_guess_metrics(loss, inputs), TOTAL_LOSS: total},
        }
        gathered = _prefixed("algorithm/", checked.rows_to_gather(algorithm, loss, batch))
        if self._cta:
            probabilities = tf.nn.softmax(net.teacher(inputs["probe"], training=False))
            proximity = tf.reduce_sum(probabilities * labels, -1)
            gathered |= {"bins": inputs["probe_bins"], "proximity": proximity}
        return Proposal(averaged, gathered)

    def commit(self, state: State, proposal: Proposal) -> tuple[State, dict[str, tf.Tensor]]:
        """Returns the entries of the state that change, and the update's metrics."""
        optimizer, (averaged, gathered) = self._config.optimizer, proposal
        changes = self._averaged_and_decayed(state)
        weights, gradient, rate = changes["weights"], averaged["gradient"], self._rate(state)
        metrics = {**averaged["metrics"], "monitors/lr": rate}
        if optimizer.clip_norm:
            gradient = tf.clip_by_norm(gradient, optimizer.clip_norm)
        if optimizer.wd_mode == "l2":
            kernels = weights * self._kernel_mask()
            metrics["losses/wd"] = tf.nn.l2_loss(kernels)
            metrics[TOTAL_LOSS] += optimizer.wd * metrics["losses/wd"]
            gradient += optimizer.wd * kernels

        direction, slots = optimizer.direction(
            gradient,
            _under("optimizer/", state),
            self._classifier.weights,
            self._classifier.hidden_kernels,
        )
        changes["weights"] = weights - self._weight_rates(state) * direction
        changes["statistics"] = self._statistics(state, averaged["statistics"])
        changes |= _prefixed("optimizer/", slots) | _prefixed("algorithm/", averaged["algorithm"])
        own, rows = _under("algorithm/", {**state, **changes}), _under("algorithm/", gathered)
        changes |= _prefixed("algorithm/", checked.updated_banks(self._config.algorithm, own, rows))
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

    def decays(self, state: State) -> tuple[float, float]:
        """Returns the decay of the weight average, and the highest momentum of any statistics."""
        classifier, optimizer = self._classifier, self._config.optimizer
        layers = layers_in([classifier.model, *classifier.heads.layers.values()])
        momentum = max(getattr(layer, "momentum", 0) * layer.trainable for layer in layers)
        span = 0 if classifier.backbone else self._config.architecture.bn_span
        decay = self._decay(optimizer.ema, optimizer.ema_span, state)
        return float(decay), float(self._decay(momentum, span, state))

    def _averaged_and_decayed(self, state: State) -> dict[str, tf.Tensor]:
        optimizer, weights = self._config.optimizer, state["weights"]
        decay = self._decay(optimizer.ema, optimizer.ema_span, state)
        ema = decay * state["ema"] + (1 - decay) * weights
        if optimizer.wd_mode == "decay":
            wd = optimizer.decay(state["duration"] / self._config.schedule.batch)
            weights *= 1 - wd * self._weight_rates(state) * self._kernel_mask()
        return {"ema": ema, "weights": weights}

    def _statistics(self, state: State, moved: tf.Tensor) -> tf.Tensor:
        """Returns the new statistics, with the momentum that --bn_span allows.

        The layers' own momentum is fixed before the run's length is known. So a lower one is had
        by scaling up the move that they made.
        """
        network, before = self._config.architecture, state["statistics"]
        if not network.bn_span or self._classifier.backbone:
            return moved
        momentum = self._decay(network.bn_momentum, network.bn_span, state)
        return before + (moved - before) * ((1 - momentum) / (1 - network.bn_momentum))

    def _decay(self, most: float, span: float, state: State) -> tf.Tensor | float:
        """Returns `most`, or the lower decay whose average covers the share `span` of the run."""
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
        transfer = self._config.transfer
        factors = self._classifier.rate_factors(transfer.backbone_lr, transfer.layer_decay)
        return self._rate(state) * factors

    def _rate(self, state: State) -> tf.Tensor:
        schedule, views = self._config.schedule, self._config.algorithm.views()
        progress = tf.minimum(self._images_seen(state) / state["duration"], 1.0)
        images = schedule.batch * (1 + views.ratio if views.number else 1)
        return self._config.optimizer.rate(progress, images)


def _guess_metrics(loss: Loss, inputs: Mapping[str, Any]) -> dict[str, tf.Tensor]:
    """Scores the guesses. Only this reads the hidden labels, so no algorithm can learn from them.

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
