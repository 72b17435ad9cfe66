"""Says whether a batch differs from a run's own images, beyond chance and enough to matter.

A batch needs ten images, and a difference beyond chance at 0.5%. It has drifted in its looks if its
mean familiarity is under 0.4, and in its class shares if over a tenth of its images would have to
change class to match the run's.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import scipy.stats

_FEWEST_IMAGES = 10
_CHANCE = 0.005  # of a false alarm from each of the two tests
_NOTABLE_FALL, _NOTABLE_SHIFT = 0.1, 0.1  # of the mean familiarity; of the images' classes


def drift_remarks(
    class_names: Sequence[str], own: np.ndarray, labels: np.ndarray, familiarity: np.ndarray
) -> Iterator[str]:
    """`own` and `labels` count the classes given to a sample of the run's images, and the batch."""
    if min(own.sum(), len(familiarity)) < _FEWEST_IMAGES:
        return
    # Familiarity is a rank among the run's own images, so this is Mann and Whitney's test.
    error = math.sqrt((1 / own.sum() + 1 / len(familiarity)) / 12)
    if 0.5 - familiarity.mean() > max(scipy.stats.norm.isf(_CHANCE) * error, _NOTABLE_FALL):
        yield (
            "This batch has drifted: it looks unlike the training images. Its mean familiarity is "
            f"{familiarity.mean():.2f}, where theirs is 0.5. The measured accuracy may not hold, "
            "so label some of these images, and train again."
        )
    if labels.sum() < _FEWEST_IMAGES:
        return
    counts = np.stack([own, labels])
    before, now = counts / counts.sum(1, keepdims=True)
    chance = scipy.stats.chi2_contingency(counts[:, counts.any(0)]).pvalue
    if chance < _CHANCE and np.abs(now - before).sum() / 2 > _NOTABLE_SHIFT:
        number = int(np.abs(now - before).argmax())
        yield (
            f"The class shares have drifted: “{class_names[number]}” has {now[number]:.0%} of this "
            f"batch, and had {before[number]:.0%} of the training images."
        )
