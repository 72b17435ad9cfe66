"""The three framings on a set of mixed shapes: `python benchmarks/framing.py SET FOLDER`.

SET is a folder of class folders, and FOLDER keeps its features. The photos preset is trained as in
few_labels.py, with two labels a class. The probe gets every label outside the test set, and is
also scored on the oblong images alone, of which a crop drops over a third.
"""

import argparse
from pathlib import Path

import numpy as np
from few_labels import PROBE_SIDE, Study, _as_features
from few_labels_protocol import make_split, probe, sample_set
from PIL import Image

from remixmatch_tf.backbones.feature_cache import FeatureCache
from remixmatch_tf.cli.arguments import expand
from remixmatch_tf.cli.train import resolve
from remixmatch_tf.images.image_files import read_images
from remixmatch_tf.images.preparation import FRAMINGS, Preparation
from remixmatch_tf.job.graph_teacher import GraphTeacher

OBLONG = 1.52  # just beyond a 3:2 photo


def even_sample(folder: Path, per_class: int) -> tuple[list[Path], np.ndarray]:
    paths, classes = sample_set(folder, 10**9)
    rows = np.concatenate([np.flatnonzero(classes == x)[:per_class] for x in np.unique(classes)])
    return [paths[row] for row in rows], classes[rows]


def elongation(path: Path) -> float:
    with Image.open(path) as image:
        return max(image.size) / min(image.size)


def scores(
    study: Study, features: np.ndarray, classes: np.ndarray, is_oblong: np.ndarray, seed: int
) -> list[float]:
    split, widths = (
        make_split(classes, 2, "natural", seed),
        study.backbone(PROBE_SIDE).reading_widths,
    )
    labeled, pool, test = (features[rows] for rows in (split.labeled, split.pool, split.test))
    given = _as_features(labeled, classes[split.labeled], pool, test, classes[split.test])
    preset = study.trained(study.config, given, GraphTeacher.of(given, widths), PROBE_SIDE)
    tokens, every = features[:, : widths[0]], np.concatenate([split.labeled, split.pool])
    hits = probe(tokens[every], classes[every], tokens[split.test]) == classes[split.test]
    return [preset, 100 * hits.mean(), 100 * hits[is_oblong[split.test]].mean()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--per_class", type=int, default=10)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    options = parser.parse_args()
    config = resolve(expand(["--preset=photos", "--dataset="])).config
    study = Study(options.set.parent, options.folder, config, with_baseline=False)
    paths, classes = even_sample(options.set, options.per_class)
    is_oblong = np.array([elongation(path) > OBLONG for path in paths])
    print(f"{len(paths):,} images, of which {is_oblong.mean():.0%} are oblong.")
    print("| Framing | Preset | Probe | Probe, oblong images |\n|---|---|---|---|")
    shape = (PROBE_SIDE, PROBE_SIDE, 3)
    cache = FeatureCache(study.backbone(PROBE_SIDE), shape, options.folder)
    for framing in FRAMINGS:
        features = cache.features(read_images(paths, Preparation(shape, framing)))
        own = np.array([scores(study, features, classes, is_oblong, x) for x in options.seeds])
        cells = [f"{each.mean():.1f} ± {each.std():.1f}" for each in own.T]
        print(f"| {framing} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
