"""Loads a job's images, and fills in the settings that depend on them."""

import dataclasses
import math
from functools import partial
from pathlib import Path

from remixmatch_tf.backbones import resolution
from remixmatch_tf.backbones.hub import feature_precision, native_side
from remixmatch_tf.backbones.int8 import INT8
from remixmatch_tf.config.config import Config
from remixmatch_tf.config.options import budget_seconds
from remixmatch_tf.datasets import own_images
from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.datasets.screening import Screening
from remixmatch_tf.graph.estimator import most_rows
from remixmatch_tf.images.preparation import Preparation
from remixmatch_tf.support.console import say, warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.tables.descriptions import descriptions_of


def load(
    config: Config, data: Data | None = None, begun: Preparation | None = None
) -> tuple[Config, Screening]:
    """Returns the final settings, and the images. A program's own `data` replaces any files.

    `begun` is how a run that has begun reads its files.
    """
    config.check_complete()
    config = _for_arrays(config, data.image_shape) if data else with_image_size(config)
    channels = config.data.channels or (begun.shape[2] if begun else 0)
    options = dataclasses.replace(config.data, channels=channels)
    is_cached = config.transfer.is_cached
    reduces_jpegs = begun.reduces_jpegs if begun else is_cached
    data = data or options.load(say, reduces_jpegs, is_cached, partial(_most_worth_reading, config))
    if table := config.values().get("describe"):
        data = dataclasses.replace(
            data, descriptions=descriptions_of(Path(table), data.class_names)
        )
    if given := config.transfer.cached_pool:
        config = config.with_cache_sizes({"cached_pool": min(given, len(data.unlabeled) or 1)})
    config = config.fitted(data.image_shape).for_classes(data.class_names, tell=say)
    _check_usable(config, data)
    screening = Screening.of(data)
    for remark in screening.remarks():
        say(remark)
    return config, screening


def with_image_size(config: Config) -> Config:
    """Fills in --precision, --image_size and --pool_sample to suit backbone, images and budget."""
    config = _with_precision(config)
    options, transfer, budget = config.data, config.transfer, config.schedule.time_budget
    if not transfer.backbone:
        return config
    side, sample = options.image_size, options.pool_sample
    # These rules have been measured only with readings at several depths.
    if options.labeled and transfer.readings == "depths" and (budget or not side):
        flag = "unlabeled" if options.unlabeled else "labeled"
        survey = own_images.survey(flag, Path(getattr(options, flag)), options.hints())
        seconds = budget_seconds(budget) if budget else math.inf
        pace = seconds, config.run.precision
        side = side or resolution.suited_side(transfer.backbone, survey.side, survey.count, *pace)
        # Decoding images that the backbone will never reach would use up the budget.
        most = max(resolution.most_images(side, *pace), transfer.cached_pool or 0)
        limit = min(survey.count, _most_worth_reading(config) or math.inf)
        if not sample and transfer.is_cached and most < limit:
            sample = int(most)
    side = side or resolution.usual_side(transfer.backbone)
    options = dataclasses.replace(options, image_size=side, pool_sample=sample)
    return dataclasses.replace(config, data=options)


def _most_worth_reading(config: Config, class_count: int = 1) -> int:
    """How many images of a pool the method has a use for; 0 for all."""
    return max(most_rows(class_count), config.transfer.cached_pool or 0) if config.fits_head else 0


def _with_precision(config: Config) -> Config:
    if config.run.precision not in ("auto", INT8):
        return config
    precision = feature_precision(config.transfer.backbone, config.run.precision)
    if config.run.precision == INT8 != precision:
        warn(f"Only DINOv2 and SigLIP compute in int8, so {config.transfer.backbone} uses float32.")
    return dataclasses.replace(config, run=dataclasses.replace(config.run, precision=precision))


def _for_arrays(config: Config, image_shape: tuple[int, int, int]) -> Config:
    """A program's own arrays keep their size. The flag only gets the value that its runs record."""
    if not config.transfer.backbone:
        return config
    side = min(image_shape[:2])
    if side < resolution.SMALLEST_SIDE and not native_side(config.transfer.backbone):
        warn(
            f"The backbone gets your arrays at their own {side} pixels, in which it sees little. "
            "Enlarge them to 182 or more first."
        )
    options = dataclasses.replace(config.data, image_size=resolution.machine_side())
    return dataclasses.replace(_with_precision(config), data=options)


def _check_usable(config: Config, data: Data) -> None:
    """Refuses data that the algorithm cannot train on, before any work is spent on it."""
    if (config.plan.views or config.has_graph_teacher) and not len(data.unlabeled):
        raise UserError(
            f"{config.algorithm_name} needs unlabelled images, and there are none. "
            "Add some, or use --algorithm=supervised."
        )
    if config.self_training.is_student and not len(data.unlabeled):
        raise UserError(
            "A teacher labels the unlabelled images, and there are none. Add some, or drop "
            "--teacher and --rounds."
        )
    config.algorithm.fitted(data.label_counts()).initial_state(len(data.class_names))
