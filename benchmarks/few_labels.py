"""The photos preset beside a linear probe: `python benchmarks/few_labels.py SETS FOLDER`.

SETS has a folder of class folders for each set. FOLDER keeps their features, which are computed
once, as the preset computes them. Each cell is then one call of `GraphClassifier.fit`.

A row is LABELS_PER_CLASS,POOL and perhaps a variant. `light` has no guide, and nor do the next
two: `stills` has a pool of only a few scenes, and `video` has a clip of each of those and of each
labelled image. `examples` marks two of the junk images as "none of these", and the others change
the classes' names. Two more go with --precision=int8: `exported` tests on float32 features, as the
SavedModel's signatures compute them, and `mixed` has those for a random half of all images.
"""

import argparse
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from few_labels_protocol import (
    OTHER_IMAGES,
    Split,
    filmed,
    make_split,
    mean_recall,
    probe,
    sample_set,
)

import remixmatch_tf as rm
from remixmatch_tf.backbones.backbone import Backbone
from remixmatch_tf.backbones.feature_cache import FeatureCache
from remixmatch_tf.backbones.resolution import suited_side
from remixmatch_tf.images.image_files import read_images, typical_side
from remixmatch_tf.images.preparation import WHOLE_PICTURE, Preparation
from remixmatch_tf.photos.guide import load_guide, name_vectors, sample_of

FIVE_SETS = ("flowers", "eurosat", "neu", "trashnet", "birds20")
ROWS = (
    *("2,natural", "2,skewed", "2,junk", "2,unknown", "10,natural"),
    *("2,natural,light", "2,skewed,light", "10,natural,light", "2,strays", "2,strays,examples"),
    *(
        f"2,natural,{x}"
        for x in ("nameless", "numbers", "codes", "shuffled", "swapped", "one_wrong")
    ),
    *("2,absent", "2,absent,nameless", "2,natural,stills", "2,natural,video"),
)
BACKBONE, GUIDE = "hf://facebook/dinov2-small", "hf://google/siglip-base-patch16-224"

SCENES, FRAMES = 100, 12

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
    class_names: tuple[str, ...]
    guide_cache: FeatureCache
    folder: Path

    @classmethod
    def read(cls, sets: Path, name: str, folder: Path, precision: str = "float32") -> "ImageSet":
        paths, classes = sample_set(sets / name)
        side = suited_side(BACKBONE, typical_side(paths), len(paths))
        backbone, shape = (
            _backbone(BACKBONE, side, "depths", precision),
            (side, side, 3),
        )
        cache = FeatureCache(backbone, shape, folder)

        def shown(paths: Sequence[Path]) -> Shown:
            pixels = read_images(paths, Preparation(shape, WHOLE_PICTURE, reduces_jpegs=True))
            return Shown(pixels, cache.features(pixels))

        others = [sample_set(sets / x, OTHER_IMAGES)[0] for x in FIVE_SETS if x != name]
        shown_others = shown([*np.concatenate(others)])
        names = tuple(sorted({path.parent.name for path in paths}))
        guide_cache = FeatureCache(_guide(GUIDE, backbone.precision), shape, folder)
        return cls(backbone, cache, shown(paths), classes, shown_others, names, guide_cache, folder)

    @functools.cached_property
    def in_float32(self) -> np.ndarray:
        backbone, pixels = _backbone(BACKBONE, self.backbone.side, "depths"), self.own.pixels
        return FeatureCache(backbone, pixels.shape[1:], self.folder).features(pixels)

    def mixed(self, seed: int) -> "ImageSet":
        is_rounded = np.random.default_rng(seed).random((len(self.classes), 1)) < 0.5
        features = np.where(is_rounded, self.own.features, self.in_float32)
        return dataclasses.replace(self, own=Shown(self.own.pixels, features))

    def split(self, labels_per_class: int, pool: str, seed: int) -> Split:
        return make_split(self.classes, labels_per_class, pool, seed, len(self.others.pixels))

    def guide(self, labeled: Shown, pool: Shown, variant: str = "", seed: int = 0) -> rm.Guide:
        images, names = sample_of(labeled.pixels, pool.pixels), self.names(variant, seed)
        features, vectors = self.cache.features(images), self.guide_cache.features(images)
        return rm.Guide(features, vectors, dict(enumerate(names)))

    def names(self, variant: str, seed: int) -> list[np.ndarray]:
        """The vector of each class's name, which a variant makes useless or misleading."""
        count = len(self.class_names)
        if variant in ("numbers", "codes"):
            return _vectors(
                tuple(f"{n}" if variant == "numbers" else f"QX{7 * n}" for n in range(count))
            )
        names, (one, other) = [*_vectors(self.class_names)], np.arange(seed, seed + 2) % count
        if variant == "swapped":
            names[one], names[other] = names[other], names[one]
        if variant == "one_wrong":
            names[one] = _vectors(("airplane",))[0]
        shift = 1 + seed % (count - 1) if variant == "shuffled" else 0
        return [] if variant == "nameless" else names[shift:] + names[:shift]

    def fit(
        self, shown: Shown, labels: np.ndarray, guide: rm.Guide | None = None
    ) -> rm.GraphClassifier:
        """`labels` are those of the first images, and the rest are the pool."""
        labels = np.append(labels, np.full(len(shown.features) - len(labels), -1))
        model = rm.GraphClassifier(self.backbone.reading_widths)
        return model.fit(shown.features, labels, guide=guide)


