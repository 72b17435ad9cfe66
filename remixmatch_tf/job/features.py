"""A run's images as a backbone's features: as many images and views as its time allows."""

import dataclasses
import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from remixmatch_tf.backbones.backbone import Backbone
from remixmatch_tf.backbones.feature_cache import PLAIN, FeatureCache, View
from remixmatch_tf.config.config import Config
from remixmatch_tf.config.options import budget_seconds
from remixmatch_tf.datasets.arrays import Data, Part
from remixmatch_tf.images.pixel_file import Images
from remixmatch_tf.job.job import Job
from remixmatch_tf.support.console import say
from remixmatch_tf.support.neighbors import blend
from remixmatch_tf.training.feeds.features import Features, pool_treatments

# The shares of a time budget that features may take, start-up included.
_FEATURES_SHARE = 0.85
_SHARE_BEFORE_TUNING = 0.3
_SECONDS_BETWEEN_SAVES = 5
_USUAL_VIEWS, _MOST_VIEWS = 2, 8  # without a time budget, and with one
# Memory sets these limits. The papers' algorithms hold several views of each image.
_MOST_POOL, _MOST_GUESSED_POOL = 100_000, 250_000


def within_pool(config: Config, data: Data) -> Config:
    """Lowers --cached_pool to the pool's size, which is what the run will record."""
    if not (given := config.transfer.cached_pool):
        return config
    transfer = dataclasses.replace(
        config.transfer, cached_pool=min(given, len(data.unlabeled) or 1)
    )
    return dataclasses.replace(config, transfer=transfer)


def add_features(job: Job) -> Job:
    """Computes the features, or reads them back, if a head or the graph needs them."""
    classifier, has_graph = job.task.classifier, job.config.has_graph_teacher
    if not (backbone := classifier.backbone if has_graph else classifier.front):
        return job
    say(f"Computing features with {job.config.transfer.backbone}, or reading them back.")
    run, last_save = job.run.with_cache_sizes(job.state.cache_sizes), time.monotonic()
    allowed, deadline = run.config.schedule.time_budget, math.inf
    if allowed:
        share = _FEATURES_SHARE if classifier.front else _SHARE_BEFORE_TUNING
        deadline = last_save + share * budget_seconds(allowed) - job.clock.seconds()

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
        def go_on(_count: int) -> bool:
            on_progress()
            return time.monotonic() < until

        return cache.features(images, view, go_on)

    def plain_part(part: Part) -> Part:
        return Part(embed(part.images, PLAIN)[:, None, None], part.labels)

    # A student that trains on images is scored on images, and the graph never sees the test.
    scored = data.test if transfer.is_cached else Part(data.test.images[:0], data.test.labels[:0])
    labeled, valid, test = map(plain_part, (data.labeled, data.valid, scored))
    audit = data.audit if transfer.is_cached else None
    if audit:
        audit = dataclasses.replace(audit, images=embed(audit.images, PLAIN)[:, None, None])
    labeled_images, labeled_views = data.labeled.images, [labeled.images[:, 0, 0]]

    def add_labeled_views(count: int) -> None:
        for draw in range(len(labeled_views), count + 1):
            labeled_views.append(embed(labeled_images, (plan.labeled, draw)))

    if transfer.is_cached:
        add_labeled_views(min(transfer.labeled_views // len(labeled), _MOST_VIEWS))

    order = _pool_order(config, data)
    images = data.unlabeled.images[order]
    pool = [embed(images, PLAIN, math.inf if transfer.cached_pool else deadline)]
    order, images = order[: len(pool[0])], images[: len(pool[0]) if config.uses_pool else 0]

    for draw, treatment in enumerate(pool_treatments(config, _view_count(config, deadline)), 1):
        work = cache.missing(images, (treatment, draw))
        work += cache.missing(labeled_images, (plan.labeled, draw))
        if transfer.cached_views is None and cache.seconds_for(work) > deadline - time.monotonic():
            break
        pool.append(embed(images, (treatment, draw)) if config.uses_pool else pool[0])
        add_labeled_views(draw)
    cache.forget()

    blends = None
    if plan.views and len(images) > 1 and transfer.neighbors:
        is_exact = transfer.neighbor_search == "exact"
        blends = blend(labeled_views[0], pool[0], transfer.neighbors, is_exact)
    moments = plain_moments(np.concatenate([labeled_views[0], pool[0][:_MOST_POOL]]))
    views = np.stack(pool, 1) if len(pool) > 1 else pool[0][:, None]
    unlabeled = Part(views[:, :1, None], data.unlabeled.labels[order])
    plain = Data(labeled, unlabeled, valid, test, data.class_names, audit=audit)
    return Features(plain, np.stack(labeled_views, 1), views, order, blends, moments)


def _pool_order(config: Config, data: Data) -> np.ndarray:
    """The rows to read. They are shuffled, so that the part which fits is a fair sample."""
    given = config.transfer.cached_pool
    # A labels-only run is familiar with as much of the pool as the run that it is compared with.
    # A stand-alone one reads no pool, and records 1, which is the flag's minimum.
    reads_pool = config.uses_pool or (given or 1) > 1
    most = given or (_MOST_GUESSED_POOL if config.has_graph_teacher else _MOST_POOL)
    order = np.random.default_rng(config.run.seed).permutation(len(data.unlabeled))
    return order[: most if reads_pool else 0]


def _view_count(config: Config, deadline: float) -> int:
    if not config.transfer.is_cached:
        return 0
    if config.transfer.cached_views is not None:
        return config.transfer.cached_views
    return _MOST_VIEWS if math.isfinite(deadline) else _USUAL_VIEWS


def plain_moments(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and one deviation for all features, or their noise would grow to match signal."""
    spread = np.sqrt(features.var(0).mean()) or 1
    return features.mean(0), np.full(features.shape[1], spread, np.float32)
