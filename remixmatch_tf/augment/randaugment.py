"""RandAugment (Cubuk et al., 2020) as FixMatch uses it: random ops at random magnitudes.

By default each image draws 2 of 14 ops with replacement. Each has a magnitude from 1 to 9, and is
applied with probability ½. Fixed magnitudes go up to 15; from 10, posterize gives black and
solarize inverts every value. It keeps three habits of the original, as AutoAugment does:

- Uncovered areas end mid-grey. If autocontrast, equalize, invert, posterize or solarize comes
  later, they turn black instead, and that op recolours them.
- Input values from 1 to 47 lose one grey level, as in the original's conversion from floats.
- Translations and the 16-pixel final cutout don't grow with the image.
"""

import dataclasses

import tensorflow as tf

from remixmatch_tf.augment import magnitudes
from remixmatch_tf.augment.magnitudes import LARGEST_MAGNITUDE
from remixmatch_tf.augment.ops import Op
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.rng import Key

OPS = frozenset(Op) - {Op.BLUR, Op.CUTOUT, Op.INVERT, Op.RESCALE, Op.SMOOTH}


@dataclasses.dataclass(frozen=True)
class RandAugment:
    """A strong policy that draws `count` ops, and applies each with a probability."""

    count: int = 2
    magnitudes: tuple[int, int] = (1, 9)  # both ends included
    probability: float = 0.5
    cutout_pixels: int = 0
    cutout_percent: int = 0  # of the shorter side; the larger of the two cutouts applies
    idle: frozenset[Op] = frozenset()  # still drawn, but they change nothing

    def __post_init__(self) -> None:
        low, high = self.magnitudes
        if not 0 <= low <= high <= LARGEST_MAGNITUDE:
            raise UserError(
                f"RandAugment cannot draw magnitudes from {low} to {high}. "
                f"Give --augment a range within 0 to {LARGEST_MAGNITUDE}."
            )

    def augment(self, images: tf.Tensor, key: Key, static: bool) -> tf.Tensor:
        """Augments uint8 images, and returns them as float32 in [-1, 1]."""
        chosen, strengths = self.draw(images.shape[0], key)
        images = magnitudes.apply(images, chosen, strengths, key, OPS - self.idle, static)
        size = max(self.cutout_pixels, self.cutout_percent * min(images.shape[1:3]) // 100)
        return magnitudes.zero_square(images, size, key.fold("cutout"))

    def draw(self, images: int, key: Key) -> tuple[tf.Tensor, tf.Tensor]:
        """Draws ops and magnitudes, both shaped (images, count); a skipped op is the identity."""
        shape, (low, high) = [images, self.count], self.magnitudes
        drawn = tf.gather(sorted(map(int, OPS)), key.fold("ops").integers(shape, len(OPS)))
        applied = key.fold("applied").uniform(shape) < self.probability
        strengths = low + key.fold("magnitudes").integers(shape, high - low + 1)
        return tf.where(applied, drawn, int(Op.IDENTITY)), strengths
