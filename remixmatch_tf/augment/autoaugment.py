"""AutoAugment (Cubuk et al., 2019): each image gets one pair of ops from a searched table.

The tables are the search results of Cubuk, Zoph, Mané, Vasudevan and Le, as
github.com/google-research/fixmatch ships them. SVHN has one with 40 pairs, and every other set gets
CIFAR-10's, with 95.
"""

import dataclasses

import numpy as np
import tensorflow as tf

from remixmatch_tf.augment import magnitudes
from remixmatch_tf.augment.autoaugment_tables import TABLES
from remixmatch_tf.augment.ops import Op
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.rng import Key


@dataclasses.dataclass(frozen=True)
class AutoAugment:
    """A strong policy that draws a pair of ops from a fixed table."""

    policy: str = "cifar10"
    cutout_pixels: int = 0
    idle: frozenset[Op] = frozenset()  # still drawn, but they change nothing

    def __post_init__(self) -> None:
        if self.policy not in TABLES:
            raise UserError(
                f"AutoAugment has no policy {self.policy!r}. Choose from {', '.join(TABLES)}."
            )

    def augment(self, images: tf.Tensor, key: Key, static: bool) -> tf.Tensor:
        """Augments uint8 images, and returns them as float32 in [-1, 1]."""
        chosen, strengths = self.draw(images.shape[0], key)
        possible = frozenset(map(Op, self.table()[..., 0].flat)) - self.idle
        images = magnitudes.apply(images, chosen, strengths, key, possible, static)
        return magnitudes.zero_square(images, self.cutout_pixels, key.fold("cutout"))

    def draw(self, images: int, key: Key) -> tuple[tf.Tensor, tf.Tensor]:
        """Draws ops and magnitudes, both shaped (images, 2); a skipped op is the identity."""
        table = self.table()
        rows = tf.gather(table, key.fold("row").integers([images], len(table)))
        drawn, tenths, strengths = tf.unstack(rows, axis=-1)
        applied = key.fold("applied").integers([images, 2], 10) < tenths
        return tf.where(applied, drawn, int(Op.IDENTITY)), strengths

    def table(self) -> np.ndarray:
        """Returns, for each sub-policy and turn, the op, its chance in tenths and its magnitude."""
        words = np.reshape(TABLES[self.policy].split(), [-1, 3])
        steps = [(Op[name.upper()], int(tenths), int(strength)) for name, tenths, strength in words]
        return np.array(steps, np.int32).reshape(-1, 2, 3)
