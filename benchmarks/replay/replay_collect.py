"""Turns the --output of replay.py into a run folder, which train.py can resume or extend."""

import argparse
import contextlib
import json
import sys
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

from remixmatch_tf.cli.arguments import expand
from remixmatch_tf.cli.train import resolve
from remixmatch_tf.config import loading
from remixmatch_tf.config.config import Config
from remixmatch_tf.job.run import Run
from remixmatch_tf.job.start import run_job
from remixmatch_tf.job.task import Task
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.runs.history import History
from remixmatch_tf.runs.records import record_of
from remixmatch_tf.support.console import quietly
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.support.scores import Scores
from remixmatch_tf.training.clock import Clock
from remixmatch_tf.training.distributed.devices import claim_devices
from remixmatch_tf.training.tensorboard import Board


def write_curves(config: Config, task: Task, log: dict, run: Run) -> None:
    trainer, batch = task.trainer(config, claim_devices(config)), config.schedule.batch
    per_update = trainer.flops_per_update  # its tracing also names the metrics
    plan, history = config.plan, History(run.folder.stats, 0)
    with contextlib.closing(Board(run.folder.tf, plan, task.data)) as board:
        board.settings(run.record.settings | {"replayed_on": log["device"]})
        for done, packed in log["points"].items():
            trainer.metrics.reset()
            trainer.metrics.add(tf.constant(packed))
            board.scalars(int(done) * batch, trainer.metrics.summary())
        for report in log["reports"]:
            step = report["updates"] * batch
            history.add({"step": step, "flops": report["updates"] * per_update} | report)
            scores = {part: Scores(report[part]) for part in ("train", "valid", "test")}
            board.scores(step, scores, dict.fromkeys(scores, Scores()))


def collect(bundle: Path, output: Path, run_dir: Path) -> None:
    if run_dir.exists():
        raise UserError(f"{run_dir} exists. Name a new folder.")
    with np.load(output, allow_pickle=False) as archive:
        state = dict(archive)
    log = json.loads(str(state.pop("log")))
    if log["flags"] != (bundle / "flags.cfg").read_text(encoding="utf-8"):
        raise UserError(f"{output} is not a replay of {bundle}. Give the bundle that it ran.")
    config = resolve(expand([f"--flagfile={bundle / 'flags.cfg'}", f"--run_dir={run_dir}"])).config
    if config.schedule.time_budget or config.schedule.train_pflop:
        config = config.lasting(log["updates"])
    config, screening = loading.load(config)
    task = Task.of(config, screening.data, None)
    record = record_of(config, screening, task.classifier)
    if record.data_fingerprint != log["data_fingerprint"]:
        raise UserError(f"The images or labels have changed since {bundle} was made. Restore them.")

    folder, last = RunFolder(run_dir), log["reports"][-1]
    with folder.claimed():
        run = Run.open(config, record, folder, Clock(time.monotonic()))
        write_curves(config, task, log, run)
        step = last["updates"] * config.schedule.batch
        checkpoints.save(folder.tf, checkpoints.Checkpoint(state, step, last["seconds"]), 0)
    print(
        f"{run_dir} has {last['updates']} of {log['updates']} updates, replayed on {log['device']}."
    )
    if last["updates"] == log["updates"]:
        with quietly():
            result = run_job(config, time.monotonic())
        print(f"SavedModel: {result.export_dir}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("bundle", "output", "run_dir"):
        parser.add_argument(name, type=Path)
    try:
        collect(**vars(parser.parse_args()))
    except (UserError, FileNotFoundError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
