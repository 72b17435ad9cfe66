"""A job from start to end: data, teachers, features, side runs, the run, export and report."""

import dataclasses
import math
import time
from pathlib import Path

import keras
import tensorflow as tf

from remixmatch_tf.config.config import Config
from remixmatch_tf.config.options import budget_seconds
from remixmatch_tf.console import say, warn
from remixmatch_tf.data.arrays import Data
from remixmatch_tf.errors import UserError
from remixmatch_tf.job import folder_names as naming
from remixmatch_tf.job import resume as records
from remixmatch_tf.job import time_budget as budget
from remixmatch_tf.job.comparison import SideRuns, seconds_spent
from remixmatch_tf.job.features import compute_features
from remixmatch_tf.job.report import review
from remixmatch_tf.job.run import Run
from remixmatch_tf.job.self_training import lesson_for
from remixmatch_tf.job.task import Task, check_usable
from remixmatch_tf.networks.classifier import ModelMaker
from remixmatch_tf.pretrained.backbone import Backbone
from remixmatch_tf.reporting.page import write_page
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.runs.checkpoints import Checkpoint
from remixmatch_tf.runs.folder import Record, RunFolder
from remixmatch_tf.runs.history import History
from remixmatch_tf.runs.job_state import Ledger
from remixmatch_tf.serving.export import chosen_checkpoint, export_checkpoint, holds_step
from remixmatch_tf.training.distributed import workers
from remixmatch_tf.training.distributed.cluster import Cluster, explaining_losses
from remixmatch_tf.training.distributed.devices import Devices, claim_devices
from remixmatch_tf.training.distributed.memory import explaining_memory
from remixmatch_tf.training.evaluation import Evaluator, report_line
from remixmatch_tf.training.trainer import Trainer

_FEATURES_SHARE = 0.65  # of a time budget, start-up included


@dataclasses.dataclass(frozen=True)
class Result:
    run_dir: Path
    export_dir: Path
    accuracy: float | None
    """The exported model's, in percent on the test set; None without a test set."""
    model: keras.Model
    """With the exported weights. It takes images in [-1, 1], standardised if `whiten` is set.

    With `crop`, it takes that side. A worker other than the chief has the last update's weights.
    """
    report: Path | None = None
    """The page that a run on your own images, or one with `compare`, ends with."""


def run_experiment(
    config: Config,
    started: float,
    data: Data | None = None,
    network: keras.Model | ModelMaker | None = None,
    quiet: bool = False,
) -> Result:
    """Trains, or resumes, and exports. `data` and `network` replace --dataset and --arch.

    `started` is the time.monotonic() from which the run's time counts.
    """
    if config.run.log_device_placement:
        tf.debugging.set_log_device_placement(True)
    devices = claim_devices(config)
    if (cluster := devices.cluster) is None:
        return _lead(config, *_prepare(config, data, network, quiet), devices, None, started, quiet)

    with explaining_losses(), explaining_memory():
        with workers.preparing_together(cluster) as ready:
            task, record = _prepare(config, data, network, quiet or cluster.rank > 0)
            ready.append(record)
        if cluster.rank:
            return _follow(config, task, devices, cluster, quiet)
        orders = workers.Orders(cluster)
        with orders.until_the_end():
            result = _lead(config, task, record, devices, orders, started, quiet)
            orders.outcome = {"run_dir": str(result.run_dir), "accuracy": result.accuracy}
        return result


def _prepare(
    config: Config, data: Data | None, network: keras.Model | ModelMaker | None, quiet: bool
) -> tuple[Task, Record]:
    data = data or config.data.load(None if quiet else say)
    check_usable(config, data)
    with explaining_memory():
        task = Task.of(config, data, network)
    return task, records.record_of(config, data, task.classifier, network is not None)


def _follow(config: Config, task: Task, devices: Devices, cluster: Cluster, quiet: bool) -> Result:
    if not quiet:
        say(f"Worker {cluster.rank} of {cluster.size} is ready. The chief, 0, reports and writes.")
    outcome, trainer = workers.follow(cluster, lambda: task.trainer(config, devices))
    folder, model = RunFolder(Path(outcome["run_dir"])), task.classifier.adopt(trainer.state())
    return Result(folder.path, folder.export, outcome["accuracy"], model)


def _lead(
    config: Config,
    task: Task,
    record: Record,
    devices: Devices,
    orders: workers.Orders | None,
    started: float,
    quiet: bool,
) -> Result:
    named = Path(config.run.run_dir).expanduser()
    folder = RunFolder(named if config.run.run_dir else naming.default_folder(config, record))
    chosen, report = _job(config, task, record, folder, devices, orders, started, quiet)
    accuracy = History(folder.stats, chosen.step).medians().get("last01")
    model = task.classifier.adopt(chosen.state)
    return Result(folder.path, folder.export, accuracy, model, report)


