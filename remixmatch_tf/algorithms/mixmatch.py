"""MixMatch: Berthelot et al., 2019, arXiv 1905.02249."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import tensorflow as tf

from remixmatch_tf.algorithms.base import (
    MIXMATCH_REPOSITORY,
    Algorithm,
    Batch,
    Context,
    Loss,
    Network,
    Tensors,
    Views,
)
from remixmatch_tf.algorithms.common.mixing import MIX_MODES, draw_mixes, interleave, mix
from remixmatch_tf.losses import (
    cross_entropy,
    ramp,
    sharpen,
    squared_error,
)
from remixmatch_tf.support.rng import Key
from remixmatch_tf.support.settings import setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class MixMatch(Algorithm):
    """A method that averages and sharpens guesses, then applies MixUp to all the images.

    Berthelot et al., arXiv 1905.02249. q = sharpen(mean of p(uᵢ) over `nu` weak views). Rows are
    mixed, and then interleaved so that no batch is all labelled. The first batch is ★.

        H(y′, f(x′))                  # xe
        + r·w_match·MSE(q′, p(u′))    # l2u

    In `mixmode`, the part before the dot mixes the labelled rows, and the part after it the
    unlabelled ones. `xx` and `yy` mix with their own kind, `xxy` and `yxy` with both kinds, and
    `yx` with the labelled rows. An empty part mixes nothing. `xxy.yxy` uses one shuffle for both.
    """

    beta: float = setting(
        0.5, "MixUp draws each mixing ratio from the distribution Beta(beta, beta).", above=0
    )
    w_match: float = setting(
        100.0, "Weight of the loss on unlabelled images after MixUp.", at_least=0
    )
    nu: int = setting(2, "Number of views of each unlabelled image.", at_least=1, extension=True)
    T: float = setting(
        0.5, "Temperature that sharpens the guesses; lower is sharper.", above=0, extension=True
    )
    warmup_kimg: int = setting(
        1024,
        "Raise --w_match from 0 over this many times 1,024 labelled images.",
        at_least=0,
        extension=True,
    )
    mixmode: str = setting(
        "xxy.yxy",
        "What the labelled (x) and unlabelled (y) images are mixed with.",
        choices=MIX_MODES,
        extension=True,
    )
    use_ema_guess: bool = setting(False, "Guess with the averaged weights.", extension=True)

    defaults: ClassVar[Mapping[str, Any]] = MIXMATCH_REPOSITORY
    variants: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "cta": {"beta": 0.75, "labeled_in_pool": True}
    }

    def views(self) -> Views:
        return Views(self.nu)

    def draw(self, key: Key, batch: Batch) -> Tensors:
        return draw_mixes(key, self.mixmode, batch.images.shape[0], self.nu, self.beta)

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        # Equations 6 and 7: average over the views, then sharpen.
        guessed = map(net.teacher, batch.views) if self.use_ema_guess else net.each(batch.views)
        predicted = [tf.nn.softmax(logits) for logits in guessed]
        guess = tf.stop_gradient(sharpen(tf.reduce_mean(predicted, 0), self.T))

        images = mix([batch.images, *batch.views], self.mixmode, context.draws)
        targets = mix([batch.labels, *[guess] * self.nu], self.mixmode, context.draws)
        logits = interleave(net.each(interleave(images), update_statistics=0))

        # Equations 3 to 5.
        labeled = tf.reduce_mean(cross_entropy(targets[0], logits[0]))
        unlabeled = tf.reduce_mean(
            squared_error(tf.concat(targets[1:], 0), tf.concat(logits[1:], 0))
        )
        weight = self.w_match * ramp(context.step, self.warmup_kimg * 1024)
        metrics = {"losses/xe": labeled, "losses/l2u": unlabeled}
        return Loss(labeled + weight * unlabeled, metrics, guess=guess)
