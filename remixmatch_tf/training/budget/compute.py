"""A job's training FLOPs: the length that --train_pflop allows, and the count so far."""

import sys

from remixmatch_tf.config.config import Config
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.runs.history import History
from remixmatch_tf.support.console import warn
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.training import flops
from remixmatch_tf.training.trainer import Trainer


def updates_within(config: Config, trainer: Trainer) -> int:
    """The greatest length within one round's share of --train_pflop."""
    allowed = config.schedule.train_pflop or 0
    try:
        per_update = trainer.flops_per_update
    except flops.UncountableError as error:
        raise UserError(
            f"--train_pflop needs to count the FLOPs of an update, but {error}. Give --train_steps."
        ) from error
    if not per_update:
        raise UserError(
            "--train_pflop counts convolutions and matrix products, and this model has none. Give "
            "--train_steps."
        )
    share = round(allowed * flops.PFLOP / config.self_training.rounds)
    if share < per_update:
        raise UserError(
            f"--train_pflop leaves this training {share / flops.PFLOP:.3g} PFLOP, and one update "
            f"takes {per_update / flops.PFLOP:.3g}. Raise it, or lower --batch."
        )
    return share // per_update


def per_update(trainer: Trainer) -> int | None:
    """The FLOPs of one update. If they cannot be counted, the user is told why."""
    try:
        return trainer.flops_per_update
    except flops.UncountableError as error:
        warn(f"This run's FLOPs are not counted, because {error}.")
        return None


def spent_by(folder: RunFolder) -> int | None:
    """The FLOPs of a finished run and its earlier rounds; None if they were not counted."""
    evaluations = History(folder.stats, sys.maxsize).evaluations
    return evaluations[-1].get("flops") if evaluations else None


def spent_before(history: History, per_update: int, teacher: RunFolder | None) -> int | None:
    """The FLOPs of the rounds up to `teacher`, which a run that has begun no longer needs."""
    if teacher is None:
        return 0
    if history.evaluations and (last := history.evaluations[-1]).get("flops"):
        return last["flops"] - last["updates"] * per_update
    return spent_by(teacher)
