"""Virtual Adversarial Training: Miyato et al., 2017, arXiv 1704.03976."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import tensorflow as tf

from remixmatch_tf.algorithms.base import (
    MIXMATCH_REPOSITORY,
    Batch,
    Context,
    Loss,
    Network,
    RampedAlgorithm,
    Tensors,
    Views,
    unused_smoothing,
)
from remixmatch_tf.losses import (
    cross_entropy,
    entropy,
    kl_divergence,
)
from remixmatch_tf.support.rng import Key
from remixmatch_tf.support.settings import setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class VAT(RampedAlgorithm):
    """A method that makes predictions resist the small change of input that alters them most.

    Miyato et al., arXiv 1704.03976. δ has the length `vat_eps`, along the gradient of KL(p(u) ‖
    p(u + d)) at a random d of length `vat_xi`.

        H(y, f(x) ★)                        # xe
        + ρ·vat·KL(p(u + δ) ‖ p(u))         # vat
        + entmin_weight·entropy(p(u))       # entmin
    """

    vat: float = setting(0.3, "Weight of the adversarial loss.", at_least=0)
    vat_eps: float = setting(
        6.0, "Euclidean length of the adversarial change to each image.", at_least=0
    )
    entmin_weight: float = setting(0.06, "Weight of the predictions' entropy.", at_least=0)
    vat_xi: float = setting(
        1e-6,
        "Length of the tiny random change from which the adversarial one is found.",
        above=0,
        extension=True,
    )
    smoothing: float = unused_smoothing(0.1)

    defaults: ClassVar[Mapping[str, Any]] = {**MIXMATCH_REPOSITORY, "augment": "d.d"}

    def views(self) -> Views:
        return Views(1)

    def draw(self, key: Key, batch: Batch) -> Tensors:
        return {"noise": key.normal(batch.views[0].shape)}

    def loss(self, net: Network, batch: Batch, context: Context) -> Loss:
        logits = net(batch.images, update_statistics=True)
        labeled = tf.reduce_mean(cross_entropy(batch.labels, logits))
        (images,) = batch.views
        # The probe is far below the resolution of 16-bit floats, so both its ends are float32.
        clean = net(images, float32=True)
        target = tf.stop_gradient(clean)
        perturbed = net(images + self.perturbation(net, images, target, context.draws["noise"]))
        # The paper has the target first in this divergence; the published figures have it second.
        adversarial = tf.reduce_mean(kl_divergence(perturbed, target))
        uncertainty = tf.reduce_mean(entropy(clean))

        total = labeled + self.warmup(context) * self.vat * adversarial
        metrics = {"losses/xe": labeled, "losses/vat": adversarial, "losses/entmin": uncertainty}
        return Loss(total + self.entmin_weight * uncertainty, metrics, guess=tf.nn.softmax(target))

    def perturbation(
        self, net: Network, images: tf.Tensor, target: tf.Tensor, noise: tf.Tensor
    ) -> tf.Tensor:
        """Finds the adversarial change by one round of power iteration (section 3.3)."""
        probe = self.vat_xi * _unit(noise)
        with tf.GradientTape() as tape:
            tape.watch(probe)
            change = tf.reduce_mean(kl_divergence(target, net(images + probe, float32=True)))
        return tf.stop_gradient(self.vat_eps * _unit(tape.gradient(change, probe)))


def _unit(directions: tf.Tensor) -> tf.Tensor:
    """Scales each image to length 1. Dividing by its peak first keeps squares from underflowing."""
    axes = [1, 2, 3]
    directions /= tf.reduce_max(tf.abs(directions), axes, keepdims=True) + 1e-12
    return directions / tf.sqrt(tf.reduce_sum(tf.square(directions), axes, keepdims=True) + 1e-6)
