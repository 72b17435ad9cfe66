"""What the owner of a model should do next, the most useful step first."""

import csv
import io
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from remixmatch_tf.reporting.findings import Findings
from remixmatch_tf.reporting.trials import Kind
from remixmatch_tf.support.console import counted

_FEWEST_LABELS = 2  # of a class: nothing can check a lone label
_ENOUGH_LABELS = 5
_AUDIT = 50
_SEARCH = 50  # picks in which to look for a class that the model lacks
_WIDE_INTERVAL = 20  # points
_WEAK_RECALL, _WEAK_GAP = 90, 10  # under this, and this far below the accuracy
_GOOD_ACCURACY, _USELESS_ERROR = 95, 50
_NOTABLE_FOREIGN_SHARE = 0.03
_LISTED_CLASSES, _MOST_CLASSES_ASKED = 3, 20


class Step(NamedTuple):
    """Something to do and why, perhaps with its command or the report's section about it."""

    action: str
    reason: str
    command: str = ""
    section: str = ""


def next_steps(findings: Findings) -> list[Step]:
    """Empty for a run on a named data set, whose labels are not the user's to add to."""
    if not findings.is_own_data:
        return []
    rules = (
        _labels_only,
        _missing_classes,
        _waiting_audit,
        _lone_labels,
        _audit,
        _suspects,
        _weak_classes,
        _foreign,
        _more_labels_or_ship,
    )
    steps = [step for rule in rules for step in rule(findings)]
    # A round of labelling needs the labels of the one before, so only the first gets its command.
    rounds = [
        n for n, x in enumerate(steps) if x.command.split(" ")[1:2] in (["suggest"], ["label"])
    ]
    return [x._replace(command="") if n in rounds[1:] else x for n, x in enumerate(steps)]


def _labels_only(findings: Findings) -> Iterator[Step]:
    """An audit or validation images would have decided this. A test must decide nothing."""
    if findings.trial and (gain := findings.trial.gain()) and gain.high < 0:
        model = f"--model={findings.run_dir}/labels_only"
        yield Step(
            "Export the model that learnt the labels alone, and use that one.",
            f"The unlabelled images hurt: {gain.as_change()}.",
            shlex.join(["remixmatch", "export", model, "--output=labels_only_model"]),
        )


def _missing_classes(findings: Findings) -> Iterator[Step]:
    if missing := findings.missing_classes:
        yield Step(
            f"Label five images of {_listed([name for name, _ in missing.most_common()])}.",
            f"The audit has {counted(missing.total(), 'image')} that the model must get wrong, "
            "because no training label names their class. The audit's own are never trained on, "
            "so look for others among these picks, which favour what has no label yet.",
            _suggest(findings, f"--count={_SEARCH}"),
        )


def _waiting_audit(findings: Findings) -> Iterator[Step]:
    if findings.waiting_audit:
        yield Step(
            f"Label the {counted(findings.waiting_audit, 'audit image')} still without a label.",
            "An audit is only fair when it is complete, because the images left for later tend to "
            "be the hard ones. Then give the same command, with the filled-in table as --labeled.",
        )


def _lone_labels(findings: Findings) -> Iterator[Step]:
    if lone := np.flatnonzero(findings.label_counts < _FEWEST_LABELS).tolist():
        reason = "A class with fewer than two labels can be neither learnt well nor checked."
        yield _five_more(findings, lone, reason)


def _five_more(findings: Findings, classes: Sequence[int], reason: str) -> Step:
    names, row = [findings.class_names[number] for number in classes], io.StringIO()
    asked = names[:_MOST_CLASSES_ASKED]
    csv.writer(row, lineterminator="").writerow(asked)
    command = _suggest(findings, f"--classes={row.getvalue()}", f"--count={5 * len(asked)}")
    return Step(f"Label five more of {_listed(names)}.", reason, command)


