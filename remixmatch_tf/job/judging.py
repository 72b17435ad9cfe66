"""The stage that calibrates a trained model, and scores it on images that it didn't learn from."""

import dataclasses

import numpy as np

from remixmatch_tf.data.arrays import NO_LABEL, Part
from remixmatch_tf.job.comparison import Comparison
from remixmatch_tf.job.job import Job
from remixmatch_tf.reporting.opinions import Opinions
from remixmatch_tf.reporting.trials import Kind, Trial
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.runs.assessment import Assessment, Estimate
from remixmatch_tf.runs.checkpoints import Checkpoint
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.runs.history import History
from remixmatch_tf.scores import Scores
from remixmatch_tf.serving.export import best_or_newest
from remixmatch_tf.shares import Share
from remixmatch_tf.training.evaluation import Evaluator
from remixmatch_tf.training.selection import FEWEST_TO_CALIBRATE, cautious_temperature


@dataclasses.dataclass(frozen=True)
class Judged:
    """The checkpoint to export, and the evidence of how good it is."""

    checkpoint: Checkpoint
    evaluator: Evaluator
    trials: list[Trial]
    """The most trustworthy first."""
    calibrated_on: Kind | None


def has_report(job: Job) -> bool:
    """A run on a named data set gets no report, unless it was compared with the labels alone."""
    return not job.config.data.dataset or Comparison(job).has_baseline


def judge(job: Job) -> Judged:
    """Also stores the outcome, from which exports and `summarize` take it."""
    chosen = best_or_newest(job.folder).for_classifier(job.task.classifier)
    evaluator, held_out = job.task.evaluator(), _held_out(job)
    temperature, calibrated_on = None, Kind.VALIDATION if "temperature" in chosen.state else None
    if not calibrated_on and Kind.AUDIT in held_out:
        temperature = _audit_temperature(evaluator, chosen, held_out[Kind.AUDIT])
        chosen, calibrated_on = chosen.calibrated(temperature), Kind.AUDIT if temperature else None
    trials = _trials(job, evaluator, chosen, held_out) if has_report(job) else []

    labels, best = len(job.task.data.labeled), trials[0] if trials else None
    estimate = _estimate(best.kind, best.hits) if best else _last_test(job, chosen.step)
    _store(job.folder, Assessment(chosen.step, "", labels, estimate, temperature))
    if best and best.labels_only is not None:
        estimate = _estimate(best.kind, best.labels_only.guesses == best.labels)
        _assess_baseline(job, estimate, held_out.get(Kind.AUDIT))
    return Judged(chosen, evaluator, trials, calibrated_on)


def _assess_baseline(job: Job, estimate: Estimate, audit: Part | None) -> None:
    """The report may tell the user to export the labels-only run instead."""
    folder, task, temperature = job.folder.labels_only, job.task.labels_only(), None
    chosen = best_or_newest(folder).for_classifier(task.classifier)
    if audit and "temperature" not in chosen.state:
        temperature = _audit_temperature(task.evaluator(), chosen, audit)
    _store(folder, Assessment(chosen.step, "", len(task.data.labeled), estimate, temperature))


def _held_out(job: Job) -> dict[Kind, Part]:
    inputs, audit = job.task.inputs, job.task.inputs.audit
    parts = {
        Kind.TEST: inputs.test,
        Kind.AUDIT: audit.labeled(inputs.class_names) if audit and audit.is_fair else None,
        Kind.VALIDATION: inputs.valid,
    }
    return {
        kind: part for kind, part in parts.items() if part and (kind is Kind.AUDIT or part.known())
    }


def _audit_temperature(evaluator: Evaluator, chosen: Checkpoint, audit: Part) -> float | None:
    rows = np.flatnonzero(audit.labels != NO_LABEL)
    if len(rows) < FEWEST_TO_CALIBRATE:
        return None
    logits = evaluator.outputs(chosen.state, audit.images[rows])["logits"]
    return round(cautious_temperature(logits, audit.labels[rows]), 3)


def _trials(
    job: Job, evaluator: Evaluator, chosen: Checkpoint, held_out: dict[Kind, Part]
) -> list[Trial]:
    config, comparison, trials = job.config, Comparison(job), []
    baseline: dict[Kind, tuple[Opinions, Scores]] = {}
    if comparison.has_baseline and held_out:
        task, (kind, part) = job.task.labels_only(), next(iter(held_out.items()))
        state = best_or_newest(job.folder.labels_only).for_classifier(task.classifier).state
        baseline[kind] = task.evaluator().examine(state, part)
    for kind, part in held_out.items():
        own_answers = evaluator.examine(chosen.state, part)
        trials.append(Trial.held_out(kind, part.labels, own_answers, baseline.get(kind)))
    labels = job.task.data.labeled.labels
    # The fold that holds out a class's only label has never seen that class.
    is_fair = np.bincount(labels)[labels] > 1
    if comparison.folds and is_fair.any():
        alone = comparison.out_of_fold(config.labels_only()) if comparison.has_baseline else None
        own = comparison.out_of_fold(config)[is_fair]
        trials.append(Trial(Kind.FOLDS, labels[is_fair], own, alone[is_fair] if alone else None))
    return trials


def _last_test(job: Job, step: int) -> Estimate | None:
    """From the history, which spares a named data set's run another pass over its test set."""
    accuracy, count = (
        History(job.folder.stats, step).last_test_scores().accuracy,
        int(np.sum(job.task.data.test.labels != NO_LABEL)),
    )
    if accuracy is None or not count:
        return None
    return _estimate(Kind.TEST, np.arange(count) < round(accuracy / 100 * count))


def _estimate(kind: Kind, hits: np.ndarray) -> Estimate:
    value, low, high = (round(percent, 4) for percent in Share.of(hits))
    return Estimate(value, low, high, len(hits), kind.value)


def _store(folder: RunFolder, assessment: Assessment) -> None:
    """A model that is judged again, after more of its audit was labelled, keeps its date."""
    earlier = Assessment.load(folder.assessment, assessment.step)
    date = earlier.date if earlier else checkpoints.date(folder.tf)
    dataclasses.replace(assessment, date=date).save(folder.assessment)
