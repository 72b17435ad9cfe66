"""--strong=FILE.py:function: a strong augmentation that the user wrote."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Self

import tensorflow as tf

from remixmatch_tf.augment.magnitudes import zero_square
from remixmatch_tf.augment.ops import Op
from remixmatch_tf.augment.pixels import to_float
from remixmatch_tf.support import own_code
from remixmatch_tf.support.code_digest import code_digest
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.rng import Key


@dataclasses.dataclass(frozen=True)
class OwnPolicy:
    """A function `(images, key) -> images` of a batch of floats in [-1, 1]."""

    function: Callable[[tf.Tensor, Key], tf.Tensor] = dataclasses.field(repr=False)
    digest: str
    """Caches are named by a policy's repr, so an edit of the function must show in it."""
    cutout: bool
    idle: frozenset[Op] = frozenset()  # every policy has this, but the function has no such ops

    @classmethod
    def of(cls, source: str, cutout: bool) -> Self:
        function = own_code.load(source, "strong")
        try:
            inspect.signature(function).bind("images", "key")
        except TypeError:
            raise UserError(f"--strong: {function.__name__} must take (images, key).") from None
        return cls(function, code_digest([function]), cutout)

    def augment(self, images: tf.Tensor, key: Key, static: bool) -> tf.Tensor:
        """Augments uint8 images, and returns them as float32."""
        made = self.function(to_float(images), key.fold("own"))
        is_float = tf.is_tensor(made) and made.dtype == tf.float32
        if not (is_float and made.shape.is_compatible_with(images.shape)):
            raise UserError(
                f"--strong: the function returned {made!r}. It must return float32 images of the "
                f"shape that it was given, {images.shape}."
            )
        side = min(images.shape[1:3]) // 2 if self.cutout else 0
        return zero_square(tf.ensure_shape(made, images.shape), side, key.fold("cutout"))
