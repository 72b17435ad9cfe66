"""Fits a model to the answers so far, quickly enough to follow a person, and picks what to ask."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Self

import numpy as np

from remixmatch_tf.graph.estimator import OTHER, UNLABELED, GraphClassifier
from remixmatch_tf.graph.guide import Guide
from remixmatch_tf.labeling import picks, views, wanted

SCREENFUL = 24

# The run that a person finishes with has none of these limits.
_MOST_POOL, _MOST_LABELS, _MOST_OTHERS = 1500, 1000, 100
_QUEUED = 10
_LABELS_TO_FIND_CLASSES = 3  # for each class; after that a name without a label is not pursued


@dataclasses.dataclass(frozen=True)
class Known:
    """The heap's features, and what a person has said of each image."""

    features: np.ndarray
    widths: Sequence[int]
    labels: np.ndarray
    """The class of each image that may be learnt, and "" for the rest."""
    is_other: np.ndarray
    is_skipped: np.ndarray
    is_pool: np.ndarray
    is_open: np.ndarray
    """Those of the pool that may be asked about. The rest are kept for the audit."""
    guide: Guide | None = None
    """Its names are by class."""

    def labeled_rows(self) -> np.ndarray:
        """All of them, or else as many of each class as make up the limit."""
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.labels != ""))
        by_class = [rows[self.labels[rows] == name] for name in np.unique(self.labels[rows])]
        in_turn = [x for turn in itertools.zip_longest(*by_class) for x in turn if x is not None]
        return np.array(in_turn[: max(_MOST_LABELS, 2 * len(by_class))], int)

    def pool_rows(self) -> np.ndarray:
        """The heap is in random order, so these are a fair sample."""
        return np.flatnonzero(self.is_pool)[:_MOST_POOL]


@dataclasses.dataclass(frozen=True)
class Standing:
    """What is guessed of each image. With fewer than two classes, nothing is."""

    classes: np.ndarray
    logits: np.ndarray
    """(images, classes)."""
    model: GraphClassifier | None = None
    """There is none while the guesses come from the names alone."""

    @classmethod
    def of(cls, known: Known) -> Self:
        labeled, pool, guide = known.labeled_rows(), known.pool_rows(), known.guide
        names, numbers = np.unique(known.labels[labeled], return_inverse=True)
        if len(names) < 2:
            return cls(*_by_names(known))
        others = np.flatnonzero(known.is_other)[:_MOST_OTHERS]
        marks = np.r_[numbers, np.repeat([OTHER, UNLABELED], [len(others), len(pool)])]
        if guide:  # by number, since a class may be called -1
            vectors = {n: guide.names[x] for n, x in enumerate(names) if x in guide.names}
            guide = dataclasses.replace(guide, names=vectors)
        model = GraphClassifier(known.widths)
        model.fit(known.features[np.r_[labeled, others, pool]], marks, guide=guide)
        weights = (model.coef_ / model.scale_).T.astype(np.float32)
        return cls(
            names, known.features @ weights + model.intercept_ - model.mean_ @ weights, model
        )

    def guess(self, row: int) -> str:
        has_guess = len(self.classes) and self.logits[row].any()
        return str(self.classes[self.logits[row].argmax()]) if has_guess else ""

    def guesses(self, rows: np.ndarray) -> np.ndarray:
        return self.classes[self.logits[rows].argmax(1)]

    def margins(self, rows: np.ndarray) -> np.ndarray:
        return np.ptp(np.sort(self.logits[rows], 1)[:, -2:], axis=1)

    def points(self, features: np.ndarray) -> np.ndarray:
        """The features as the model weighs them."""
        return (features - self.model.mean_) / self.model.scale_ if self.model else features


def questions(known: Known, standing: Standing) -> list[int]:
    """The open images that are most worth a label, the best first."""
    is_covered, labeled = (
        (known.labels != "") | known.is_other | known.is_skipped,
        known.labeled_rows(),
    )
    rows = np.r_[labeled, np.flatnonzero(known.is_other | known.is_skipped)[:_MOST_OTHERS]]
    rows, open_rows = np.r_[rows, known.pool_rows()], np.flatnonzero(known.is_open)
    if standing.model:  # the closest calls may lie outside the sample
        rows = np.r_[rows, open_rows[np.argsort(standing.margins(open_rows))[: 10 * _QUEUED]]]
    rows = np.unique(np.r_[rows, open_rows[:_QUEUED]])
    points, is_open = standing.points(known.features[rows]), known.is_open[rows]
    if not (count := min(_QUEUED, int(is_open.sum()))):
        return []
    kinds = [picks.typical(points, is_open, is_covered[rows], count)]
    if standing.model:
        kinds += 2 * [picks.uncertain(points, standing.logits[rows], is_open, count)]
        kinds.append(picks.foreign(points, known.labels[rows], is_open, is_covered[rows], count))
    # Only the first few are asked before the next fit, so the kinds take turns at coming first.
    turn = int(is_covered.sum()) % len(kinds)
    kinds = [_for_new_names(known, rows), *kinds[turn:], *kinds[:turn]]
    in_turn = [x for each in itertools.zip_longest(*kinds) for x in each if x is not None]
    return rows[list(dict.fromkeys(in_turn))].tolist()


def screenful(is_open: np.ndarray, standing: Standing, name: str) -> list[int]:
    """Open images that are taken for a class, the surest first.

    They are spread over its less certain half, where confirming them teaches the model something.
    """
    rows = np.flatnonzero(is_open)
    if name not in standing.classes:
        return []
    rows = rows[(standing.guesses(rows) == name) & standing.logits[rows].any(1)]
    rows = rows[np.argsort(standing.margins(rows))][: max(len(rows) // 2, SCREENFUL)]
    return rows[np.linspace(len(rows) - 1, 0, min(len(rows), SCREENFUL)).astype(int)].tolist()


def _by_names(known: Known) -> tuple[np.ndarray, np.ndarray]:
    names, rows = list(known.guide.names) if known.guide else [], known.pool_rows()
    if not (known.guide and len(names) > 1 and len(rows)):
        return np.array([], str), np.zeros((len(known.labels), 0))
    logits = np.zeros((len(known.labels), len(names)), np.float32)
    logits[rows] = views.logits_by_name(known.features[rows], known.guide, known.widths)
    return np.array(names), logits


def _for_new_names(known: Known, rows: np.ndarray) -> list[int]:
    """Places in `rows` of a likely image for each class that has a name and no label."""
    names, labels = list(known.guide.names) if known.guide else [], known.labels[known.labels != ""]
    new = [number for number, name in enumerate(names) if name not in labels][:_QUEUED]
    is_early = len(labels) < _LABELS_TO_FIND_CLASSES * len(names)
    if not (known.guide and new and len(names) > 1 and is_early):
        return []
    points, is_open = known.features[rows], known.is_open[rows]
    logits = views.logits_by_name(points, known.guide, known.widths)
    return wanted.likely(points, logits, is_open, new, min(len(new), int(is_open.sum())))
