"""Calibrates a job's models, and scores them on images that they didn't learn from."""

import dataclasses

import numpy as np

from remixmatch_tf.datasets.arrays import NO_LABEL, Data, Part
from remixmatch_tf.judging.outcome import Model, Outcome
from remixmatch_tf.reporting.trials import Kind, Trial
from remixmatch_tf.runs import weights
from remixmatch_tf.runs.assessment import Assessment, Estimate
from remixmatch_tf.runs.history import History
from remixmatch_tf.support.scores import Scores
from remixmatch_tf.support.shares import Share
from remixmatch_tf.training.selection import FEWEST_TO_CALIBRATE, cautious_temperature

PARTS = {Kind.TEST: "test", Kind.AUDIT: "audit", Kind.VALIDATION: "valid", Kind.FOLDS: "labeled"}


@dataclasses.dataclass(frozen=True)
class Verdict:
    """A calibrated model, and the evidence of how good it is."""

    model: Model
    calibrated_on: Kind | None
    trials: list[Trial] = dataclasses.field(default_factory=list)
    """The most trustworthy first."""
    harm: Trial | None = None
    """If this is the labels-only model, the trial in which it beat the one that used the pool."""
    logged: dict[Kind, Scores] = dataclasses.field(default_factory=dict)
    """The scores from the history, which spare a run without a report another pass."""

    def scores(self, kind: Kind) -> Scores:
        tried = (trial.scores for trial in self.trials if trial.kind is kind)
        return next(tried, self.logged.get(kind)) or Scores()

    @property
    def test(self) -> Scores:
        return self.scores(Kind.TEST)


def judge(outcome: Outcome) -> Verdict:
    """Returns the verdict on the model to export. It stores one for each model."""
    held_out = _held_out(outcome.inputs)
    own, alone = _calibrated(outcome.model, held_out), None
    if outcome.labels_only:
        alone = _calibrated(outcome.labels_only, held_out)
        alone = dataclasses.replace(alone, trials=_trials(outcome, held_out, alone.model))
        _store(alone, outcome.inputs)
    if outcome.has_report:
        trials = _trials(outcome, held_out, own.model)
        if alone:
            trials = [each.beside(other) for each, other in zip(trials, alone.trials, strict=True)]
        own = dataclasses.replace(own, trials=trials)
    else:
        history = History(own.model.folder.stats, own.model.checkpoint.step)
        logged = {kind: history.last_scores(PARTS[kind]) for kind in (Kind.TEST, Kind.VALIDATION)}
        own = dataclasses.replace(own, logged=logged)
    harm = None if outcome.screening.data.is_named else _harm(own.trials)
    _store(own, outcome.inputs, pool_hurt=bool(harm))
    return dataclasses.replace(alone, harm=harm) if alone and harm else own


def _held_out(inputs: Data) -> dict[Kind, Part]:
    audit = inputs.audit
    parts = {
        Kind.TEST: inputs.test,
        Kind.AUDIT: audit.labeled(inputs.class_names) if audit and audit.is_fair else None,
        Kind.VALIDATION: inputs.valid,
    }
    return {
        kind: part for kind, part in parts.items() if part and (kind is Kind.AUDIT or part.known())
    }


def _calibrated(model: Model, held_out: dict[Kind, Part]) -> Verdict:
    """Validation images have calibrated the weights as they were stored. Else an audit does."""
    if "temperature" in model.checkpoint.state:
        return Verdict(model, Kind.VALIDATION)
    audit = held_out[Kind.AUDIT].known() if Kind.AUDIT in held_out else None
    if not audit or len(audit) < FEWEST_TO_CALIBRATE:
        return Verdict(model, None)
    logits = model.evaluator.outputs(model.checkpoint.state, audit.images)["logits"]
    checkpoint = model.checkpoint.calibrated(round(cautious_temperature(logits, audit.labels), 3))
    return Verdict(dataclasses.replace(model, checkpoint=checkpoint), Kind.AUDIT)


def _trials(outcome: Outcome, held_out: dict[Kind, Part], model: Model) -> list[Trial]:
    data, trials = outcome.inputs, []
    for kind, part in held_out.items():
        verdicts, lacking = outcome.screening.verdicts[PARTS[kind]], []
        groups, rows = verdicts.groups[verdicts.scored], np.flatnonzero(part.labels != NO_LABEL)
        if kind is Kind.AUDIT and data.audit:
            rows = np.flatnonzero([bool(name) for name in data.audit.names])
            groups = groups[rows]
            lacking = [name for name in data.audit.names if name not in ("", *data.class_names)]
        opinions, scores = model.evaluator.examine(model.checkpoint.state, part)
        trial = Trial.held_out(kind, part.labels, opinions, scores, groups, lacking)
        trials.append(dataclasses.replace(trial, rows=rows.tolist()))
    if model.out_of_fold:
        labels, verdicts = data.labeled.labels, outcome.screening.verdicts["labeled"]
        # A fold that holds out all the labels of a class has never seen that class.
        folds_of_class = np.bincount(np.unique([labels, outcome.folds.numbers], axis=1)[0])
        if (is_fair := (folds_of_class[labels] > 1) & ~verdicts.is_repeat).any():
            opinions, groups = model.out_of_fold[is_fair], verdicts.groups[is_fair]
            places = np.flatnonzero(is_fair).tolist()
            trials.append(Trial(Kind.FOLDS, labels[is_fair], opinions, groups=groups, rows=places))
    return trials


def _harm(trials: list[Trial]) -> Trial | None:
    """The audit, or else the validation images, if they show that the pool hurt.

    The test may decide nothing, and the folds are not of the models at hand.
    """
    for trial in trials:
        gain = trial.gain() if trial.kind in (Kind.AUDIT, Kind.VALIDATION) else None
        if gain and (gain.low > 0 or gain.high < 0):
            return trial if gain.high < 0 else None
    return None


def _estimate(verdict: Verdict, test: Part) -> Estimate | None:
    if trial := next(iter(verdict.trials), None):
        return Estimate.of(trial.accuracy(), len(trial.labels), trial.kind.value)
    accuracy, count = verdict.test.accuracy, np.sum(test.labels != NO_LABEL)
    if accuracy is None or not count:
        return None
    hits = np.arange(count) < round(accuracy / 100 * count)
    return Estimate.of(Share.of(hits), len(hits), Kind.TEST.value)


def _store(verdict: Verdict, data: Data, pool_hurt: bool = False) -> None:
    """A model that is judged again, after more of its audit was labelled, keeps its date."""
    folder, checkpoint, temperature = verdict.model.folder, verdict.model.checkpoint, None
    if verdict.calibrated_on is Kind.AUDIT:
        temperature = round(float(checkpoint.state["temperature"]), 3)
    earlier = Assessment.load(folder.assessment, checkpoint.step)
    date = earlier.date if earlier else weights.date(folder)
    found = len(data.labeled), _estimate(verdict, data.test), temperature, pool_hurt
    Assessment(checkpoint.step, date, *found).save(folder.assessment)
