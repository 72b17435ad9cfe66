"""Guesses the pool's labels from frozen features, as a teacher for a linear head.

1. Learn which images count as similar (`metric`), and join each to its neighbours (`walks`).
2. Spread the labels (`spreading`), and set aside the images that they don't reach (`foreign`).
3. Fit a linear model to the guesses, let its scores redraw the graph, and spread again; twice.
4. Cross-validate on the labels whether all this does harm (`pool_check`).
"""

import dataclasses
import hashlib
from collections.abc import Sequence

import numpy as np

from remixmatch_tf.graph.foreign import find_foreign, label_distances
from remixmatch_tf.graph.metric import HEAD_VARIANCE, learn_metric, reading_scales
from remixmatch_tf.graph.neighbors import unit
from remixmatch_tf.graph.pool_check import PoolEvidence, check_pool, check_validation
from remixmatch_tf.graph.spreading import LABEL_WEIGHT, beliefs, student_scores, trust
from remixmatch_tf.graph.walks import neighbor_graph

_SAMPLED_POOL = 3000
_REDRAWINGS = 2
_SCORE_WEIGHT = 1.2  # of the linear model's scores in a redrawn graph, beside a unit vector
_EVEN_SHARE = 0.25  # of the head's input, split evenly, so that labels can draw on any reading
_TAUGHT_PER_IMAGE, _MOST_TAUGHT = 4, 2**16
_MOST_TEACHER_SHARE = 0.9


@dataclasses.dataclass(frozen=True)
class PoolGuesses:
    """What the graph makes of a pool, and what a student should learn from that."""

    mean: np.ndarray
    std: np.ndarray
    """The head reads (features - mean) / std, which also weights the readings."""
    reading_weights: np.ndarray
    """Each reading's share in choosing neighbours."""
    taught_rows: np.ndarray
    """Rows of the pool, to be drawn uniformly: each is repeated in proportion to its weight."""
    teacher_share: float
    """The weight of the taught rows together, beside that of the labels; 0 if there are none."""
    guesses: np.ndarray
    """The likeliest labelled class of every pool image, foreign or not."""
    foreign: np.ndarray
    """True for the pool images that seem to belong to no labelled class."""
    evidence: PoolEvidence


def guess_pool(
    labeled: np.ndarray,
    labels: np.ndarray,
    pool: np.ndarray,
    reading_widths: Sequence[int],
    valid: tuple[np.ndarray, np.ndarray] | None = None,
) -> PoolGuesses:
    """`labeled` and `pool` are (N, sum of `reading_widths`), with the backbone's usual one first.

    Every class from 0 to the highest has a label. The pool may be empty, repeat itself or hold the
    labelled images. `valid` holds features and labels that only add to the evidence.
    """
    if labeled.shape[1] != sum(reading_widths):
        raise ValueError(f"The features must be rows of {sum(reading_widths)} numbers.")
    fresh, places = _distinct_rows(labeled, pool)
    count, valid = len(labeled), valid or (labeled[:0], labels[:0])

    if len(fresh) and labels.any():
        outcome = _spread_labels(labeled, labels, pool, fresh, reading_widths, valid)
    else:
        outcome = _Outcome.without_graph(count + len(fresh), labels, len(reading_widths))
    guesses = np.concatenate([labels, outcome.belief[count:].argmax(1)])
    taught = _taught_rows(outcome.belief[count:], ~outcome.is_foreign[count:])

    own = fresh[~outcome.is_foreign[count:]]
    seen = np.concatenate([labeled, pool[own[_sample(len(own))]]])
    weights = (1 - _EVEN_SHARE) * outcome.reading_weights + _EVEN_SHARE / len(reading_widths)
    return PoolGuesses(
        mean=seen.mean(0),
        std=1 / reading_scales(seen, reading_widths, HEAD_VARIANCE * weights),
        reading_weights=outcome.reading_weights,
        taught_rows=fresh[taught],
        teacher_share=_teacher_share(count, len(own)) if len(taught) else 0.0,
        guesses=guesses[places],
        foreign=outcome.is_foreign[places],
        evidence=outcome.evidence,
    )


