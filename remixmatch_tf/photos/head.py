"""The run of a fitted head: its folder, its weights and its scores."""

import contextlib
import dataclasses
from typing import Self

from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.screening import Screening
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.photos.fit import Fit
from remixmatch_tf.runs import checkpoints, events, records, resume
from remixmatch_tf.runs.checkpoints import Checkpoint
from remixmatch_tf.runs.folder import Record, RunFolder
from remixmatch_tf.runs.history import History, recorded
from remixmatch_tf.training.evaluation import Evaluator
from remixmatch_tf.training.selection import FEWEST_TO_CALIBRATE, fit_temperature
from remixmatch_tf.training.tensorboard import Board


@dataclasses.dataclass(frozen=True)
class HeadRun:
    """A claimed folder, and the settings of the head that it is to hold."""

    config: Config
    record: Record
    folder: RunFolder
    is_finished: bool
    """Whether its job has exported a model, so that it keeps the weights that it has."""

    @classmethod
    def open(cls, config: Config, record: Record, folder: RunFolder) -> Self:
        """Refuses a folder that holds another experiment. One that has weights keeps its pool."""
        record = dataclasses.replace(record, updates=0)
        run = cls(config, record, folder, is_finished=folder.export.exists())
        if stored := resume.checked_record(folder, record):
            resume.check_pool_amount(stored, record, folder.path, extend=False)
            continued = dataclasses.replace(resume.continued(stored, record), updates=0)
            run = dataclasses.replace(run, record=continued)
            run = run.having_read(stored.settings["cached_pool"])
        records.describe(folder, run.config, run.record)
        return run

    def having_read(self, pool_size: int) -> Self:
        sizes = {"cached_pool": pool_size}
        record = dataclasses.replace(self.record, settings=self.record.settings | sizes)
        return dataclasses.replace(self, config=self.config.with_cache_sizes(sizes), record=record)

    def labels_only(self, screening: Screening, classifier: Classifier) -> Self:
        config, folder = self.config.labels_only(), self.folder.labels_only
        record = dataclasses.replace(records.record_of(config, screening, classifier), updates=0)
        return type(self)(config, record, folder, self.is_finished and folder.head.exists())

    def store(self, fit: Fit, classifier: Classifier) -> None:
        records.describe(self.folder, self.config, self.record)
        if not self.is_finished:
            _save_head(self.folder, self.config, fit, classifier)


def _save_head(folder: RunFolder, config: Config, fit: Fit, classifier: Classifier) -> None:
    """Also writes its scores for `summarize` and TensorBoard, at a step that counts its labels."""
    head = Checkpoint(fit.state(classifier), len(fit.features.labeled), 0.0)
    evaluator = Evaluator(classifier, fit.features)
    if len(valid := evaluator.valid) >= FEWEST_TO_CALIBRATE and not config.data.dataset:
        logits = evaluator.outputs(head.state, valid.images)["logits"]
        head = head.calibrated(fit_temperature(logits, valid.labels))
    scores = evaluator.scores(head.state)
    position = {"step": head.step, "updates": 0, "seconds": head.seconds}
    History(folder.stats, 0).add(position | recorded(scores))
    events.discard(folder.tf)
    with contextlib.closing(Board(folder.tf, config.plan, fit.features)) as board:
        board.settings(folder.stored(folder.record().settings))
        board.scores(head.step, scores)
    checkpoints.write(folder.head, head)
