"""A run's images as a backbone's features: as many images and views as its time allows."""

import dataclasses
import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from remixmatch_tf.config.config import Config
from remixmatch_tf.config.options import budget_seconds
from remixmatch_tf.console import Progress, say
from remixmatch_tf.data.arrays import Data, Part
from remixmatch_tf.data.images.pixel_file import Images
from remixmatch_tf.job.job import Job
from remixmatch_tf.pretrained.backbone import Backbone
from remixmatch_tf.pretrained.feature_cache import PLAIN, FeatureCache, View
from remixmatch_tf.pretrained.neighbors import blend
from remixmatch_tf.training.feeds.features import Features, pool_treatments

_FEATURES_SHARE = 0.65  # of a time budget, start-up included
_SECONDS_BETWEEN_SAVES = 5
_USUAL_VIEWS, _MOST_VIEWS = 2, 8  # without a time budget, and with one
_MOST_POOL = 100_000  # finding neighbours takes time as the square of this
_SPARE_LABELED_VIEWS = 128  # in all: few labelled images get more views than the pool can afford


def add_features(job: Job) -> Job:
    """Computes the features, or reads them back, if the classifier is a head that needs them."""
    if not (backbone := job.task.classifier.front):
        return job
    say(f"Computing features with {job.config.transfer.backbone}, or reading them back.")
    run, last_save = job.run.with_cache_sizes(job.state.cache_sizes), time.monotonic()
    allowed, deadline = run.config.schedule.time_budget, math.inf
    if allowed:
        deadline = last_save + _FEATURES_SHARE * budget_seconds(allowed) - job.clock.seconds()

    def keep_time() -> None:
        nonlocal last_save
        if time.monotonic() - last_save > _SECONDS_BETWEEN_SAVES:
            job.save_state()
            last_save = time.monotonic()

    features = _compute(run.config, job.task.data, backbone, deadline, keep_time)
    job.state.cache_sizes = features.sizes()
    job.save_state()
    task = dataclasses.replace(job.task, features=features)
    return dataclasses.replace(job, run=run.with_cache_sizes(features.sizes()), task=task)


def _compute(
    config: Config, data: Data, backbone: Backbone, deadline: float, on_progress: Callable[[], None]
) -> Features:
    """Sizes that the flags leave open grow until the time.monotonic() `deadline`, if finite."""
    transfer, plan = config.transfer, config.plan
    cache = FeatureCache(backbone, data.image_shape, Path(config.data.cache_dir))

    def embed(images: Images, view: View, until: float = math.inf) -> np.ndarray:
        progress = Progress(0, cache.missing(images, view), "image", "Features")

        def go_on(count: int) -> bool:
            progress.advance(count)
            on_progress()
            return time.monotonic() < until

        with progress:
            return cache.features(images, view, go_on)

    def plain_part(part: Part) -> Part:
        return Part(embed(part.images, PLAIN)[:, None, None], part.labels)

    labeled, valid, test = map(plain_part, (data.labeled, data.valid, data.test))
    labeled_images, labeled_views = data.labeled.images, [labeled.images[:, 0, 0]]

    def add_labeled_views(count: int) -> None:
        for draw in range(len(labeled_views), count + 1):
            labeled_views.append(embed(labeled_images, (plan.labeled, draw)))

    add_labeled_views(min(_SPARE_LABELED_VIEWS // len(labeled), _MOST_VIEWS))

    # Shuffled, so that the part which fits is a fair sample of a sorted pool.
    order = np.random.default_rng(config.run.seed).permutation(len(data.unlabeled))
    # A labels-only run is standardised by as much of the pool as the run that it is compared with.
    # One that is compared with none records a pool of 1.
    reads_pool = plan.views or (transfer.cached_pool or 1) > 1
    order = order[: (transfer.cached_pool or _MOST_POOL) if reads_pool else 0]
    images = data.unlabeled.images[order]
    pool = [embed(images, PLAIN, math.inf if transfer.cached_pool else deadline)]
    order, images = order[: len(pool[0])], images[: len(pool[0])]

    if not plan.views:
        images = images[:0]
    most = _MOST_VIEWS if math.isfinite(deadline) else _USUAL_VIEWS
    count = most if transfer.cached_views is None else transfer.cached_views
    for draw, treatment in enumerate(pool_treatments(config, count), 1):
        work = cache.missing(images, (treatment, draw))
        work += cache.missing(labeled_images, (plan.labeled, draw))
        if transfer.cached_views is None and cache.seconds_for(work) > deadline - time.monotonic():
            break
        pool.append(embed(images, (treatment, draw)) if plan.views else pool[0])
        add_labeled_views(draw)

    unlabeled = Part(pool[0][:, None, None], data.unlabeled.labels[order])
    is_blended = len(images) > 1 and transfer.neighbors
    blends = blend(labeled_views[0], pool[0], transfer.neighbors) if is_blended else None
    plain = Data(labeled, unlabeled, valid, test, data.class_names)
    seen = np.concatenate([labeled_views[0], pool[0]])
    spread = np.sqrt(seen.var(0).mean()) or 1  # one for all, or noise would grow to match signal
    moments = seen.mean(0), np.full(backbone.width, spread, np.float32)
    return Features(plain, np.stack(labeled_views, 1), np.stack(pool, 1), order, blends, moments)
