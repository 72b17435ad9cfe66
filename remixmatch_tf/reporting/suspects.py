"""Decides which labels are doubtful enough to ask the user to look again."""

import numpy as np

from remixmatch_tf.support.opinions import Opinions

VOTERS = 10
"""How many of the most similar pool images vote on a label."""

# The probability that an opinion may give the label, at most. A fold is confidently wrong about
# several percent of right labels, so one opinion alone has to be surer than two that agree.
_FOLD_ALONE, _VOTES_ALONE = 0.003, 0.05
_FOLD_WITH_VOTES, _VOTES_WITH_FOLD = 0.02, 0.2
_MOST_DISAGREEMENT = 1 / 3


def can_judge(labels: np.ndarray, fold: Opinions | None, votes: Opinions | None) -> bool:
    """Whether there are two opinions, or one that is too often right to be the one at fault."""
    if fold and votes:
        return True
    lone = fold or votes
    return lone is not None and bool(np.mean(lone.guesses != labels) <= _MOST_DISAGREEMENT)


def suspect_rows(labels: np.ndarray, fold: Opinions | None, votes: Opinions | None) -> np.ndarray:
    """The rows of the doubtful labels, the most doubtful first.

    `fold` is from models that didn't see each label. `votes` is from the guesses for similar pool
    images. A class's only label is never doubted, since nothing else shows what the class is like.
    """
    if not can_judge(labels, fold, votes):
        return np.zeros(0, np.int64)
    if fold and votes:
        is_doubted = (fold.support < _FOLD_WITH_VOTES) & (votes.support < _VOTES_WITH_FOLD)
        first = fold
    elif fold:
        is_doubted, first = fold.support < _FOLD_ALONE, fold
    elif votes:
        is_doubted, first = votes.support < _VOTES_ALONE, votes
    is_doubted &= (first.guesses != labels) & (np.bincount(labels)[labels] > 1)
    order = np.argsort(first.support, kind="stable")
    return order[is_doubted[order]]
