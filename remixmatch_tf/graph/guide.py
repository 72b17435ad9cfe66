"""What a second, dearer model made of a sample of the images, and of the classes' names."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from remixmatch_tf.graph.metric import reading_scales
from remixmatch_tf.graph.neighbors import unit

_RIDGE = 0.1  # beside features whose variances sum to 1


@dataclasses.dataclass(frozen=True)
class Imitation:
    """A linear map from the backbone's features to about the guide's vectors."""

    matrix: np.ndarray
    offset: np.ndarray

    def cosines(self, features: np.ndarray, sentences: np.ndarray) -> np.ndarray:
        """How well each of the sentences' vectors fits each image."""
        sentences = unit(sentences).T
        return features @ (self.matrix @ sentences) + self.offset @ sentences


@dataclasses.dataclass(frozen=True)
class Guide:
    """A second model's view of some images, which need not be among those that are fitted.

    Only what a linear map from `features` can reproduce of it is used. That is all that a linear
    head could learn from it, and it extends to the images that the guide has not seen.

    Attributes:
        features: The images' features, of the kind that `fit` gets. A few hundred are enough.
        vectors: The guide's vector for each of those images.
        names: For an image-text model, its vector for a sentence about each class, by label.
    """

    features: np.ndarray
    vectors: np.ndarray
    names: Mapping[Any, np.ndarray] = dataclasses.field(default_factory=dict)

    def imitation(self, widths: Sequence[int]) -> Imitation:
        """By ridge regression, solved for the images, which are fewer than the features."""
        features, targets = np.asarray(self.features, float), unit(np.asarray(self.vectors, float))
        scales = reading_scales(features, widths, np.full(len(widths), 1 / len(widths)))
        scaled = (features - features.mean(0)) * scales
        similarities = scaled @ scaled.T + _RIDGE * np.eye(len(scaled))
        matrix = (scaled * scales).T @ np.linalg.solve(similarities, targets - targets.mean(0))
        offset = targets.mean(0) - features.mean(0) @ matrix
        return Imitation(matrix.astype(np.float32), offset.astype(np.float32))

    def sentences(self, classes: Sequence[Any]) -> np.ndarray:
        """The classes' vectors in this order, with NaN for one that has no name."""
        missing = np.full(np.shape(self.vectors)[1], np.nan)
        return np.array([self.names.get(each, missing) for each in classes], np.float32)
