"""Guesses the pool's labels from frozen features, as a teacher for a linear head.

1. Count near copies as one image (`copies`). Learn which images count as similar (`metric`), and
   join each to its neighbours (`walks`).
2. Set aside the images that belong to no class (`foreign`).
3. Spread the labels (`spreading`), with the classes' names as further evidence (`names`).
4. Fit a linear model to the guesses, let its scores redraw the graph, and spread again; twice.
5. Cross-validate on the labels how well all this does (`pool_check`).

The head is then fitted by logistic regression. A doubtful image is taught as partly each class, and
every class gets about the same weight. A label counts as five guesses, and the labels have at least
a tenth of all the weight. The pool is dropped if it loses the check by a sign test at 5%, which
takes at least five mistakes. That check doesn't test a fine-tuned student.
"""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from remixmatch_tf.graph.copies import distinct_rows
from remixmatch_tf.graph.distances import class_gap, label_distances
from remixmatch_tf.graph.foreign import find_foreign, find_other
from remixmatch_tf.graph.guide import Imitation
from remixmatch_tf.graph.metric import HEAD_VARIANCE, learn_metric, reading_scales
from remixmatch_tf.graph.names import NameEvidence
from remixmatch_tf.graph.neighbors import unit
from remixmatch_tf.graph.pool_check import PoolEvidence, check_pool, check_validation
from remixmatch_tf.graph.spreading import LABEL_WEIGHT, beliefs, evened, evenness, student_scores
from remixmatch_tf.graph.walks import neighbor_graph

_SAMPLED_POOL = 3000
_REDRAWINGS = 2
_SCORE_WEIGHT = 2  # of the linear model's scores in a redrawn graph, beside a unit vector
_EVEN_SHARE = 0.25  # of the head's input, split evenly, so that labels can draw on any reading
_SHARPENING = 1.5  # the power of a belief that the head is taught
_MOST_TAUGHT, _MOST_TAUGHT_A_CLASS = 2**14, 100  # whichever allows more
_DRAWS_PER_IMAGE = 4
_MOST_TEACHER_SHARE = 0.9


@dataclasses.dataclass(frozen=True)
class Problem:
    """What there is to learn from. Features are (N, sum of `widths`), the usual reading first."""

    labeled: np.ndarray
    labels: np.ndarray
    """Every class from 0 to the highest has one."""
    pool: np.ndarray
    """It may be empty, repeat itself or hold the labelled images."""
    other_count: int
    """How many of the pool's first rows are examples of "none of these"."""
    widths: Sequence[int]
    valid: tuple[np.ndarray, np.ndarray]
    """Features and labels that only add to the evidence."""
    guide: Imitation | None
    sentences: np.ndarray | None
    """The guide's vector for each class's name."""


