"""What it costs a person to reach a good model: `python benchmarks/live_labels.py SETS FOLDER`.

Hidden labels stand in for the person, who has named the classes. The goal is a mean recall within
three points of a probe on all labels. SETS and FOLDER are those of few_labels.py.

An answer is one keystroke. A screenful is one, and two more for each wrong image: a click to take
it out, and its label. Audit images and the commands between rounds are not counted.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
from few_labels import ImageSet, Scores, print_means, study_parser
from few_labels_protocol import mean_recall, probe

import remixmatch_tf as rm
from remixmatch_tf.labeling.live import learner
from remixmatch_tf.labeling.live.learner import Known, Standing
from remixmatch_tf.labeling.picks import for_a_model, typical

MOST_KEYSTROKES = 200
ANSWERS_PER_FIT = 3  # about as many as a quick person gives while a model is fitted

Turn = Callable[[Known, Standing, np.ndarray, int], tuple[list[int], int]]
"""From the hidden labels and the turn's number too, the rows that get labels and the keystrokes."""


def _step(known: Known) -> int:
    return max(ANSWERS_PER_FIT, int(np.sum(known.labels != "")) // 8)


def one_by_one(known: Known, standing: Standing, *_: object) -> tuple[list[int], int]:
    rows = learner.questions(known, standing)[: _step(known)]
    return rows, len(rows)


def screenfuls(
    known: Known, standing: Standing, hidden: np.ndarray, turn: int
) -> tuple[list[int], int]:
    """Single images until every class has a label."""
    names = np.unique(hidden)
    if not standing.model or len(standing.classes) < len(names):
        return one_by_one(known, standing)
    rows = learner.screenful(known.is_open, standing, name := names[turn % len(names)])
    return rows, 1 + 2 * int(np.sum(hidden[rows] != name))


def rounds(known: Known, standing: Standing, hidden: np.ndarray, _: int) -> tuple[list[int], int]:
    """`suggest`, with two labels a class in each round."""
    count, is_open = 2 * len(np.unique(hidden)), known.is_open
    if not standing.model:
        return typical(known.features, is_open, known.labels != "", count), count
    points = standing.points(known.features)
    is_labeled = known.labels != ""
    return for_a_model(points, standing.logits, known.labels, is_open, is_labeled, count), count


def at_random(known: Known, *_: object) -> tuple[list[int], int]:
    return np.flatnonzero(known.is_open)[: _step(known)].tolist(), _step(known)


WAYS: dict[str, Turn] = {
    each.__name__: each for each in (one_by_one, screenfuls, rounds, at_random)
}


def cost(images: ImageSet, way: Turn, seed: int) -> Scores:
    split, names = images.split(0, "natural", seed), np.array(images.class_names)
    heap, test = images.own[split.pool], images.own.features[split.test]
    hidden, truth = names[images.classes[split.pool]], names[images.classes[split.test]]
    widths = images.backbone.reading_widths
    goal = (
        mean_recall(truth, probe(heap.features[:, : widths[0]], hidden, test[:, : widths[0]])) - 3
    )
    seen, nothing = images.guide(heap[:0], heap), np.zeros(len(hidden), bool)
    guide = rm.Guide(seen.features, seen.vectors, {names[n]: x for n, x in seen.names.items()})
    known = Known(
        heap.features, widths, np.full_like(hidden, ""), nothing, nothing, ~nothing, ~nothing, guide
    )
    standing, keystrokes, turn, is_reached = Standing.of(known), 0, 0, False
    while keystrokes < MOST_KEYSTROKES and known.is_open.any() and not is_reached:
        rows, keys = way(known, standing, hidden, turn)
        is_open = known.is_open & ~np.isin(np.arange(len(hidden)), rows)
        labels = np.where(is_open, "", hidden)
        known = dataclasses.replace(known, labels=labels, is_pool=is_open, is_open=is_open)
        standing, keystrokes, turn = Standing.of(known), keystrokes + keys, turn + 1
        if standing.model:
            is_reached = mean_recall(truth, standing.classes[standing.model.predict(test)]) >= goal
    looked_at = np.sum(~known.is_open)
    return {"keystrokes": keystrokes, "images": looked_at, "reached": 100 * is_reached}


def main() -> None:
    parser = study_parser(__doc__)
    parser.add_argument("--rows", nargs="+", default=list(WAYS), choices=WAYS)
    options = parser.parse_args()
    results: dict[str, list[list[Scores]]] = {row: [] for row in options.rows}
    for name in options.names:
        images = ImageSet.read(options.sets, name, options.folder)
        for row, by_set in results.items():
            by_set.append([cost(images, WAYS[row], seed) for seed in options.seeds])
    print_means(results, options.names)


if __name__ == "__main__":
    main()
