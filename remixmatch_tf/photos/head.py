"""Stores a fitted head in its run's folder, with its scores for `summarize` and TensorBoard."""

import contextlib

from remixmatch_tf.config.config import Config
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.photos.fit import Fit
from remixmatch_tf.runs import checkpoints, events
from remixmatch_tf.runs.checkpoints import Checkpoint
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.runs.history import History, recorded
from remixmatch_tf.training.evaluation import Evaluator
from remixmatch_tf.training.selection import FEWEST_TO_CALIBRATE, fit_temperature
from remixmatch_tf.training.tensorboard import Board


def save_head(folder: RunFolder, config: Config, fit: Fit, classifier: Classifier) -> None:
    """Its step is the number of labels, as that of a training counts labelled images."""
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
