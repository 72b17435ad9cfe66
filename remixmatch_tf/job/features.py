"""The stage that computes a backbone's features, for a head to train on or for the graph."""

import dataclasses
import math
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from remixmatch_tf.backbones.feature_cache import FeatureCache, View
from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.arrays import Data, Part
from remixmatch_tf.graph.neighbors import blend
from remixmatch_tf.images.pixel_file import Images
from remixmatch_tf.job.run import Run
from remixmatch_tf.job.task import Task
from remixmatch_tf.photos.features import SHARE_OF_BUDGET, read_features
from remixmatch_tf.photos.fit import Fit
from remixmatch_tf.photos.guide import guide_for
from remixmatch_tf.support.console import say
from remixmatch_tf.training.feeds.features import Features, pool_treatments

SHARE_BEFORE_TUNING = 0.3  # of a time budget, start-up included
_SECONDS_BETWEEN_SAVES = 5
_USUAL_VIEWS, _MOST_VIEWS = 2, 8  # without a time budget, and with one


def with_features(run: Run, task: Task) -> tuple[Run, Task]:
    """Returns the run with the amounts that were read, and the task with what it needs of them."""
    classifier, data = task.classifier, task.data
    if not (backbone := classifier.backbone if run.config.has_graph_teacher else classifier.front):
        return run, task
    say(f"Computing the features that are not yet cached, with {run.config.transfer.backbone}.")
    config, last_save = run.config.with_cache_sizes(run.state.cache_sizes), time.monotonic()
    share = SHARE_OF_BUDGET if classifier.front else SHARE_BEFORE_TUNING
    deadline = last_save + share * (config.schedule.seconds or math.inf) - run.clock.seconds()

    def keep_time() -> None:
        nonlocal last_save
        if time.monotonic() - last_save > _SECONDS_BETWEEN_SAVES:
            run.save_state()
            last_save = time.monotonic()

    cache = FeatureCache(backbone, data.image_shape, Path(config.data.cache_dir))
    if classifier.front:
        features = _with_views(config, data, cache, deadline, keep_time)
        task, sizes = dataclasses.replace(task, features=features), features.sizes()
    else:
        # Its student is scored on images, so the graph needs no features of these.
        unscored = dataclasses.replace(data.with_rows("test", np.arange(0)), audit=None)
        guide = guide_for(config, data, cache)
        plain, rows, count = read_features(config, unscored, cache, deadline, keep_time)
        graph = Fit.of(plain, rows, backbone, True, guide)
        say(graph.summary())
        task, sizes = task.taught_by(graph), {"cached_pool": count}
    run.state.cache_sizes = sizes
    run.save_state()
    return run.having(cache_sizes=sizes), task


def _with_views(
    config: Config, data: Data, cache: FeatureCache, deadline: float, keep_time: Callable[[], None]
) -> Features:
    """Amounts that the flags leave open grow until the time.monotonic() `deadline`, if finite."""
    transfer, plan, labeled_images = config.transfer, config.plan, data.labeled.images
    labeled_views: list[np.ndarray] = []

    def embed(images: Images, view: View) -> np.ndarray:
        return cache.features(images, view, on_progress=keep_time)

    def add_labeled_views(count: int) -> None:
        for draw in range(len(labeled_views) + 1, count + 1):
            labeled_views.append(embed(labeled_images, (plan.labeled, draw)))

    add_labeled_views(min(transfer.labeled_views // len(labeled_images), _MOST_VIEWS))
    plain, rows, _ = read_features(config, data, cache, deadline, keep_time)
    labeled, pool = plain.labeled.images[:, 0, 0], [plain.unlabeled.images[:, 0, 0]]
    images = data.unlabeled.images[rows[: None if config.uses_pool else 0]]
    most = _MOST_VIEWS if math.isfinite(deadline) else _USUAL_VIEWS
    count = most if transfer.cached_views is None else transfer.cached_views
    for draw, treatment in enumerate(pool_treatments(config, count), 1):
        work = cache.missing(images, (treatment, draw))
        work += cache.missing(labeled_images, (plan.labeled, draw))
        if transfer.cached_views is None and cache.seconds_for(work) > deadline - time.monotonic():
            break
        pool.append(embed(images, (treatment, draw)) if config.uses_pool else pool[0])
        add_labeled_views(draw)

    blends = None
    if plan.views and len(images) > 1 and transfer.neighbors:
        blends = blend(labeled, pool[0], transfer.neighbors, transfer.neighbor_search == "exact")
    # One deviation serves all features, or their noise would grow to match their signal.
    seen, views = np.concatenate([labeled, pool[0]]), np.stack(pool, 1)
    spread = np.full(seen.shape[1], np.sqrt(seen.var(0).mean()) or 1, np.float32)
    plain = dataclasses.replace(plain, unlabeled=Part(views[:, :1, None], plain.unlabeled.labels))
    labeled = np.stack([labeled, *labeled_views], 1)
    return Features(plain, labeled, views, rows, blends, (seen.mean(0), spread))
