"""The 19 image operations, applied so that each image of a batch gets its own.

CTAugment sets an op's strength by a level ℓ from 0 to 1. RandAugment and AutoAugment use a whole
magnitude m and a random sign.

    Op                      CTAugment                       RandAugment and AutoAugment
    identity                no level                        no magnitude
    autocontrast, equalize  blend by ℓ                      full strength
    invert                  blend by ℓ                      full strength; AutoAugment only
    blur, smooth            blend by ℓ                      not used
    brightness, color,      factor 0.1 + 1.9ℓ               factor 0.1 + 0.18m
      contrast, sharpness
    posterize               keep 1 + ⌊7.999ℓ⌋ bits          keep 4 − ⌊0.4m⌋ bits
    solarize                invert from ⌊255.999ℓ⌋          invert from 256 − ⌊25.6m⌋
    rotate                  45(2ℓ − 1) degrees, rounded     ±3m degrees
    shear_x, shear_y        0.3(2ℓ − 1)                     ±0.03m
    translate_x, _y         0.3(2ℓ − 1) of the side         ±m pixels
    rescale                 cut ℓ/4 from each edge          not used
    cutout                  1 + ⌊0.499ℓ · shorter side⌋     2m pixels; AutoAugment only

Rotation is anticlockwise about the centre, and shear is about the top-left corner. Both sample the
nearest pixel, as translation does. Rescale has a second level for its filter: Lanczos, bicubic,
bilinear, box, Hamming or nearest. A cutout is a grey square with an even side, centred on a uniform
pixel and clipped at the edges.
"""

import enum
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from remixmatch_tf.augment import colour, geometry
from remixmatch_tf.augment.rescale import rescale


class Op(enum.IntEnum):
    """An image operation. Each comment says what that op's amount means."""

    AUTOCONTRAST = 0  # share of the way to the result
    BLUR = 1  # share
    BRIGHTNESS = 2  # enhancement factor: 1 changes nothing
    COLOR = 3  # factor
    CONTRAST = 4  # factor
    CUTOUT = 5  # side in pixels; the detail is the centre's pixel number
    EQUALIZE = 6  # share
    IDENTITY = 7
    INVERT = 8  # share
    POSTERIZE = 9  # bits kept, rounded down
    RESCALE = 10  # share of the side cut from each edge; the detail is the filter
    ROTATE = 11  # degrees anticlockwise, rounded
    SHARPNESS = 12  # factor
    SHEAR_X = 13  # coefficient, from output to input
    SHEAR_Y = 14
    SMOOTH = 15  # share
    SOLARIZE = 16  # lowest inverted value, rounded down
    TRANSLATE_X = 17  # pixels, from output to input
    TRANSLATE_Y = 18


class Edit(NamedTuple):
    """One op for each image of a batch, with its arguments."""

    op: tf.Tensor  # int32
    amount: tf.Tensor  # float64, so that a device's rounding can't tip it to another pixel value
    detail: tf.Tensor  # int32


ENHANCEMENTS = frozenset({Op.BRIGHTNESS, Op.COLOR, Op.CONTRAST, Op.SHARPNESS})
WARPS = frozenset({Op.ROTATE, Op.SHEAR_X, Op.SHEAR_Y, Op.TRANSLATE_X, Op.TRANSLATE_Y})
RECOLOURINGS = frozenset(
    {Op.AUTOCONTRAST, Op.BRIGHTNESS, Op.COLOR, Op.CONTRAST}
    | {Op.EQUALIZE, Op.INVERT, Op.POSTERIZE, Op.SOLARIZE}
)
_BLENDS = ENHANCEMENTS | {Op.AUTOCONTRAST, Op.BLUR, Op.EQUALIZE, Op.INVERT, Op.SMOOTH}
_CHUNK = 32


def is_among(op: tf.Tensor, ops: frozenset[Op]) -> tf.Tensor:
    return tf.gather([each in ops for each in Op], op)


def _warp(images: tf.Tensor, edit: Edit) -> tf.Tensor:
    entry = np.zeros([len(Op), 6])
    entry[[Op.SHEAR_X, Op.TRANSLATE_X, Op.SHEAR_Y, Op.TRANSLATE_Y], [1, 2, 3, 5]] = 1
    linear = tf.gather(entry, edit.op) * edit.amount[:, None]
    degrees = edit.amount * tf.cast(edit.op == Op.ROTATE, tf.float64)
    return geometry.warp(images, geometry.rotation(degrees, *images.shape[1:3]) + linear)


_Kernel = Callable[[tf.Tensor, Edit], tf.Tensor]

