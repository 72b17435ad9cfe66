"""How far familiarity and the report can be trusted: `python benchmarks/trust.py SETS FOLDER`.

SETS and FOLDER are those of few_labels.py, and so are the splits. Hidden labels stand in for the
person who would label an audit. The models, samples and rules are the photos preset's own.
"""

import argparse
import dataclasses
import functools
import json
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.special
from few_labels import FIVE_SETS, Study, _as_features, _sample, _side, final_state
from few_labels_protocol import Split, make_split
from remixmatch_tf.job.graph_teacher import GraphTeacher
from sklearn.metrics import roc_auc_score

from remixmatch_tf.backbones.feature_cache import FeatureCache
from remixmatch_tf.cli.arguments import expand
from remixmatch_tf.cli.train import resolve
from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.arrays import NO_LABEL, Data, Part
from remixmatch_tf.images.image_files import read_images
from remixmatch_tf.job.comparison import FEWEST_LABELS, fold_numbers
from remixmatch_tf.job.task import Task
from remixmatch_tf.judging.own_images import appearances_of, draw_sample
from remixmatch_tf.judging.pool_review import PoolReview
from remixmatch_tf.judging.verdict import Judged
from remixmatch_tf.reporting.suspects import suspect_rows
from remixmatch_tf.reporting.thresholds import recommended, thresholds
from remixmatch_tf.runs.checkpoints import Checkpoint
from remixmatch_tf.serving.export import familiarity_of
from remixmatch_tf.support.opinions import Opinions
from remixmatch_tf.support.shares import Share
from remixmatch_tf.training.selection import cautious_temperature

LEAST_FAMILIARITY = 0.05
AUDITS, AUDIT_SIZES = 200, (50, 100)
OTHER_IMAGES = 400  # of each other set: some join a junk pool, and the rest are the strangers

Scores = dict[str, float]


@dataclasses.dataclass(frozen=True)
class Shown:
    """Images with their cached features."""

    pixels: np.ndarray
    features: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Shown":
        return Shown(self.pixels[rows], self.features[rows])

    def __add__(self, other: "Shown") -> "Shown":
        pixels = np.concatenate([self.pixels, other.pixels])
        return Shown(pixels, np.concatenate([self.features, other.features]))


def blank_frames(side: int) -> np.ndarray:
    """Eight greys and four colours, each flat and with a camera's noise."""
    colours = [(level,) * 3 for level in np.linspace(0, 255, 8)]
    colours += [(0, 0, 255), (0, 160, 0), (200, 30, 30), (240, 220, 180)]
    flat = np.broadcast_to(np.array(colours)[:, None, None], (len(colours), side, side, 3))
    noisy = flat + np.random.default_rng(0).normal(0, 2, (*flat.shape[:3], 1))
    return np.concatenate([flat, noisy]).clip(0, 255).astype(np.uint8)


@dataclasses.dataclass(frozen=True)
class ImageSet:
    """One set's sample, with images that don't belong to it, all at the set's own size."""

    study: Study
    side: int
    own: Shown
    classes: np.ndarray
    others: Shown
    blanks: Shown

    @classmethod
    def read(cls, study: Study, name: str) -> "ImageSet":
        side = _side(study.sets / name, study.config.transfer.backbone)
        shape = (side, side, 3)
        cache = FeatureCache(study.backbone(side), shape, study.folder)

        def shown(name: str, count: int | None = None) -> Shown:
            pixels = read_images(_sample(study.sets / name)[0][:count], shape)
            return Shown(pixels[:], cache.features(pixels))

        others = [shown(each, OTHER_IMAGES) for each in FIVE_SETS if each != name]
        frames = blank_frames(side)
        blanks, classes = Shown(frames, cache.features(frames)), _sample(study.sets / name)[1]
        return cls(
            study, side, shown(name), classes, functools.reduce(Shown.__add__, others), blanks
        )

    def split(self, labels_per_class: int, pool: str, seed: int) -> Split:
        return make_split(self.classes, labels_per_class, pool, seed, len(self.others.pixels))


