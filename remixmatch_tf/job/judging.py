"""The stage that calibrates a trained model, and scores it on images that it didn't learn from."""

import dataclasses

import numpy as np

from remixmatch_tf.datasets.arrays import NO_LABEL, Part
from remixmatch_tf.job.comparison import Comparison
from remixmatch_tf.job.job import Job
from remixmatch_tf.job.task import Task
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.reporting.trials import Kind, Trial
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.runs.assessment import Assessment, Estimate
from remixmatch_tf.runs.checkpoints import Checkpoint
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.runs.history import History
from remixmatch_tf.serving.export import best_or_newest
from remixmatch_tf.support.opinions import Opinions
from remixmatch_tf.support.scores import Scores
from remixmatch_tf.support.shares import Share
from remixmatch_tf.training.evaluation import Evaluator
from remixmatch_tf.training.selection import FEWEST_TO_CALIBRATE, cautious_temperature

_PARTS = {Kind.TEST: "test", Kind.AUDIT: "audit", Kind.VALIDATION: "valid"}


@dataclasses.dataclass(frozen=True)
class Judged:
    """A run's model, and the evidence of how good it is."""

    folder: RunFolder
    classifier: Classifier
    checkpoint: Checkpoint
    evaluator: Evaluator
    calibrated_on: Kind | None
    trials: list[Trial] = dataclasses.field(default_factory=list)
    """The most trustworthy first."""
    harm: Trial | None = None
    """If this is the labels-only model, the trial in which it beat the one that used the pool."""

    def test_scores(self) -> Scores:
        if not self.trials:  # the history spares a named data set another pass over its test set
            return History(self.folder.stats, self.checkpoint.step).last_test_scores()
        return (self.trials[0].kind is Kind.TEST and self.trials[0].scores) or Scores()


def has_report(job: Job) -> bool:
    """A run on a named data set gets no report, unless it was compared with the labels alone."""
    return not job.config.data.dataset or Comparison(job).has_baseline


def judge(job: Job) -> Judged:
    """Returns the model to export. Exports and `summarize` take the outcome from what it stores."""
    held_out = _held_out(job.task)
    own, alone = _calibrated(job.task, job.folder, held_out), None
    if Comparison(job).has_baseline:
        alone = _calibrated(job.task.labels_only(), job.folder.labels_only, held_out)
    if not has_report(job):
        _store(job, own, _last_test(job, own))
        return own

    trials, trials_alone = _trials(job, held_out, own, alone)
    harm = _harm(trials) if job.task.screening else None
    _store(job, own, _estimate(trials), pool_hurt=bool(harm))
    if alone:
        _store(job, alone, _estimate(trials_alone))
    if alone and harm:
        return dataclasses.replace(alone, trials=trials_alone, harm=harm)
    return dataclasses.replace(own, trials=trials)


def _held_out(task: Task) -> dict[Kind, Part]:
    inputs, audit = task.inputs, task.inputs.audit
    parts = {
        Kind.TEST: inputs.test,
        Kind.AUDIT: audit.labeled(inputs.class_names) if audit and audit.is_fair else None,
        Kind.VALIDATION: inputs.valid,
    }
    return {
        kind: part for kind, part in parts.items() if part and (kind is Kind.AUDIT or part.known())
    }


def _calibrated(task: Task, folder: RunFolder, held_out: dict[Kind, Part]) -> Judged:
    """Validation images have calibrated the checkpoint that they chose. Else an audit does."""
    chosen, evaluator = best_or_newest(folder).for_classifier(task.classifier), task.evaluator()
    kind = Kind.VALIDATION if "temperature" in chosen.state else None
    audit = held_out[Kind.AUDIT].known() if Kind.AUDIT in held_out else None
    if not kind and audit and len(audit) >= FEWEST_TO_CALIBRATE:
        logits = evaluator.outputs(chosen.state, audit.images)["logits"]
        temperature = round(cautious_temperature(logits, audit.labels), 3)
        chosen, kind = chosen.calibrated(temperature), Kind.AUDIT
    return Judged(folder, task.classifier, chosen, evaluator, kind)