@dataclasses.dataclass(frozen=True)
class _Outcome:
    """Its rows are the labelled images and then the pool's other distinct images."""

    reading_weights: np.ndarray
    belief: np.ndarray
    is_foreign: np.ndarray
    evidence: PoolEvidence

    @classmethod
    def without_graph(cls, size: int, labels: np.ndarray, reading_count: int) -> "_Outcome":
        belief = np.ones((size, labels.max() + 1), np.float32)
        return cls(np.eye(reading_count)[0], belief, np.zeros(size, bool), PoolEvidence())


def _spread_labels(
    labeled: np.ndarray,
    labels: np.ndarray,
    pool: np.ndarray,
    fresh: np.ndarray,
    widths: Sequence[int],
    valid: tuple[np.ndarray, np.ndarray],
) -> _Outcome:
    count, class_count, sampled = len(labels), int(labels.max()) + 1, _sample(len(fresh))
    metric = learn_metric(np.concatenate([labeled, pool[fresh[sampled]]]), labels, widths)
    points = np.concatenate([metric.points(labeled), metric.points(pool)[fresh]])
    whitened = unit(points @ metric.whitening)
    graph = neighbor_graph(whitened, class_count)
    is_foreign = find_foreign(graph, labels, label_distances(points[:count], points[count:]))

    # The check needs a graph that the hidden labels have not redrawn.
    checked = np.concatenate([np.arange(count), count + sampled])
    is_whole = len(checked) == len(points)
    small_graph = graph if is_whole else neighbor_graph(whitened[checked], class_count)
    evidence = check_pool(small_graph, points[checked], labels, is_foreign[checked])

    belief = beliefs(graph, points, labels)
    for _ in range(_REDRAWINGS):
        scores = student_scores(points, labels, belief, is_foreign) - 1 / class_count
        graph = neighbor_graph(np.hstack([whitened, _SCORE_WEIGHT * scores]), class_count)
        belief = beliefs(graph, points, labels)
    if len(valid[1]):
        with_valid = np.concatenate([points, metric.points(valid[0])])
        evidence += check_validation(with_valid, labels, belief, is_foreign, valid[1])
    return _Outcome(metric.reading_weights, belief, is_foreign, evidence)


def _distinct_rows(labeled: np.ndarray, pool: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pool rows that repeat nothing, and every pool row's place in the labelled and those.

    Copies would use up each other's neighbours, and show the check the images that it hides.
    """

    def name(row: np.ndarray) -> bytes:
        return hashlib.sha256(row.tobytes()).digest()

    known = {name(row): place for place, row in enumerate(labeled)}
    fresh: list[int] = []
    places = np.zeros(len(pool), np.int64)
    for number, row in enumerate(pool):
        next_place = len(labeled) + len(fresh)
        places[number] = known.setdefault(name(row), next_place)
        if places[number] == next_place:
            fresh.append(number)
    return np.array(fresh, np.int64), places


def _sample(size: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(size)[:_SAMPLED_POOL])


def _taught_rows(belief: np.ndarray, is_usable: np.ndarray) -> np.ndarray:
    """Rows repeated by their trust, with about as many for each class.

    The head then doesn't inherit the pool's class shares. A class with only a few guesses gets
    fewer rows, since one mistake among them would otherwise outweigh its labels.
    """
    if belief.shape[1] < 2 or not is_usable.any():
        return np.zeros(0, np.int64)
    guesses = belief.argmax(1)
    sizes = np.bincount(guesses[is_usable], minlength=belief.shape[1])
    ends = np.cumsum(trust(belief, is_usable) / (sizes[guesses] + LABEL_WEIGHT))
    count = min(_TAUGHT_PER_IMAGE * int(is_usable.sum()), _MOST_TAUGHT)
    return np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])


def _teacher_share(label_count: int, guess_count: int) -> float:
    share = guess_count / (guess_count + LABEL_WEIGHT * label_count)
    return min(share, _MOST_TEACHER_SHARE)