@dataclasses.dataclass(frozen=True)
class Model:
    """The preset, trained on a split."""

    config: Config
    task: Task
    state: dict[str, np.ndarray]

    @classmethod
    def train(cls, images: ImageSet, split: Split, labels: np.ndarray | None = None) -> "Model":
        """`labels`, if given, replace the true ones."""
        study, side = images.study, images.side
        if labels is None:
            labels = np.unique(images.classes[split.labeled], return_inverse=True)[1]
        labeled, pool = (
            images.own[split.labeled],
            images.own[split.pool] + images.others[split.junk],
        )
        features = _as_features(
            labeled.features, labels, pool.features, pool.features[:0], labels[:0]
        )
        config = study.config.fitted((side, side, 3))
        teacher = GraphTeacher.of(features, study.backbone(side).reading_widths)
        nothing, unknown = Part(pool.pixels[:0], labels[:0]), np.full(len(pool.pixels), NO_LABEL)
        parts = Part(labeled.pixels, labels), Part(pool.pixels, unknown), nothing, nothing
        task = study.task(config, features, teacher, side)
        task = dataclasses.replace(task, data=Data(*parts, features.plain.class_names))
        return cls(config, task, final_state(config, task))

    def outputs(self, *groups: Shown) -> list[dict[str, np.ndarray]]:
        """For each group, the `logits` and the `familiarity` that an export would give."""
        sample, evaluator = draw_sample(self.task), self.task.evaluator()
        familiarity, results = familiarity_of(self.task.classifier, self.state, sample), []
        for group in groups:
            own = evaluator.outputs(self.state, group.features[:, None, None])
            own["familiarity"] = familiarity(own["embedding"], appearances_of(group.pixels)).numpy()
            results.append(own)
        return results

    def accused(self) -> np.ndarray:
        """Whether the report of a run without held-out images doubts each label."""
        labels = self.task.data.labeled.labels
        judged = Judged(Checkpoint(self.state, 0, 0), self.task.evaluator(), [], None)
        fold = self._out_of_fold(labels) if len(labels) >= FEWEST_LABELS else None
        rows = suspect_rows(labels, fold, PoolReview.of(self.task, judged).votes())
        return np.isin(np.arange(len(labels)), rows)

    def _out_of_fold(self, labels: np.ndarray) -> Opinions:
        folds, images = self.config.run.folds, self.task.inputs.labeled.images
        config = self.config.lasting(math.ceil(self.config.schedule.updates / folds))
        numbers, evaluator, opinions = fold_numbers(labels, folds), self.task.evaluator(), []
        for is_held_out in numbers == np.arange(folds)[:, None]:
            state = final_state(config, self.task.with_labeled(~is_held_out))
            opinions.append(evaluator.opinions(state, images[is_held_out], labels[is_held_out]))
        return Opinions.joined(opinions)[np.argsort(np.argsort(numbers, kind="stable"))]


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
    outputs = model.outputs(images.own[split.test], images.others[unseen], images.blanks)
    test, others, blanks = (100 * np.mean(x["familiarity"] < LEAST_FAMILIARITY) for x in outputs)
    scores = {"own kept": 100 - test, "other sets refused": others, "blanks refused": blanks}
    return scores, outputs[0]["logits"].astype(float)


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--names", nargs="+", default=FIVE_SETS)
    parser.add_argument("--rows", nargs="+", default=list(ROWS), choices=ROWS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    options = parser.parse_args()
    config = resolve(expand(["--preset=photos", "--dataset="])).config
    study = Study(options.sets, options.folder, config, with_baseline=False)
    results: dict[str, list[list[Scores]]] = {row: [] for row in options.rows}
    for name in options.names:
        images = ImageSet.read(study, name)
        for row, by_set in results.items():
            by_set.append([ROWS[row](images, seed) for seed in options.seeds])
            (options.folder / "trust.json").write_text(json.dumps(results))
    print(f"| Row | Measure | {' | '.join(options.names)} | Mean |")
    print("|---" * (len(options.names) + 3) + "|")
    for row, by_set in results.items():
        for measure in by_set[0][0]:
            means = [np.mean([cell[measure] for cell in own]) for own in by_set]
            shown = " | ".join(f"{mean:.1f}" for mean in [*means, np.mean(means)])
            print(f"| {row.replace('_', ' ')} | {measure} | {shown} |")


if __name__ == "__main__":
    main()
