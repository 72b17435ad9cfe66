"""The class prior that --p_unlabeled gives."""

import numpy as np

from remixmatch_tf.errors import UserError

FROM_LABELS = "labels"


def spelled_out(text: str, label_counts: np.ndarray) -> str:
    """Returns the flag's value, with `labels` replaced by the labelled set's proportions."""
    return ",".join(map(str, label_counts)) if text == FROM_LABELS else text


def parse_prior(text: str, class_count: int | None = None) -> np.ndarray:
    """Turns weights such as `1,2,1` into probabilities."""
    malformed = UserError(
        f"--p_unlabeled={text}: give one weight per class, none negative and not all zero, "
        f"such as 1,2,1; or the word {FROM_LABELS}."
    )
    try:
        weights = np.array(text.split(","), float)
    except ValueError:
        raise malformed from None
    if (weights < 0).any() or not 0 < weights.sum() < np.inf:
        raise malformed
    if class_count not in (None, len(weights)):
        raise UserError(
            f"--p_unlabeled={text} has {len(weights)} weights, but the data has {class_count} "
            "classes. Give one weight per class."
        )
    return weights / weights.sum()
