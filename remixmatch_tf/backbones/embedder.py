"""Computes a frozen backbone's features: in int8 on a CPU's cores, or else on every device."""

import contextlib
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from remixmatch_tf.augment.pixels import to_float, to_uint8
from remixmatch_tf.backbones import int8
from remixmatch_tf.backbones.backbone import Backbone
from remixmatch_tf.backbones.snapshot import at_revision
from remixmatch_tf.images.shape import Shape
from remixmatch_tf.support import files, machine, sharing
from remixmatch_tf.support.console import say
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.sharing import Message

_FEWEST_BATCHES_TO_COMPILE = 20  # which then repay the few seconds that it takes


class Embedder:
    """It traces or converts nothing until images come, so that a cached job is spared that."""

    def __init__(self, backbone: Backbone, shape: Shape, cache_dir: Path) -> None:
        self._backbone, self._shape, self._cache_dir = backbone, shape, cache_dir
        self._devices = machine.inference_devices()
        self._share = machine.eval_batch(shape)
        self._is_int8 = backbone.precision == int8.INT8
        self.batch = int8.BATCH if self._is_int8 else self._share * len(self._devices)

    def prepare(self) -> None:
        """Does now what the first batch would, so that no estimate of speed counts it."""
        _ = self._int8 if self._is_int8 else (self.traced, self._weights)

    def task(self, images: np.ndarray, total: int) -> Message:
        """Asks for the features of uint8 or float images, which are a batch of `total` in all."""
        own = self._backbone
        backbone = [at_revision(own.source, own.revision), own.side, own.readings, own.precision]
        compiles = own.is_worth_compiling and total >= _FEWEST_BATCHES_TO_COMPILE * self.batch
        return {"images": images, "backbone": backbone, "digest": own.digest, "compiles": compiles}

    def __call__(self, task: Message) -> Message:
        if task["digest"] != self._backbone.digest:
            raise UserError(f"Its {self._backbone.source} has other weights than the chief's.")
        images = task["images"]
        if self._is_int8:
            features = self._int8(images if images.dtype == np.uint8 else to_uint8(images).numpy())
        else:
            embed = functools.partial(self._in_float, task["compiles"])
            features = np.concatenate(machine.divided(embed, images, self._share, self._devices))
        return {"features": features[:, 0, 0]}

    @functools.cached_property
    def traced(self) -> Callable:
        """From float images and the backbone's weights to features, on whichever device."""
        variables = self._backbone.weights

        def embed(images: tf.Tensor, *weights: tf.Tensor) -> tf.Tensor:
            with keras.StatelessScope(list(zip(variables, weights, strict=True))):
                return self._backbone(images)

        specs = [tf.TensorSpec([None, *self._shape])]
        specs += [tf.TensorSpec(each.shape, each.dtype) for each in variables]
        return tf.function(embed, autograph=False).get_concrete_function(*specs)

    @functools.cached_property
    def compiled(self) -> Callable:
        return tf.function(self.traced, autograph=False, jit_compile=True)

    @functools.cached_property
    def _weights(self) -> dict[str, list[tf.Tensor]]:
        copies = {}
        for device in self._devices:
            with tf.device(device):
                copies[device] = [tf.identity(each.value) for each in self._backbone.weights]
        return copies

    def _in_float(self, compiles: bool, device: str, images: np.ndarray) -> np.ndarray:
        # A short last batch would be compiled all over again.
        embed = self.compiled if compiles and len(images) == self._share else self.traced
        inputs = to_float(images) if images.dtype == np.uint8 else tf.constant(images)
        return embed(inputs, *self._weights[device]).numpy()

    @functools.cached_property
    def _int8(self) -> int8.Int8Backbone:
        return int8.Int8Backbone(int8_model(self._backbone, self._shape, self._cache_dir))


def int8_model(backbone: Backbone, shape: Shape, cache_dir: Path, stores: bool = True) -> bytes:
    """The backbone as `int8.converted` makes it, from the cache if it is there."""
    name = repr((backbone.digest, shape, backbone.reading_names, tf.__version__))
    path = cache_dir / "features" / f"{hashlib.sha256(name.encode()).hexdigest()[:16]}.int8"
    with contextlib.suppress(*files.DAMAGED):
        return sharing.unpacked(path.read_bytes()).tobytes()
    if stores:
        say(f"Converting {backbone.source} to 8-bit arithmetic, for speed. This is done once.")
    content = int8.converted(backbone, [each.value for each in backbone.weights], shape)
    if stores:
        with contextlib.suppress(UserError), files.staged(path) as draft:
            draft.write_bytes(sharing.packed(np.frombuffer(content, np.uint8)))
    return content


def for_the_chief(cache_dir: Path) -> sharing.Work:
    """The work of another worker, which loads whichever backbone a task names."""

    @functools.cache
    def embedder(backbone: tuple, shape: Shape) -> Embedder:
        made = Embedder(Backbone(*backbone), shape, cache_dir)
        made.prepare()
        return made

    return lambda task: embedder(tuple(task["backbone"]), task["images"].shape[1:])(task)
