"""Lays images out on a plane, so that similar ones lie together."""

import dataclasses
from typing import NamedTuple, Self

import numpy as np

from remixmatch_tf.graph.neighbors import directions

FOREIGN = -1
"""The class of a dot that belongs to none."""

FEWEST_DOTS = 20

_NAMED_CLASSES = 20
_MARGIN = 0.05


class Dot(NamedTuple):
    """An image or a name on the map. `x` and `y` run from 0 to 1."""

    x: float
    y: float
    class_number: int


@dataclasses.dataclass(frozen=True)
class PoolMap:
    """Pool images by their guesses, labelled images by their labels, and the classes' names."""

    pool: list[Dot]
    labeled: list[Dot]
    names: list[Dot]

    @classmethod
    def of(cls, embeddings: np.ndarray, classes: np.ndarray, label_count: int) -> Self | None:
        """The first `label_count` rows are labelled. None if the images show nothing to map."""
        if len(embeddings) < FEWEST_DOTS or not np.ptp(embeddings, axis=0).max() > 0:
            return None
        places = _places(directions(embeddings, embeddings))
        dots = [Dot(x, y, int(own)) for (x, y), own in zip(places.tolist(), classes, strict=True)]
        sizes = np.bincount(classes[classes != FOREIGN])
        largest = [n for n in np.argsort(-sizes, kind="stable")[:_NAMED_CLASSES] if sizes[n]]
        names = [Dot(*_most_central(places[classes == each]), int(each)) for each in largest]
        return cls(dots[label_count:], dots[:label_count], names)


def _places(points: np.ndarray) -> np.ndarray:
    from sklearn.manifold import TSNE  # late, since it takes a second and few commands need it

    layout = TSNE(perplexity=min(30, len(points) / 4), max_iter=400, angle=0.7, random_state=0)
    places = layout.fit_transform(points)
    spans = np.maximum(np.ptp(places, axis=0), 1e-9)
    return _MARGIN + (1 - 2 * _MARGIN) * (places - places.min(0)) / spans


def _most_central(places: np.ndarray) -> tuple[float, float]:
    """One of the places, since the middle of a class that lies in two parts is empty."""
    x, y = places[np.linalg.norm(places[:, None] - places, axis=2).sum(1).argmin()]
    return float(x), float(y)
