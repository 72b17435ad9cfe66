"""A job from start to end. `_work` lists the stages that follow loading."""

import contextlib
import dataclasses
from pathlib import Path

import keras
import tensorflow as tf

from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.job import (
    announcements,
    compute,
    features,
    guessing,
    judging,
    length,
    report,
    sampled_images,
    self_training,
)
from remixmatch_tf.job.folder_choice import opened_run
from remixmatch_tf.job.image_size import for_arrays, with_image_size
from remixmatch_tf.job.job import Job
from remixmatch_tf.job.judging import Judged
from remixmatch_tf.job.records import record_of
from remixmatch_tf.job.task import Task
from remixmatch_tf.networks.classifier import ModelMaker
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.serving.export import export_checkpoint, is_exported
from remixmatch_tf.support import signals
from remixmatch_tf.support.console import quietly, say
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.training.distributed import workers
from remixmatch_tf.training.distributed.cluster import Cluster, explaining_losses
from remixmatch_tf.training.distributed.devices import Devices, claim_devices
from remixmatch_tf.training.distributed.memory import explaining_memory


@dataclasses.dataclass(frozen=True)
class Result:
    """What a finished job made."""

    run_dir: Path
    export_dir: Path
    accuracy: float | None
    """The exported model's accuracy on the test set, in percent; None without a test set."""
    model: keras.Model
    """The model with the exported weights.

    It takes images in [-1, 1], standardised if `whiten` is set, and of the side `crop` if that is
    set. On a worker other than the chief, it has the weights of the last update.
    """
    report: Path | None = None
    """The page that a run on your own images, or one with `compare`, ends with."""
    mean_recall: float | None = None
    """Like `accuracy`, with every class weighing the same."""
    auroc: float | None = None
    """In percent, how well the model tells the test images of unknown classes from the others."""
    flops: int | None = None
    """The FLOPs of the training updates, in all rounds; None if they could not be counted."""


@dataclasses.dataclass(frozen=True)
class Request:
    """What the user asks for. `data` and `network`, if given, replace --dataset and --arch."""

    config: Config
    started: float
    """The time.monotonic() from which the job's time counts."""
    data: Data | None = None
    network: keras.Model | ModelMaker | None = None


def run_job(request: Request) -> Result:
    """Trains a classifier, or resumes its run, and exports it."""
    if request.config.run.log_device_placement:
        tf.debugging.set_log_device_placement(True)
    devices = claim_devices(request.config)
    with signals.stopping_in_order(), explaining_memory():
        if devices.cluster:
            return _run_in_cluster(request, devices, devices.cluster)
        return _lead(*_load(request), devices, None, request.started)


def _load(request: Request) -> tuple[Config, Task]:
    """Loads the data, fills in the settings that depend on it, and builds the classifier."""
    config = request.config
    config.check_complete()
    if data := request.data:
        config = for_arrays(config, data.image_shape)
    else:
        config = with_image_size(config)
        data = config.data.load(tell=say)
    config = features.within_pool(config, data).fitted(data.image_shape)
    config = config.for_classes(data.class_names, tell=say)
    task = Task.of(config, data, request.network)
    for remark in task.screening.remarks() if task.screening else []:
        say(remark)
    return config, task


def _lead(
    config: Config, task: Task, devices: Devices, orders: workers.Orders | None, started: float
) -> Result:
    with opened_run(config, task) as run:
        if orders and run.config.data != config.data:  # the other workers would sample otherwise
            raise UserError("To resume that run on several workers, add --shuffle_buffer=0.")
        job = Job.of(run, task, devices, orders, started)
        for number in self_training.rounds_to_train(job):
            with job.earlier_round(self_training.begin_round(job, number), number) as earlier:
                _work(earlier, is_last=False)
            job = self_training.after_round(job, number)
        judged, page = _work(job)
    test, model = judged.test_scores(), judged.classifier.adopt(judged.checkpoint.state)
    flops = compute.spent_by(run.folder)
    made = run.folder.path, run.folder.export, test.accuracy, model, page
    return Result(*made, mean_recall=test.mean_recall, auroc=test.auroc, flops=flops)


def _work(job: Job, is_last: bool = True) -> tuple[Judged, Path | None]:
    """Returns the exported model and the report. Each stage skips what is already done."""
    job = self_training.add_teacher_labels(job)
    job = features.add_features(job)
    job = guessing.add_guesses(job)
    sampled_images.keep_sample(job)
    trainer = job.run.trainer(job.task, job.devices, job.orders)
    job = length.settle_length(job.within_flops(trainer), trainer)
    sampled_images.share_sample(job)
    sampled_images.keep_outlines(job)
    job.run.describe()
    announcements.introduce(job, trainer)
    job = job.trained(trainer)
    judged = judging.judge(job)
    _export(job, judged)
    return judged, report.write_report(job, judged, advises=is_last)


def _export(job: Job, judged: Judged) -> None:
    chosen = judged.checkpoint
    if not is_exported(job.folder, chosen.step):
        export_checkpoint(judged.classifier, chosen, job.folder, job.folder.export)


def _run_in_cluster(request: Request, devices: Devices, cluster: Cluster) -> Result:
    """The chief does the job. The other workers only mirror its trainer."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(explaining_losses())
        with workers.preparing_together(cluster) as ready, quietly(cluster.rank > 0):
            config, task = _load(request)
            ready.append(record_of(config, task))
        if cluster.rank:
            return _follow(config, task, devices, cluster)
        orders = workers.Orders(cluster)
        stack.enter_context(orders.until_the_end())
        stack.enter_context(explaining_memory())  # so that the others hear of it too
        result = _lead(config, task, devices, orders, request.started)
        orders.outcome = {"run_dir": str(result.run_dir), "accuracy": result.accuracy}
        orders.outcome["flops"] = result.flops
        return result


def _follow(config: Config, task: Task, devices: Devices, cluster: Cluster) -> Result:
    say(f"Worker {cluster.rank} of {cluster.size} is ready. The chief, 0, reports and writes.")
    outcome, trainer = workers.follow(cluster, lambda: task.trainer(config, devices))
    folder, model = RunFolder(Path(outcome["run_dir"])), task.classifier.adopt(trainer.state())
    return Result(folder.path, folder.export, outcome["accuracy"], model, flops=outcome["flops"])
