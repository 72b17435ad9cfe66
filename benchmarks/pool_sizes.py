"""What a larger graph gains: `python benchmarks/pool_sizes.py SET FOLDER`.

SET is a large folder of class folders, and FOLDER keeps its features. With two labels a class and
no guide, the graph takes ever more of the pool.
"""

import argparse
from pathlib import Path

import numpy as np
from few_labels import BACKBONE
from few_labels_protocol import make_split, mean_recall, sample_set

import remixmatch_tf as rm
from remixmatch_tf.backbones.backbone import Backbone
from remixmatch_tf.backbones.feature_cache import FeatureCache
from remixmatch_tf.backbones.hub import feature_precision
from remixmatch_tf.backbones.resolution import suited_side
from remixmatch_tf.images.image_files import read_images, typical_side
from remixmatch_tf.images.preparation import WHOLE_PICTURE, Preparation

SIZES, SEEDS = (2000, 6000, 10**5), (1, 2, 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    paths, classes = sample_set(options.set, 10**9)
    side = suited_side(BACKBONE, typical_side(paths), len(paths))
    backbone, shape = (
        Backbone(BACKBONE, side, "depths", feature_precision(BACKBONE)),
        (side, side, 3),
    )
    pixels = read_images(paths, Preparation(shape, WHOLE_PICTURE, reduces_jpegs=True))
    features = FeatureCache(backbone, shape, options.folder).features(pixels)

    def recall(seed: int, size: int) -> float:
        split = make_split(classes, 2, "natural", seed)
        pool = np.random.default_rng(seed).permutation(split.pool)[:size]
        labels = np.append(classes[split.labeled], np.full(len(pool), -1))
        model = rm.GraphClassifier(backbone.reading_widths)
        model.fit(features[np.append(split.labeled, pool)], labels)
        return mean_recall(classes[split.test], model.predict(features[split.test]))

    for size in SIZES:
        mean = np.mean([recall(seed, size) for seed in SEEDS])
        print(f"A pool of up to {size:,}: mean recall {mean:.1f}%", flush=True)


if __name__ == "__main__":
    main()
