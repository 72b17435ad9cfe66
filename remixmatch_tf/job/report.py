"""Asks a finished run's model the questions that its report answers, and writes the page."""

import os
from pathlib import Path

import numpy as np

from remixmatch_tf.console import say, warn
from remixmatch_tf.data.arrays import Data
from remixmatch_tf.data.own.checks import pixel_hash
from remixmatch_tf.job.comparison import FEWEST_LABELS, Comparison
from remixmatch_tf.job.job import Job
from remixmatch_tf.pretrained.neighbors import nearest
from remixmatch_tf.reporting.findings import Findings, Foreign, Picture, Trial, collapse_warning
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
        on_pool = evaluator.opinions(exported.state, inputs.unlabeled.images[sample])
    on_labeled, source = _second_opinions(job, evaluator, exported, sample)
    is_suspect = (on_labeled.support < _SUSPECT_BELOW) & (on_labeled.guesses != labels)
    suspects = [row for row in np.argsort(on_labeled.support) if is_suspect[row]][:_PICTURES]
    unsure = np.argsort(on_pool.confidence)[:_PICTURES]

    label_counts, guess_counts = data.label_counts(), np.bincount(on_pool.guesses, None, classes)
    expected_counts, shown_counts = label_counts, guess_counts
    if graph := job.task.graph:  # it has estimated the shares, on all of the pool
        own = graph.guesses.guesses[~graph.guesses.foreign]
        expected_counts = shown_counts = np.bincount(own, None, classes)
    return Findings(
        method=job.config.algorithm_name,
        class_names=data.class_names,
        label_counts=label_counts,
        guess_counts=shown_counts,
        trial=_trial(job, evaluator, exported),
        why_no_trial=(
            f"{len(labels)} labelled images are too few to tell how well the model does. "
            f"Label at least {FEWEST_LABELS}, or give --valid or --test."
            if len(labels) < FEWEST_LABELS
            else "Nothing was held out to score the model on. Give --valid or --test; or, with a "
            "single worker and no teacher, --folds."
        ),
        is_calibrated="temperature" in exported.state,
        uncertain=[_picture(data, "unlabeled", rows[i], on_pool, i) for i in unsure],
        suspects=[_picture(data, "labeled", row, on_labeled, row) for row in suspects],
        second_opinion=source,
        facts=_facts(job, exported),
        warnings=collapse_warning(data.class_names, expected_counts, guess_counts),
        foreign=_foreign_images(job, evaluator, exported),
        why_labels_only=_why_labels_only(job),
    )


def _pool_sample(job: Job) -> tuple[np.ndarray, np.ndarray]:
    """Pool images that are neither labelled nor foreign: their rows in the inputs and the data."""
    data, features, graph = job.task.data, job.task.features, job.task.graph
    sample = np.random.default_rng(0).permutation(len(job.task.inputs.unlabeled))
    rows = features.pool_rows[sample] if features else sample
    if graph:
        is_own = np.isin(rows, graph.features.pool_rows[~graph.guesses.foreign])
        sample, rows = sample[is_own], rows[is_own]
    sample, rows = sample[:REVIEWED_POOL], rows[:REVIEWED_POOL]
    labeled = set(map(pixel_hash, data.labeled.images))
    is_new = np.array([pixel_hash(data.unlabeled.images[row]) not in labeled for row in rows], bool)
    return sample[is_new], rows[is_new]


def _foreign_images(job: Job, evaluator: Evaluator, exported: Checkpoint) -> Foreign | None:
    if not (graph := job.task.graph):
        return None
    places = np.flatnonzero(graph.guesses.foreign)
    shown, pictures = places[:_PICTURES], []  # the pool is shuffled, so these are a fair sample
    if len(shown):
        rows = graph.features.pool_rows[shown]
        images = job.task.inputs.unlabeled.images[shown if job.task.features else rows]
        opinions = evaluator.opinions(exported.state, images)
        pictures = [
            _picture(job.task.data, "unlabeled", x, opinions, i) for i, x in enumerate(rows)
        ]
    return Foreign(len(places), len(graph.guesses.foreign), pictures)


def _why_labels_only(job: Job) -> str:
    if not (graph := job.task.graph) or graph.teaches:
        return ""
    if not (evidence := graph.guesses.evidence).hurts:
        return "The pool had no new images of these classes, so the model learnt the labels alone."
    return (
        "The unlabelled images hurt, so the exported model learnt the labels alone. Of "
        f"{evidence.tested:,} images whose labels were hidden in a check, using the pool turned "
        f"{evidence.lost:,} from right to wrong, and {evidence.won:,} from wrong to right."
    )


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


def _picture(data: Data, part: str, row: int, opinions: Opinions, place: int) -> Picture:
    own = getattr(data, part)
    name = os.fsencode(data.paths[part][row]) if data.paths else f"{part}[{row}]".encode()
    return Picture(
        own.images[row],
        name.decode(errors="backslashreplace"),
        data.class_names[own.labels[row]] if part == "labeled" else "",
        data.class_names[opinions.guesses[place]],
        float(opinions.confidence[place]),
    )


def _facts(job: Job, exported: Checkpoint) -> dict[str, str]:
    config, task, transfer = job.config, job.task, job.config.transfer
    used = len(task.inputs.unlabeled) if config.plan.views else task.taught_images
    readings = {}
    if task.graph and task.graph.teaches and task.classifier.backbone:
        used, guesses = len(task.graph.features.pool), task.graph.guesses
        pairs = zip(task.classifier.backbone.reading_names, guesses.reading_weights, strict=True)
        readings["Images compared by"] = ", ".join(f"{name} {share:.0%}" for name, share in pairs)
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
        **readings,
        "Updates": updates,
        "Exported weights": best if "valid_accuracy" in exported.state else "the last update's",
    }
