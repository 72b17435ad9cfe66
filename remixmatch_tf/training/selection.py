"""The checkpoint that does best on the user's validation images, and its calibration."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import scipy.optimize
import scipy.special

from remixmatch_tf.networks.classifier import INFERENCE_STATE
from remixmatch_tf.runs import checkpoints
from remixmatch_tf.runs.checkpoints import Checkpoint

FEWEST_TO_CALIBRATE = 30

_USUAL_LOG_TEMPERATURE = 0.4  # the standard deviation of a prior around no change


class Selection:
    """Keeps best.npz up to date. `measure` is the value of --select_by."""

    def __init__(self, folder: Path, measure: str) -> None:
        self._path, self._measure = folder / checkpoints.BEST, measure
        best = checkpoints.best(folder)
        self._merit = float(best.state[f"valid_{measure}"]) if best else -1.0

    def offer(
        self,
        checkpoint: Checkpoint,
        merits: Mapping[str, float],
        logits: np.ndarray,
        labels: np.ndarray,
    ) -> None:
        """Keeps these weights, calibrated on the logits, unless others did better.

        `merits` are their scores from 0 to 1, by measure. A tie goes to the later weights, as they
        have seen more of the pool.
        """
        if merits[self._measure] < self._merit:
            return
        self._merit = merits[self._measure]
        state = {name: checkpoint.state[name] for name in INFERENCE_STATE}
        state |= {f"valid_{name}": np.array(merits[name]) for name in ("accuracy", self._measure)}
        if len(labels) >= FEWEST_TO_CALIBRATE:
            state["temperature"] = np.array(fit_temperature(logits, labels), np.float32)
        checkpoints.write(self._path, Checkpoint(state, checkpoint.step, checkpoint.seconds))


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """Temperature scaling (Guo et al., 2017): the divisor of the logits with the least log loss."""
    count, classes = logits.shape
    # Platt's targets: a few images, all of them right, are no ground for certainty.
    targets = np.full(logits.shape, 1 / (count + 2) / (classes - 1))
    targets[np.arange(count), labels] = (count + 1) / (count + 2)

    def loss(exponent: float) -> float:
        return -np.sum(targets * scipy.special.log_softmax(logits / 10**exponent, 1))

    return float(10 ** scipy.optimize.minimize_scalar(loss, bounds=(-4, 4)).x)


def cautious_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """Like `fit_temperature`, but it moves from 1 only as far as the images give reason to.

    An audit is small, and a plain fit to its few mistakes spoils a model that was calibrated.
    """
    rows = np.arange(len(labels))

    def loss(log_temperature: float) -> float:
        chances = scipy.special.log_softmax(logits / np.exp(log_temperature), 1)[rows, labels]
        return (log_temperature / _USUAL_LOG_TEMPERATURE) ** 2 / 2 - chances.sum()

    return float(np.exp(scipy.optimize.minimize_scalar(loss, bounds=(-4, 4)).x))
