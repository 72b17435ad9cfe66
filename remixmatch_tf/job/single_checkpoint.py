"""--eval_ckpt, with which the original's scripts score a checkpoint and train nothing."""

from pathlib import Path

from remixmatch_tf.config import loading
from remixmatch_tf.config.config import Config
from remixmatch_tf.job.task import Task
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.support.console import quietly
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.training.evaluation import accuracy_line


def evaluate_checkpoint(config: Config, path: Path) -> str:
    """The accuracies of one checkpoint, whose name may lack .npz as the original's do."""
    path = path if path.is_file() else Path(f"{path}.npz")
    if not path.is_file():
        raise UserError(
            f"--eval_ckpt: there is no {path}. Give a file such as RUN/tf/model.ckpt-00065536.npz."
        )
    stored = checkpoints.load(path)
    stored = stored if config.data.dataset else stored.exported()  # as in the run's curves
    run = RunFolder(path.parent.parent)
    with quietly(True):
        config, screening = loading.load(
            config, begun=run.record().prepared() if run.is_run else None
        )
    task = Task.of(config, screening.data, None)
    checkpoint = stored.for_classifier(task.classifier)
    remedy = "Add its run's --flagfile=RUN/flags.cfg."
    checkpoint.check_fits(task.classifier.inference_state(), remedy)
    scores = task.evaluator().scores(checkpoint.state)
    return accuracy_line(checkpoint.step, scores, config.reports_recall)
