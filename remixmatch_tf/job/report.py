"""Asks a finished run's model the questions that its report answers."""

import os

import numpy as np

from remixmatch_tf.data.arrays import Data
from remixmatch_tf.data.own.audit import pixel_hash
from remixmatch_tf.job.comparison import FEWEST_LABELS, SideRuns
from remixmatch_tf.pretrained.neighbors import nearest
from remixmatch_tf.reporting.findings import Findings, Picture, Trial, collapse_warning
from remixmatch_tf.runs.checkpoints import Checkpoint
from remixmatch_tf.serving.export import chosen_checkpoint
from remixmatch_tf.training.evaluation import REVIEWED_POOL, Evaluator
from remixmatch_tf.training.selection import probabilities

_PICTURES = 12
_VOTERS = 10
_SUSPECT_BELOW = 0.2  # the probability that a second opinion gives the label
_PARTS = {"test": "test images", "valid": "validation images"}


def review(sides: SideRuns, evaluator: Evaluator, chosen: Checkpoint) -> Findings:
    config, data, inputs = sides.run.config, sides.task.data, sides.task.inputs
    features = sides.task.features
    sample = np.random.default_rng(0).permutation(len(inputs.unlabeled))[:REVIEWED_POOL]
    rows = features.pool_rows[sample] if features else sample
    labeled = set(map(pixel_hash, data.labeled.images))
    is_new = np.array([pixel_hash(data.unlabeled.images[row]) not in labeled for row in rows], bool)
    sample, rows = sample[is_new], rows[is_new]

    on_labeled = evaluator.outputs(chosen.state, inputs.labeled.images)
    opinions, source = probabilities(on_labeled["logits"], chosen.state), "the model itself"
    guesses = np.empty((0, len(data.class_names)))
    if len(sample):
        on_pool = evaluator.outputs(chosen.state, inputs.unlabeled.images[sample])
        guesses = probabilities(on_pool["logits"], chosen.state)
    # The model has learnt each label by heart, right or wrong, so another opinion says more.
    if sides.folds:
        opinions, source = sides.out_of_fold(config), "a model that did not see that label"
    elif len(sample) >= _VOTERS * len(data.class_names):
        opinions = guesses[nearest(on_labeled["embedding"], on_pool["embedding"], _VOTERS)].mean(1)
        source = f"the guesses for the {_VOTERS} most similar unlabelled images"
    support = opinions[np.arange(len(opinions)), data.labeled.labels]
    is_suspect = (support < _SUSPECT_BELOW) & (opinions.argmax(1) != data.labeled.labels)
    suspects = [row for row in np.argsort(support) if is_suspect[row]]
    unsure = np.argsort(guesses.max(1))

    label_counts = data.label_counts()
    guess_counts = np.bincount(guesses.argmax(1), minlength=len(data.class_names))
    return Findings(
        method=config.algorithm_name,
        class_names=data.class_names,
        label_counts=label_counts,
        guess_counts=guess_counts,
        trial=_trial(sides, evaluator, chosen),
        why_no_trial=(
            f"{len(data.labeled)} labelled images are too few to tell how well the model does. "
            f"Label at least {FEWEST_LABELS}, or give --valid or --test."
            if len(data.labeled) < FEWEST_LABELS
            else "Nothing was held out to score the model on. Give --valid or --test; or, with a "
            "single worker and no teacher, --folds."
        ),
        is_calibrated="temperature" in chosen.state,
        uncertain=[_picture(data, "unlabeled", rows[i], guesses[i]) for i in unsure[:_PICTURES]],
        suspects=[_picture(data, "labeled", row, opinions[row]) for row in suspects[:_PICTURES]],
        second_opinion=source,
        facts=_facts(sides, chosen),
        warnings=collapse_warning(data.class_names, label_counts, guess_counts),
    )


def _trial(sides: SideRuns, evaluator: Evaluator, chosen: Checkpoint) -> Trial | None:
    config, inputs = sides.run.config, sides.task.inputs
    if sides.folds:
        return Trial(
            "labelled images, by cross-validation",
            inputs.labeled.labels,
            sides.out_of_fold(config),
            sides.out_of_fold(config.labels_only()) if sides.compares else None,
            f"Each of the {sides.folds} folds had fewer labels and updates than the exported "
            "model, which probably does somewhat better.",
        )
    name = next((name for name in _PARTS if len(getattr(inputs, name))), None)
    if name is None:
        return None
    part, baseline = getattr(inputs, name), None
    if sides.compares:
        state = chosen_checkpoint(sides.run.folder.labels_only).state
        scorer = Evaluator(sides.task.classifier.without_heads(), inputs)
        baseline = probabilities(scorer.outputs(state, part.images)["logits"], state)
    own = probabilities(evaluator.outputs(chosen.state, part.images)["logits"], chosen.state)
    is_flattered = name == "valid" and not config.data.dataset
    caveat = "These images also chose the checkpoint, which flatters it. --test would not."
    return Trial(_PARTS[name], part.labels, own, baseline, caveat * is_flattered)


def _picture(data: Data, part: str, row: int, opinion: np.ndarray) -> Picture:
    own = getattr(data, part)
    name = os.fsencode(data.paths[part][row]) if data.paths else f"{part}[{row}]".encode()
    return Picture(
        own.images[row],
        name.decode(errors="backslashreplace"),
        data.class_names[own.labels[row]] if part == "labeled" else "",
        data.class_names[opinion.argmax()],
        float(opinion.max()),
    )


def _facts(sides: SideRuns, chosen: Checkpoint) -> dict[str, str]:
    config, settings, data = sides.run.config, sides.run.record.settings, sides.task.data
    transfer, used = config.transfer, len(sides.task.inputs.unlabeled) * bool(config.plan.views)
    if (lesson := sides.task.lesson) and not used:
        used = len(set(lesson.rows))
    updates = f"{config.schedule.updates:,}"
    best = f"update {chosen.step // config.schedule.batch:,}, the best on the validation images"
    return {
        "Network": settings.get("arch") or f"{transfer.backbone}, {transfer.backbone_mode}",
        "Image size": "×".join(map(str, data.image_shape[:2])),
        "Labelled images": f"{len(data.labeled):,}",
        "Pool images used": f"{used:,} of {len(data.unlabeled):,}",
        "Updates": updates + f"; labels only: {sides.ledger.side_updates:,}" * sides.compares,
        "Exported weights": best if "valid_accuracy" in chosen.state else "the last update's",
    }
