"""Asks a finished run's model the questions that its report answers, and writes the page."""

import collections
import dataclasses
import itertools
import os
from pathlib import Path

import numpy as np

from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.arrays import NO_LABEL
from remixmatch_tf.judging.folds import FEWEST_LABELS
from remixmatch_tf.judging.outcome import Outcome
from remixmatch_tf.judging.pool_review import PoolReview, picture
from remixmatch_tf.judging.verdict import Verdict
from remixmatch_tf.reporting.advice import next_steps
from remixmatch_tf.reporting.findings import Findings, collapse_warning
from remixmatch_tf.reporting.page import write_page
from remixmatch_tf.reporting.suspects import VOTERS, can_judge, suspect_rows
from remixmatch_tf.support.console import say, warn
from remixmatch_tf.support.opinions import Opinions
from remixmatch_tf.support.paths import as_text, as_typed

_MOST_SUSPECTS_SHOWN = 48


def write_report(outcome: Outcome, verdict: Verdict, advises: bool) -> None:
    folder = outcome.model.folder
    review = PoolReview.of(outcome.screening.data, outcome.inputs, outcome.pool, verdict.model)
    findings = _with_pool(_findings(outcome, verdict), outcome.config, review)
    findings = _with_suspects(findings, verdict.model.out_of_fold, review)
    write_page(_for_others(findings, folder.path), folder.report)
    say(findings.summary())
    for warning in findings.warnings:
        warn(warning)
    for step in next_steps(findings)[:1] if advises else []:
        say(f"Next: {step.action}" + (f"\n  {step.command}" if step.command else ""))


def _findings(outcome: Outcome, verdict: Verdict) -> Findings:
    config, data, run_dir = outcome.config, outcome.screening.data, outcome.model.folder.path
    options = config.data
    audited, known = data.audit.names if data.audit else (), {"", *data.class_names}
    # Without --unlabeled, the pool is the rows of the table that have no label.
    has_own_pool = len(data.unlabeled) > len(data.labeled) and os.path.isfile(options.labeled)
    pool = options.unlabeled or (options.labeled if has_own_pool else "")
    return Findings(
        method="labels only" if verdict.harm else config.algorithm_name,
        class_names=data.class_names,
        label_counts=data.label_counts(),
        trials=verdict.trials,
        why_no_trial=_why_no_trial(outcome),
        left_out=outcome.screening.remarks(),
        uses_pool=config.uses_pool,
        reports_recall=config.reports_recall,
        calibrated_on=verdict.calibrated_on,
        why_labels_only=_why_labels_only(outcome, verdict),
        facts=_facts(outcome, verdict),
        waiting_audit=audited.count(""),
        missing_classes=collections.Counter(name for name in audited if name not in known),
        is_own_data=not options.dataset,
        run_dir=as_typed(run_dir) or as_text(run_dir),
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


def _why_no_trial(outcome: Outcome) -> str:
    audit, count = outcome.screening.data.audit, len(np.unique(outcome.folds.groups))
    if audit and audit.names:
        return "The model will be scored once nine tenths of the audit are labelled."
    if any(each.is_seen.any() for each in outcome.screening.verdicts.values()):
        return (
            "Accuracy is not measured, because the held-out images show what the labelled ones "
            "show. Hold out images of other subjects or videos."
        )
    if not outcome.folds.has_enough_labels:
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
    data, survey, names = review.data, review.pool.survey, review.data.class_names
    # A pool that a survey found uneven earns uneven guesses, so those for its draws decide.
    if survey and survey.rows is not None:
        drawn_counts = review.weighted_guess_counts(survey.rows)
        if not collapse_warning(names, survey.shares, drawn_counts):
            return []
    expected_counts = review.pool.graph_counts(len(names))
    if expected_counts is None:
        # Under a protocol, the pool need not have the labels' proportions.
        labels = (data.unlabeled if config.data.protocol() else data.labeled).labels
        expected_counts = np.bincount(labels[labels != NO_LABEL], None, len(names))
    return collapse_warning(names, expected_counts, review.guess_counts())


def _with_pool(findings: Findings, config: Config, review: PoolReview) -> Findings:
    counts = review.pool.graph_counts(len(findings.class_names))  # of more than a sample
    return dataclasses.replace(
        findings,
        guess_counts=review.guess_counts() if counts is None else counts,
        warnings=collapse_warnings(config, review),
        pool_map=review.map(),
        typical=review.typical(),
        foreign=review.foreign(),
        least_familiar=review.least_familiar(),
        uncertain=review.uncertain(),
    )


def _with_suspects(findings: Findings, fold: Opinions | None, review: PoolReview) -> Findings:
    """The model has learnt each label by heart, right or wrong, so other opinions are asked."""
    data, votes = review.data, review.votes()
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


def _why_labels_only(outcome: Outcome, verdict: Verdict) -> str:
    if harm := verdict.harm:
        return (
            "The unlabelled images hurt, so the exported model learnt the labels alone. On "
            f"{harm.images} it scores {harm.accuracy(harm.labels_only).value:.1f}%, and the model "
            f"that used them {harm.accuracy().value:.1f}%."
        )
    return outcome.why_labels_only


def _facts(outcome: Outcome, verdict: Verdict) -> dict[str, str]:
    data, transfer = outcome.screening.data, outcome.config.transfer
    source = Path(transfer.backbone).name if os.path.isabs(transfer.backbone) else transfer.backbone
    arch = outcome.model.folder.record().settings.get("arch")
    used = 0 if verdict.harm else outcome.pool_used
    return {
        "Network": arch or f"{source}, {transfer.backbone_mode}",
        "Image size": "×".join(map(str, data.image_shape[:2])),
        "Labelled images": f"{len(data.labeled):,}",
        "Pool images used": f"{used:,} of {len(data.unlabeled):,}",
        **outcome.facts,
    }
