"""Distribution alignment by the last few batches, as CoMatch, SimMatch and IOMatch have it."""

import numpy as np
import tensorflow as tf

from remixmatch_tf.algorithms.base import Tensors, Whole
from remixmatch_tf.losses import normalize
from remixmatch_tf.support.settings import setting

WINDOW = "window"
"""The entry of the state that holds each recent batch's mean guess, oldest first."""

_SMALLEST_TOTAL = 1e-30  # a class that is never guessed must not be divided by zero


def window_setting(default: int) -> int:
    return setting(
        default,
        "Rescale the guesses so that all classes are equally common over this many batches. "
        "0 turns that off.",
        at_least=0,
        at_most=65536,
    )


def initial_window(length: int, class_count: int) -> dict[str, np.ndarray]:
    """Returns the window's part of the state. A length of 0 has none, and aligns nothing."""
    return {WINDOW: np.zeros((length, class_count))} if length else {}


def aligned_by_window(
    guesses: tf.Tensor, state: Tensors, whole: Whole = tf.identity
) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
    """Divides probabilities by their mean over the window, which now includes this batch.

    Returns the renormalised guesses and the entries for `Loss.state`. Replicas' entries are
    averaged, so the stored window holds the means of whole batches. Given `Batch.whole`, so does
    the window that aligns this batch.
    """
    if WINDOW not in state:
        return guesses, {}
    window = tf.concat([state[WINDOW][1:], tf.reduce_mean(whole(guesses), 0, keepdims=True)], 0)
    # A sum serves for the mean, since renormalising cancels the count of filled rows.
    totals = tf.maximum(tf.reduce_sum(window, 0), _SMALLEST_TOTAL)
    return normalize(guesses / totals), {WINDOW: window}
