"""Carries out a plan on one batch."""

import itertools
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from remixmatch_tf.augment.crop import random_crop
from remixmatch_tf.augment.ctaugment import CTAugment, final_cutout
from remixmatch_tf.augment.pixels import to_float
from remixmatch_tf.augment.plan import Plan, Treatment
from remixmatch_tf.augment.weak import flip_and_shift
from remixmatch_tf.support.rng import Key


def make_views(
    plan: Plan,
    labeled: tf.Tensor,
    unlabeled: tf.Tensor | None,
    rates: tf.Tensor | None,
    key: Key,
    static: bool,
) -> dict[str, tf.Tensor | tuple[tf.Tensor, ...]]:
    """Turns uint8 images into the float `images` and `views` of an update.

    A plan with further labelled views adds `labeled_views`, and one with CTAugment adds `probe` and
    `probe_bins`.
    `static` picks the form of the ops that XLA can compile. The pixels are the same.
    """
    return as_floats(make_compact_views(plan, labeled, unlabeled, rates, key, static))


def as_floats(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Converts the images that are still uint8, and leaves everything else as it is."""
    return tf.nest.map_structure(lambda x: to_float(x) if x.dtype == tf.uint8 else x, dict(inputs))


def make_compact_views(
    plan: Plan,
    labeled: tf.Tensor,
    unlabeled: tf.Tensor | None,
    rates: tf.Tensor | None,
    key: Key,
    static: bool,
) -> dict[str, tf.Tensor | tuple[tf.Tensor, ...]]:
    """Like `make_views`, but a view stays uint8 unless it has values between two levels."""
    labeled = random_crop(labeled, plan.crop, key.fold("labeled/crop"))
    if plan.views:
        unlabeled = random_crop(unlabeled, plan.crop, key.fold("crop"))
    weak = _weaken(plan.labeled, labeled, key.fold("labeled"))
    made = {"images": _strengthen(plan.labeled, weak, rates, key.fold("labeled/strong"), static)}
    if plan.cta:
        made["probe"], made["probe_bins"] = plan.cta.probe(weak, key.fold("probe"), static)

    if plan.labeled_views:
        own_key = key.fold("labeled_views")
        made["labeled_views"] = _views(plan.labeled_views, labeled, rates, own_key, static)
    return {**made, "views": _views(plan.views, unlabeled, rates, key, static)}


def _views(
    treatments: tuple[Treatment, ...],
    images: tf.Tensor,
    rates: tf.Tensor | None,
    key: Key,
    static: bool,
) -> tuple[tf.Tensor, ...]:
    views: list[tf.Tensor] = []
    # Views with the same treatment go through it as one batch.
    for treatment, alike in itertools.groupby(treatments):
        count, view_key = len(list(alike)), key.fold(f"view{len(views)}")
        copies = tf.tile(images, [count, 1, 1, 1])
        weak = _weaken(treatment, copies, view_key)
        strong = _strengthen(treatment, weak, rates, view_key.fold("strong"), static)
        views += tf.split(strong, count)
    return tuple(views)


def _weaken(treatment: Treatment, images: tf.Tensor, key: Key) -> tf.Tensor:
    return flip_and_shift(images, key, treatment.flip, treatment.shift, treatment.wrap)


def _strengthen(
    treatment: Treatment, images: tf.Tensor, rates: tf.Tensor | None, key: Key, static: bool
) -> tf.Tensor:
    images = _distort(treatment, images, rates, key, static)
    if not treatment.grey or images.shape[3] == 1:
        return images
    images = to_float(images) if images.dtype == tf.uint8 else images
    is_grey = key.fold("grey").uniform([images.shape[0], 1, 1, 1]) < treatment.grey
    return tf.where(is_grey, tf.reduce_mean(images, 3, keepdims=True), images)


def _distort(
    treatment: Treatment, images: tf.Tensor, rates: tf.Tensor | None, key: Key, static: bool
) -> tf.Tensor:
    if isinstance(treatment.policy, CTAugment):
        images = treatment.policy.augment(images, rates, key, static)
    elif treatment.policy:
        return treatment.policy.augment(images, key, static)
    if treatment.cutout:
        images = final_cutout(images, key.fold("final cutout"))
    return images
