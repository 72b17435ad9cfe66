"""The photos method on arrays of features, as an estimator in scikit-learn's manner."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy.special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from remixmatch_tf.graph.guesses import Problem, guess_pool, sample
from remixmatch_tf.graph.guide import Guide
from remixmatch_tf.graph.head import fit_head
from remixmatch_tf.graph.labels_alone import head_moments
from remixmatch_tf.graph.neighbors import unit

UNLABELED, OTHER = -1, -2

_OWN_OPINION = 3  # what the head's confidence counts for, in labels of the check
# In standard errors. The check learns from fewer labels, and the head is surer of the pool that it
# learnt than of new images, so without this the confidences would come out too low.
_BENEFIT_OF_DOUBT = 0.7
_HIGHEST_TEMPERATURE = 30
_FEWEST_ROWS, _ROWS_A_CLASS, _MOST_ROWS = 100_000, 200, 250_000
_ROWS_PER_BLOCK = 2**14


def most_rows(class_count: int) -> int:
    """How many rows of a pool the graph takes.

    They are drawn at random, since adding those nearest to the labels gave no better mean recall.
    """
    return min(max(_ROWS_A_CLASS * class_count, _FEWEST_ROWS), _MOST_ROWS)


class GraphClassifier(ClassifierMixin, BaseEstimator):
    """A linear classifier that learns from a few labels, and from a graph's guesses for the rest.

    Args:
        reading_widths: If the features are several vectors side by side, the width of each, with
            the usual one first. The data then decide how much each counts.

    Attributes:
        classes_: The classes, in the order of the columns of `predict_proba`.
        transduction_: The class of every row given to `fit`: its label, or else the graph's guess.
        is_foreign_: Whether each of those rows seems to belong to no class, and so was not learnt.
        is_other_: Whether it is one of the examples of "none of these", or resembles them.
        name_weight_: From 0 to 1, how far the labels bore out the guide's names.
        uses_pool_: False if there was nothing to guess, or a check showed that the guesses hurt.
        coef_, intercept_: The head, which reads `(features - mean_) / scale_`.
    """

    coef_: np.ndarray
    intercept_: np.ndarray
    transduction_: np.ndarray
    is_foreign_: np.ndarray
    is_other_: np.ndarray

    def __init__(self, reading_widths: Sequence[int] | None = None) -> None:
        self.reading_widths = reading_widths

    def fit(
        self,
        features: Any,
        labels: Any,
        valid: tuple[Any, Any] | None = None,
        guide: Guide | None = None,
    ) -> Self:
        """`labels` has -1 for each row of the pool, and -2 for an example of "none of these".

        `valid` holds further features and labels, which only help to check the guesses.

        The graph takes up to 100,000 rows of the pool, or 200 a class up to 250,000. Any others
        get the head's guess, and are read in parts, so `features` may be a `np.memmap`.
        """
        labels = np.asarray(labels, object)
        # An array of names holds the marks as text.
        is_pool, is_other = ((labels == x) | (labels == str(x)) for x in (UNLABELED, OTHER))
        if is_pool.shape != np.shape(features)[:1] or (is_pool | is_other).all():
            raise ValueError("Give a label or -1 for each row of features, and at least one label.")
        is_labeled = ~is_pool & ~is_other
        if is_pool.sum() > (most := most_rows(len(set(labels[is_labeled])))):
            features = np.asarray(features)
            width = (self.reading_widths or features.shape[1:])[0]
            chosen = np.random.default_rng(0).permutation(np.flatnonzero(is_pool))[:most]
            fitted = np.union1d(np.flatnonzero(~is_pool), chosen)
            self.fit(features[fitted], labels[fitted], valid, guide)
            return self._extend(features, fitted, width)
        features = validate_data(self, features, dtype=np.float32)
        widths = self.reading_widths or [features.shape[1]]
        if features.shape[1] != sum(widths):
            raise ValueError(f"The features must be rows of {sum(widths)} numbers.")
        order, count = np.argsort(2 * is_pool + is_other, kind="stable"), is_labeled.sum()
        if (np.diff(order) < 0).any():  # so a large pool is not copied if it comes last
            features = features[order]
        given = np.array(labels[order[:count]].tolist())
        self.classes_, numbers = np.unique(given, return_inverse=True)
        if guide and guide.names and guide.names.keys().isdisjoint(self.classes_.tolist()):
            raise ValueError("The guide's names must have the labels for their keys.")

        problem = Problem(
            labeled=features[:count],
            labels=numbers,
            pool=features[count:],
            other_count=int(is_other.sum()),
            widths=widths,
            valid=self._numbered(valid or (features[:0], given[:0])),
            guide=guide.imitation(widths) if guide else None,
            sentences=guide.sentences(self.classes_.tolist()) if guide and guide.names else None,
        )
        guesses = self.guesses_ = guess_pool(problem)
        places, no = np.argsort(order), np.zeros(count, bool)
        self.transduction_ = self.classes_[np.append(numbers, guesses.guesses)[places]]
        self.is_foreign_ = np.append(no, guesses.foreign)[places]
        self.is_other_ = np.append(no, guesses.other)[places]
        self.uses_pool_ = bool(len(guesses.taught_rows)) and not guesses.evidence.hurts
        self.name_weight_ = guesses.names.weight if guesses.names and self.uses_pool_ else 0.0
        self._fit_head(problem)
        if self.uses_pool_ and guesses.evidence.tested:
            own = np.flatnonzero(~guesses.foreign)
            self._temper(problem.pool[own[sample(len(own))]])
        return self

    def predict_proba(self, features: Any) -> np.ndarray:
        check_is_fitted(self)
        features = validate_data(self, features, dtype=np.float32, reset=False)
        return scipy.special.softmax(self._logits(features), axis=1)

    def predict(self, features: Any) -> np.ndarray:
        numbers = self.predict_proba(features).argmax(1)
        return self.classes_[numbers]

    def _extend(self, features: np.ndarray, fitted: np.ndarray, width: int) -> Self:
        """Each row that was not `fitted` is as foreign as the nearest of a sample that was."""
        known = sample(len(fitted))
        points = unit(features[fitted[known], :width])
        rest = np.setdiff1d(np.arange(len(features)), fitted)
        guesses, likes = [], []
        for rows in np.array_split(rest, len(rest) // _ROWS_PER_BLOCK + 1):
            block = features[rows].astype(np.float32)
            guesses.append(self.predict(block))
            likes.append(known[np.argmax(block[:, :width] @ points.T, 1)])
        order, like = np.argsort(np.append(fitted, rest)), np.concatenate(likes)
        self.transduction_ = np.concatenate([self.transduction_, *guesses])[order]
        self.is_foreign_ = np.append(self.is_foreign_, self.is_foreign_[like])[order]
        self.is_other_ = np.append(self.is_other_, self.is_other_[like])[order]
        return self

    def _logits(self, features: np.ndarray) -> np.ndarray:
        return ((features - self.mean_) / self.scale_ @ self.coef_.T + self.intercept_).astype(
            float
        )

    def _numbered(self, valid: tuple[Any, Any]) -> tuple[np.ndarray, np.ndarray]:
        features, labels = np.asarray(valid[0], np.float32), np.asarray(valid[1])
        is_known = np.isin(labels, self.classes_)
        return features[is_known], np.searchsorted(self.classes_, labels[is_known])

    def _fit_head(self, problem: Problem) -> None:
        features, labels, guesses = problem.labeled, problem.labels, self.guesses_
        lessons = np.eye(len(self.classes_), dtype=np.float32)[labels] / len(labels)
        if self.uses_pool_:
            self.mean_, self.scale_, share = guesses.mean, guesses.std, guesses.teacher_share
            features = np.concatenate([features, problem.pool[guesses.taught_rows]])
            lessons = np.concatenate([(1 - share) * lessons, share * guesses.lessons])
        else:
            self.mean_, self.scale_ = head_moments(features, labels, problem.widths)
        self.coef_, self.intercept_ = fit_head((features - self.mean_) / self.scale_, lessons)

    def _temper(self, pool: np.ndarray) -> None:
        """Lowers the mean confidence in the pool to the accuracy that the check found."""
        logits, check = self._logits(pool), self.guesses_.evidence

        def confidence(temperature: float) -> float:
            return scipy.special.softmax(logits / temperature, axis=1).max(1).mean()

        count = check.tested + _OWN_OPINION
        accuracy = (check.right + _OWN_OPINION * confidence(1)) / count
        accuracy += _BENEFIT_OF_DOUBT * (accuracy * (1 - accuracy) / count) ** 0.5
        temperatures = np.geomspace(1, _HIGHEST_TEMPERATURE, 60)
        temperature = min(temperatures, key=lambda each: abs(confidence(each) - accuracy))
        self.coef_, self.intercept_ = self.coef_ / temperature, self.intercept_ / temperature