@dataclasses.dataclass(frozen=True)
class PoolGuesses:
    """What the graph makes of a pool, and what a student should learn from that."""

    mean: np.ndarray
    std: np.ndarray
    """The head reads (features - mean) / std, which also weights the readings."""
    reading_weights: np.ndarray
    """Each reading's share in choosing neighbours, and then any guide's."""
    taught_rows: np.ndarray
    """The rows of the pool that a student is to learn."""
    lessons: np.ndarray
    """For each of those, how much it is to be taught as each class. They sum to 1."""
    teacher_share: float
    """The weight of the taught rows together, beside that of the labels; 0 if there are none."""
    guesses: np.ndarray
    """The likeliest labelled class of every pool image, foreign or not."""
    foreign: np.ndarray
    """True for the pool images that seem to belong to no labelled class."""
    other: np.ndarray
    """True for those of them that resemble the examples of "none of these"."""
    evidence: PoolEvidence
    names: NameEvidence | None

    def drawn_lessons(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows of the pool and classes, repeated so that a trainer can draw them uniformly."""
        count, ends = _DRAWS_PER_IMAGE * len(self.lessons), np.cumsum(self.lessons.T, dtype=float)
        drawn = np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])
        labels, places = np.divmod(drawn, len(self.lessons))
        return self.taught_rows[places], labels


def guess_pool(problem: Problem) -> PoolGuesses:
    labeled, labels, pool, widths = problem.labeled, problem.labels, problem.pool, problem.widths
    fresh, places, is_series = distinct_rows(labeled, labels, pool, problem.other_count)
    count = len(labeled)
    if len(fresh) and labels.any():
        outcome = _spread_labels(problem, fresh, is_series)
    else:
        outcome = _Outcome.without_graph(count + len(fresh), labels, len(widths))
    guesses = np.concatenate([labels, outcome.belief[count:].argmax(1)])
    is_own = ~outcome.is_foreign[count:]
    taught, lessons = _lessons(outcome.belief[count:][is_own])

    own, weights = fresh[is_own], outcome.reading_weights[: len(widths)]
    seen = np.concatenate([labeled, pool[own[sample(len(own))]]])
    weights = (1 - _EVEN_SHARE) * weights / weights.sum() + _EVEN_SHARE / len(widths)
    return PoolGuesses(
        mean=seen.mean(0),
        std=1 / reading_scales(seen, widths, HEAD_VARIANCE * weights),
        reading_weights=outcome.reading_weights,
        taught_rows=own[taught],
        lessons=lessons,
        teacher_share=_teacher_share(count, len(own)) if len(taught) else 0.0,
        guesses=guesses[places],
        foreign=outcome.is_foreign[places],
        other=outcome.is_other[places],
        evidence=outcome.evidence,
        names=outcome.names,
    )


@dataclasses.dataclass(frozen=True)
class _Outcome:
    """Its rows are the labelled images and then the pool's other distinct images."""

    reading_weights: np.ndarray
    belief: np.ndarray
    is_foreign: np.ndarray
    is_other: np.ndarray
    evidence: PoolEvidence
    names: NameEvidence | None = None

    @classmethod
    def without_graph(cls, size: int, labels: np.ndarray, reading_count: int) -> "_Outcome":
        belief, nothing = np.ones((size, labels.max() + 1), np.float32), np.zeros(size, bool)
        return cls(np.eye(reading_count)[0], belief, nothing, nothing, PoolEvidence())


def _spread_labels(problem: Problem, fresh: np.ndarray, is_series: np.ndarray) -> _Outcome:
    labeled, labels, pool, guide = problem.labeled, problem.labels, problem.pool, problem.guide
    count, class_count, sampled = len(labels), int(labels.max()) + 1, sample(len(fresh))

    def of_each(mapping: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return np.concatenate([mapping(labeled), mapping(pool)[fresh]])

    known = np.concatenate([labeled, pool[fresh[sampled]]])
    metric = learn_metric(known, labels, problem.widths, guide.matrix if guide else None)
    points, cosines = of_each(metric.points), None
    if guide and (sentences := problem.sentences) is not None:
        cosines = of_each(lambda features: guide.cosines(features, sentences))
    whitened = unit(points @ metric.whitening)
    graph = neighbor_graph(whitened, class_count)
    is_other = find_other(graph, points, labels, int(np.sum(fresh < problem.other_count)))
    distances = of_each(lambda features: label_distances(labeled, features))
    gap = class_gap(labeled, labels)
    is_foreign = is_other | find_foreign(graph, labels, distances, gap, is_series)

    # The check needs a graph that the hidden labels have not redrawn.
    rows = np.concatenate([np.arange(count), count + sampled])
    small_graph = graph if len(rows) == len(points) else neighbor_graph(whitened[rows], class_count)
    named = None if cosines is None else cosines[rows]
    evidence = check_pool(small_graph, points[rows], labels, is_foreign[rows], named)

    belief = beliefs(graph, points, labels, cosines)
    strength = evenness(belief[~is_foreign].argmax(1), class_count)
    belief = evened(belief, ~is_foreign, strength)
    for _ in range(_REDRAWINGS):
        scores = student_scores(points, labels, belief, is_foreign) - 1 / class_count
        graph = neighbor_graph(np.hstack([whitened, _SCORE_WEIGHT * scores]), class_count)
        belief = evened(beliefs(graph, points, labels, cosines), ~is_foreign, strength)
    if len((valid := problem.valid)[1]):
        with_valid = np.concatenate([points, metric.points(valid[0])])
        evidence += check_validation(with_valid, labels, belief, is_foreign, valid[1])
    names = None if cosines is None else NameEvidence.of(cosines[:count], labels)
    return _Outcome(metric.reading_weights, belief, is_foreign, is_other, evidence, names)


def sample(size: int) -> np.ndarray:
    """Enough rows of a pool to learn its statistics from."""
    return np.sort(np.random.default_rng(0).permutation(size)[:_SAMPLED_POOL])


def _lessons(belief: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows to teach, and their sharpened beliefs, with about equal weight for each class.

    The head then doesn't inherit the pool's class shares. A class with only a few guesses gets
    less, since one mistake among them would otherwise outweigh its labels.
    """
    if belief.shape[1] < 2 or not len(belief):
        return np.zeros(0, np.int64), belief[:0]
    guesses, most = belief.argmax(1), max(_MOST_TAUGHT // belief.shape[1], _MOST_TAUGHT_A_CLASS)
    order = np.random.default_rng(0).permutation(len(belief))
    rows = np.concatenate([order[guesses[order] == each][:most] for each in np.unique(guesses)])
    odds, sizes = belief[rows] ** _SHARPENING, np.bincount(guesses[rows])[guesses[rows]]
    odds /= (odds.sum(1) * (sizes + LABEL_WEIGHT))[:, None]
    return rows, odds / odds.sum()


def _teacher_share(label_count: int, guess_count: int) -> float:
    share = guess_count / (guess_count + LABEL_WEIGHT * label_count)
    return min(share, _MOST_TEACHER_SHARE)
