"""What `accepted` costs and catches: `python benchmarks/trust_acceptance.py SETS FOLDER`.

SETS has a folder of class folders for each set, and FOLDER keeps features and runs. A sample of a
set, with every class in it, stands for a run's own images. The set's other images should be
accepted; the other sets, blank frames and noise should not. The embeddings are the photos preset's,
or with --scratch those of a small network that was trained on the sample's labels and exported.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image
from trust import blank_frames

import remixmatch_tf as rm
from remixmatch_tf.backbones.backbone import Backbone
from remixmatch_tf.backbones.feature_cache import FeatureCache
from remixmatch_tf.images.image_files import find_images, fitted, read_images
from remixmatch_tf.images.preparation import Preparation
from remixmatch_tf.judging.own_images import appearances_of
from remixmatch_tf.serving.familiarity import Familiarity

OTHER_IMAGES = 100  # of each other set
BACKBONE = "hf://facebook/dinov2-small"

Judge = Callable[[np.ndarray], np.ndarray]


def synthetic(preparation: Preparation) -> list[np.ndarray]:
    """Blank frames, and grey and coloured noise of two sizes. Half of them are 3:2."""
    side, random = preparation.shape[0], np.random.default_rng(0)
    noise = [
        np.asarray(Image.fromarray(random.integers(0, 256, shape, np.uint8)).convert("RGB"))
        for size in (side, 4 * side)
        for shape in [(size, size), (size, size, 3)] * 3
    ]
    return [
        np.stack([fitted(x[: len(x) * thirds // 3], preparation) for x in own for thirds in (2, 3)])
        for own in (blank_frames(side), noise)
    ]


def by_backbone(cache: FeatureCache, own: np.ndarray) -> Judge:
    familiarity = Familiarity(cache.features(own), appearances_of(own))
    return lambda x: familiarity.outputs(cache.features(x), appearances_of(x))["accepted"].numpy()


def from_scratch(own: np.ndarray, labels: np.ndarray, folder: Path) -> Judge:
    flags = {"arch": "quick", "filters": 16, "batch": 16, "ema_span": 0.05, "bn_span": 0.05}
    data = rm.Data.from_arrays(own, labels)
    result = rm.train("supervised", data=data, train_steps=200, train_dir=str(folder), **flags)
    return rm.load_model(result.export_dir).accepted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--scratch", action="store_true")
    parser.add_argument("--image_size", type=int, default=84)
    parser.add_argument("--images", type=int, default=700, help="how many of each set to read")
    parser.add_argument("--samples", type=int, nargs="+", default=[10, 30, 100, 300])
    parser.add_argument("--draws", type=int, default=10)
    options = parser.parse_args()
    preparation = Preparation((options.image_size, options.image_size, 3), "pad")
    random, sets = np.random.default_rng(1), {}
    for folder in sorted(options.sets.glob("*/")):
        paths = list(random.permutation(np.array(find_images(folder)))[: options.images])
        labels = np.unique([path.parent.name for path in paths], return_inverse=True)[1]
        sets[folder.name] = read_images(paths, preparation), labels
    if not options.scratch:
        backbone = Backbone(BACKBONE, options.image_size, "depths")
        cache = FeatureCache(backbone, preparation.shape, options.folder)
    frames = synthetic(preparation)
    print("| Set | Own images | Refused: ordinary | other sets | blank frames | noise |")
    print("|---" * 6 + "|")
    for name, (images, labels) in sets.items():
        others = np.concatenate([sets[each][0][:OTHER_IMAGES] for each in sets if each != name])
        for count in options.samples:
            refused = []
            for _ in range(options.draws):
                order = random.permutation(len(images))
                firsts = np.unique(labels[order], return_index=True)[1]
                own, new = np.split(np.append(order[firsts], np.delete(order, firsts)), [count])
                if options.scratch:
                    accepts = from_scratch(images[own], labels[own], options.folder)
                else:
                    accepts = by_backbone(cache, images[own])
                refused.append([100 * np.mean(~accepts(x)) for x in (images[new], others, *frames)])
            cost, *caught = np.mean(refused, 0)
            shown = " | ".join(f"{share:.0f}" for share in caught)
            print(f"| {name} | {count} | {cost:.2f} | {shown} |", flush=True)


if __name__ == "__main__":
    main()
