"""own_sample.npz: some of a run's images, against which its exports measure familiarity.

It holds the network's inputs and not their embeddings, so it serves any checkpoint, and a run that
was stopped can be exported without its data.
"""

import dataclasses
import math
from pathlib import Path
from typing import Self

import numpy as np

from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.runs import stored

FORMAT = 2

_MOST_FEATURES = 2000
_MOST_IMAGES = 1000  # fewer, because each export runs the whole network on them
_MOST_BYTES = 2**26


def most_images(inputs: Data) -> int:
    """The greatest size of a sample of these images or features."""
    most = _MOST_IMAGES if inputs.labeled.images.dtype == np.uint8 else _MOST_FEATURES
    affordable = max(_MOST_BYTES // math.prod(inputs.image_shape), 2)
    return min(most, affordable, len(inputs.labeled) + len(inputs.unlabeled))


@dataclasses.dataclass(frozen=True)
class OwnSample:
    """Different images that a run counts as its own."""

    inputs: np.ndarray
    """uint8 pixels; or float16 features (N, 1, 1, width), if the network reads cached ones."""
    appearances: np.ndarray
    counts_margins: bool = False
    """Whether the appearances include any padding, so that a new image's must too."""
    others: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    """Inputs that are "none of these", so that their like gets no label."""
    example_count: int = 0
    """How many of those the user gave. They come first, and the graph found the rest."""
    counts: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, int))
    """How many frames of a video each input stands for. If this is empty, each counts once."""

    def save(self, path: Path) -> None:
        stored.write(path, FORMAT, vars(self))

    @classmethod
    def load(cls, path: Path) -> Self | None:
        """None for a run that has no sample."""
        if not path.exists():
            return None
        with stored.opened(path, FORMAT) as content:
            return cls(**content)