def _job(
    config: Config,
    task: Task,
    record: Record,
    folder: RunFolder,
    devices: Devices,
    orders: workers.Orders | None,
    started: float,
    quiet: bool,
) -> tuple[Checkpoint, Path | None]:
    """What it exported, and its report. The task's model keeps its initial weights."""
    tell = (lambda _: None) if quiet else say
    data, classifier = task.data, task.classifier

    def train_round(own: Config, place: RunFolder) -> None:
        described = records.record_of(own, data, classifier, "network" in record.settings)
        _job(own, task, described, place, devices, orders, started, quiet)

    with folder.claimed(), explaining_memory():
        run = Run(config, record, folder)
        ledger = Ledger.open(folder, record, bool(run.resumed))
        origin = started - seconds_spent(folder, ledger, config.self_training.rounds)
        if config.self_training.is_student:
            task = dataclasses.replace(task, lesson=lesson_for(run, data, train_round, quiet))
        if classifier.front:
            tell(f"Computing features with {config.transfer.backbone}, or reading them back.")
            task = _with_features(run, task, classifier.front, ledger, origin, quiet)
        trainer = run.trainer(task, devices, orders)
        evaluator = Evaluator(classifier, task.inputs)
        sides = SideRuns(run, task, ledger, devices, origin, quiet)

        if (schedule := run.config.schedule).time_budget:
            tell(f"Timing this machine, to fit the run into {schedule.time_budget}.")
            costs = budget.rehearse(run.config, task, trainer, evaluator)
            whole = sides.added_to(costs)
            sides.train(ledger.side_updates or budget.updates_within(schedule, whole, origin, 0))
            # The run itself comes last, so that it makes up for any error in that estimate.
            run.set_updates(budget.updates_within(schedule, costs, origin, trainer.updates))
        else:
            sides.train(schedule.updates)
        run.describe()
        tell(_introduction(run, task, trainer))
        run.finish(task, trainer, evaluator, origin, quiet)

        chosen = chosen_checkpoint(folder)
        if not holds_step(folder.export, chosen.step):
            export_checkpoint(classifier, chosen, data.class_names, folder.export)
        if is_reviewed := sides.compares or not config.data.dataset:
            findings = review(sides, evaluator, chosen)
            write_page(findings, folder.report)
            tell(findings.summary())
            for warning in findings.warnings:
                warn(warning)
    return chosen, folder.report if is_reviewed else None


def evaluate_checkpoint(config: Config, path: Path) -> str:
    """The report line of one checkpoint, whose name may lack .npz as the original's do."""
    path = path if path.is_file() else Path(f"{path}.npz")
    if not path.is_file():
        raise UserError(
            f"--eval_ckpt: there is no {path}. Give a file such as RUN/tf/model.ckpt-00065536.npz."
        )
    checkpoint = checkpoints.load(path)
    data = config.data.load()
    classifier = Task.of(config, data, None).classifier
    checkpoint.check_fits(classifier.inference_state(), "Add its run's --flagfile=RUN/flags.cfg.")
    return report_line(checkpoint.step, Evaluator(classifier, data)(checkpoint.state))


def _with_features(
    run: Run, task: Task, front: Backbone, ledger: Ledger, origin: float, quiet: bool
) -> Task:
    run.set_cache_sizes(ledger.cache_sizes)
    config, last_save = run.config.fitted(task.data.image_shape), time.monotonic()
    allowed = config.schedule.time_budget
    deadline = origin + _FEATURES_SHARE * budget_seconds(allowed) if allowed else math.inf

    def keep_time() -> None:
        nonlocal last_save
        if time.monotonic() - last_save > 5:
            ledger.save(run.folder, origin)
            last_save = time.monotonic()

    features = compute_features(config, task.data, front, deadline, keep_time, quiet)
    ledger.cache_sizes = features.sizes()
    ledger.save(run.folder, origin)
    run.set_cache_sizes(ledger.cache_sizes)
    return dataclasses.replace(task, features=features)


def _introduction(run: Run, task: Task, trainer: Trainer) -> str:
    config, data, total = run.config, task.data, run.config.schedule.updates
    pool = f"{len(data.unlabeled):,} unlabelled, " * config.uses_pool
    lines = [
        f"Data: {len(data.labeled):,} labelled, {pool}{len(data.valid):,} validation and "
        f"{len(data.test):,} test images of {'×'.join(map(str, data.image_shape))}, "
        f"in {len(data.class_names)} classes",
        f"Training: {config.algorithm_name}, {task.classifier.weights.size:,} parameters, "
        f"{total:,} updates in {config.run.precision} on {trainer.placement}",
        f"Run folder: {run.folder.path}",
    ]
    if task.features and pool:
        used, views = len(task.features.pool), config.transfer.cached_views
        lines.insert(1, f"Features: {used:,} of the unlabelled images; augmented views: {views}")
    if lesson := task.lesson:
        lines.insert(1, f"Model-labelled: {len(set(lesson.rows)):,} images of the pool")
    if trainer.updates >= total:
        lines.append("This run has already finished.")
    elif trainer.updates:
        lines.append(f"Resuming from update {trainer.updates:,}.")
    return "\n".join(lines)
