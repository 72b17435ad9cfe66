"""The photos preset beside a linear probe: `python benchmarks/few_labels.py SETS FOLDER`.

SETS has a folder of class folders for each set. FOLDER keeps their features, which are computed
once, as the preset computes them. Each cell is then one call of `GraphClassifier.fit`.
"""

import argparse
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from few_labels_protocol import Split, make_split, mean_recall, probe, sample_set

import remixmatch_tf as rm
from remixmatch_tf.backbones.backbone import Backbone
from remixmatch_tf.backbones.feature_cache import FeatureCache
from remixmatch_tf.backbones.resolution import suited_side
from remixmatch_tf.images.image_files import read_images, typical_side
from remixmatch_tf.images.preparation import WHOLE_PICTURE, Preparation

FIVE_SETS = ("flowers", "eurosat", "neu", "trashnet", "birds20")
ROWS = ("2,natural", "2,skewed", "2,junk", "2,unknown", "10,natural")
BACKBONE = "hf://facebook/dinov2-small"
OTHER_IMAGES = 400  # of each other set: some join a junk pool, and the rest are strangers

Scores = dict[str, float]


@dataclasses.dataclass(frozen=True)
class Shown:
    """Images with their features."""

    pixels: np.ndarray
    features: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Shown":
        return Shown(self.pixels[rows], self.features[rows])

    def __add__(self, other: "Shown") -> "Shown":
        pixels = np.concatenate([self.pixels, other.pixels])
        return Shown(pixels, np.concatenate([self.features, other.features]))


@dataclasses.dataclass(frozen=True)
class ImageSet:
    """One set's sample, with images of the other sets, all at the size that the preset picks."""

    backbone: Backbone
    cache: FeatureCache
    own: Shown
    classes: np.ndarray
    others: Shown

    @classmethod
    def read(cls, sets: Path, name: str, folder: Path) -> "ImageSet":
        paths, classes = sample_set(sets / name)
        side = suited_side(BACKBONE, typical_side(paths), len(paths))
        backbone, shape = _backbone(BACKBONE, side, "depths"), (side, side, 3)
        cache = FeatureCache(backbone, shape, folder)

        def shown(paths: Sequence[Path]) -> Shown:
            pixels = read_images(paths, Preparation(shape, WHOLE_PICTURE))
            return Shown(pixels, cache.features(pixels))

        others = [sample_set(sets / x, OTHER_IMAGES)[0] for x in FIVE_SETS if x != name]
        return cls(backbone, cache, shown(paths), classes, shown([*np.concatenate(others)]))

    def split(self, labels_per_class: int, pool: str, seed: int) -> Split:
        return make_split(self.classes, labels_per_class, pool, seed, len(self.others.pixels))

    def fit(self, labeled: np.ndarray, labels: np.ndarray, pool: np.ndarray) -> rm.GraphClassifier:
        features, labels = np.concatenate([labeled, pool]), np.r_[labels, np.full(len(pool), -1)]
        return rm.GraphClassifier(self.backbone.reading_widths).fit(features, labels)


_backbone = functools.cache(Backbone)


def cell(images: ImageSet, labels_per_class: int, pool_kind: str, seed: int) -> Scores:
    """Percentages for one split of one set."""
    split, classes = images.split(labels_per_class, pool_kind, seed), images.classes
    own, labels, truth = images.own.features, classes[split.labeled], classes[split.test]
    pool = np.concatenate([own[split.pool], images.others.features[split.junk]])
    preset, alone = (images.fit(own[split.labeled], labels, each) for each in (pool, pool[:0]))
    tokens = own[:, : images.backbone.reading_widths[0]]
    every = np.setdiff1d(np.flatnonzero(np.isin(classes, labels)), split.test)
    predictions = {
        "preset": preset.predict(own[split.test]),
        "labels only": alone.predict(own[split.test]),
        "probe": probe(tokens[split.labeled], labels, tokens[split.test]),
        "all labels": probe(tokens[every], classes[every], tokens[split.test]),
    }
    scores = {name: mean_recall(truth, each) for name, each in predictions.items()}
    return scores | _pool_scores(preset, np.r_[classes[split.pool], np.full(len(split.junk), -1)])


def _pool_scores(preset: rm.GraphClassifier, hidden: np.ndarray) -> Scores:
    """How well the graph describes the pool, and whether it was overruled."""
    guesses, is_foreign = preset.transduction_[-len(hidden) :], preset.is_foreign_[-len(hidden) :]
    is_own = np.isin(hidden, preset.classes_)
    gaps = [
        np.mean(guesses[~is_foreign] == x) - np.mean(hidden[is_own] == x) for x in preset.classes_
    ]
    scores = {
        "share error": 50 * np.abs(gaps).sum(),
        "own set aside": 100 * is_foreign[is_own].mean(),
        "fell back": 100 * (not preset.uses_pool_),
    }
    return scores | ({} if is_own.all() else {"foreign found": 100 * is_foreign[~is_own].mean()})


def study_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sets", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--names", nargs="+", default=FIVE_SETS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    return parser


def print_means(results: Mapping[str, list[list[Scores]]], names: Sequence[str]) -> None:
    """`results` has, for each row, a list for each set with the scores of each seed."""
    print(f"| Row | Measure | {' | '.join(names)} | Mean |")
    print("|---" * (len(names) + 3) + "|")
    for row, by_set in results.items():
        for measure in by_set[0][0]:
            means = [np.mean([scores[measure] for scores in own]) for own in by_set]
            shown = " | ".join(f"{mean:.1f}" for mean in [*means, np.mean(means)])
            print(f"| {row} | {measure} | {shown} |")


def main() -> None:
    parser = study_parser(__doc__)
    parser.add_argument("--rows", nargs="+", default=ROWS, help="each is LABELS_PER_CLASS,POOL")
    options = parser.parse_args()
    results: dict[str, list[list[Scores]]] = {row: [] for row in options.rows}
    for name in options.names:
        images = ImageSet.read(options.sets, name, options.folder)
        for row, by_set in results.items():
            count, pool = row.split(",")
            by_set.append([cell(images, int(count), pool, seed) for seed in options.seeds])
    print_means(results, options.names)


if __name__ == "__main__":
    main()
