"""Asks a finished run's model the questions that its report answers, and writes the page."""

import collections
import dataclasses
import itertools
import os
from pathlib import Path

import numpy as np

from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.arrays import NO_LABEL, Data
from remixmatch_tf.judging.folds import FEWEST_LABELS
from remixmatch_tf.judging.outcome import Outcome
from remixmatch_tf.judging.pool_review import PoolReview, picture
from remixmatch_tf.judging.verdict import PARTS, Verdict
from remixmatch_tf.reporting.advice import next_steps
from remixmatch_tf.reporting.findings import Findings, Picture, collapse_warning
from remixmatch_tf.reporting.page import write_page
from remixmatch_tf.reporting.suspects import VOTERS, can_judge, suspect_rows
from remixmatch_tf.reporting.trials import Trial
from remixmatch_tf.support.console import say, warn
from remixmatch_tf.support.opinions import Opinions
from remixmatch_tf.support.paths import as_text, as_typed
from remixmatch_tf.tables.label_table import answers_beside

_MOST_SHOWN = 48  # of the suspected labels, and of the mistakes
_STALE_SHARE, _STALE_CHANCE = 0.2, 0.01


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
        title=as_text(run_dir.resolve().name),
        mistakes=_mistakes(data, verdict.trials[0]) if verdict.trials else [],
        warnings=_audit_warnings(data),
        live_table=_live_table(Path(options.labeled)) if options.unlabeled else "",
        waiting_audit=audited.count(""),
        missing_classes=collections.Counter(name for name in audited if name not in known),
        is_own_data=not options.dataset,
        run_dir=as_typed(run_dir) or as_text(run_dir),
        pool=pool and (as_typed(Path(pool)) or as_text(pool)),
        next_table=next(filter(_is_free, map("to_label_{}.csv".format, itertools.count(2)))),
    )


def _mistakes(data: Data, trial: Trial) -> list[Picture]:
    """The surest first."""
    order, truths = np.argsort(-trial.own.confidence), trial.truths(data.class_names)
    return [
        picture(data, PARTS[trial.kind], trial.rows[n], trial.own, n)._replace(label=truths[n])
        for n in order[~trial.hits[order]][:_MOST_SHOWN]
    ]


def _audit_warnings(data: Data) -> list[str]:
    """What the audit cannot speak for."""
    if not (data.audit and data.audit.is_fair and data.audit.paths):
        return []
    newest, warnings = max(map(_changed_at, data.audit.paths)), []
    newer = np.mean([_changed_at(path) > newest for path in data.paths["unlabeled"]] or [False])
    # A random sample of today's pool would seldom miss so many of its newest files.
    if newer > _STALE_SHARE and (1 - newer) ** len(data.audit.paths) < _STALE_CHANCE:
        warnings.append(
            f"The audit is older than {newer:.0%} of the pool, so its accuracy may not hold for "
            "those images. Add to the audit: new draws catch up on them first."
        )
    if lacking := [f"“{name}”" for name in data.class_names if name not in data.audit.names]:
        listed = ", ".join(lacking[:5]) + (", …" if lacking[5:] else "")
        warnings.append(f"The audit has no image of {listed}, so it says nothing of those.")
    return warnings


def _changed_at(path: Path) -> float:
    return os.path.getmtime(path) if os.path.exists(path) else 0


def _live_table(table: Path) -> str:
    """How to type the table, if `label` keeps it."""
    return (
        (as_typed(table) or as_text(table))
        if table.is_file() and answers_beside(table).exists()
        else ""
    )


def _for_others(findings: Findings, run: Path) -> Findings:
    """The page may be sent on, so its commands must do without absolute paths."""
    if not as_typed(run):
        findings = dataclasses.replace(findings, run_dir=as_text(run.name), is_run_elsewhere=True)
    names_pool = not (findings.is_run_elsewhere or os.path.isabs(findings.pool))
    live_table = (
        findings.live_table if names_pool and not os.path.isabs(findings.live_table) else ""
    )
    return dataclasses.replace(findings, names_pool=names_pool, live_table=live_table)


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
    return "Accuracy is not measured yet. To measure it, label an audit, or give --valid or --test."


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
        warnings=findings.warnings + collapse_warnings(config, review),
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
    sources += [f"the guesses for the {VOTERS} most similar pool images"] if votes else []
    return dataclasses.replace(
        findings,
        suspects=[picture(data, "labeled", n, first, n) for n in rows[:_MOST_SHOWN]],
        suspect_count=len(rows),
        second_opinion=("both " if fold and votes else "") + " and ".join(sources),
    )


def _why_labels_only(outcome: Outcome, verdict: Verdict) -> str:
    if harm := verdict.harm:
        return (
            "The unlabelled images hurt, so the exported model learnt the labels alone. On "
            f"{harm.images} it scores {harm.accuracy(harm.labels_only).value:.1f}%, and the model "
            f"that used the pool {harm.accuracy().value:.1f}%."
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
