"""Scores an exported model on labelled images, alone or beside another."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from remixmatch_tf.console import counted, warn
from remixmatch_tf.data.arrays import NO_LABEL, Part
from remixmatch_tf.data.images import image_files
from remixmatch_tf.data.images.pixel_file import Images, batches
from remixmatch_tf.data.own.hints import NO_HINTS, Hints
from remixmatch_tf.data.own.listing import read_labeled
from remixmatch_tf.errors import UserError, did_you_mean
from remixmatch_tf.scores import Scores, unknown_score
from remixmatch_tf.serving.abstention import NEVER, Abstention
from remixmatch_tf.serving.evaluation import Contest, Evaluation
from remixmatch_tf.serving.learnt import flattery_warnings
from remixmatch_tf.serving.saved_model import SCORES, Predictor, eval_batch

_LISTED_CLASSES = 10


def evaluate(
    predictor: Predictor,
    test: Path,
    abstention: Abstention = NEVER,
    other: Predictor | None = None,
    hints: Hints = NO_HINTS,
    learnt: Mapping[Path, set[str]] | None = None,
) -> Evaluation:
    """Scores class folders or a CSV. Images of a class that the model lacks are strangers.

    `learnt` has the files whose labels each model's run was trained on.
    """
    hints = dataclasses.replace(hints, class_names=frozenset(predictor.class_names))
    paths, names = zip(*read_labeled(test, hints), strict=True)
    for warning in flattery_warnings(paths, learnt or {}):
        warn(warning)
    if left_out := image_files.left_out_warning(test, has_classes=True):
        warn(left_out)
    if strangers := sorted(set(names) - set(predictor.class_names)):
        listed = ", ".join(strangers[:_LISTED_CLASSES])
        listed += ", …" if strangers[_LISTED_CLASSES:] else ""
        count = len(names) - sum(map(set(predictor.class_names).__contains__, names))
        warn(
            f"The model lacks {listed}, so {counted(count, 'image')} of {test} count as strangers, "
            f"which it should refuse.{did_you_mean(strangers[0], predictor.class_names)}"
        )
    return _scored(predictor, other, abstention, names, lambda model: _read(paths, model))


def evaluate_arrays(
    predictor: Predictor,
    images: Images,
    labels: np.ndarray,
    abstention: Abstention = NEVER,
    other: Predictor | None = None,
) -> Evaluation:
    """Scores uint8 images (N, height, width, channels) against class numbers (N,)."""
    labels = np.asarray(labels)
    if not len(images) or labels.shape != (len(images),):
        raise UserError(
            f"There are {len(images)} images and labels of shape {labels.shape}. "
            "Give at least one image, and one label for each."
        )
    classes = len(predictor.class_names)
    if labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() >= classes:
        raise UserError(f"Give labels that are integers from 0 to {classes - 1}, as the model's.")
    return evaluate_part(predictor, Part(images, labels), abstention, other)


def evaluate_part(
    predictor: Predictor, part: Part, abstention: Abstention = NEVER, other: Predictor | None = None
) -> Evaluation:
    """Scores a part of the model's own data. Its images of unknown classes are strangers."""
    names = ["" if label == NO_LABEL else predictor.class_names[label] for label in part.labels]
    return _scored(
        predictor,
        other,
        abstention,
        names,
        lambda model: batches(part.images, eval_batch(model.image_shape)),
    )


@dataclasses.dataclass(frozen=True)
class _Answers:
    """What one model makes of the images. `labels` are by its own numbering of the classes."""

    labels: np.ndarray
    guesses: np.ndarray
    is_refused: np.ndarray
    unknown_scores: np.ndarray

    @classmethod
    def of(
        cls, model: Predictor, names: Sequence[str], images: Iterable[np.ndarray], rule: Abstention
    ) -> "_Answers":
        numbers = {name: number for number, name in enumerate(model.class_names)}
        guesses, is_refused, unknown_scores = [], [], []
        for batch in images:
            outputs = model.outputs(batch, ["class_ids", "probabilities", *SCORES])
            guesses.append(outputs["class_ids"])
            is_refused.append(rule.refuses(outputs))
            unknown_scores.append(unknown_score(outputs))
        labels = np.array([numbers.get(name, NO_LABEL) for name in names])
        return cls(labels, *map(np.concatenate, (guesses, is_refused, unknown_scores)))

    @property
    def hits(self) -> np.ndarray:
        return self.guesses == self.labels


def _scored(
    predictor: Predictor,
    other: Predictor | None,
    abstention: Abstention,
    names: Sequence[str],
    images_for: Callable[[Predictor], Iterable[np.ndarray]],
) -> Evaluation:
    abstention.check(predictor)
    own = _Answers.of(predictor, names, images_for(predictor), abstention)
    is_known, contest = own.labels != NO_LABEL, None
    if other:
        theirs = _Answers.of(other, names, images_for(other), NEVER)
        is_fair = is_known | (theirs.labels != NO_LABEL)
        if not is_fair.any():
            raise UserError("Neither model has any class of these images. Give another --test.")
        contest = Contest.of(own.hits[is_fair], theirs.hits[is_fair])
    confusion = np.zeros((len(predictor.class_names),) * 2, np.int64)
    np.add.at(confusion, (own.labels[is_known], own.guesses[is_known]), 1)
    refusals = None if abstention == NEVER else own.is_refused
    scores = Scores.of(own.labels, own.guesses, own.unknown_scores, refusals)
    return Evaluation(
        predictor.class_names,
        confusion,
        may_abstain=abstention != NEVER,
        refused=int(np.sum(own.is_refused & is_known)),
        refused_right=int(np.sum(own.is_refused & own.hits)),
        strangers=int(np.sum(~is_known)),
        strangers_refused=int(np.sum(own.is_refused & ~is_known)),
        against=contest,
        auroc=scores.auroc,
        open_recall=scores.open_recall,
    )


def _read(paths: Sequence[Path], model: Predictor) -> Iterator[np.ndarray]:
    """Any unreadable file is an error, which lists them all."""
    size, unreadable = eval_batch(model.image_shape), []
    for batch in image_files.read_for_model(paths, model.preparation, size, len(paths)):
        unreadable += batch.unreadable
        if not unreadable:
            yield batch.images
    if unreadable:
        raise image_files.unreadable_error(unreadable)
