"""The size at which a backbone sees the images, when --image_size is not given."""

import math
import os

import tensorflow as tf

from remixmatch_tf.pretrained.hub import native_side

# Multiples of DINOv2's patch. They are few, so that similar sets and budgets share cached features.
_CPU_SIDES, _GPU_SIDE = (98, 126, 182), 224
SMALLEST_SIDE = _CPU_SIDES[0]
_PATCH = 14
_SMALL_IMAGE = 140
_PATCHES_PER_CORE_SECOND = 1000
_FAST_OVER_USUAL = 2
_ENOUGH_IMAGES = 2000


def usual_side(source: str) -> int:
    """The only side that the backbone takes, or else the one that suits the machine."""
    return native_side(source) or machine_side()


def machine_side() -> int:
    return _GPU_SIDE if _has_gpu() else _CPU_SIDES[-1]


def suited_side(source: str, own_side: int, count: int, seconds: float = math.inf) -> int:
    """The usual side, unless a CPU's images are small or it has too few `seconds` for them.

    `own_side` is the short side of a typical one of the `count` images. The speed is assumed and
    not measured, so that the same command always finds the same run.
    """
    if native_side(source) or _has_gpu():
        return usual_side(source)
    sides = _CPU_SIDES[:-1] if own_side <= _SMALL_IMAGE else _CPU_SIDES
    images = min(count, _ENOUGH_IMAGES)
    return max((x for x in sides if images <= _images_within(x, seconds)), default=SMALLEST_SIDE)


def most_images(side: int, seconds: float) -> float:
    """More images than even a fast CPU can read in this time; infinite for a GPU."""
    if _has_gpu():
        return math.inf
    return max(_FAST_OVER_USUAL * _images_within(side, seconds), _ENOUGH_IMAGES)


def _images_within(side: int, seconds: float) -> float:
    return _PATCHES_PER_CORE_SECOND * (os.cpu_count() or 1) * seconds / (side / _PATCH) ** 2


def _has_gpu() -> bool:
    return bool(tf.config.get_visible_devices("GPU"))
