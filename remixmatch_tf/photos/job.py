"""The photos job: a linear head on a frozen backbone, which is fitted and not trained."""

import dataclasses
import math
from pathlib import Path

from remixmatch_tf.backbones.classifiers import build_classifier
from remixmatch_tf.backbones.feature_cache import FeatureCache
from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.screening import Screening
from remixmatch_tf.judging import own_images
from remixmatch_tf.judging.conclusion import Result, conclude
from remixmatch_tf.judging.folds import Folds
from remixmatch_tf.judging.outcome import Model, Outcome
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.photos.features import SHARE_OF_BUDGET, read_features
from remixmatch_tf.photos.fit import Fit
from remixmatch_tf.photos.head import save_head
from remixmatch_tf.runs import records, resume, weights
from remixmatch_tf.runs.choice import claimed_run
from remixmatch_tf.runs.folder import Record, RunFolder
from remixmatch_tf.support.console import say


def run_photos_job(config: Config, screening: Screening, started: float) -> Result:
    """`started` is the time.monotonic() from which a time budget counts."""
    data, folds = screening.data, Folds.of(config, screening)
    task = config.architecture, config.transfer, data.image_shape, len(data.class_names)
    classifier = build_classifier(*task, {}, revision=resume.backbone_revision(config))
    backbone, record = classifier.backbone, records.record_of(config, screening, classifier)
    assert backbone is not None

    with claimed_run(config, record, len(data.labeled), lambda x: _begin(x, config, record)) as run:
        say(f"Run folder: {run.folder.path}")
        say(f"Computing features with {config.transfer.backbone}, or reading them back.")
        cache = FeatureCache(backbone, data.image_shape, Path(config.data.cache_dir))
        deadline = started + SHARE_OF_BUDGET * (config.schedule.seconds or math.inf)
        features, rows = read_features(run.config, data, cache, deadline)
        run = run.having_read(max(len(rows), 1))

        fit = Fit.of(features, rows, backbone, config.has_graph_teacher)
        if fit.has_graph:
            say(fit.summary())
        model, alone = run.model_of(fit, classifier, folds), None
        if config.has_baseline:
            baseline = run.labels_only(screening, classifier)
            alone = baseline.model_of(Fit.of(features, rows, backbone, False), classifier, folds)
        own_images.keep(run.folder, screening, features, fit.pool)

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
        return conclude(outcome)


@dataclasses.dataclass(frozen=True)
class _Run:
    """A folder, and the settings of the head that it is to hold."""

    folder: RunFolder
    config: Config
    record: Record
    is_finished: bool
    """Whether the job has exported its model, which it then keeps."""

    def having_read(self, pool_size: int) -> "_Run":
        sizes = {"cached_pool": pool_size}
        record = dataclasses.replace(self.record, settings=self.record.settings | sizes)
        return dataclasses.replace(self, config=self.config.with_cache_sizes(sizes), record=record)

    def labels_only(self, screening: Screening, classifier: Classifier) -> "_Run":
        config = self.config.labels_only()
        record = records.record_of(config, screening, classifier)
        return _Run(self.folder.labels_only, config, record, self.is_finished)

    def model_of(self, fit: Fit, classifier: Classifier, folds: Folds) -> Model:
        records.describe(self.folder, self.config, self.record)
        if not (self.is_finished and weights.exist(self.folder)):
            save_head(self.folder, self.config, fit, classifier)
        out_of_fold = folds.joined([fit.held_out_opinions(each) for each in folds.held_out()])
        return Model.load(self.folder, classifier, fit.features, out_of_fold)


def _begin(folder: RunFolder, config: Config, record: Record) -> _Run:
    """Refuses a folder that holds another experiment. One that has weights keeps its pool."""
    run = _Run(folder, config, record, is_finished=folder.export.exists())
    if weights.exist(folder):
        stored = folder.record()
        resume.check_same_experiment(stored, record, folder.path)
        resume.check_pool_amount(stored, record, folder.path, extend=False)
        run = run.having_read(stored.settings["cached_pool"])
    else:
        resume.check_no_export(folder)
    records.describe(folder, run.config, run.record)
    return run
