"""The photos method on arrays of features, as an estimator in scikit-learn's manner."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy.special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from remixmatch_tf.graph.guesses import guess_pool
from remixmatch_tf.graph.labels_alone import head_moments

UNLABELED = -1

_DECAY = 0.003  # times half the weights' sum of squares, beside the mean cross-entropy
_TOLERANCE = 1e-4


class GraphClassifier(ClassifierMixin, BaseEstimator):
    """A linear classifier that learns from a few labels, and from a graph's guesses for the rest.

    Args:
        reading_widths: If the features are several vectors side by side, the width of each, with
            the usual one first. The data then decide how much each counts.

    Attributes:
        classes_: The classes, in the order of the columns of `predict_proba`.
        transduction_: The class of every row given to `fit`: its label, or else the graph's guess.
        is_foreign_: Whether each of those rows seems to belong to no class, and so was not learnt.
        uses_pool_: False if there was nothing to guess, or a check showed that the guesses hurt.
        coef_, intercept_: The head, which reads `(features - mean_) / scale_`.
    """

    def __init__(self, reading_widths: Sequence[int] | None = None) -> None:
        self.reading_widths = reading_widths

    def fit(self, features: Any, labels: Any, valid: tuple[Any, Any] | None = None) -> Self:
        """`labels` has -1 for each row of the pool.

        `valid` holds further features and labels, which only help to check that the pool does no
        harm.
        """
        features = validate_data(self, features, dtype=np.float32)
        labels = np.asarray(labels, object)
        is_labeled = (labels != UNLABELED) & (labels != str(UNLABELED))  # as in an array of names
        if is_labeled.shape != (len(features),) or not is_labeled.any():
            raise ValueError("Give a label or -1 for each row of features, and at least one label.")
        given = np.array(labels[is_labeled].tolist())
        self.classes_, numbers = np.unique(given, return_inverse=True)
        # A large pool is not copied if it comes last.
        pool = features[len(given) :] if is_labeled[: len(given)].all() else features[~is_labeled]
        labeled, widths = features[is_labeled], self.reading_widths or [features.shape[1]]

        guesses = self.guesses_ = guess_pool(labeled, numbers, pool, widths, self._numbered(valid))
        self.transduction_ = np.empty(len(features), self.classes_.dtype)
        self.transduction_[is_labeled] = given
        self.transduction_[~is_labeled] = self.classes_[guesses.guesses]
        self.is_foreign_ = np.zeros(len(features), bool)
        self.is_foreign_[~is_labeled] = guesses.foreign
        self.uses_pool_ = bool(len(guesses.taught_rows)) and not guesses.evidence.hurts

        weights = np.full(len(numbers), 1 / len(numbers))
        if not self.uses_pool_:
            self.mean_, self.scale_ = head_moments(labeled, numbers, widths)
            return self._fit_head(labeled, numbers, weights)
        self.mean_, self.scale_, share = guesses.mean, guesses.std, guesses.teacher_share
        rows, draws = np.unique(guesses.taught_rows, return_counts=True)
        return self._fit_head(
            np.concatenate([labeled, pool[rows]]),
            np.concatenate([numbers, guesses.guesses[rows]]),
            np.concatenate([(1 - share) * weights, share * draws / draws.sum()]),
        )

    def predict_proba(self, features: Any) -> np.ndarray:
        check_is_fitted(self)
        features = validate_data(self, features, dtype=np.float32, reset=False)
        logits = (features - self.mean_) / self.scale_ @ self.coef_.T + self.intercept_
        return scipy.special.softmax(logits.astype(float), axis=1)

    def predict(self, features: Any) -> np.ndarray:
        numbers = self.predict_proba(features).argmax(1)
        return self.classes_[numbers]

    def _numbered(self, valid: tuple[Any, Any] | None) -> tuple[np.ndarray, np.ndarray] | None:
        if valid is None:
            return None
        features, labels = np.asarray(valid[0], np.float32), np.asarray(valid[1])
        is_known = np.isin(labels, self.classes_)
        return features[is_known], np.searchsorted(self.classes_, labels[is_known])

    def _fit_head(self, features: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Self:
        count = len(self.classes_)
        if count == 1:
            self.coef_, self.intercept_ = np.zeros((1, features.shape[1])), np.zeros(1)
            return self
        # Of two classes it fits only the difference, which has twice the penalty of two halves.
        head = LogisticRegression(C=(2 if count == 2 else 1) / _DECAY, tol=_TOLERANCE, max_iter=300)
        # NumPy, SciPy and scikit-learn each have threads, which in this loop fight for the cores.
        with (
            threadpool_limits(1),
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
        ):
            head.fit((features - self.mean_) / self.scale_, targets, weights)
        halves = np.array([-0.5, 0.5]) if count == 2 else np.ones(count)
        self.coef_, self.intercept_ = halves[:, None] * head.coef_, halves * head.intercept_
        return self
