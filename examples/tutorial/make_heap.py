"""Writes the tutorial's images into the working directory, from the digits in the package.

`heap` is what a new user has: unequal classes, some junk, and no labels. `new` stands for the
images that arrive later. The true labels go to `answers.json`, for scripts that stand in for you.
"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import remixmatch_tf as rm

HEAP = {"zero": 220, "one": 160, "two": 110, "three": 70, "four": 40}
JUNK = 24


def main() -> None:
    if taken := [name for name in ("heap", "new", "answers.json") if Path(name).exists()]:
        sys.exit(f"{taken[0]} already exists. Run this in an empty folder.")
    digits, random = rm.load_data("mnist5k.0@4000-0").labeled, np.random.default_rng(0)
    heap = [(noise, "") for noise in random.integers(0, 256, (JUNK, 28, 28), np.uint8)]
    new = {"blank": np.zeros((28, 28), np.uint8)}
    for digit, (name, count) in enumerate(HEAP.items()):
        images = digits.images[digits.labels == digit, :, :, 0]
        heap += [(image, name) for image in images[:count]]
        new[name] = images[count]

    answers = {}
    Path("heap").mkdir()
    for number, row in enumerate(random.permutation(len(heap))):
        pixels, answers[f"{number:03}.png"] = heap[row]
        Image.fromarray(pixels).save(f"heap/{number:03}.png")
    Path("answers.json").write_text(json.dumps(answers))
    Path("new").mkdir()
    for name, pixels in new.items():
        Image.fromarray(pixels).save(f"new/{name}.png")
    print(f"Wrote {len(heap)} images to heap, and {len(new)} to new.")


if __name__ == "__main__":
    main()
