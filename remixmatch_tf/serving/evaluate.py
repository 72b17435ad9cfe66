"""Scores an exported model on labelled images, alone or beside another."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from remixmatch_tf.datasets.arrays import NO_LABEL, Part
from remixmatch_tf.datasets.screening import Outlines, screen
from remixmatch_tf.images import image_files
from remixmatch_tf.images.pixel_file import Images, batches
from remixmatch_tf.images.twins import thumbnails
from remixmatch_tf.serving.abstention import NEVER, Abstention
from remixmatch_tf.serving.evaluation import Contest, Evaluation, Mistake
from remixmatch_tf.serving.predictor import Predictor
from remixmatch_tf.serving.saved_model import SCORES
from remixmatch_tf.support.console import counted, warn
from remixmatch_tf.support.errors import UserError, did_you_mean
from remixmatch_tf.support.machine import eval_batch
from remixmatch_tf.support.scores import Scores, unknown_score
from remixmatch_tf.tables.hints import NO_HINTS, Hints
from remixmatch_tf.tables.listing import read_labeled

_LISTED_CLASSES = 10


def evaluate(
    predictor: Predictor,
    test: Path,
    abstention: Abstention = NEVER,
    other: Predictor | None = None,
    hints: Hints = NO_HINTS,
    learnt: Sequence[Outlines | None] = (None, None),
) -> Evaluation:
    """Scores class folders or a CSV. Images of a class that the model lacks are strangers.

    `learnt` has each model's labelled images, if they are known. Their twins are left out.
    """
    hints = dataclasses.replace(hints, class_names=frozenset(predictor.class_names))
    rows = read_labeled(test, hints)
    paths, names = [row.path for row in rows], [row.label for row in rows]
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
    answers = _answers(predictor, other, abstention, names, lambda model: _read(paths, model))
    verdicts = []
    for each, labeled in zip(answers, learnt, strict=False):
        outlines = Outlines.of(each.thumbnails, names, (row.group for row in rows))
        verdicts.append(screen(labeled or Outlines.of(each.thumbnails[:0], []), outlines)[1])
    is_seen = np.any([each.is_seen for each in verdicts], 0)
    verdict = dataclasses.replace(verdicts[0], is_seen=is_seen)
    if not len(kept := verdict.scored):
        raise UserError(
            f"{verdict.remark('image')} Give a --test of images that are new to the model."
        )
    scored = _scored([each[kept] for each in answers], abstention, verdict.groups[kept])
    count, remark = len(rows) - len(kept), verdict.remark("image")
    own = answers[0]
    wrong = kept[~own.hits[kept] & (own.labels[kept] != NO_LABEL)]
    mistakes = tuple(Mistake(paths[n], names[n], own.class_names[own.guesses[n]]) for n in wrong)
    return dataclasses.replace(scored, left_out=count, why_left_out=remark, mistakes=mistakes)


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

    def images_for(model: Predictor) -> Iterator[np.ndarray]:
        return batches(part.images, eval_batch(model.image_shape))

    answers = _answers(predictor, other, abstention, names, images_for)
    return _scored(answers, abstention, np.arange(len(part)))


@dataclasses.dataclass(frozen=True)
class _Answers:
    """What one model makes of the images. `labels` are by its own numbering of the classes."""

    class_names: tuple[str, ...]
    labels: np.ndarray
    guesses: np.ndarray
    is_refused: np.ndarray
    unknown_scores: np.ndarray
    thumbnails: np.ndarray

    @classmethod
    def of(
        cls, model: Predictor, names: Sequence[str], images: Iterable[np.ndarray], rule: Abstention
    ) -> "_Answers":
        numbers, by_batch = {name: number for number, name in enumerate(model.class_names)}, []
        for batch in images:
            outputs = model.outputs(batch, ["class_ids", "probabilities", *SCORES])
            answers = outputs["class_ids"], rule.refuses(outputs), unknown_score(outputs)
            by_batch.append((*answers, thumbnails(batch)))
        labels = np.array([numbers.get(name, NO_LABEL) for name in names])
        return cls(model.class_names, labels, *map(np.concatenate, zip(*by_batch, strict=True)))

    def __getitem__(self, rows: np.ndarray) -> "_Answers":
        names, *columns = vars(self).values()
        return _Answers(names, *(column[rows] for column in columns))

    @property
    def hits(self) -> np.ndarray:
        return self.guesses == self.labels

    def is_comparable(self, other: "_Answers") -> np.ndarray:
        """A guess that neither the labels nor the other model know may be a class's former name."""
        is_shared = np.isin(self.class_names, other.class_names)
        is_shared[self.labels[self.labels != NO_LABEL]] = True
        return (self.labels != NO_LABEL) & is_shared[self.guesses]


def _answers(
    predictor: Predictor,
    other: Predictor | None,
    abstention: Abstention,
    names: Sequence[str],
    images_for: Callable[[Predictor], Iterable[np.ndarray]],
) -> list[_Answers]:
    abstention.check(predictor)
    rules = [(predictor, abstention), *([(other, NEVER)] if other else [])]
    return [_Answers.of(model, names, images_for(model), rule) for model, rule in rules]


def _scored(answers: Sequence[_Answers], abstention: Abstention, groups: np.ndarray) -> Evaluation:
    own, is_known = answers[0], answers[0].labels != NO_LABEL
    confusion = np.zeros((len(own.class_names),) * 2, np.int64)
    np.add.at(confusion, (own.labels[is_known], own.guesses[is_known]), 1)
    refusals = None if abstention == NEVER else own.is_refused
    scores = Scores.of(own.labels, own.guesses, own.unknown_scores, refusals)
    return Evaluation(
        own.class_names,
        confusion,
        may_abstain=abstention != NEVER,
        refused=int(np.sum(own.is_refused & is_known)),
        refused_right=int(np.sum(own.is_refused & own.hits)),
        strangers=int(np.sum(~is_known)),
        strangers_refused=int(np.sum(own.is_refused & ~is_known)),
        against=_contest(own, answers[1], groups) if answers[1:] else None,
        auroc=scores.auroc,
        open_recall=scores.open_recall,
    )


def _contest(own: _Answers, theirs: _Answers, groups: np.ndarray) -> Contest:
    """A class that was added, renamed or merged makes neither model better than the other."""
    is_fair = own.is_comparable(theirs) & theirs.is_comparable(own)
    if not is_fair.any():
        raise UserError("The two models share no class of these images. Give another --test.")
    left_out = int(np.sum(~is_fair))
    return Contest.of(own.hits[is_fair], theirs.hits[is_fair], groups[is_fair], left_out)


def _read(paths: Sequence[Path], model: Predictor) -> Iterator[np.ndarray]:
    """Any unreadable file is an error, which lists them all."""
    size, unreadable = eval_batch(model.image_shape), []
    for batch in image_files.read_for_model(paths, model.preparation, size, len(paths)):
        unreadable += batch.unreadable
        if not unreadable:
            yield batch.images
    if unreadable:
        raise image_files.unreadable_error(unreadable)
