"""Asks a finished run's model the questions that its report answers, and writes the page."""

import collections
import dataclasses
import itertools
import os
from pathlib import Path

import numpy as np

from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.arrays import NO_LABEL
from remixmatch_tf.job import compute
from remixmatch_tf.job.comparison import FEWEST_LABELS, Comparison
from remixmatch_tf.job.graph_teacher import GraphTeacher
from remixmatch_tf.job.job import Job
from remixmatch_tf.job.judging import Judged, has_report
from remixmatch_tf.job.pool_review import PoolReview, picture
from remixmatch_tf.reporting.advice import next_steps
from remixmatch_tf.reporting.findings import Findings, collapse_warning
from remixmatch_tf.reporting.page import write_page
from remixmatch_tf.reporting.suspects import VOTERS, can_judge, suspect_rows
from remixmatch_tf.support.console import say, warn
from remixmatch_tf.support.paths import as_text, as_typed
from remixmatch_tf.training import flops

_MOST_SUSPECTS_SHOWN = 48


def write_report(job: Job, judged: Judged, advises: bool = True) -> Path | None:
    if not has_report(job):
        return None
    review = PoolReview.of(job.task, judged)
    findings = _with_pool(_findings(job, judged), job, review)
    findings = _with_suspects(findings, job, review)
    write_page(_for_others(findings, job.folder.path), job.folder.report)
    say(findings.summary())
    for warning in findings.warnings:
        warn(warning)
    for step in next_steps(findings)[:1] if advises else []:
        say(f"Next: {step.action}" + (f"\n  {step.command}" if step.command else ""))
    return job.folder.report


def _findings(job: Job, judged: Judged) -> Findings:
    data, options = job.task.data, job.config.data
    audited, known = data.audit.names if data.audit else (), {"", *data.class_names}
    # Without --unlabeled, the pool is the rows of the table that have no label.
    has_own_pool = len(data.unlabeled) > len(data.labeled) and os.path.isfile(options.labeled)
    pool = options.unlabeled or (options.labeled if has_own_pool else "")
    return Findings(
        method="labels only" if judged.harm else job.config.algorithm_name,
        class_names=data.class_names,
        label_counts=data.label_counts(),
        trials=judged.trials,
        why_no_trial=_why_no_trial(job),
        left_out=job.task.screening.remarks() if job.task.screening else [],
        uses_pool=job.config.uses_pool,
        reports_recall=job.config.reports_recall,
        calibrated_on=judged.calibrated_on,
        why_labels_only=_why_labels_only(job, judged),
        facts=_facts(job, judged),
        waiting_audit=audited.count(""),
        missing_classes=collections.Counter(name for name in audited if name not in known),
        is_own_data=not options.dataset,
        run_dir=as_typed(job.folder.path) or as_text(job.folder.path),
        pool=pool and (as_typed(Path(pool)) or as_text(pool)),
        next_table=next(filter(_is_free, map("to_label_{}.csv".format, itertools.count(2)))),
    )


def _for_others(findings: Findings, run: Path) -> Findings:
    """The page may be sent on, so its commands must do without absolute paths."""
    if not as_typed(run):
        findings = dataclasses.replace(findings, run_dir=as_text(run.name), is_run_elsewhere=True)
    names_pool = not (findings.is_run_elsewhere or os.path.isabs(findings.pool))
    return dataclasses.replace(findings, names_pool=names_pool)


def _is_free(name: str) -> bool:
    return not os.path.lexists(name)


def _why_no_trial(job: Job) -> str:
    task, count = job.task, len(np.unique(job.task.verdicts("labeled").groups))
    if task.data.audit and task.data.audit.names:
        return "The model will be scored once nine tenths of the audit are labelled."
    if task.screening and any(each.is_seen.any() for each in task.screening.verdicts.values()):
        return (
            "Accuracy is not measured, because the held-out images show what the labelled ones "
            "show. Hold out images of other subjects or videos."
        )
    if not Comparison(job).has_enough_labels:
        return (
            f"{count} labelled images are too few to tell how well the model does. "
            f"Label at least {FEWEST_LABELS}, or an audit, or give --valid or --test."
        )
    return (
        "Nothing was held out to score the model on. Label an audit, or give --valid or --test; "
        "or, with a single worker and no teacher, --folds."
    )


