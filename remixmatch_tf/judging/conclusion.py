"""The stages in which both jobs end: judge, export and report."""

import dataclasses
from pathlib import Path

import keras

from remixmatch_tf.judging.outcome import Outcome
from remixmatch_tf.judging.report import write_report
from remixmatch_tf.judging.verdict import Verdict, judge
from remixmatch_tf.reporting.trials import Kind
from remixmatch_tf.serving.export import export_checkpoint, is_exported
from remixmatch_tf.support.scores import Scores
from remixmatch_tf.training.budget import compute


@dataclasses.dataclass(frozen=True)
class Result:
    """What a finished job made.

    Keep the export rather than `model` if the network is a built-in one, which cannot be saved as
    `.keras`, or if `whiten` is set, since `model` lacks that step.
    """

    run_dir: Path
    export_dir: Path
    accuracy: float | None
    """The exported model's accuracy on the test set, in percent; None without a test set."""
    model: keras.Model
    """The model with the exported weights.

    It takes images in [-1, 1], standardised if `whiten` is set, and of the side `crop` if that is
    set. On a worker other than the chief, it has the weights of the last update; with the
    photos preset it is None there.
    """
    report: Path | None = None
    """The page that a run on your own images, or one with `compare`, ends with."""
    mean_recall: float | None = None
    """Like `accuracy`, with every class weighing the same."""
    auroc: float | None = None
    """In percent, how well the model tells the test images of unknown classes from the others."""
    flops: int | None = None
    """The FLOPs of the training updates, in all rounds; None if they could not be counted."""
    valid_accuracy: float | None = None
    """Like `accuracy`, on the validation images, if there are several. Tune by this one."""
    valid_mean_recall: float | None = None


def conclude(outcome: Outcome, advises: bool = True) -> Verdict:
    """`advises` says whether to print the next step, which a job with more to do leaves out."""
    verdict, folder = judge(outcome), outcome.model.folder
    if not is_exported(folder, verdict.model.checkpoint.step):
        export_checkpoint(verdict.model.classifier, verdict.model.checkpoint, folder, folder.export)
    if outcome.has_report:
        write_report(outcome, verdict, advises)
    return verdict


def finish(outcome: Outcome) -> Result:
    """Concludes a job's last run, and puts the exported weights into the Keras layers.

    Any later training of that classifier would start from those weights.
    """
    verdict, folder = conclude(outcome), outcome.model.folder
    valid = verdict.scores(Kind.VALIDATION) if outcome.inputs.has_valid else Scores()
    return Result(
        run_dir=folder.path,
        export_dir=folder.export,
        accuracy=verdict.test.accuracy,
        model=verdict.model.classifier.adopt(verdict.model.checkpoint.state),
        report=folder.report if outcome.has_report else None,
        mean_recall=verdict.test.mean_recall,
        auroc=verdict.test.auroc,
        flops=compute.spent_by(folder),
        valid_accuracy=valid.accuracy,
        valid_mean_recall=valid.mean_recall,
    )
