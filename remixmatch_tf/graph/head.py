"""Logistic regression for targets that may be split between classes, as scikit-learn's cannot."""

import numpy as np
import scipy.optimize
import scipy.special
from threadpoolctl import threadpool_limits

_DECAY = 0.003  # times half the weights' sum of squares, beside the mean cross-entropy
_TOLERANCE, _MOST_STEPS = 2e-4, 300


def fit_head(features: np.ndarray, lessons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the weights (classes, width) and the biases.

    `lessons` (rows, classes) says how much each row is to be taught as each class, and sums to 1.
    """
    lessons, count = lessons.astype(np.float32), lessons.shape[1]
    row_weights = lessons.sum(1, keepdims=True)

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        biases, weights = values[:count], values[count:].reshape(-1, count)
        logs = scipy.special.log_softmax(features @ weights.astype(np.float32) + biases, axis=1)
        errors = (row_weights * np.exp(logs) - lessons).astype(np.float32)
        slopes = np.append(errors.sum(0), features.T @ errors + _DECAY * weights)
        return _DECAY / 2 * np.sum(weights**2) - np.sum(lessons * logs), slopes

    start = np.zeros((features.shape[1] + 1) * count)
    options = {"gtol": _TOLERANCE, "maxiter": _MOST_STEPS}
    # NumPy and SciPy each have threads, which in this loop fight for the cores.
    with threadpool_limits(1):
        best = scipy.optimize.minimize(loss, start, method="L-BFGS-B", jac=True, options=options).x
    return best[count:].reshape(-1, count).T, best[:count]
