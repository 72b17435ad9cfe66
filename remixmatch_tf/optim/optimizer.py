"""The papers' two optimiser recipes and Muon, as pure functions of a flat weight vector."""

import dataclasses
import math
from collections.abc import Container, Mapping
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf

from remixmatch_tf.optim import muon
from remixmatch_tf.support.flat import Layout
from remixmatch_tf.support.settings import Settings, setting

RECIPES: Mapping[str, Mapping[str, Any]] = {
    "adam": {"lr": 0.002, "wd": 0.02, "lr_schedule": "constant", "wd_mode": "decay"},
    "sgd": {"lr": 0.03, "wd": 0.0005, "lr_schedule": "cosine", "wd_mode": "l2"},
    "muon": {"lr": 0.01, "wd": 0.1, "lr_schedule": "cosine", "wd_mode": "decay"},
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Optimizer(Settings):
    """The optimiser's settings, and its update rule.

    The rule is written out here because Keras's optimisers put ε and the learning rate elsewhere
    than the original's do.
    """

    heading: ClassVar[str] = "Optimiser"

    optimizer: str = setting(
        "adam",
        "The optimiser. It also sets the defaults of --lr, --wd, --lr_schedule and --wd_mode.",
        choices=tuple(RECIPES),
    )
    lr: float = setting(0.002, "The learning rate.", above=0)
    wd: float = setting(0.02, "The weight decay, which applies to kernels alone.", at_least=0)
    lr_schedule: str = setting(
        "constant",
        "How the learning rate changes over the run.",
        choices=("constant", "cosine", "linear", "step"),
    )
    wd_mode: str = setting(
        "decay",
        "decay shrinks the kernels by wd × lr at each update, as AdamW does. l2 adds a penalty to "
        "the loss.",
        choices=("decay", "l2"),
    )
    wd_span: float = setting(
        0.0,
        "With --wd_mode=decay, weaken --wd so that kernels take at least this share of the run to "
        "fade. 0 leaves --wd as it is.",
        at_least=0,
    )
    lr_end: float = setting(
        0.02, "The learning rate at the end of the linear schedule.", at_least=0
    )
    lr_stages: int = setting(
        3,
        "The step schedule has this many equal stages, each with a tenth of the rate before.",
        at_least=1,
    )
    lr_warmup: float = setting(
        0.0, "The learning rate rises from 0 over this share of the run.", at_least=0, at_most=1
    )
    lr_images: int = setting(
        0,
        "--lr is meant for updates of this many images, and is scaled to the actual number. 0 "
        "leaves it as it is.",
        at_least=0,
    )
    clip_norm: float = setting(
        0.0, "Clip the whole gradient to this norm. 0 leaves it as it is.", at_least=0
    )
    momentum: float = setting(0.9, "SGD's momentum.", at_least=0, below=1)
    nesterov: bool = setting(True, "Use Nesterov's form of SGD's momentum.")
    beta1: float = setting(
        0.9, "The decay of the average gradient in Adam and Muon.", at_least=0, below=1
    )
    beta2: float = setting(
        0.999, "The decay of Adam's average squared gradient.", at_least=0, below=1
    )
    ema: float = setting(
        0.999,
        "The decay of the weights' moving average, which is what gets evaluated and exported.",
        at_least=0,
        below=1,
    )
    ema_span: float = setting(
        0.0,
        "Shorten the weight average to cover at most this share of the run. 0 leaves --ema "
        "as it is.",
        at_least=0,
    )

    def idle_flags(self) -> set[str]:
        idle = {"momentum", "nesterov"} if self.optimizer != "sgd" else {"beta1", "beta2"}
        if self.wd_mode != "decay":
            idle.add("wd_span")
        shaping = {"linear": "lr_end", "step": "lr_stages"}
        return idle | {flag for shape, flag in shaping.items() if shape != self.lr_schedule}

    def rate(self, progress: tf.Tensor, images_per_update: int) -> tf.Tensor:
        """The learning rate when `progress`, from 0 to 1, of the run is done."""
        scale = images_per_update / self.lr_images if self.lr_images else 1
        if self.lr_warmup:
            scale *= tf.minimum(progress / self.lr_warmup, 1)
        if self.lr_schedule == "step":
            stage = tf.minimum(tf.floor(progress * self.lr_stages), self.lr_stages - 1)
            return scale * self.lr * 0.1**stage
        if self.lr_schedule == "cosine":
            return scale * self.lr * tf.cos(7 * math.pi / 16 * progress)
        if self.lr_schedule == "linear":
            return scale * (self.lr + (self.lr_end - self.lr) * progress)
        return tf.convert_to_tensor(scale * self.lr)

    def decay(self, updates: tf.Tensor) -> tf.Tensor | float:
        """The weight decay in a run of this length. Kernels fade in 1 / (lr × wd) updates."""
        if not self.wd_span:
            return self.wd
        return tf.minimum(self.wd, 1 / (self.lr * self.wd_span * updates))

    def initial_slots(self, size: int) -> dict[str, np.ndarray]:
        zeros = np.zeros(size, np.float32)
        if self.optimizer == "sgd":
            return {"momentum": zeros}
        return {"momentum": zeros, "squares": zeros, "count": np.zeros((), np.int64)}

    def direction(
        self,
        gradient: tf.Tensor,
        slots: Mapping[str, tf.Tensor],
        layout: Layout,
        hidden_kernels: Container[int] = (),
    ) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        """What to subtract from the weights per unit of learning rate, and the new slots."""
        if self.optimizer == "sgd":
            momentum = self.momentum * slots["momentum"] + gradient
            ahead = gradient + self.momentum * momentum if self.nesterov else momentum
            return ahead, {"momentum": momentum}

        count = slots["count"] + 1
        momentum = self.beta1 * slots["momentum"] + (1 - self.beta1) * gradient
        squares = self.beta2 * slots["squares"] + (1 - self.beta2) * tf.square(gradient)
        time = tf.cast(count, tf.float32)
        debias = tf.sqrt(1 - self.beta2**time) / (1 - self.beta1**time)
        epsilon = 1e-8 if self.beta2 else 1e-4
        updated = {"momentum": momentum, "squares": squares, "count": count}
        adam = debias * momentum / (tf.sqrt(squares) + epsilon)
        if self.optimizer == "adam":
            return adam, updated

        ahead = self.beta1 * momentum + (1 - self.beta1) * gradient
        pairs = zip(layout.unpack(adam), layout.unpack(ahead), strict=True)
        steps = [
            muon.direction(own) if muon.takes(own.shape, at in hidden_kernels) else other
            for at, (other, own) in enumerate(pairs)
        ]
        return layout.pack(steps), updated
