"""Three rounds of labelling from an unlabelled heap: `python benchmarks/rounds.py SETS FOLDER`.

The rules of `suggest` compete with random picks, and hidden labels stand in for the person. Each
round spends two labels a class and trains the photos preset's head. SETS and FOLDER are those of
few_labels.py. FOLDER also keeps each finished trial, so the work can be split with --names and
--seeds, or interrupted. Delete its `rounds` folder after changing the product.

With --head=ridge, ridge regression on the same guesses stands in for the far slower training.
"""

import argparse
import json
import math
from pathlib import Path

import numpy as np
import scipy.stats
from few_labels import FIVE_SETS, Study, _as_features, _sample, _side, final_state
from few_labels_protocol import make_split, mean_recall
from matplotlib.figure import Figure
from sklearn.linear_model import Ridge

from remixmatch_tf.cli.arguments import expand
from remixmatch_tf.cli.train import resolve
from remixmatch_tf.job.graph_teacher import GraphTeacher
from remixmatch_tf.labeling.picks import typical, typical_and_uncertain
from remixmatch_tf.training.feeds.features import Features

ROUNDS = 3
LABELS_PER_CLASS = 2  # in each round, on average
PICKERS = ("suggest", "random")
LOGITS_PER_SCORE = 8  # ridge scores run from 0 to 1, which a softmax would barely tell apart
PANELS_PER_ROW = 3
TITLES = {"eurosat": "EuroSAT", "neu": "NEU", "trashnet": "TrashNet", "birds20": "Birds"}

Trial = list[tuple[int, float, float]]
"""After each round: the labels spent, the percentage of classes found, and the mean recall."""


def run_trial(study: Study, head: str, name: str, pool: str, picker: str, seed: int) -> Trial:
    side = _side(study.sets / name, study.config.transfer.backbone)
    own, classes = study.features(name, side), _sample(study.sets / name)[1]
    split = make_split(classes, 0, pool, seed)
    heap, hidden = own[split.pool], classes[split.pool]
    test, truth = own[split.test], classes[split.test]
    class_count = len(np.unique(classes))
    count = LABELS_PER_CLASS * class_count
    # The heap is in random order, so its first unlabelled rows are a random draw.
    is_labeled, outputs, trial = np.zeros(len(heap), bool), None, []
    for _ in range(ROUNDS):
        if picker == "random":
            picks = np.flatnonzero(~is_labeled)[:count]
        elif outputs is None:
            picks = typical(heap, ~is_labeled, is_labeled, count)
        else:
            embedding, logits = (outputs[key][: len(heap)] for key in ("embedding", "logits"))
            picks = typical_and_uncertain(embedding, logits, ~is_labeled, is_labeled, count)
        is_labeled[picks] = True
        found, labels = np.unique(hidden[is_labeled], return_inverse=True)
        features = _as_features(heap[is_labeled], labels, heap[~is_labeled], test[:0], truth[:0])
        outputs = HEADS[head](study, features, side, np.concatenate([heap, test]))
        # The test holds every class, so one without a label has a recall of 0.
        recall = mean_recall(truth, found[outputs["logits"][len(heap) :].argmax(1)])
        trial.append((int(is_labeled.sum()), 100 * len(found) / class_count, recall))
    return trial


def trained_outputs(
    study: Study, features: Features, side: int, rows: np.ndarray
) -> dict[str, np.ndarray]:
    """Trains the preset's head, and returns its `embedding` and `logits` for `rows`."""
    config = study.config.fitted((side, side, 3))
    teacher = GraphTeacher.of(features, study.backbone(side).reading_widths)
    task = study.task(config, features, teacher, side)
    return task.evaluator().outputs(final_state(config, task), rows[:, None, None])


def ridge_outputs(
    study: Study, features: Features, side: int, rows: np.ndarray
) -> dict[str, np.ndarray]:
    """Likewise, from ridge regression on the labels and guesses that the head would learn."""
    teacher = GraphTeacher.of(features, study.backbone(side).reading_widths)
    guesses, labels = teacher.guesses, features.plain.labeled.labels
    share, counts = guesses.teacher_share * teacher.teaches, np.bincount(labels)
    repeats = np.bincount(guesses.taught_rows, minlength=len(features.pool))
    weights = np.r_[(1 - share) / len(counts) / counts[labels], share * repeats / repeats.sum()]
    seen = np.concatenate([features.labeled[:, 0], features.pool[:, 0]])
    targets = np.eye(len(counts))[np.r_[labels, guesses.guesses]]
    model = Ridge().fit((seen - guesses.mean) / guesses.std, targets, weights)
    embedding = (rows - guesses.mean) / guesses.std
    return {"embedding": embedding, "logits": LOGITS_PER_SCORE * model.predict(embedding)}


HEADS = {"trained": trained_outputs, "ridge": ridge_outputs}


def kept_trial(study: Study, head: str, name: str, pool: str, picker: str, seed: int) -> Trial:
    path = study.folder / "rounds" / f"{head}-{name}-{pool}-{picker}-{seed}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(run_trial(study, head, name, pool, picker, seed)))
    return json.loads(path.read_text())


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--names", nargs="+", default=FIVE_SETS)
    parser.add_argument("--pool", choices=["skewed", "natural"], default="skewed")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--head", choices=HEADS, default="trained")
    parser.add_argument("--plot", type=Path, help="where to save the picture")
    options = parser.parse_args()
    config = resolve(expand(["--preset=photos", "--dataset="])).config
    study = Study(options.sets, options.folder, config, with_baseline=False)
    trials = [
        [
            [
                kept_trial(study, options.head, name, options.pool, picker, seed)
                for seed in options.seeds
            ]
            for name in options.names
        ]
        for picker in PICKERS
    ]
    titles = [TITLES.get(name, name.capitalize()) for name in options.names]
    print_table(np.array(trials), titles)
    if options.plot:
        plot(np.array(trials), titles).savefig(options.plot, dpi=90)


if __name__ == "__main__":
    main()
