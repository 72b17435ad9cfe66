"""How far familiarity and the report can be trusted: `python benchmarks/trust.py SETS FOLDER`.

SETS and FOLDER are those of few_labels.py, and so are the splits. Hidden labels stand in for the
person who would label an audit. The models, samples and rules are the photos preset's own.
"""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.special
from few_labels import ImageSet, Scores, Shown, print_means, study_parser
from few_labels_protocol import Split
from sklearn.metrics import roc_auc_score

from remixmatch_tf.backbones.classifiers import head_network
from remixmatch_tf.config.defaults import configure
from remixmatch_tf.datasets.arrays import NO_LABEL, Data, Part
from remixmatch_tf.judging import outcome
from remixmatch_tf.judging.folds import FEWEST_LABELS, Folds
from remixmatch_tf.judging.own_images import appearances_of, draw_sample
from remixmatch_tf.judging.pool_review import PoolReview
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.photos.fit import Fit
from remixmatch_tf.reporting.suspects import suspect_rows
from remixmatch_tf.reporting.thresholds import recommended, thresholds
from remixmatch_tf.runs.checkpoints import Checkpoint
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.serving.drift import drift_remarks
from remixmatch_tf.serving.export import read_sample
from remixmatch_tf.support.shares import Share
from remixmatch_tf.training.evaluation import Evaluator
from remixmatch_tf.training.selection import cautious_temperature

LEAST_FAMILIARITY = 0.05
AUDITS, AUDIT_SIZES = 200, (50, 100)


def blank_frames(side: int) -> np.ndarray:
    """Eight greys and four colours, each flat and with a camera's noise."""
    colours = [(level,) * 3 for level in np.linspace(0, 255, 8)]
    colours += [(0, 0, 255), (0, 160, 0), (200, 30, 30), (240, 220, 180)]
    flat = np.broadcast_to(np.array(colours)[:, None, None], (len(colours), side, side, 3))
    noisy = flat + np.random.default_rng(0).normal(0, 2, (*flat.shape[:3], 1))
    return np.concatenate([flat, noisy]).clip(0, 255).astype(np.uint8)


@dataclasses.dataclass(frozen=True)
class Model:
    """The preset, fitted to a split."""

    data: Data
    fit: Fit
    head: outcome.Model

    @classmethod
    def train(cls, images: ImageSet, split: Split, labels: np.ndarray | None = None) -> "Model":
        """`labels`, if given, replace the true ones."""
        if labels is None:
            labels = np.unique(images.classes[split.labeled], return_inverse=True)[1]
        labeled, pool = (
            images.own[split.labeled],
            images.own[split.pool] + images.others[split.junk],
        )
        names, unknown = tuple(map(str, np.unique(labels))), np.full(len(pool.pixels), NO_LABEL)

        def as_data(own: np.ndarray, others: np.ndarray) -> Data:
            nothing = Part(own[:0], labels[:0])
            return Data(Part(own, labels), Part(others, unknown), nothing, nothing, names)

        data, backbone = as_data(labeled.pixels, pool.pixels), images.backbone
        features = as_data(labeled.features[:, None, None], pool.features[:, None, None])
        fit = Fit.of(features, np.arange(len(unknown)), backbone, True, images.guide(labeled, pool))
        config = configure("graph", {"backbone": backbone.source})
        network = head_network(config.architecture, config.transfer, backbone)
        classifier = Classifier(network, data.image_shape, len(names), {}, backbone=backbone)
        weights, evaluator = (
            Checkpoint(fit.state(classifier), 0, 0),
            Evaluator(classifier, features),
        )
        return cls(data, fit, outcome.Model(RunFolder(Path()), classifier, weights, evaluator))

    def outputs(self, *groups: Shown) -> list[dict[str, np.ndarray]]:
        """For each group, the `logits`, `familiarity` and `accepted` that an export would give."""
        sample, state = (
            draw_sample(self.data, self.fit.features, self.fit.pool),
            self.head.checkpoint.state,
        )
        (familiarity, guesses), results = read_sample(self.head.classifier, state, sample), []
        for group in groups:
            own = self.head.evaluator.outputs(state, group.features[:, None, None])
            judged = familiarity.outputs(own["embedding"], appearances_of(group.pixels))
            judged = {name: each.numpy() for name, each in judged.items()}
            results.append(own | judged | {"own_guesses": np.array(guesses)})
        return results

    def accused(self) -> np.ndarray:
        """Whether the report of a run without held-out images doubts each label."""
        labels, fit = self.data.labeled.labels, self.fit
        folds = Folds(3 if len(labels) >= FEWEST_LABELS else 0, labels, np.arange(len(labels)))
        out_of_fold = fit.out_of_fold(folds)
        votes = PoolReview.of(self.data, fit.features, fit.pool, self.head).votes()
        return np.isin(np.arange(len(labels)), suspect_rows(labels, out_of_fold, votes))


def ordinary(labels_per_class: int, images: ImageSet, seed: int) -> Scores:
    """Right labels, and the pool as it is."""
    split = images.split(labels_per_class, "natural", seed)
    model = Model.train(images, split)
    scores, logits = _refusals(model, images, split)
    scores |= _audits(logits, images.classes[split.test], seed)
    return scores | {"right labels accused": 100 * model.accused().mean()}


def junk_pool(images: ImageSet, seed: int) -> Scores:
    """A third of the pool comes from the other sets."""
    split = images.split(2, "junk", seed)
    return _refusals(Model.train(images, split), images, split)[0]