def _trials(
    job: Job, held_out: dict[Kind, Part], own: Judged, alone: Judged | None
) -> tuple[list[Trial], list[Trial]]:
    """The run's trials beside the labels alone, and those of the labels-only model by itself."""
    data, trials, trials_alone = job.task.data, [], []
    for kind, part in held_out.items():
        verdicts, lacking = job.task.verdicts(_PARTS[kind]), []
        groups = verdicts.groups[verdicts.scored]
        if kind is Kind.AUDIT and data.audit:
            groups = groups[[bool(name) for name in data.audit.names]]
            lacking = [name for name in data.audit.names if name not in ("", *data.class_names)]
        answers = own.evaluator.examine(own.checkpoint.state, part)
        theirs = alone.evaluator.examine(alone.checkpoint.state, part) if alone else None
        trials.append(Trial.held_out(kind, part.labels, answers, theirs, groups, lacking))
        if theirs:
            trials_alone.append(Trial.held_out(kind, part.labels, theirs, None, groups, lacking))
    if folds := _cross_validation(job):
        trials.append(folds)
        if folds.labels_only:
            trials_alone.append(dataclasses.replace(folds, own=folds.labels_only, labels_only=None))
    return trials, trials_alone


def _cross_validation(job: Job) -> Trial | None:
    comparison, labels = Comparison(job), job.task.data.labeled.labels
    if not comparison.folds:
        return None
    # A fold that holds out all the labels of a class has never seen that class.
    folds_of_class = np.bincount(np.unique([labels, comparison.fold_numbers], axis=1)[0])
    verdicts = job.task.verdicts("labeled")
    is_fair = (folds_of_class[labels] > 1) & ~verdicts.is_repeat
    if not is_fair.any():
        return None
    alone: Opinions | None = None
    if comparison.has_baseline:
        alone = comparison.out_of_fold(job.config.labels_only())[is_fair]
    own = comparison.out_of_fold(job.config)[is_fair]
    return Trial(Kind.FOLDS, labels[is_fair], own, alone, groups=verdicts.groups[is_fair])


def _harm(trials: list[Trial]) -> Trial | None:
    """The audit, or else the validation images, if they show that the pool hurt.

    The test may decide nothing, and the folds are not of the models at hand.
    """
    for trial in trials:
        gain = trial.gain() if trial.kind in (Kind.AUDIT, Kind.VALIDATION) else None
        if gain and (gain.low > 0 or gain.high < 0):
            return trial if gain.high < 0 else None
    return None


def _last_test(job: Job, judged: Judged) -> Estimate | None:
    accuracy, count = judged.test_scores().accuracy, np.sum(job.task.data.test.labels != NO_LABEL)
    if accuracy is None or not count:
        return None
    hits = np.arange(count) < round(accuracy / 100 * count)
    return Estimate.of(Share.of(hits), len(hits), Kind.TEST.value)


def _estimate(trials: list[Trial]) -> Estimate | None:
    if not trials:
        return None
    return Estimate.of(trials[0].accuracy(), len(trials[0].labels), trials[0].kind.value)


def _store(job: Job, judged: Judged, estimate: Estimate | None, pool_hurt: bool = False) -> None:
    """A model that is judged again, after more of its audit was labelled, keeps its date."""
    folder, step, temperature = judged.folder, judged.checkpoint.step, None
    if judged.calibrated_on is Kind.AUDIT:
        temperature = round(float(judged.checkpoint.state["temperature"]), 3)
    earlier = Assessment.load(folder.assessment, step)
    date = earlier.date if earlier else checkpoints.date(folder.tf)
    labels = len(job.task.data.labeled)
    Assessment(step, date, labels, estimate, temperature, pool_hurt).save(folder.assessment)
