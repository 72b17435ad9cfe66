"""CTAugment's images a second on one core, in tf.data and in Pillow. It needs Linux."""

import functools
import os
import random
import time
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

_ROUNDS, _SECONDS = 7, 1
_BATCHES = {32: 448, 224: 64}  # by side

PillowOp = Callable[[Image.Image, float], Image.Image]


def pillow_ops() -> list[PillowOp]:
    """All 19, each at a level from 0 to 1."""

    def towards(target: Callable, image: Image.Image, level: float) -> Image.Image:
        return Image.blend(image, target(image), level)

    def enhance(kind: type, image: Image.Image, level: float) -> Image.Image:
        return kind(image).enhance(0.1 + 1.9 * level)

    def affine(entry: int, image: Image.Image, level: float) -> Image.Image:
        matrix = [1, 0, 0, 0, 1, 0]
        matrix[entry] = (0.6 * level - 0.3) * (image.width if entry % 3 == 2 else 1)
        return image.transform(image.size, Image.Transform.AFFINE, matrix)

    def cutout(image: Image.Image, level: float) -> Image.Image:
        x, y = (random.randrange(side) for side in image.size)
        half = int(level * image.width / 4)
        image.paste((127, 127, 127), (x - half, y - half, x + half, y + half))
        return image

    def rescale(image: Image.Image, level: float) -> Image.Image:
        inner = ImageOps.crop(image, int(level * image.width / 4))
        return inner.resize(image.size, random.choice(list(Image.Resampling)))

    targets = [ImageOps.autocontrast, ImageOps.equalize, ImageOps.invert]
    targets += [lambda x: x.filter(ImageFilter.BLUR), lambda x: x.filter(ImageFilter.SMOOTH)]
    kinds = (ImageEnhance.Brightness, ImageEnhance.Color, ImageEnhance.Contrast)
    return [
        *(functools.partial(towards, target) for target in targets),
        *(functools.partial(enhance, kind) for kind in (*kinds, ImageEnhance.Sharpness)),
        *(functools.partial(affine, entry) for entry in (1, 2, 3, 5)),
        cutout,
        rescale,
        lambda image, _: image,
        lambda image, level: ImageOps.posterize(image, 1 + int(level * 8)),
        lambda image, level: image.rotate(round(90 * level - 45)),
        lambda image, level: ImageOps.solarize(image, int(level * 256)),
    ]


def in_pillow(images: np.ndarray) -> Callable[[], object]:
    """Two ops an image, from array to array. Its levels are uniform, which saves reading rates."""
    ops = pillow_ops()

    def augment(pixels: np.ndarray) -> np.ndarray:
        image = Image.fromarray(pixels)
        for op in random.choices(ops, k=2):
            image = op(image, random.random())
        return np.asarray(image)

    return lambda: np.stack([augment(each) for each in images])


def in_tf_data(images: np.ndarray) -> Callable[[], object]:
    # Loaded once the process is tied to its core.
    from remixmatch_tf.augment.ctaugment import CTAugment
    from remixmatch_tf.support.rng import Key

    # isort: split
    import tensorflow as tf

    policy = CTAugment(variant="paper")  # in which every op does its work
    rates, pixels = tf.constant(policy.initial_rates()), tf.Variable(images)

    @tf.autograph.experimental.do_not_convert
    def augment(update: tf.Tensor) -> tf.Tensor:
        return policy.augment(pixels.value(), rates, Key.of(0, update), static=False)

    return iter(tf.data.Dataset.counter().map(augment)).get_next


def calls_per_second(work: Callable[[], object]) -> float:
    work()
    began, calls = time.perf_counter(), 0
    while time.perf_counter() - began < _SECONDS:
        work()
        calls += 1
    return calls / (time.perf_counter() - began)


def main() -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for side, count in _BATCHES.items():
        images = np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8)
        ways = in_tf_data(images), in_pillow(images)
        rounds = [[count * calls_per_second(way) for way in ways] for _ in range(_ROUNDS)]
        ours, theirs = np.median(rounds, 0)
        print(f"{side} pixels: tf.data {ours:,.0f}, Pillow {theirs:,.0f}, {ours / theirs:.1f}×")


if __name__ == "__main__":
    main()