def collapse_warnings(config: Config, review: PoolReview) -> list[str]:
    """Compares the guesses for the pool with the best knowledge of its classes' shares."""
    task, names = review.task, review.task.data.class_names
    # A pool that a survey found uneven earns uneven guesses, so those for its draws decide.
    if config.surveys_pool and (survey := task.survey).rows is not None:
        drawn_counts = review.weighted_guess_counts(survey.rows)
        if not collapse_warning(names, survey.shares, drawn_counts):
            return []
    expected_counts = task.data.label_counts()
    if task.graph:
        expected_counts = _graph_counts(task.graph, len(names))
    elif config.data.protocol():  # its pool need not have the labels' proportions
        hidden = task.data.unlabeled.labels
        expected_counts = np.bincount(hidden[hidden != NO_LABEL], None, len(names))
    return collapse_warning(names, expected_counts, review.guess_counts())


def _graph_counts(graph: GraphTeacher, class_count: int) -> np.ndarray:
    """The graph has estimated the shares, on all of the pool."""
    return np.bincount(graph.guesses.guesses[~graph.guesses.foreign], None, class_count)


def _with_pool(findings: Findings, job: Job, review: PoolReview) -> Findings:
    graph, class_count = job.task.graph, len(findings.class_names)
    return dataclasses.replace(
        findings,
        guess_counts=_graph_counts(graph, class_count) if graph else review.guess_counts(),
        warnings=collapse_warnings(job.config, review),
        pool_map=review.map(),
        typical=review.typical(),
        foreign=review.foreign(),
        least_familiar=review.least_familiar(),
        uncertain=review.uncertain(),
    )


def _with_suspects(findings: Findings, job: Job, review: PoolReview) -> Findings:
    """The model has learnt each label by heart, right or wrong, so other opinions are asked."""
    comparison, data = Comparison(job), job.task.data
    fold, votes = comparison.out_of_fold(job.config) if comparison.folds else None, review.votes()
    if not (first := fold or votes) or not can_judge(data.labeled.labels, fold, votes):
        return findings
    rows = suspect_rows(data.labeled.labels, fold, votes)
    sources = ["a model that did not see that label"] if fold else []
    sources += [f"the guesses for the {VOTERS} most similar unlabelled images"] if votes else []
    return dataclasses.replace(
        findings,
        suspects=[picture(data, "labeled", n, first, n) for n in rows[:_MOST_SUSPECTS_SHOWN]],
        suspect_count=len(rows),
        second_opinion=("both " if fold and votes else "") + " and ".join(sources),
    )


def _why_labels_only(job: Job, judged: Judged) -> str:
    if harm := judged.harm:
        return (
            "The unlabelled images hurt, so the exported model learnt the labels alone. On "
            f"{harm.images} it scores {harm.accuracy(harm.labels_only).value:.1f}%, and the model "
            f"that used them {harm.accuracy().value:.1f}%."
        )
    if not (graph := job.task.graph) or graph.teaches:
        return ""
    if not (evidence := graph.guesses.evidence).hurts:
        return "The pool had no new images of these classes, so the model learnt the labels alone."
    return (
        "The unlabelled images hurt, so the exported model learnt the labels alone. Of "
        f"{evidence.tested:,} images whose labels were hidden in a check, using the pool turned "
        f"{evidence.lost:,} from right to wrong, and {evidence.won:,} from wrong to right."
    )


def _facts(job: Job, judged: Judged) -> dict[str, str]:
    config, task, transfer = job.config, job.task, job.config.transfer
    exported = judged.checkpoint
    used = len(task.inputs.unlabeled) if config.plan.views else task.taught_images
    readings = {}
    if task.graph and task.graph.teaches and task.classifier.backbone:
        used, guesses = len(task.graph.features.pool), task.graph.guesses
        pairs = zip(task.classifier.backbone.reading_names, guesses.reading_weights, strict=True)
        readings["Images compared by"] = ", ".join(f"{name} ({share:.0%})" for name, share in pairs)
    updates = f"{config.schedule.updates:,}"
    if Comparison(job).has_baseline:
        updates += f"; labels only: {job.state.side_updates:,}"
    best = f"update {exported.step // config.schedule.batch:,}, the best on the validation images"
    best += " by mean recall" if config.run.select_by == "mean_recall" else ""
    spent = compute.spent_by(job.folder)
    source = Path(transfer.backbone).name if os.path.isabs(transfer.backbone) else transfer.backbone
    pretrained = f"{source}, {transfer.backbone_mode}"
    return {
        "Network": job.run.record.settings.get("arch") or pretrained,
        "Image size": "×".join(map(str, task.data.image_shape[:2])),
        "Labelled images": f"{len(task.data.labeled):,}",
        "Pool images used": f"{0 if judged.harm else used:,} of {len(task.data.unlabeled):,}",
        **readings,
        "Updates": updates,
        **({"Training compute": flops.described(spent)} if spent else {}),
        "Exported weights": best if "valid_accuracy" in exported.state else "the last update's",
    }
