"""Three rounds of labelling from an unlabelled heap: `python benchmarks/rounds.py SETS FOLDER`.

The rules of `suggest` compete with random picks, and hidden labels stand in for the person. Each
round spends two labels a class and fits the photos preset. SETS and FOLDER are those of
few_labels.py.
"""

import math
from pathlib import Path

import numpy as np
import scipy.stats
from few_labels import ImageSet, study_parser
from few_labels_protocol import mean_recall
from matplotlib.figure import Figure

from remixmatch_tf.labeling.picks import for_a_model, typical

ROUNDS = 3
LABELS_PER_CLASS = 2  # in each round, on average
PICKERS = ("suggest", "random")
PANELS_PER_ROW = 3
TITLES = {"eurosat": "EuroSAT", "neu": "NEU", "trashnet": "TrashNet", "birds20": "Birds"}

Trial = list[tuple[int, float, float]]
"""After each round: the labels spent, the percentage of classes found, and the mean recall."""


def run_trial(images: ImageSet, pool: str, picker: str, seed: int) -> Trial:
    own, classes, split = images.own.features, images.classes, images.split(0, pool, seed)
    heap, hidden = own[split.pool], classes[split.pool]
    test, truth = own[split.test], classes[split.test]
    class_count = len(np.unique(classes))
    count = LABELS_PER_CLASS * class_count
    # The heap is in random order, so its first unlabelled rows are a random draw.
    is_labeled, model, trial = np.zeros(len(heap), bool), None, []
    for _ in range(ROUNDS):
        if picker == "random":
            picks = np.flatnonzero(~is_labeled)[:count]
        elif model is None:
            picks = typical(heap, ~is_labeled, is_labeled, count)
        else:
            embedding = (heap - model.mean_) / model.scale_
            logits = np.log(model.predict_proba(heap))
            names = np.where(is_labeled, hidden.astype(str), "")
            picks = for_a_model(embedding, logits, names, ~is_labeled, is_labeled, count)
        is_labeled[picks] = True
        labeled, rest = images.own[split.pool[is_labeled]], images.own[split.pool[~is_labeled]]
        model = images.fit(labeled + rest, hidden[is_labeled], images.guide(labeled, rest))
        # The test holds every class, so one without a label has a recall of 0.
        found, recall = len(model.classes_) / class_count, mean_recall(truth, model.predict(test))
        trial.append((int(is_labeled.sum()), 100 * found, recall))
    return trial


def with_mean(values: np.ndarray) -> np.ndarray:
    """Adds the mean of the sets as a last set, to (pickers, sets, seeds, rounds)."""
    return np.concatenate([values, values.mean(1, keepdims=True)], 1)


def print_table(trials: np.ndarray, titles: list[str]) -> None:
    """`trials` is (pickers, sets, seeds, rounds, 3). A gain is paired by seed."""
    found, recall = with_mean(trials[..., 1]), with_mean(trials[..., 2])
    gains = recall[0] - recall[1]
    errors = scipy.stats.sem(gains, axis=1)
    print(f"| Round | Picks | {' | '.join(titles)} | Mean | Classes found |")
    print("|---" * (len(titles) + 4) + "|")
    for turn in range(ROUNDS):
        for place, picker in enumerate(PICKERS):
            shown = " | ".join(f"{mean:.1f}" for mean in recall[place, :, :, turn].mean(1))
            print(f"| {turn + 1} | {picker} | {shown} | {found[place, -1, :, turn].mean():.0f}% |")
        pairs = zip(gains[..., turn].mean(1), errors[:, turn], strict=True)
        shown = " | ".join(f"{gain:.1f} ± {error:.1f}" for gain, error in pairs)
        print(f"| {turn + 1} | gain | {shown} | |")


def plot(trials: np.ndarray, titles: list[str]) -> Figure:
    """A panel for each set and one for their mean, with a standard error over the seeds."""
    spent = [*trials[0, :, 0, :, 0], LABELS_PER_CLASS * np.arange(1, ROUNDS + 1)]
    recall, titles = with_mean(trials[..., 2]), [*titles, "Mean of the sets"]
    rows = math.ceil(len(titles) / PANELS_PER_ROW)
    figure = Figure((2.8 * PANELS_PER_ROW, 2.4 * rows), layout="constrained")
    for place, (title, labels) in enumerate(zip(titles, spent, strict=True)):
        axes = figure.add_subplot(rows, PANELS_PER_ROW, place + 1)
        for picker, style, own in zip(PICKERS, ("o-", "s--"), recall[:, place], strict=True):
            axes.errorbar(labels, own.mean(0), scipy.stats.sem(own), fmt=style, label=picker)
        axes.set(title=title, xticks=labels, xlabel="labels spent")
        axes.grid(alpha=0.3)
    axes.set_xlabel("labels spent for each class")
    axes.legend(loc="lower right")
    figure.supylabel("mean recall, %")
    return figure


def main() -> None:
    parser = study_parser(__doc__)
    parser.add_argument("--pool", choices=["skewed", "natural"], default="skewed")
    parser.add_argument("--plot", type=Path, help="where to save the picture")
    options = parser.parse_args()
    trials: list[list[list[Trial]]] = [[] for _ in PICKERS]
    for name in options.names:
        images = ImageSet.read(options.sets, name, options.folder)
        for picker, by_set in zip(PICKERS, trials, strict=True):
            by_set.append([run_trial(images, options.pool, picker, x) for x in options.seeds])
    titles = [TITLES.get(name, name.capitalize()) for name in options.names]
    print_table(np.array(trials), titles)
    if options.plot:
        plot(np.array(trials), titles).savefig(options.plot, dpi=90)


if __name__ == "__main__":
    main()