_backbone, _guide = functools.cache(Backbone), functools.cache(load_guide)


@functools.cache
def _vectors(names: tuple[str, ...]) -> list[np.ndarray]:
    return name_vectors(GUIDE, dict.fromkeys(names, ""))


def cell(images: ImageSet, seed: int, count: str, pool_kind: str, variant: str = "") -> Scores:
    """Percentages for one split of one set."""
    images = images.mixed(seed) if variant == "mixed" else images
    split, classes = images.split(int(count), pool_kind, seed), images.classes
    if variant in ("stills", "video"):  # the same scenes for most seeds, which saves features
        split = dataclasses.replace(split, pool=np.sort(split.pool)[:SCENES])
    labeled, labels, truth = images.own[split.labeled], classes[split.labeled], classes[split.test]
    pool, test = images.others[split.junk] + images.own[split.pool], images.own.features[split.test]
    hidden = np.r_[np.full(len(split.junk), -1), classes[split.pool]]
    if variant == "video":
        frames = filmed((labeled + pool).pixels, FRAMES)
        pool, hidden = (
            Shown(frames, images.cache.features(frames)),
            np.r_[labels, hidden].repeat(FRAMES),
        )
    test = images.in_float32[split.test] if variant == "exported" else test
    guide = (
        None
        if variant in ("light", "stills", "video")
        else images.guide(labeled, pool, variant, seed)
    )
    examples = [-2, -2] if variant == "examples" else []
    preset = images.fit(labeled + pool, np.r_[labels, examples].astype(int), guide)
    tokens = images.own.features[:, : images.backbone.reading_widths[0]]
    predictions = {
        "preset": preset.predict(test),
        "probe": probe(tokens[split.labeled], labels, tokens[split.test]),
    }
    if pool_kind == "natural" and not variant:
        every = np.setdiff1d(np.arange(len(classes)), split.test)
        predictions["labels only"] = images.fit(labeled, labels).predict(test)
        predictions["all labels"] = probe(tokens[every], classes[every], tokens[split.test])
    scores = {name: mean_recall(truth, each) for name, each in predictions.items()}
    scores["over two points below the probe"] = 100 * (scores["preset"] < scores["probe"] - 2)
    hits, confidence = predictions["preset"] == truth, preset.predict_proba(test).max(1)
    bins = np.array_split(np.argsort(confidence), 10)
    scores["calibration error"] = 100 * np.mean(
        [abs(np.mean(confidence[x] - hits[x])) for x in bins]
    )
    if variant == "exported":
        rounded = preset.predict(images.own.features[split.test])
        scores["same answers as in int8"] = 100 * np.mean(predictions["preset"] == rounded)
    scores["weight of the names"] = 100 * preset.name_weight_
    return scores | _pool_scores(preset, hidden[len(examples) :])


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
    parser.add_argument("--rows", nargs="+", default=ROWS, help="such as 2,skewed,light")
    parser.add_argument("--precision", choices=("float32", "int8"), default="float32")
    options = parser.parse_args()
    results: dict[str, list[list[Scores]]] = {row: [] for row in options.rows}
    for name in options.names:
        images = ImageSet.read(options.sets, name, options.folder, options.precision)
        for row, by_set in results.items():
            by_set.append([cell(images, seed, *row.split(",")) for seed in options.seeds])
    print_means(results, options.names)


if __name__ == "__main__":
    main()
