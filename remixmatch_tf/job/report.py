"""Asks a finished run's model the questions that its report answers, and writes the page."""

import os
from pathlib import Path

import numpy as np

from remixmatch_tf.console import say, warn
from remixmatch_tf.data.arrays import Data
from remixmatch_tf.data.own.audit import pixel_hash
from remixmatch_tf.job.comparison import FEWEST_LABELS, Comparison
from remixmatch_tf.job.job import Job
from remixmatch_tf.pretrained.neighbors import nearest
from remixmatch_tf.reporting.findings import Findings, Picture, Trial, collapse_warning
from remixmatch_tf.reporting.opinions import Opinions
from remixmatch_tf.reporting.page import write_page
from remixmatch_tf.runs.checkpoints import Checkpoint
from remixmatch_tf.serving.export import chosen_checkpoint
from remixmatch_tf.training.evaluation import REVIEWED_POOL, Evaluator, probabilities

_PICTURES = 12
_VOTERS = 10
_SUSPECT_BELOW = 0.2  # the probability that a second opinion gives the label
_PARTS = {"test": "test images", "valid": "validation images"}


def write_report(job: Job, exported: Checkpoint) -> Path | None:
    """A run on a named data set gets no report, unless it was compared with the labels alone."""
    if job.config.data.dataset and not Comparison(job).has_baseline:
        return None
    findings = _findings(job, exported)
    write_page(findings, job.folder.report)
    say(findings.summary())
    for warning in findings.warnings:
        warn(warning)
    return job.folder.report


def _findings(job: Job, exported: Checkpoint) -> Findings:
    data, inputs, evaluator = job.task.data, job.task.inputs, job.task.evaluator()
    labels, classes = data.labeled.labels, len(data.class_names)
    sample, rows = _pool_sample(job)
    on_pool = Opinions.of(np.empty((0, classes)))
    if len(sample):
        on_pool = evaluator.opinions(exported.state, inputs.unlabeled.images[sample], sample * 0)
    on_labeled, source = _second_opinions(job, evaluator, exported, sample)
    is_suspect = (on_labeled.support < _SUSPECT_BELOW) & (on_labeled.guesses != labels)
    suspects = [row for row in np.argsort(on_labeled.support) if is_suspect[row]][:_PICTURES]
    unsure = np.argsort(on_pool.confidence)[:_PICTURES]

    label_counts, guess_counts = data.label_counts(), np.bincount(on_pool.guesses, None, classes)
    return Findings(
        method=job.config.algorithm_name,
        class_names=data.class_names,
        label_counts=label_counts,
        guess_counts=guess_counts,
        trial=_trial(job, evaluator, exported),
        why_no_trial=(
            f"{len(labels)} labelled images are too few to tell how well the model does. "
            f"Label at least {FEWEST_LABELS}, or give --valid or --test."
            if len(labels) < FEWEST_LABELS
            else "Nothing was held out to score the model on. Give --valid or --test; or, with a "
            "single worker and no teacher, --folds."
        ),
        is_calibrated="temperature" in exported.state,
        uncertain=[_picture(data, "unlabeled", rows[i], on_pool[i]) for i in unsure],
        suspects=[_picture(data, "labeled", row, on_labeled[row]) for row in suspects],
        second_opinion=source,
        facts=_facts(job, exported),
        warnings=collapse_warning(data.class_names, label_counts, guess_counts),
    )


def _pool_sample(job: Job) -> tuple[np.ndarray, np.ndarray]:
    """Pool images that have no label: their rows in the task's inputs, and in its data."""
    data, features = job.task.data, job.task.features
    sample = np.random.default_rng(0).permutation(len(job.task.inputs.unlabeled))[:REVIEWED_POOL]
    rows = features.pool_rows[sample] if features else sample
    labeled = set(map(pixel_hash, data.labeled.images))
    is_new = np.array([pixel_hash(data.unlabeled.images[row]) not in labeled for row in rows], bool)
    return sample[is_new], rows[is_new]


def _second_opinions(
    job: Job, evaluator: Evaluator, exported: Checkpoint, sample: np.ndarray
) -> tuple[Opinions, str]:
    """Opinions of the labelled images, and in words whose they are.

    The model has learnt each label by heart, right or wrong, so any other opinion says more.
    """
    inputs, state, comparison = job.task.inputs, exported.state, Comparison(job)
    labeled = inputs.labeled
    if comparison.folds:
        return comparison.out_of_fold(job.config), "a model that did not see that label"
    if len(sample) < _VOTERS * len(inputs.class_names):
        return evaluator.opinions(state, labeled.images, labeled.labels), "the model itself"
    own = evaluator.outputs(state, labeled.images)
    pool = evaluator.outputs(state, inputs.unlabeled.images[sample])
    voters = nearest(own["embedding"], pool["embedding"], _VOTERS)
    votes = probabilities(pool["logits"], state)[voters].mean(1)
    source = f"the guesses for the {_VOTERS} most similar unlabelled images"
    return Opinions.of(votes, labeled.labels), source


def _trial(job: Job, evaluator: Evaluator, exported: Checkpoint) -> Trial | None:
    config, inputs, comparison = job.config, job.task.inputs, Comparison(job)
    if comparison.folds:
        return Trial(
            "labelled images, by cross-validation",
            inputs.labeled.labels,
            comparison.out_of_fold(config),
            comparison.out_of_fold(config.labels_only()) if comparison.has_baseline else None,
            f"Each of the {comparison.folds} folds had fewer labels and updates than the exported "
            "model, which probably does somewhat better.",
        )
    name = next((name for name in _PARTS if len(getattr(inputs, name))), None)
    if name is None:
        return None
    part, baseline, caveat = getattr(inputs, name), None, ""
    if comparison.has_baseline:
        task = job.task.labels_only()
        state = chosen_checkpoint(job.folder.labels_only).for_classifier(task.classifier).state
        baseline = task.evaluator().opinions(state, part.images, part.labels)
    if name == "valid" and not config.data.dataset:
        caveat = "These images also chose the checkpoint, which flatters it. --test would not."
    own = evaluator.opinions(exported.state, part.images, part.labels)
    return Trial(_PARTS[name], part.labels, own, baseline, caveat)


def _picture(data: Data, part: str, row: int, opinion: Opinions) -> Picture:
    own = getattr(data, part)
    name = os.fsencode(data.paths[part][row]) if data.paths else f"{part}[{row}]".encode()
    return Picture(
        own.images[row],
        name.decode(errors="backslashreplace"),
        data.class_names[own.labels[row]] if part == "labeled" else "",
        data.class_names[int(opinion.guesses)],
        float(opinion.confidence),
    )


def _facts(job: Job, exported: Checkpoint) -> dict[str, str]:
    config, task, transfer = job.config, job.task, job.config.transfer
    used = len(set(task.teacher_labels.rows)) if task.teacher_labels else 0
    if config.plan.views:
        used = len(task.inputs.unlabeled)
    updates = f"{config.schedule.updates:,}"
    if Comparison(job).has_baseline:
        updates += f"; labels only: {job.state.side_updates:,}"
    best = f"update {exported.step // config.schedule.batch:,}, the best on the validation images"
    pretrained = f"{transfer.backbone}, {transfer.backbone_mode}"
    return {
        "Network": job.run.record.settings.get("arch") or pretrained,
        "Image size": "×".join(map(str, task.data.image_shape[:2])),
        "Labelled images": f"{len(task.data.labeled):,}",
        "Pool images used": f"{used:,} of {len(task.data.unlabeled):,}",
        "Updates": updates,
        "Exported weights": best if "valid_accuracy" in exported.state else "the last update's",
    }
