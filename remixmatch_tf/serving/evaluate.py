"""Scores an exported model on labelled images."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from remixmatch_tf.data.images import image_files
from remixmatch_tf.data.images.pixel_file import Images
from remixmatch_tf.data.own.listing import read_labeled
from remixmatch_tf.errors import UserError, did_you_mean
from remixmatch_tf.serving.saved_model import Predictor, eval_batch


@dataclasses.dataclass(frozen=True, eq=False)
class Evaluation:
    """A model's results on labelled images.

    `confusion[i, j]` counts the images of class i that were taken for class j.
    """

    class_names: tuple[str, ...]
    confusion: np.ndarray

    @property
    def count(self) -> int:
        return int(self.confusion.sum())

    @property
    def correct(self) -> int:
        return int(self.confusion.trace())

    @property
    def accuracy(self) -> float:
        """The share of all images that were classified correctly, in percent."""
        return 100 * self.correct / self.count

    @property
    def recall(self) -> dict[str, float]:
        """The share of each class's images that were classified correctly, in percent.

        Classes without images are left out.
        """
        hits, counts = self.confusion.diagonal().tolist(), self.confusion.sum(axis=1).tolist()
        rows = zip(self.class_names, hits, counts, strict=True)
        return {name: 100 * right / count for name, right, count in rows if count}

    def __str__(self) -> str:
        counts = dict(zip(self.class_names, self.confusion.sum(axis=1), strict=True))
        # Names come last, where their width in any script cannot upset the columns.
        rows = [f"{value:6.2f}% {counts[name]:7,}  {name}" for name, value in self.recall.items()]
        total = f"accuracy {self.accuracy:.2f}% ({self.correct:,} of {self.count:,} images)"
        return "\n".join([" recall  images  class", *rows, total])


def evaluate(predictor: Predictor, test: Path) -> Evaluation:
    """Scores class folders or a CSV, with some or all of the model's classes."""
    known = predictor.class_names
    paths, names = zip(*read_labeled(test), strict=True)
    if strangers := sorted(set(names) - set(known)):
        listed = ", ".join(known[:20]) + (", …" if len(known) > 20 else "")
        raise UserError(
            f"{test} has the class {strangers[0]}, which the model lacks; its classes are "
            f"{listed}. Rename or remove it.{did_you_mean(strangers[0], known)}"
        )
    shape = predictor.image_shape
    predicted, unreadable = [], []
    for batch in image_files.read_batches(paths, shape, eval_batch(shape), len(paths)):
        unreadable += batch.unreadable
        if not unreadable:
            predicted.append(predictor.class_ids(batch.images))
    if unreadable:
        raise image_files.unreadable_error(unreadable)
    return _tally(known, np.array([known.index(name) for name in names]), np.concatenate(predicted))


def evaluate_arrays(predictor: Predictor, images: Images, labels: np.ndarray) -> Evaluation:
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
    return _tally(predictor.class_names, labels, predictor.class_ids(images))


def _tally(class_names: Sequence[str], labels: np.ndarray, predicted: np.ndarray) -> Evaluation:
    confusion = np.zeros((len(class_names),) * 2, np.int64)
    np.add.at(confusion, (labels, predicted), 1)
    return Evaluation(tuple(class_names), confusion)
