"""Turns the likeness of images to the classes' names into evidence, as far as labels bear it out.

A name may be a code, in another language, or plain wrong, so nothing is taken on trust.
"""

import dataclasses
from typing import Self

import numpy as np
import scipy.special

_SHARPNESS = 100  # about the factor by which image-text models learn to multiply their cosines
_CENTRING = 0.7  # some names fit every image better than others do, and only partly for a reason
_LEAST_FIT = 0.2  # of a name to its own class, beside the name that fits that class best
_LUCK = 4  # as if so many more labels had been told only by chance, since a few can be by luck
_MOST_SAY = 3.5  # the power of the names' odds, beside the graph's votes
_DOUBT = 0.01


def name_odds(cosines: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Each image's class by the names alone. `reference` holds the cosines of ordinary images."""
    scores = _SHARPNESS * (cosines - _CENTRING * reference.mean(0))
    return scipy.special.softmax(np.nan_to_num(scores, nan=-1e9), axis=1)


@dataclasses.dataclass(frozen=True)
class NameEvidence:
    """What the names say of each image, and how far they are believed."""

    log_odds: np.ndarray
    weight: float
    """0 if the names tell the labelled images no better than chance; near 1 if they tell many."""
    is_fitting: np.ndarray
    """For each class, whether its own labelled images bear out its name."""

    @classmethod
    def of(cls, cosines: np.ndarray, labels: np.ndarray) -> Self:
        """`cosines` has the labelled images first, and NaN for a class without a name."""
        count, members = cosines.shape[1], np.eye(cosines.shape[1])[labels]
        members /= members.sum(0)
        odds = name_odds(cosines, members.T @ cosines[: len(labels)])
        own = odds[: len(labels)]
        recall = np.mean((own.argmax(1) == labels) @ members)
        skill = max((recall - 1 / count) / (1 - 1 / count), 0)
        weight = (skill * len(labels) / (len(labels) + _LUCK)) ** 2
        # The images of a class with a bad name go to other names. That is no evidence against
        # it, so such a class is known by the names that its labelled images went to.
        confusion = members.T @ own
        confusion /= confusion.max(1, keepdims=True)
        is_fitting = confusion.diagonal() >= _LEAST_FIT
        odds[:, ~is_fitting] = odds @ confusion[~is_fitting].T
        return cls(_MOST_SAY * weight * np.log(odds + _DOUBT), float(weight), is_fitting)
