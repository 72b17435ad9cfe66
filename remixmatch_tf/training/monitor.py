"""What a run records while it trains."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from remixmatch_tf.config.config import Config
from remixmatch_tf.runs.checkpoints import Checkpoint
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.runs.history import History, recorded
from remixmatch_tf.support import files
from remixmatch_tf.support.console import say
from remixmatch_tf.support.scores import Scores
from remixmatch_tf.training.callbacks import Callback, Evaluation
from remixmatch_tf.training.evaluation import Evaluator, accuracies_of, accuracy_line
from remixmatch_tf.training.selection import Selection
from remixmatch_tf.training.tensorboard import Board

PICTURES = 10
"""How often a run shows its augmented images in TensorBoard."""

_MOST_CALIBRATED_LOGITS = 2**24


class Monitor:
    """Evaluates a run, and writes its curves, its history and its best weights."""

    def __init__(
        self,
        config: Config,
        folder: RunFolder,
        evaluator: Evaluator,
        board: Board,
        history: History,
        flops_after: Callable[[int], int | None],
        callbacks: Sequence[Callback] = (),
    ) -> None:
        """`flops_after` gives the job's training FLOPs after so many updates, if it knows them."""
        self._config, self._folder, self._flops_after = config, folder, flops_after
        self._evaluator, self._board, self._history = evaluator, board, history
        self._pictures_shown, self.callbacks = -1, callbacks
        # The papers' runs on named data sets report their last weights, whatever validation says.
        selects = len(evaluator.valid) and not config.data.dataset
        self._selection = Selection(folder.tf, config.run.select_by) if selects else None

    def record(
        self, updates: int, scalars: Mapping[str, float], updates_per_second: float | None
    ) -> None:
        """Adds a point to the curves of the losses, the monitors and the speed."""
        if updates_per_second is not None:
            images = self._config.images_per_update
            scalars = {
                **scalars,
                "throughput/updates_per_second": updates_per_second,
                "throughput/images_per_second": updates_per_second * images,
            }
        self._board.scalars(updates * self._config.schedule.batch, scalars)

    def evaluate(self, reached: Checkpoint) -> None:
        """Scores the averaged and the live weights, and keeps the best on the validation images.

        The curves are the export's. Those of a named data set follow the papers' average even while
        it lags, so the export's scores are then recorded beside them.
        """
        step, seconds = reached.step, round(reached.seconds, 2)
        updates, is_named = step // self._config.schedule.batch, bool(self._config.data.dataset)
        state = dict(reached.state if is_named else reached.exported().state)
        averaged, live = self._evaluator.scores(state), self._evaluator.scores(state, "weights")
        self._board.scores(step, self._plotted(averaged), self._plotted(live))
        flops = self._flops_after(updates)
        position = {"step": step, "updates": updates, "seconds": seconds, "flops": flops}
        entry = {**position, **recorded(averaged), "live": accuracies_of(live)}
        exported = None
        if is_named and reached.for_export:
            exported = self._evaluator.scores(reached.exported().state)
            entry["exported"] = recorded(exported)
        self._history.add(entry)
        if self._selection:
            valid, classes = self._evaluator.valid, self._evaluator.class_count
            spread = slice(None, None, math.ceil(len(valid) * classes / _MOST_CALIBRATED_LOGITS))
            logits = self._evaluator.outputs(state, valid.images[spread])["logits"]
            # As a fraction of whole images, so that equal scores compare as equal after a resume.
            accuracy = round((averaged["valid"].accuracy or 0) / 100 * len(valid)) / len(valid)
            merits = {
                "accuracy": accuracy,
                "mean_recall": (averaged["valid"].mean_recall or 0) / 100,
            }
            offered = Checkpoint(state, step, seconds)
            self._selection.offer(offered, merits, logits, valid.labels[spread])
        if averaged["valid"].accuracy is not None or averaged["test"].accuracy is not None:
            has_unknown = averaged["test"].auroc is not None
            with_recall = self._config.reports_recall or has_unknown
            say(accuracy_line(step, averaged, with_recall))
            if exported:
                say(f"{accuracy_line(step, exported, with_recall)}  as exported")
        self._show_pictures(updates, state)

    def is_told_to_stop(self) -> bool:
        """Tells every callback of the latest evaluation."""
        entry = self._history.evaluations[-1]
        latest = Evaluation.of(self._folder.path, entry, self._evaluator.has_valid)
        answers = [callback(latest) for callback in self.callbacks]
        # A logger's call may return an object, which asks for nothing.
        if any(answer is True or answer is np.True_ for answer in answers):
            self._history.end()
        return self._history.is_ended

    def _plotted(self, scores: dict[str, Scores]) -> dict[str, Scores]:
        return scores if self._evaluator.has_valid else scores | {"valid": Scores()}

    def _show_pictures(self, updates: int, state: dict[str, np.ndarray]) -> None:
        schedule = self._config.schedule
        # Stored features never change, and their head trains faster than the pictures are drawn.
        repeats = 0 if self._config.transfer.is_cached else PICTURES
        if (due := updates * repeats // schedule.updates) > self._pictures_shown:
            self._pictures_shown = due
            self._board.pictures(updates * schedule.batch, state.get("cta/rates"))
            if cta := self._config.plan.cta:
                weights = cta.describe(state["cta/rates"])
                files.write_text(self._folder.stats / "ctaugment.txt", weights + "\n")
