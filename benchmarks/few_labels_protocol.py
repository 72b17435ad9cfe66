"""The few-labels protocol: how a set is sampled and split, the probe, and the score.

A set is a folder of class folders. A seeded sample of it is split into test images, a few labelled
images a class, and a pool, which is then left as it is or made harder in one of several ways.
"""

import dataclasses
from pathlib import Path

import numpy as np
from PIL import Image

POOLS = ("natural", "skewed", "junk", "unknown", "strays", "absent")
SAMPLE_SIZE = 1500

_TEST_SHARE = 0.3
_SKEW = 20  # the share kept of the first class, over that of the last
_FEWEST_KEPT = 3
_JUNK_SHARE, _STRAY_SHARE = 0.5, 0.05
OTHER_IMAGES = 400  # of each other set: some join a junk pool, and the rest are strangers
_SUFFIXES = (".jpg", ".jpeg", ".png")


@dataclasses.dataclass(frozen=True)
class Split:
    """Rows of a set's sample, except for `junk`."""

    labeled: np.ndarray
    pool: np.ndarray
    test: np.ndarray
    junk: np.ndarray
    """Rows of the other sets' images, which join the pool."""


def sample_set(folder: Path, size: int = SAMPLE_SIZE) -> tuple[list[Path], np.ndarray]:
    """The same images every time, and the number of each one's class."""
    paths = sorted(path for path in folder.glob("*/*") if path.suffix.lower() in _SUFFIXES)
    paths = [paths[row] for row in np.random.default_rng(0).permutation(len(paths))[:size]]
    return paths, np.unique([path.parent.name for path in paths], return_inverse=True)[1]


def make_split(
    classes: np.ndarray, labels_per_class: int, pool: str, seed: int, junk_count: int = 0
) -> Split:
    """`junk_count` is how many images the other sets have in all.

    A seed gives every pool the same labelled and test images, apart from the unknown classes'.
    """
    if pool not in POOLS:
        raise ValueError(f"The pool must be one of {', '.join(POOLS)}, not {pool}.")
    random = np.random.default_rng(seed)
    members = [random.permutation(np.flatnonzero(classes == each)) for each in np.unique(classes)]
    labeled, unlabeled, test = [], [], []
    for rows, rank in zip(members, random.permutation(len(members)), strict=True):
        held_out, rest = np.split(rows, [round(_TEST_SHARE * len(rows))])
        if pool == "unknown" and rank < round(len(members) / 3):
            unlabeled.append(rest)
            continue
        test.append(held_out)
        labeled.append(rest[:labels_per_class])
        rest = rest[labels_per_class:]
        if pool == "skewed":
            share = _SKEW ** (-rank / (len(members) - 1))
            rest = rest[: max(round(share * len(rest)), _FEWEST_KEPT)]
        unlabeled.append(rest[:0] if pool == "absent" and rank == 0 else rest)
    own = random.permutation(np.concatenate(unlabeled))
    added = round(_JUNK_SHARE * len(own)) if pool == "junk" else 0
    junk = random.choice(junk_count, added, replace=False)
    if pool == "strays":  # all from one other set
        first = OTHER_IMAGES * (seed % (junk_count // OTHER_IMAGES))
        junk = first + random.choice(OTHER_IMAGES, round(_STRAY_SHARE * len(own)), replace=False)
    return Split(np.concatenate(labeled), own, np.concatenate(test), junk)


def filmed(images: np.ndarray, frames: int) -> np.ndarray:
    """A clip of each square image, in which the camera pans and zooms, and the light drifts."""
    clips, side = [], images.shape[1]
    for image in images:
        random = np.random.default_rng(image.sum())
        for zoom, left, top, light in np.linspace(*random.random((2, 4)), frames):
            width = side * (0.75 + 0.25 * zoom)
            x, y = left * (side - width), top * (side - width)
            frame = Image.fromarray(image).resize((side, side), box=(x, y, x + width, y + width))
            clips.append(np.asarray(frame) * (0.9 + 0.2 * light) + random.normal(0, 2, image.shape))
    return np.clip(clips, 0, 255).astype(np.uint8)


def probe(labeled: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """The classes that logistic regression on unit-length class tokens gives to `test`."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import normalize

    model = LogisticRegression(C=100, max_iter=1000).fit(normalize(labeled), labels)
    return model.predict(normalize(test))


def mean_recall(truth: np.ndarray, predicted: np.ndarray) -> float:
    """In percent, over the classes that `truth` holds."""
    recalls = [np.mean(predicted[truth == each] == each) for each in np.unique(truth)]
    return 100 * float(np.mean(recalls))