# A blend's kernel gives the image to blend with, in any shape that broadcasts.
_KERNELS: dict[frozenset[Op], _Kernel] = {
    frozenset({Op.AUTOCONTRAST}): lambda images, _: colour.autocontrast(images),
    frozenset({Op.BLUR}): lambda images, _: colour.blur(images),
    frozenset({Op.BRIGHTNESS}): lambda images, _: tf.zeros([], tf.uint8),
    frozenset({Op.COLOR}): lambda images, _: colour.grey(images),
    frozenset({Op.CONTRAST}): lambda images, _: colour.mean_grey(images),
    frozenset({Op.EQUALIZE}): lambda images, _: colour.equalize(images),
    frozenset({Op.INVERT}): lambda images, _: colour.invert(images),
    frozenset({Op.SHARPNESS, Op.SMOOTH}): lambda images, _: colour.smooth(images),
    frozenset({Op.CUTOUT}): lambda images, edit: geometry.cutout(images, edit.amount, edit.detail),
    frozenset({Op.POSTERIZE}): lambda images, edit: colour.posterize(images, edit.amount),
    frozenset({Op.RESCALE}): lambda images, edit: rescale(images, edit.amount, edit.detail),
    frozenset({Op.SOLARIZE}): lambda images, edit: colour.solarize(images, edit.amount),
    WARPS: _warp,
}


def apply(images: tf.Tensor, edit: Edit, ops: frozenset[Op], static: bool) -> tf.Tensor:
    """Edits uint8 images. An op outside `ops` changes nothing and adds nothing to the program.

    `static` suits a GPU: no branches, so every image pays for every kernel. Otherwise the CPU takes
    one image at a time and runs only that image's kernel. The pixels are the same.
    """
    # tf.function forgets a trace once a set among its arguments is freed; a tuple keeps it.
    return (_all_at_once if static else _in_chunks)(images, edit, tuple(sorted(ops)))


@tf.function(autograph=False)
def _all_at_once(images: tf.Tensor, edit: Edit, ops: tuple[Op, ...]) -> tf.Tensor:
    targets = images
    for family, kernel in _kernels(ops):
        chosen = is_among(edit.op, family)
        # Another op's amount or detail could point outside this kernel's tables.
        own = Edit(edit.op, *(part * tf.cast(chosen, part.dtype) for part in edit[1:]))
        targets = tf.where(chosen[:, None, None, None], kernel(images, own), targets)
    return colour.blend(images, targets, _share(edit))


@tf.function(autograph=False)
def _in_chunks(images: tf.Tensor, edit: Edit, ops: tuple[Op, ...]) -> tf.Tensor:
    """Edits the images in equal chunks, so that all batch sizes share one compilation."""
    count = images.shape[0]

    def split(whole: tf.Tensor, filler: int = 0) -> tf.Tensor:
        padding = [[0, -count % _CHUNK]] + [[0, 0]] * (whole.shape.rank - 1)
        padded = tf.pad(whole, padding, constant_values=filler)
        return tf.reshape(padded, [-1, _CHUNK, *whole.shape[1:]])

    with tf.device("CPU:0"):
        edits = Edit(split(edit.op, Op.IDENTITY), split(edit.amount), split(edit.detail))
        done = tf.map_fn(
            lambda chunk: _one_by_one(*chunk, ops),
            (split(images), edits),
            fn_output_signature=tf.uint8,
        )
        return tf.reshape(done, [-1, *images.shape[1:]])[:count]


# Compiled, a kernel is a few fused loops over an image that stays in the cache.
@tf.function(autograph=False, jit_compile=True)
def _one_by_one(images: tf.Tensor, edit: Edit, ops: tuple[Op, ...]) -> tf.Tensor:
    kernels = _kernels(ops)
    branch_of = np.full(len(Op), len(kernels), np.int32)
    for branch, (family, _) in enumerate(kernels):
        branch_of[list(family)] = branch

    def edit_one(row: tuple[tf.Tensor, Edit]) -> tf.Tensor:
        image, own = tf.nest.map_structure(lambda part: part[None], row)

        def run(family: frozenset[Op], kernel: _Kernel) -> tf.Tensor:
            result = kernel(image, own)
            return colour.blend(image, result, _share(own)) if family <= _BLENDS else result

        branches = [functools.partial(run, *pair) for pair in kernels]
        return tf.switch_case(tf.gather(branch_of, own.op[0]), [*branches, lambda: image])[0]

    return tf.map_fn(edit_one, (images, edit), fn_output_signature=tf.uint8)


def _kernels(ops: tuple[Op, ...]) -> list[tuple[frozenset[Op], _Kernel]]:
    families = [(family.intersection(ops), kernel) for family, kernel in _KERNELS.items()]
    return [(family, kernel) for family, kernel in families if family]


def _share(edit: Edit) -> tf.Tensor:
    share = tf.where(is_among(edit.op, ENHANCEMENTS), 1 - edit.amount, edit.amount)
    return tf.where(is_among(edit.op, _BLENDS), share, tf.ones_like(share))
