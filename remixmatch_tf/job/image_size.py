"""Settles how a run's images are read, which has to happen before they are decoded."""

import dataclasses
import math
from pathlib import Path

from remixmatch_tf.backbones import resolution
from remixmatch_tf.backbones.hub import native_side
from remixmatch_tf.config.config import Config
from remixmatch_tf.config.options import budget_seconds
from remixmatch_tf.datasets import own_images
from remixmatch_tf.images.preparation import AUTO, LEGACY
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.support.console import warn


def with_image_size(config: Config) -> Config:
    """Fills in --image_size and --pool_sample to suit the backbone, the images and the budget."""
    config = _with_stored_scaling(config)
    options, transfer, budget = config.data, config.transfer, config.schedule.time_budget
    if not transfer.backbone:
        return config
    side, sample = options.image_size, options.pool_sample
    # These rules have been measured only with readings at several depths.
    if options.labeled and transfer.readings == "depths" and (budget or not side):
        flag = "unlabeled" if options.unlabeled else "labeled"
        survey = own_images.survey(flag, Path(getattr(options, flag)), options.hints())
        seconds = budget_seconds(budget) if budget else math.inf
        side = side or resolution.suited_side(transfer.backbone, survey.side, survey.count, seconds)
        # Decoding images that the backbone will never reach would use up the budget.
        most = max(resolution.most_images(side, seconds), transfer.cached_pool or 0)
        if not sample and transfer.is_cached and most < survey.count:
            sample = int(most)
    side = side or resolution.usual_side(transfer.backbone)
    options = dataclasses.replace(options, image_size=side, pool_sample=sample)
    return dataclasses.replace(config, data=options)


def _with_stored_scaling(config: Config) -> Config:
    """The command that began a run resumes it, with the reading of files that it began with."""
    folder, options = RunFolder(Path(config.run.run_dir).expanduser()), config.data
    if config.run.run_dir and folder.is_run and folder.has_work:
        stored = folder.record().prepared()
        if options.value_range == AUTO and stored.is_legacy:
            options = dataclasses.replace(options, value_range=LEGACY)
        if options.background == AUTO:
            options = dataclasses.replace(options, background=stored.background)
    return dataclasses.replace(config, data=options)


def for_arrays(config: Config, image_shape: tuple[int, int, int]) -> Config:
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
    return dataclasses.replace(config, data=options)
