"""ReMixMatch: Berthelot et al., 2019, arXiv 1911.09785."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import tensorflow as tf

from remixmatch_tf.algorithms.base import (
    Algorithm,
    Batch,
    Context,
    Loss,
    Network,
    Tensors,
    Views,
)
from remixmatch_tf.algorithms.common.mixing import draw_mixes, interleave, mix
from remixmatch_tf.algorithms.common.prior import PRIOR_WORDS, parse_prior, spelled_out
from remixmatch_tf.algorithms.common.rotation import rotate_quarters
from remixmatch_tf.losses import (
    cross_entropy,
    normalize,
    ramp,
    sharpen,
    squared_error,
)
from remixmatch_tf.support.rng import Key
from remixmatch_tf.support.settings import setting

_MIX_MODE = "xxy.yxy"
_HISTORY = 128  # updates in the running mean of the model's predictions
_PRIOR_DECAY = 0.999
_EPSILON = 1e-6

_Pass = tuple[Callable[[tf.Tensor], tf.Tensor], tf.Tensor, str | None]
"""A loss, the images whose logits it reads, and their head."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReMixMatch(Algorithm):
    """MixMatch with distribution alignment and augmentation anchoring.

    Berthelot et al., arXiv 1911.09785. u₀ is weak, and x and the other `K` views are strong.

    1. By `redux`, each view's guess is p(u₀), p of the next view, or the mean over the views.
    2. With `use_dm`, it is multiplied by p_data / p_model and renormalised. p_model is the mean
       guess of the last 128 updates. p_data is `p_unlabeled`, or else a moving average of the
       labels that starts out uniform. Then qᵢ = sharpen(guess).
    3. x and all views are mixed with one shuffle of themselves, and interleaved so that no batch is
       all labelled. The last batch is ★.

    g is a four-way head on the embedding. Without `use_xe`, the second term is MSE, tagged l2u.

        H(y′, f(x′))                        # xe
        + r·w_match·H(q′, f(u′))            # xeu
        + r·w_kl·H(q₀, f(u₁))               # kl
        + w_rot·H(turn, g(rotated u₁))      # rot
    """

    K: int = setting(1, "Number of strong views of each unlabelled image.", at_least=1)
    beta: float = setting(
        0.75, "MixUp draws each mixing ratio from the distribution Beta(beta, beta).", above=0
    )
    w_match: float = setting(
        1.5, "Weight of the loss on unlabelled images after MixUp.", at_least=0
    )
    w_kl: float = setting(0.5, "Weight of the loss on one strong view without MixUp.", at_least=0)
    w_rot: float = setting(
        0.5, "Weight of the loss for telling how an image was rotated.", at_least=0
    )
    warmup_kimg: int = setting(
        1024,
        "Raise --w_match and --w_kl from 0 over this many times 1,024 labelled images.",
        at_least=0,
    )
    redux: str = setting(
        "1st",
        "Guess from the weak view (1st), the next view (swap) or the mean of all views.",
        choices=("1st", "swap", "mean"),
    )
    use_dm: bool = setting(
        True, "Rescale the guesses so that their classes have the expected proportions."
    )
    use_xe: bool = setting(
        True, "Use cross-entropy on unlabelled images, instead of squared error."
    )
    T: float = setting(
        0.5, "Temperature that sharpens the guesses; lower is sharper.", above=0, extension=True
    )
    p_unlabeled: str = setting(
        "",
        "The pool's class proportions, such as cat=1,dog=2, or 1,2 in class order. The word "
        "labels copies the labelled set's, and estimate surveys the pool. If empty, a moving "
        "average of the labels is used.",
        extension=True,
    )

    defaults: ClassVar[Mapping[str, Any]] = {"strong": "cta"}
    variants: ClassVar[Mapping[str, Mapping[str, Any]]] = {"none": {"redux": "swap"}}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.p_unlabeled not in PRIOR_WORDS:
            parse_prior(self.p_unlabeled)

    def views(self) -> Views:
        return Views(1 + self.K)

    def heads(self) -> dict[str, int]:
        return {"rotation": 4} if self.w_rot else {}

    def fitted(self, label_counts: np.ndarray) -> Self:
        return dataclasses.replace(self, p_unlabeled=spelled_out(self.p_unlabeled, label_counts))

    def initial_state(self, class_count: int) -> dict[str, np.ndarray]:
        uniform = np.full(class_count, 1 / class_count)
        history = np.tile(uniform, (_HISTORY, 1))
        prior = parse_prior(self.p_unlabeled, class_count) if self.p_unlabeled else uniform
        return {"p_data": prior, "p_model": history, "p_target": history}

    def draw(self, key: Key, batch: Batch) -> Tensors:
        return draw_mixes(key, _MIX_MODE, batch.images.shape[0], len(batch.views), self.beta)

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        state, mean = context.state, tf.reduce_mean
        p_data = normalize(state["p_data"])
        p_model, p_target = (normalize(mean(state[name], 0)) for name in ("p_model", "p_target"))

        raw = self._raw_guesses(net, batch.views)
        # Distribution alignment (section 3.1), then sharpening.
        ratio = (p_data + _EPSILON) / (p_model + _EPSILON) if self.use_dm else 1.0
        guesses = sharpen(normalize(raw * ratio), self.T)

        # Equation 3: MixUp over the labelled batch and every view.
        images = mix([batch.images, *batch.views], _MIX_MODE, context.draws)
        targets = mix([batch.labels, *tf.unstack(guesses)], _MIX_MODE, context.draws)
        warmup, size = ramp(context.step, self.warmup_kimg * 1024), batch.images.shape[0]
        distance, tag = (cross_entropy, "xeu") if self.use_xe else (squared_error, "l2u")
        pool_weight = warmup * self.w_match / len(batch.views)

        def mixed_loss(targets: tf.Tensor, is_labeled: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
            pooled = pool_weight * distance(targets, logits)
            return mean(tf.where(is_labeled, cross_entropy(targets, logits), pooled))

        are_labeled = [tf.fill([size], number == 0) for number in range(len(images))]
        parts = zip(*map(interleave, (images, targets, are_labeled)), strict=True)
        passes: list[_Pass] = [(partial(mixed_loss, *rest), each, None) for each, *rest in parts]

        # Equation 4: one strong view without MixUp, and its rotations.
        rotated, turns = rotate_quarters(batch.views[1])
        if self.w_kl:
            kl_loss = partial(_entropy_loss, guesses[0], warmup * self.w_kl)
            passes.append((kl_loss, batch.views[1], None))
        if self.w_rot:
            passes.append((partial(_entropy_loss, turns, self.w_rot), rotated, "rotation"))
        losses, batches, heads = zip(*passes, strict=True)
        total, outputs = net.summed(losses, batches, update_statistics=len(images) - 1, heads=heads)

        logits, unmixed = interleave(outputs[: len(images)]), outputs[len(images) :]
        metrics = {
            "losses/xe": _entropy_loss(targets[0], 1, logits[0]),
            f"losses/{tag}": mean(distance(tf.concat(targets[1:], 0), tf.concat(logits[1:], 0))),
        }
        if self.w_kl:
            metrics["losses/kl"] = _entropy_loss(guesses[0], 1, unmixed[0])
        if self.w_rot:
            metrics["losses/rot"] = _entropy_loss(turns, 1, unmixed[-1])
        metrics |= {
            "metrics/kld": _divergence(p_data, p_model),
            "metrics/kld_target": _divergence(p_data, p_target),
            "matching/class{}_ratio": tf.math.divide_no_nan(p_model, p_data),
            "matching/val{}": p_model,
        }
        tracked = {
            name: tf.concat([state[name][1:], mean(newest, [0, 1])[None]], 0)
            for name, newest in (("p_model", raw), ("p_target", guesses))
        }
        if not self.p_unlabeled:
            seen = mean(batch.labels, 0)
            tracked["p_data"] = _PRIOR_DECAY * state["p_data"] + (1 - _PRIOR_DECAY) * seen
        return Loss(total, metrics, tracked, guess=guesses[0])

    def _raw_guesses(self, net: Network, views: tuple[tf.Tensor, ...]) -> tf.Tensor:
        """Returns probabilities by view, image and class. `1st` is anchoring (section 3.2)."""
        sources = views[:1] if self.redux == "1st" else views
        predicted = tf.stop_gradient(tf.nn.softmax(tf.stack(net.each(sources))))
        if self.redux == "swap":
            return tf.concat([predicted[1:], predicted[:1]], 0)
        return tf.stack([tf.reduce_mean(predicted, 0)] * len(views))


def _entropy_loss(targets: tf.Tensor, weight: tf.Tensor | float, logits: tf.Tensor) -> tf.Tensor:
    return weight * tf.reduce_mean(cross_entropy(targets, logits))


def _divergence(p: tf.Tensor, q: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.math.xlogy(p, p) - tf.math.xlogy(p, q))
