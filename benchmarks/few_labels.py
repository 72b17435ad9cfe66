"""The photos preset beside a linear probe: `python benchmarks/few_labels.py SETS FOLDER`.

SETS has a folder of class folders for each set. FOLDER keeps their features, which are computed
once. Each cell then runs the preset's own guesses, trainer and evaluator, and skips only the
decoding and the export. Other flags go to the preset.
"""

import argparse
import dataclasses
import functools
import json
from pathlib import Path

import numpy as np
from few_labels_protocol import make_split, mean_recall, probe, sample_set

from remixmatch_tf.backbones.backbone import Backbone
from remixmatch_tf.backbones.classifiers import head_network
from remixmatch_tf.backbones.feature_cache import FeatureCache
from remixmatch_tf.backbones.resolution import suited_side
from remixmatch_tf.cli.arguments import expand
from remixmatch_tf.cli.train import resolve
from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.arrays import NO_LABEL, Data, Part
from remixmatch_tf.images.image_files import read_images, typical_side
from remixmatch_tf.job.features import plain_moments
from remixmatch_tf.job.graph_teacher import GraphTeacher
from remixmatch_tf.job.task import Task
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.training.distributed.devices import claim_devices
from remixmatch_tf.training.feeds.features import Features

FIVE_SETS = ("flowers", "eurosat", "neu", "trashnet", "birds20")
ROWS = ("2,natural", "2,skewed", "2,junk", "2,unknown", "10,natural")
PROBE_SIDE = 182


@dataclasses.dataclass(frozen=True)
class Study:
    """The sets' samples and features, and the settings that are measured on them."""

    sets: Path
    folder: Path
    config: Config
    with_baseline: bool

    def backbone(self, side: int) -> Backbone:
        return _backbone(self.config.transfer.backbone, side, self.config.transfer.readings)

    def features(self, name: str, side: int) -> np.ndarray:
        return sample_features(self.sets / name, self.folder, self.backbone(side), side)

    def cell(self, name: str, labels_per_class: int, pool: str, seed: int) -> dict[str, float]:
        """Scores one split of one set."""
        side = self.config.data.image_size or _side(self.sets / name, self.config.transfer.backbone)
        own, classes = self.features(name, side), _sample(self.sets / name)[1]
        others = [each for each in FIVE_SETS if each != name and pool == "junk"]
        junk = np.concatenate([own[:0], *(self.features(each, side) for each in others)])
        split = make_split(classes, labels_per_class, pool, seed, len(junk))
        known, labels = np.unique(classes[split.labeled], return_inverse=True)
        truth = np.searchsorted(known, classes[split.test])

        tokens = self.features(name, PROBE_SIDE)[:, : self.backbone(side).reading_widths[0]]
        every = np.setdiff1d(np.flatnonzero(np.isin(classes, known)), split.test)
        every_label = np.searchsorted(known, classes[every])
        scores = {
            "probe": mean_recall(truth, probe(tokens[split.labeled], labels, tokens[split.test])),
            "all labels": mean_recall(truth, probe(tokens[every], every_label, tokens[split.test])),
        }
        unlabeled = np.concatenate([own[split.pool], junk[split.junk]])
        features = _as_features(own[split.labeled], labels, unlabeled, own[split.test], truth)
        teacher = GraphTeacher.of(features, self.backbone(side).reading_widths)
        scores["preset"] = self.trained(self.config, features, teacher, side)
        if self.with_baseline:
            scores["labels only"] = self.trained(self.config.labels_only(), features, None, side)
        hidden = np.concatenate([classes[split.pool], np.full(len(split.junk), -1)])
        return scores | _pool_scores(teacher, hidden, known)

    def trained(
        self, config: Config, features: Features, teacher: GraphTeacher | None, side: int
    ) -> float:
        config, test = config.fitted((side, side, 3)), features.plain.test
        task = self.task(config, features, teacher, side)
        opinions = task.evaluator().opinions(final_state(config, task), test.images)
        return mean_recall(test.labels, opinions.guesses)

    def task(
        self, config: Config, features: Features, teacher: GraphTeacher | None, side: int
    ) -> Task:
        shape, data, backbone = (side, side, 3), features.plain, self.backbone(side)
        network = head_network(config.architecture, config.transfer, backbone)
        classifier = Classifier(network, shape, len(data.class_names), {}, backbone=backbone)
        return Task(classifier, data, features=features, graph=teacher)


def final_state(config: Config, task: Task) -> dict[str, np.ndarray]:
    trainer = task.trainer(config, claim_devices(config))
    for _ in range(config.schedule.updates):
        trainer.update()
    return trainer.state()


_sample, _backbone = functools.cache(sample_set), functools.cache(Backbone)


@functools.cache
def _side(folder: Path, backbone: str) -> int:
    paths = _sample(folder)[0]
    return suited_side(backbone, typical_side(paths), len(paths))


@functools.cache
def sample_features(folder: Path, cache: Path, backbone: Backbone, side: int) -> np.ndarray:
    shape = (side, side, 3)
    return FeatureCache(backbone, shape, cache).features(read_images(_sample(folder)[0], shape))


def _as_features(
    labeled: np.ndarray, labels: np.ndarray, pool: np.ndarray, test: np.ndarray, truth: np.ndarray
) -> Features:
    def part(rows: np.ndarray, classes: np.ndarray) -> Part:
        return Part(rows[:, None, None], classes.astype(np.int32))

    unlabeled, names = part(pool, np.full(len(pool), NO_LABEL)), map(str, np.unique(labels))
    parts = part(labeled, labels), unlabeled, part(test[:0], truth[:0]), part(test, truth)
    data, moments = Data(*parts, tuple(names)), plain_moments(np.concatenate([labeled, pool]))
    return Features(data, labeled[:, None], pool[:, None], np.arange(len(pool)), None, moments)


def _pool_scores(teacher: GraphTeacher, hidden: np.ndarray, known: np.ndarray) -> dict[str, float]:
    """In percent: how well the graph describes the pool, and whether it was overruled."""
    guesses, is_own = teacher.guesses, np.isin(hidden, known)
    shares = np.array([np.mean(hidden[is_own] == each) for each in known])
    scores = {
        "share error": 50 * np.abs(guesses.class_shares - shares).sum(),
        "own set aside": 100 * guesses.foreign[is_own].mean(),
        "fell back": 100 * (not teacher.teaches),
    }
    if not is_own.all():
        scores["foreign found"] = 100 * guesses.foreign[~is_own].mean()
    return {name: float(value) for name, value in scores.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--names", nargs="+", default=FIVE_SETS)
    parser.add_argument("--rows", nargs="+", default=ROWS, help="each is LABELS_PER_CLASS,POOL")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--baseline", action="store_true", help="also train on the labels alone")
    options, flags = parser.parse_known_args()
    config = resolve(expand(["--preset=photos", "--dataset=", *flags])).config
    study = Study(options.sets, options.folder, config, options.baseline)
    results = {}
    print(f"| Row | Measure | {' | '.join(options.names)} | Mean |")
    print("|---" * (len(options.names) + 3) + "|")
    for row in options.rows:
        count, pool = row.split(",")
        results[row] = cells = [
            [study.cell(name, int(count), pool, seed) for seed in options.seeds]
            for name in options.names
        ]
        for measure in cells[0][0]:
            means = [np.mean([cell[measure] for cell in own]) for own in cells]
            shown = " | ".join(f"{mean:.1f}" for mean in [*means, np.mean(means)])
            print(f"| {count} labels, {pool} | {measure} | {shown} |", flush=True)
    (options.folder / "few_labels.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main()