def held_out_class(images: ImageSet, seed: int) -> Scores:
    """The run never sees one class, which differs from seed to seed."""
    split, classes = images.split(2, "natural", seed), images.classes
    absent = np.random.default_rng(0).permutation(np.unique(classes))[seed % (classes.max() + 1)]
    labeled, pool = (rows[classes[rows] != absent] for rows in (split.labeled, split.pool))
    model = Model.train(images, dataclasses.replace(split, labeled=labeled, pool=pool))
    [test], is_known = model.outputs(images.own[split.test]), classes[split.test] != absent
    confidence = scipy.special.softmax(test["logits"].astype(float), 1).max(1)
    return {
        "AUROC of familiarity": 100 * roc_auc_score(is_known, test["familiarity"]),
        "AUROC of confidence": 100 * roc_auc_score(is_known, confidence),
    }


def flipped_labels(images: ImageSet, seed: int) -> Scores:
    """One of each class's ten labels names another class."""
    split, random = images.split(10, "natural", seed), np.random.default_rng(seed)
    truth, count = images.classes[split.labeled], images.classes.max() + 1
    rows, labels = np.unique(truth, return_index=True)[1], truth.copy()
    labels[rows] = (labels[rows] + random.integers(1, count, len(rows))) % count
    accused = Model.train(images, split, labels).accused()
    return {
        "flipped labels found": 100 * accused[labels != truth].mean(),
        "right labels accused": 100 * accused[labels == truth].mean(),
    }


def _refusals(model: Model, images: ImageSet, split: Split) -> tuple[Scores, np.ndarray]:
    """Also returns the logits of the test images."""
    unseen = np.setdiff1d(np.arange(len(images.others.pixels)), split.junk)
    frames = blank_frames(images.own.pixels.shape[1])
    groups = images.own[split.test], images.others[unseen]
    outputs = model.outputs(*groups, Shown(frames, images.cache.features(frames)))
    test, others, blanks = (100 * np.mean(x["familiarity"] < LEAST_FAMILIARITY) for x in outputs)
    scores = {"own kept": 100 - test, "other sets refused": others, "blanks refused": blanks}
    for name, own in zip(("own", "other sets", "blanks"), outputs, strict=True):
        scores[f"{name} not accepted"] = 100 * np.mean(~own["accepted"])
    scores |= _drift_alarms(outputs[0])
    return scores, outputs[0]["logits"].astype(float)


def _drift_alarms(test: dict[str, np.ndarray]) -> Scores:
    """For batches of the test images as they are, and with three quarters of one class."""
    random, own, guesses = np.random.default_rng(0), test["own_guesses"], test["logits"].argmax(1)
    is_commonest = guesses == own.argmax()
    skewed = np.where(is_commonest, 0.75 / is_commonest.sum(), 0.25 / np.sum(~is_commonest))

    def is_alarm(rows: np.ndarray) -> bool:
        counts = np.bincount(guesses[rows][test["accepted"][rows]], None, len(own))
        return any(drift_remarks(range(len(own)), own, counts, test["familiarity"][rows]))

    draws = {f"unchanged {n}": lambda n=n: random.permutation(len(guesses))[:n] for n in (30, 300)}
    draws["skewed 30"] = lambda: random.choice(len(guesses), 30, p=skewed)
    return {
        f"drift alarms, {name}": 100 * np.mean([is_alarm(draw()) for _ in range(50)])
        for name, draw in draws.items()
    }


def _audits(logits: np.ndarray, truth: np.ndarray, seed: int) -> Scores:
    """The test images stand for the whole heap, so an audit is drawn from them with replacement."""
    random, hits = np.random.default_rng(seed), logits.argmax(1) == truth
    scores = {"calibration error": _calibration_error(logits, hits)}
    for size in AUDIT_SIZES:
        rows = []
        for audit in random.integers(len(truth), size=(AUDITS, size)):
            scaled = logits / cautious_temperature(logits[audit], truth[audit])
            confidence, estimate = scipy.special.softmax(scaled, 1).max(1), Share.of(hits[audit])
            threshold = recommended(thresholds(confidence[audit], hits[audit]))
            is_kept = confidence >= threshold.confidence
            rows.append(
                {
                    "interval covers": 100 * (estimate.low <= 100 * hits.mean() <= estimate.high),
                    "stated error holds": 100
                    * (100 * np.mean(~hits[is_kept]) <= threshold.error.high),
                    "stated error": threshold.error.high,
                    "coverage": 100 * is_kept.mean(),
                    "calibration error": _calibration_error(scaled, hits),
                }
            )
        scores |= {f"audit of {size}: {key}": np.mean([x[key] for x in rows]) for key in rows[0]}
    return scores


def _calibration_error(logits: np.ndarray, hits: np.ndarray) -> float:
    """In points: the mean gap between confidence and accuracy, over ten bins of equal size."""
    confidence = scipy.special.softmax(logits, 1).max(1)
    bins = np.array_split(np.argsort(confidence), 10)
    return 100 * float(np.mean([abs(confidence[own].mean() - hits[own].mean()) for own in bins]))


ROWS: dict[str, Callable[[ImageSet, int], Scores]] = {
    "two_labels": functools.partial(ordinary, 2),
    "ten_labels": functools.partial(ordinary, 10),
    "junk_pool": junk_pool,
    "held_out_class": held_out_class,
    "flipped_labels": flipped_labels,
}


def main() -> None:
    parser = study_parser(__doc__)
    parser.add_argument("--rows", nargs="+", default=list(ROWS), choices=ROWS)
    options = parser.parse_args()
    results: dict[str, list[list[Scores]]] = {row: [] for row in options.rows}
    for name in options.names:
        images = ImageSet.read(options.sets, name, options.folder)
        for row, by_set in results.items():
            by_set.append([ROWS[row](images, seed) for seed in options.seeds])
    print_means(results, options.names)


if __name__ == "__main__":
    main()
