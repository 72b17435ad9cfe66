"""The photos job: a linear head on a frozen backbone, which is fitted and not trained."""

import functools
import math
from pathlib import Path

from remixmatch_tf.backbones import embedder
from remixmatch_tf.backbones.classifiers import build_classifier
from remixmatch_tf.backbones.feature_cache import FeatureCache
from remixmatch_tf.config import loading
from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.datasets.screening import Screening
from remixmatch_tf.images import image_files
from remixmatch_tf.judging import own_images
from remixmatch_tf.judging.conclusion import Result, finish
from remixmatch_tf.judging.folds import Folds
from remixmatch_tf.judging.outcome import Model, Outcome
from remixmatch_tf.photos.features import SHARE_OF_BUDGET, read_features
from remixmatch_tf.photos.fit import Fit
from remixmatch_tf.photos.guide import guide_for
from remixmatch_tf.photos.head import HeadRun
from remixmatch_tf.runs import records, resume
from remixmatch_tf.runs.choice import claimed_run
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.support.console import say
from remixmatch_tf.training.distributed import crew
from remixmatch_tf.training.distributed.cluster import Cluster

_SHARED_FIGURES = ("accuracy", "mean_recall", "valid_accuracy", "valid_mean_recall")


def run_photos_job(
    config: Config, data: Data | None, cluster: Cluster | None, started: float
) -> Result:
    """Among several workers, the chief does the job. The others decode and compute features."""
    if cluster and cluster.rank:
        embed = embedder.for_the_chief(Path(config.data.cache_dir))
        figures = crew.helping(cluster, {"read": image_files.read_task, "embed": embed})
        folder = RunFolder(Path(figures.pop("run_dir")))
        return Result(folder.path, folder.export, model=None, **figures)
    with crew.leading(cluster) as figures:
        result = _lead(*loading.load(config, data, resume.begun_reading(config)), started)
        figures |= {name: getattr(result, name) for name in _SHARED_FIGURES}
        figures["run_dir"] = str(result.run_dir)
    return result


def _lead(config: Config, screening: Screening, started: float) -> Result:
    """`started` is the time.monotonic() from which a time budget counts."""
    data, folds = screening.data, Folds.of(config, screening)
    task = config.architecture, config.transfer, data.image_shape, len(data.class_names)
    revision, precision = resume.backbone_revision(config), config.run.precision
    classifier = build_classifier(*task, {}, revision=revision, precision=precision)
    backbone, record = classifier.backbone, records.record_of(config, screening, classifier)
    assert backbone is not None

    begin = functools.partial(HeadRun.open, config, record)
    with claimed_run(config, record, len(data.labeled), begin) as run:
        say(f"Run folder: {run.folder.path}")
        say(f"Computing the features that are not yet cached, with {config.transfer.backbone}.")
        cache = FeatureCache(backbone, data.image_shape, Path(config.data.cache_dir))
        guide = guide_for(config, data, cache)
        deadline = started + SHARE_OF_BUDGET * (config.schedule.seconds or math.inf)
        features, rows, count = read_features(run.config, data, cache, deadline)
        run = run.having_read(max(count, 1))

        fit = Fit.of(features, rows, backbone, config.has_graph_teacher, guide)
        if fit.has_graph:
            say(fit.summary())
        run.store(fit, classifier)
        model, alone = Model.load(run.folder, classifier, features, fit.out_of_fold(folds)), None
        if config.has_baseline:
            baseline, plain = run.labels_only(screening, classifier), fit.labels_only()
            baseline.store(plain, classifier)
            alone = Model.load(baseline.folder, classifier, features, plain.out_of_fold(folds))
        own_images.keep(run.folder, screening, features, fit.pool, has_begun=run.is_finished)

        outcome = Outcome(
            config=config,
            screening=screening,
            inputs=features,
            pool=fit.pool,
            folds=folds,
            model=model,
            labels_only=alone,
            pool_used=fit.pool_used,
            facts=fit.facts(),
            why_labels_only=fit.why_labels_only(),
        )
        return finish(outcome)
