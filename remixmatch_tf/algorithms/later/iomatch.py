"""IOMatch: Li, Qi, Shi and Gao, 2023, arXiv 2308.13168."""

import dataclasses
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from remixmatch_tf.algorithms.base import Batch, Context, Loss, Network, Outputs
from remixmatch_tf.algorithms.common.projection import two_layers
from remixmatch_tf.algorithms.common.shared_pass import (
    SharedPass,
    confidence_setting,
    confident,
    outputs_of_each,
)
from remixmatch_tf.algorithms.common.window import aligned_by_window, initial_window, window_setting
from remixmatch_tf.losses import cross_entropy
from remixmatch_tf.support.settings import setting

_PROJECTION_WIDTH = 128


@dataclasses.dataclass(frozen=True, kw_only=True)
class IOMatch(SharedPass):
    """A method for pools with unknown classes, which it learns as one further class.

    Li et al., arXiv 2308.13168. The pass is FixMatch's, and a projection of the embedding feeds two
    heads. o gives, for each class, the probability that an image is inside it. g has a logit for
    each class and one for "unknown".

    a is p(u₀), aligned as in CoMatch if there is a `window`. The authors' is 128, which they turn
    off on CIFAR-10. S = Σ a·(1 − o(u₀)) is the chance that an image is unknown, and q = (a·o(u₀),
    S).

        H(y, f(x))                                                          # xe
        + w_ova·mean(−log o_y(x) − min over k ≠ y of log(1 − o_k(x)))       # ova
        + wu·mean([max a ≥ confidence]·[S < 0.5]·H(a, f(u₁)))               # xeu
        + w_open·mean([max q ≥ open_confidence]·H(q, g(u₁)))                # open

    The last term is off during `open_start`, which is 1,024 updates at the paper's length. Labels
    come from f, and the score `unknown` is the last entry of softmax g. `monitors/unknown` is the
    share of the pool with S ≥ 0.5.
    """

    confidence: float = confidence_setting()
    w_ova: float = setting(1.0, "Weight of the one-against-all loss.", above=0)
    w_open: float = setting(1.0, "Weight of the loss that teaches the unknown class.", above=0)
    open_confidence: float = setting(
        0.5, "As --confidence, for guesses that include the unknown class.", at_least=0, at_most=1
    )
    open_start: float = setting(
        1 / 256, "Share of the run before the unknown class is taught.", at_least=0, below=1
    )
    window: int = window_setting(0)

    def reads_whole_batch(self) -> bool:
        return bool(self.window)

    def heads(self) -> dict[str, Any]:
        return {
            "projection": lambda width, _: two_layers(width, _PROJECTION_WIDTH),
            "one_against_all": lambda _, classes: _dense(2 * classes, use_bias=False),
            "open": lambda _, classes: _dense(classes + 1),
        }

    def head_inputs(self) -> dict[str, str]:
        return {"one_against_all": "projection", "open": "projection"}

    def open_set_head(self) -> str:
        return "open"

    def initial_state(self, class_count: int) -> dict[str, np.ndarray]:
        return initial_window(self.window, class_count)

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        labeled, weak, strong = outputs_of_each(net, [batch.images, *batch.views])
        guess = tf.nn.softmax(tf.stop_gradient(weak.logits))
        guess, state = aligned_by_window(guess, context.state, batch.whole)
        outside, inside = map(tf.stop_gradient, _sides(weak))
        unknown = tf.reduce_sum(guess * outside, -1)
        open_guess = tf.concat([guess * inside, unknown[:, None]], -1)

        is_known = tf.cast(unknown < 0.5, tf.float32)
        mask = is_known * confident(guess, self.confidence)
        has_started = tf.cast(context.step >= self.open_start * context.duration, tf.float32)
        open_mask = has_started * confident(open_guess, self.open_confidence)

        mean = tf.reduce_mean
        terms = {
            "xe": mean(cross_entropy(batch.labels, labeled.logits)),
            "ova": mean(_one_against_all(batch.labels, labeled)),
            "xeu": mean(mask * cross_entropy(guess, strong.logits)),
            "open": mean(open_mask * cross_entropy(open_guess, strong.heads["open"])),
        }
        total = terms["xe"] + self.w_ova * terms["ova"]
        total += self.wu * terms["xeu"] + self.w_open * terms["open"]
        metrics = {f"losses/{name}": term for name, term in terms.items()}
        return Loss(total, metrics | {"monitors/unknown": 1 - mean(is_known)}, state, guess, mask)


def _sides(outputs: Outputs) -> list[tf.Tensor]:
    """Returns the chances that each image is outside each class, and that it is inside."""
    pairs = tf.stack(tf.split(outputs.heads["one_against_all"], 2, -1), -1)
    return tf.unstack(tf.nn.softmax(pairs), axis=-1)


def _one_against_all(labels: tf.Tensor, outputs: Outputs) -> tf.Tensor:
    """Puts each image inside its own class, and outside the other class that claims it most."""
    if_outside, if_inside = (-tf.math.log(side + 1e-8) for side in _sides(outputs))
    return tf.reduce_sum(labels * if_inside, -1) + tf.reduce_max((1 - labels) * if_outside, -1)


def _dense(width: int, use_bias: bool = True) -> keras.Layer:
    return keras.layers.Dense(width, use_bias=use_bias, kernel_initializer="glorot_normal")
