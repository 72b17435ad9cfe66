"""The training loop: updates, and the reports and checkpoints between them."""

import contextlib
import math
import time

import numpy as np

from remixmatch_tf import files
from remixmatch_tf.config.config import Config
from remixmatch_tf.console import Progress, say
from remixmatch_tf.errors import UserError
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.runs.checkpoints import Checkpoint
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.runs.history import History
from remixmatch_tf.signals import Stopped, deferred_signals
from remixmatch_tf.training.evaluation import Evaluator, report_line
from remixmatch_tf.training.selection import Selection
from remixmatch_tf.training.step import TOTAL_LOSS
from remixmatch_tf.training.tensorboard import Board
from remixmatch_tf.training.trainer import Trainer

_SCALAR_POINTS = 100  # on each curve, at least
_MOST_UPDATES_PER_POINT = 128
PICTURES = 10


def scalar_period(updates: int) -> int:
    """Updates between two points on a curve, in a run of this length."""
    return min(math.ceil(updates / _SCALAR_POINTS), _MOST_UPDATES_PER_POINT)


class Loop:
    def __init__(
        self,
        config: Config,
        folder: RunFolder,
        trainer: Trainer,
        evaluator: Evaluator,
        board: Board,
        history: History,
        quiet: bool,
    ) -> None:
        self._config, self._schedule = config, config.schedule
        self._folder, self._trainer, self._evaluator = folder, trainer, evaluator
        self._board, self._history, self._quiet = board, history, quiet
        self._origin = 0.0
        self._pictures_shown = -1
        # The papers' runs on named data sets report their last weights, whatever validation says.
        selects = len(evaluator.valid) and not config.data.dataset
        self._selection = Selection(folder.tf) if selects else None

    def run(self, origin: float) -> None:
        """`origin` is the time.monotonic() at which an unbroken run would have begun."""
        trainer, schedule = self._trainer, self._schedule
        self._origin = origin
        point_period = scalar_period(schedule.updates)
        progress = None
        with deferred_signals() as own_signals, contextlib.ExitStack() as stack:
            window_start, window_updates = time.monotonic(), trainer.updates
            while trainer.updates < schedule.updates:
                trainer.update()
                done, is_first = trainer.updates, progress is None
                if progress is None:
                    progress = stack.enter_context(Progress(done, schedule.updates))
                reports = done == 1 or schedule.is_due(schedule.report_kimg, done)
                signals = own_signals + trainer.others_signals
                stops = bool(signals) and done < schedule.updates
                saves = stops or schedule.is_due(schedule.save_kimg, done)
                pauses = is_first or reports or saves or done % point_period == 0

                if pauses:
                    scalars = self._finite_metrics()
                    if not is_first:  # which includes compiling
                        rate = (done - window_updates) / (time.monotonic() - window_start)
                        scalars |= self._throughput(rate)
                    self._board.scalars(self._step, scalars)
                    progress.show_loss(scalars[TOTAL_LOSS])
                progress.advance(0 if is_first else 1)
                if reports or saves:
                    state = finite_state(trainer, self._config)
                    if reports:
                        self._report(state)
                    if saves:
                        saved = Checkpoint(state, self._step, time.monotonic() - self._origin)
                        checkpoints.save(self._folder.tf, saved, schedule.keep_ckpt)
                if stops:
                    raise Stopped(
                        signals[0],
                        f"Stopped and saved at update {done} of {schedule.updates}, in "
                        f"{self._folder.path}. Run the same command to resume.",
                    )
                if pauses:
                    window_start, window_updates = time.monotonic(), done

    @property
    def _step(self) -> int:
        return self._trainer.updates * self._schedule.batch

    def _throughput(self, updates_per_second: float) -> dict[str, float]:
        views = self._config.algorithm.views()
        images = self._schedule.batch * (1 + views.number * views.ratio)
        return {
            "throughput/updates_per_second": updates_per_second,
            "throughput/images_per_second": updates_per_second * images,
        }

    def _report(self, state: dict[str, np.ndarray]) -> None:
        accuracies, updates = self._evaluator(state), self._trainer.updates
        self._board.accuracies(self._step, accuracies, raw=self._evaluator(state, "weights"))
        seconds = round(time.monotonic() - self._origin, 2)
        self._history.add({"step": self._step, "updates": updates, "seconds": seconds} | accuracies)
        if self._selection:
            valid = self._evaluator.valid
            logits = self._evaluator.outputs(state, valid.images)["logits"]
            self._selection.offer(Checkpoint(state, self._step, seconds), logits, valid.labels)
        if not self._quiet:
            say(report_line(self._step, accuracies))

        if (due := updates * PICTURES // self._schedule.updates) > self._pictures_shown:
            self._pictures_shown = due
            self._board.pictures(self._step, state.get("cta/rates"))
            if cta := self._config.plan.cta:
                weights = cta.describe(state["cta/rates"])
                files.write_text(self._folder.stats / "ctaugment.txt", weights + "\n")

    def _finite_metrics(self) -> dict[str, float]:
        scalars = self._trainer.metrics.means()
        self._trainer.metrics.reset()
        if not math.isfinite(scalars[TOTAL_LOSS]):
            raise _diverged("loss", self._trainer, self._config)
        return scalars


def finite_state(trainer: Trainer, config: Config) -> dict[str, np.ndarray]:
    state = trainer.state()
    if not all(np.isfinite(array).all() for array in state.values()):
        raise _diverged("model", trainer, config)
    return state


def _diverged(what: str, trainer: Trainer, config: Config) -> UserError:
    safer = " or use --precision=bfloat16" * (config.run.precision == "float16")
    return UserError(
        f"The {what} stopped being finite by update {trainer.updates}. Those weights "
        f"were neither saved nor exported. Lower --lr (now {config.optimizer.lr}) or "
        f"the weight of the unlabelled loss{safer}, and start anew."
    )
