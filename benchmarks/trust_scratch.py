"""Familiarity without a backbone: `python benchmarks/trust_scratch.py SETS FOLDER`.

A short QuickMatch run learns each set at 32 pixels from ten labels a class, and its export is
asked about the test images, the other sets and blank frames.
"""

import argparse
from pathlib import Path

import numpy as np
from few_labels import FIVE_SETS
from few_labels_protocol import make_split, sample_set
from trust import LEAST_FAMILIARITY, OTHER_IMAGES, blank_frames

import remixmatch_tf as rm
from remixmatch_tf.images.image_files import read_images

RECIPE = "--preset=fast_cpu --arch=quick --w_rot=2 --augment=d.d.d --p_unlabeled=labels"
SIDE = 32


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--updates", type=int, default=300)
    options = parser.parse_args()
    samples = {name: sample_set(options.sets / name) for name in FIVE_SETS}
    images = {name: read_images(paths, (SIDE, SIDE, 3)) for name, (paths, _) in samples.items()}
    flags = rm.read_flags(*RECIPE.split(), "--dataset=", f"--train_steps={options.updates}")
    rows = []
    for name, (_, classes) in samples.items():
        split, own = make_split(classes, 10, "natural", options.seed), images[name]
        labeled, test = ((own[rows], classes[rows]) for rows in (split.labeled, split.test))
        data = rm.Data.from_arrays(*labeled, own[split.pool], test=test)
        result = rm.train(data=data, **flags | {"train_dir": str(options.folder)})
        others = np.concatenate([images[each][:OTHER_IMAGES] for each in images if each != name])
        model = rm.load_model(result.export_dir)
        ordinary, strangers, blanks = (
            100 * np.mean(model.familiarity(group) < LEAST_FAMILIARITY)
            for group in (test[0], others, blank_frames(SIDE))
        )
        figures = (result.accuracy, 100 - ordinary, strangers, blanks)
        rows.append(f"| {name} | {' | '.join(f'{figure:.1f}' for figure in figures)} |")
    print("| Set | Accuracy | Own kept | Other sets refused | Blanks refused |")
    print("|---" * 5 + "|", *rows, sep="\n")


if __name__ == "__main__":
    main()
