"""Random pictures that are unlike each other, and that a small network can learn by heart."""

import numpy as np
from PIL import Image


def scenes(count, side=24, seed=0):
    colours = np.random.default_rng(seed).integers(0, 256, (count, 4, 4, 3), np.uint8)
    return np.stack([Image.fromarray(each).resize((side, side)) for each in colours])


def noisy(images, deviation=4):
    noise = np.random.default_rng(0).normal(0, deviation, np.shape(images))
    return np.clip(images + noise, 0, 255).astype(np.uint8)