def _audit(findings: Findings) -> Iterator[Step]:
    trial = findings.trial
    if findings.waiting_audit:
        return
    if not (trial and trial.is_fair_sample):
        reason = (
            "Only images drawn at random can tell how good this model is. They also calibrate its "
            "confidences, and give a threshold that keeps its word."
        )
        yield _audit_step(findings, f"Label an audit of {_AUDIT} random images.", reason)
    elif (width := np.ptp(trial.accuracy())) > _WIDE_INTERVAL or not findings.threshold:
        reason = f"The accuracy's interval is still {width:.0f} points wide."
        if trial.kind is Kind.AUDIT:
            yield _audit_step(findings, f"Add {_AUDIT} images to the audit.", reason)
        else:
            yield Step(f"Add {_AUDIT} random images to the {trial.kind.value} set.", reason)


def _audit_step(findings: Findings, action: str, reason: str) -> Step:
    if command := _suggest(findings, "--count=0", f"--audit={_AUDIT}"):
        return Step(action, reason, command)
    return Step(f"Label {_AUDIT} random images, and give them as the test set.", reason)


def _suspects(findings: Findings) -> Iterator[Step]:
    if findings.suspect_count:
        action = f"Check {counted(findings.suspect_count, 'label')} that may be wrong."
        yield Step(
            action, "With few labels, a wrong one can mislead a whole class.", "", "suspects"
        )


def _weak_classes(findings: Findings) -> Iterator[Step]:
    trial, counts = findings.trial, findings.label_counts
    recalls = trial.recalls() if trial else {}
    if trial and recalls:
        number = min(recalls, key=lambda each: recalls[each].value)
        if recalls[number].value < min(_WEAK_RECALL, trial.accuracy().value - _WEAK_GAP):
            reason = f"It is the weakest class: the model found {trial.found(number)} such images."
            yield _five_more(findings, [number], reason)
            return
    rare = [n for n in np.argsort(counts) if _FEWEST_LABELS <= counts[n] < _ENOUGH_LABELS]
    if rare and counts.max() >= 2 * counts[rare[0]]:
        reason = f"A class with under {_ENOUGH_LABELS} labels easily loses images to the others."
        yield _five_more(findings, rare, reason)


def _foreign(findings: Findings) -> Iterator[Step]:
    if (foreign := findings.foreign) and foreign.open_share >= _NOTABLE_FOREIGN_SHARE:
        yield Step(
            "Look at the images that are unlike every class.",
            f"They are {foreign.open_share:.0%} of the pool. If they show a class that you need, "
            "label five of them. If not, mark two as “none of these”.",
            section="unfamiliar",
        )


def _more_labels_or_ship(findings: Findings) -> Iterator[Step]:
    trial = findings.trial
    is_measured = trial is not None and trial.is_fair_sample
    if not (trial and is_measured and trial.accuracy().value >= _GOOD_ACCURACY):
        count = int(np.clip(2 * len(findings.class_names), 10, 100))
        yield Step(
            f"Label {count} more images, if you need a better model.",
            "Images that this model is unsure of teach it the most.",
            _suggest(findings, f"--count={count}"),
        )
    if is_measured and (threshold := findings.threshold) and threshold.error.high < _USELESS_ERROR:
        share = (
            f"its surest {threshold.coverage:.0f}% of the" if threshold.coverage < 99.5 else "all"
        )
        yield Step(
            "Use the model.",
            f"If you keep {share} answers, at most about {threshold.error.high:.0f} in 100 are "
            "wrong, on images like those that it was scored on.",
            shlex.join(["remixmatch", "serve", f"--model={findings.run_dir}"]),
            "threshold",
        )


def _suggest(findings: Findings, *flags: str) -> str:
    if not findings.pool:
        return ""
    if findings.live_table:
        places = [f"--images={findings.pool}", f"--output={findings.live_table}"]
        return shlex.join(["remixmatch", "label", *places])
    places = [f"--model={findings.run_dir}"]
    places += [f"--images={findings.pool}"] if findings.names_pool else []
    return shlex.join(["remixmatch", "suggest", *places, *flags, f"--output={findings.next_table}"])


def _listed(names: Sequence[str]) -> str:
    quoted = [f"“{name}”" for name in names[:_LISTED_CLASSES]]
    if rest := len(names) - len(quoted):
        quoted.append(f"{rest:,} other {'class' if rest == 1 else 'classes'}")
    if len(quoted) == 1:
        return quoted[0]
    return f"each of {', '.join(quoted[:-1])} and {quoted[-1]}"
