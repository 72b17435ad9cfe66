"""How well twins are found, and what that costs: `python benchmarks/twins.py SETS FOLDER`.

SETS has a folder of class folders for each set. With --time, FOLDER gets links to some of EuroSAT's
files, which are then loaded with an empty cache.
"""

import argparse
import io
import shutil
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from few_labels_protocol import sample_set
from PIL import Image, ImageEnhance, ImageOps

import remixmatch_tf as rm
from remixmatch_tf.datasets.screening import Screening
from remixmatch_tf.images.twins import find_twins, thumbnails

SIDE, CHANGED, CLIPS, FRAMES = 96, 300, 40, 8


def resaved(image: Image.Image) -> Image.Image:
    encoded = io.BytesIO()
    image.save(encoded, "jpeg", quality=70)
    return Image.open(encoded)


CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "re-saved": resaved,
    "halved": lambda image: image.reduce(2),
    "mirrored": ImageOps.mirror,
    "dimmed": lambda image: ImageEnhance.Brightness(image).enhance(0.8),
}


def twins_of(images: list[Image.Image], labels: np.ndarray, side: int) -> np.ndarray:
    pixels = np.stack([np.atleast_3d(image.resize((side, side))) for image in images])
    return find_twins(thumbnails(pixels), labels)


def panned(image: Image.Image, frame: int) -> Image.Image:
    """Four fifths of the picture, moved by a hundredth of its width for each frame."""
    width, height = image.size
    left = width * frame / 100
    return image.resize(image.size, box=(left, 0, left + 0.8 * width, 0.8 * height))


def percentages(images: list[Image.Image], labels: np.ndarray, seed: int) -> list[float]:
    side, count = min(SIDE, *images[0].size), len(images)
    found = twins_of(images, labels, side)
    shares = [np.mean(np.bincount(found)[found] > 1)]
    rows = np.random.default_rng(seed).permutation(count)[:CHANGED]
    for change in CHANGES.values():
        found = twins_of(
            images + [change(images[n]) for n in rows], np.r_[labels, labels[rows]], side
        )
        shares.append(np.mean(found[rows] == found[count:]))
    video = [panned(images[row], frame) for row in rows[:CLIPS] for frame in range(FRAMES)]
    found = twins_of(video, np.arange(len(video)) // FRAMES % 2, side).reshape(CLIPS, FRAMES)
    return [100 * share for share in (*shares, np.mean(found[:, 1:] == found[:, :-1]))]


def print_recalls(sets: Path, names: list[str], seed: int) -> None:
    print(f"| Set | Images | Joined | {' | '.join(CHANGES)} | panned |")
    for name in names:
        if name == "digits":
            digits = rm.load_data("mnist5k-1").labeled
            images, labels = [Image.fromarray(x[..., 0]) for x in digits.images], digits.labels
        else:
            paths, labels = sample_set(sets / name, 27_000)
            images = [Image.open(path).convert("RGB") for path in paths]
        cells = " | ".join(f"{each:.1f}" for each in percentages(images, labels, seed))
        print(f"| {name} | {len(images):,} | {cells} |", flush=True)


def print_times(images: Path, folder: Path) -> None:
    print("| Images | Labelled | Loading | Screening | Share |")
    for count, labeled in [(2000, 200), (2000, 2000), (20_000, 2000), (20_000, 20_000)]:
        root = folder / f"{labeled}_of_{count}"
        shutil.rmtree(root, ignore_errors=True)
        for number, path in enumerate(sample_set(images, count)[0]):
            place = root / "labeled" / path.parent.name if number < labeled else root / "pool"
            place.mkdir(parents=True, exist_ok=True)
            (place / path.name).symlink_to(path.resolve())
        flags = {part: root / name for part, name in [("labeled",) * 2, ("unlabeled", "pool")]}
        flags = {part: path for part, path in flags.items() if path.exists()}
        loading, screening = [], []
        for repeat in range(3):
            began = time.monotonic()
            data = rm.load_data(**flags, cache_dir=root / f"cache_{repeat}")
            loaded = time.monotonic()
            Screening.of(data)
            loading.append(loaded - began)
            screening.append(time.monotonic() - loaded)
        load, screen = statistics.median(loading), statistics.median(screening)
        print(f"| {count:,} | {labeled:,} | {load:.2f} s | {screen:.3f} s | {screen / load:.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--names", nargs="+", default=["neu", "eurosat", "digits", "flowers", "birds20"]
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--time", action="store_true", help="measure the cost instead")
    options = parser.parse_args()
    if options.time:
        print_times(options.sets / "eurosat", options.folder)
    else:
        print_recalls(options.sets, options.names, options.seed)


if __name__ == "__main__":
    main()
