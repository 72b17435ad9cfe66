"""One training in its folder: resumed or begun, described, and taken to its end."""

import contextlib
import dataclasses
import os
from collections.abc import Mapping

from remixmatch_tf.config.config import Config
from remixmatch_tf.console import warn
from remixmatch_tf.errors import UserError
from remixmatch_tf.job import folder_names as naming
from remixmatch_tf.job import resume as records
from remixmatch_tf.job.task import Task
from remixmatch_tf.pretrained.transfer import CACHE_SIZE_FLAGS
from remixmatch_tf.runs import checkpoints, events
from remixmatch_tf.runs.folder import Record, RunFolder
from remixmatch_tf.runs.history import History
from remixmatch_tf.training.distributed.devices import Devices
from remixmatch_tf.training.distributed.workers import Orders
from remixmatch_tf.training.evaluation import Evaluator
from remixmatch_tf.training.loop import Loop
from remixmatch_tf.training.tensorboard import Board
from remixmatch_tf.training.trainer import Trainer

# They say what to do with one folder, so a rerun from flags.cfg must not inherit them.
_ONE_OFF_FLAGS = ("run_dir", "extend")


class Run:
    """Make it in a claimed folder. It refuses one that holds another experiment."""

    def __init__(self, config: Config, record: Record, folder: RunFolder) -> None:
        self.config, self.record, self.folder = config, record, folder
        self.resumed = checkpoints.newest(folder.tf, warn)
        if not self.resumed:
            _clear_unsaved_attempt(folder)
            return
        stored, schedule = folder.record(), config.schedule
        records.check_same_experiment(stored, record, folder.path)
        if records.has_same_length(stored, schedule):
            self.record = dataclasses.replace(stored, locations=record.locations)
            if schedule.time_budget:
                self.set_updates(stored.updates)
        else:
            done = int(self.resumed.state["updates"])
            records.check_new_length(stored, schedule, folder.path, config.run.extend, done)
        self.set_cache_sizes({k: v for k, v in stored.settings.items() if k in CACHE_SIZE_FLAGS})

    def set_updates(self, updates: int) -> None:
        """Resolves a time budget."""
        self.config = self.config.lasting(updates)
        self.record = dataclasses.replace(self.record, updates=updates)

    def set_cache_sizes(self, sizes: Mapping[str, int]) -> None:
        transfer = self.config.transfer.pick(self.config.transfer.values() | dict(sizes))
        self.config = dataclasses.replace(self.config, transfer=transfer)
        self.record = dataclasses.replace(self.record, settings=self.record.settings | dict(sizes))

    def trainer(self, task: Task, devices: Devices, orders: Orders | None = None) -> Trainer:
        trainer = task.trainer(self.config, devices, orders)
        if self.resumed:
            self.resumed.check_fits(trainer.state(), "Give the same model, or another run_dir.")
            trainer.restore(self.resumed.state)
        return trainer

    def describe(self) -> None:
        config, record = self.config, self.record
        values = {k: v for k, v in config.values().items() if k not in _ONE_OFF_FLAGS}
        values["train_dir"] = os.path.abspath(os.path.expanduser(config.run.train_dir))
        args = record.settings | naming.original_args(config, record)
        text = records.flagfile_text(values | {"arch": record.settings.get("arch", "")})
        if not (config.data.dataset or config.data.labeled):
            text = (
                f"# Only the program that supplied the images can rerun this.\n--dataset=\n{text}"
            )
        self.folder.describe(record, text, args)

    def finish(
        self, task: Task, trainer: Trainer, evaluator: Evaluator, origin: float, quiet: bool
    ) -> None:
        """`origin` is the time.monotonic() at which an unbroken run would have begun."""
        config, folder = self.config.fitted(task.data.image_shape), self.folder
        if trainer.updates >= config.schedule.updates:
            return
        trainer.set_duration(config.schedule.duration)
        history = History(folder.stats, self.resumed.step if self.resumed else 0)
        if self.resumed:
            events.forget_after(folder.tf, self.resumed.step)
        with contextlib.closing(Board(folder.tf, config.plan, task.data)) as board:
            board.settings(self.record.settings)
            Loop(config, folder, trainer, evaluator, board, history, quiet).run(origin)


def _clear_unsaved_attempt(folder: RunFolder) -> None:
    """A start that died before its first checkpoint left curves that the new ones would cross."""
    if folder.export.exists():
        raise UserError(
            f"{folder.path} has an exported model but no checkpoint to resume from, and training "
            "would replace that model. Move it, or choose another --run_dir."
        )
    for path in (*folder.tf.glob("events.out.tfevents.*"), folder.tf / checkpoints.BEST):
        path.unlink(missing_ok=True)
