"""The size at which a backbone sees the images, when --image_size is not given."""

import math
import os

from remixmatch_tf.backbones.hub import native_side
from remixmatch_tf.backbones.int8 import INT8
from remixmatch_tf.support.machine import has_gpu

# Multiples of DINOv2's patch. They are few, so that similar sets and budgets share cached features.
_CPU_SIDES, _FULL_SIDE = (98, 126, 182), 224
SMALLEST_SIDE = _CPU_SIDES[0]
_PATCH = 14
_SMALL_IMAGE = 100  # such images gain from being enlarged to 182 pixels, but not beyond
_MOST_AT_FULL_SIDE = 10_000
_PATCHES_PER_CORE_SECOND = 1000
_FAST_OVER_USUAL, _INT8_OVER_FLOAT = 2, 2
_ENOUGH_IMAGES = 1000
_GUIDE_IN_IMAGES = 2000  # SigLIP's sample costs about as much as this many images in DINOv2-small


def usual_side(source: str) -> int:
    """The only side that the backbone takes, or else the one that suits the machine."""
    return native_side(source) or machine_side()


def machine_side() -> int:
    return _FULL_SIDE if has_gpu() else _CPU_SIDES[-1]


def suited_side(
    source: str, own_side: int, count: int, seconds: float = math.inf, precision: str = "float32"
) -> int:
    """The largest side that the images gain from, unless a CPU has far too few `seconds` for it.

    `own_side` is the short side of a typical one of the `count` images. The speed is assumed and
    not measured, so that the same command always finds the same run.
    """
    if native_side(source) or has_gpu():
        return usual_side(source)
    is_full = own_side > _SMALL_IMAGE and count <= _MOST_AT_FULL_SIDE
    # Most of the pool is given up first. `suggest` and `label` have stored features of the largest
    # side, and each step below 182 pixels costs about three points.
    images, sides = min(count, _ENOUGH_IMAGES), [*_CPU_SIDES, *[_FULL_SIDE] * is_full]
    fitting = [side for side in sides if images <= _images_within(side, seconds, precision)]
    return max(fitting, default=SMALLEST_SIDE)


def most_images(side: int, seconds: float, precision: str = "float32") -> float:
    """More images than even a fast CPU can read in this time; infinite for a GPU."""
    if has_gpu():
        return math.inf
    return max(_FAST_OVER_USUAL * _images_within(side, seconds, precision), _ENOUGH_IMAGES)


def affords_guide(seconds: float) -> bool:
    """Whether the guide's sample would leave over half of the time for the backbone."""
    return has_gpu() or _images_within(_FULL_SIDE, seconds) >= 2 * _GUIDE_IN_IMAGES


def _images_within(side: int, seconds: float, precision: str = "float32") -> float:
    speed = _PATCHES_PER_CORE_SECOND * (_INT8_OVER_FLOAT if precision == INT8 else 1)
    return speed * (os.cpu_count() or 1) * seconds / (side / _PATCH) ** 2
