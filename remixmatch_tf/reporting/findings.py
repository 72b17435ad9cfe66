"""Everything that a report says about a trained model."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.stats

from remixmatch_tf.reporting.pool_map import PoolMap
from remixmatch_tf.reporting.thresholds import Threshold, recommended, thresholds
from remixmatch_tf.reporting.trials import Kind, Trial

_COLLAPSED_BELOW = 0.6  # of the labels' effective number of classes
_FEWEST_GUESSES_PER_CLASS = 5
_FEWEST_FOR_THRESHOLDS = 20


class Picture(NamedTuple):
    """An image that the report shows, with the model's opinion of it."""

    pixels: np.ndarray
    name: str
    label: str
    guess: str
    confidence: float


class Group(NamedTuple):
    """Pool images that resemble each other, with their share of the pool."""

    share: float
    examples: list[Picture]


class Foreign(NamedTuple):
    """The pool images that seem to belong to no labelled class."""

    share: float
    groups: list[Group]
    was_left_out: bool
    """Whether they were found before training, so that the model didn't learn from them."""
    other_share: float = 0.0
    """The part of `share` that resembles the examples of "none of these"."""

    @property
    def open_share(self) -> float:
        return self.share - self.other_share


@dataclasses.dataclass(frozen=True, kw_only=True)
class Findings:
    """What is known of a model, of its labels and of its pool."""

    method: str
    class_names: Sequence[str]
    label_counts: np.ndarray
    trials: list[Trial]
    """The most trustworthy first."""
    why_no_trial: str = ""
    left_out: Sequence[str] = ()
    """Sentences that count the images which screening keeps from the scores."""
    uses_pool: bool = True
    reports_recall: bool = False
    """Whether the summary gives the measures beyond accuracy. The page always does."""
    calibrated_on: Kind | None = None
    why_labels_only: str = ""
    """Says so if the run was meant to use the pool, and decided against it."""
    warnings: list[str] = dataclasses.field(default_factory=list)
    facts: dict[str, str] = dataclasses.field(default_factory=dict)

    title: str = "Training report"
    mistakes: list[Picture] = dataclasses.field(default_factory=list)
    suspects: list[Picture] = dataclasses.field(default_factory=list)
    suspect_count: int = 0
    second_opinion: str = ""
    """In words, what the labels were checked against; empty if they could not be checked."""
    waiting_audit: int = 0
    missing_classes: collections.Counter[str] = dataclasses.field(
        default_factory=collections.Counter
    )
    """The audit's images of each class that the model lacks."""

    guess_counts: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, int))
    """The guesses for the pool, or for a sample of it, by class. Foreign images are left out."""
    pool_map: PoolMap | None = None
    typical: dict[str, list[Picture]] = dataclasses.field(default_factory=dict)
    foreign: Foreign | None = None
    least_familiar: list[Picture] = dataclasses.field(default_factory=list)
    uncertain: list[Picture] = dataclasses.field(default_factory=list)

    is_own_data: bool = True
    run_dir: str = "RUN"
    is_run_elsewhere: bool = False
    """Whether `run_dir` starts at the folder that holds the run, not where it was trained."""
    pool: str = ""
    """The --unlabeled that commands in the advice should name, if there is one."""
    names_pool: bool = True
    """Otherwise `suggest` is left to take it from the run."""
    next_table: str = "to_label.csv"
    live_table: str = ""
    """The run's table, if `label` wrote it. The advice is then to go on there."""

    @property
    def trial(self) -> Trial | None:
        return self.trials[0] if self.trials else None

    @property
    def thresholds(self) -> list[Threshold]:
        if not self.trial or len(self.trial.labels) < _FEWEST_FOR_THRESHOLDS:
            return []
        return thresholds(self.trial.own.confidence, self.trial.hits, self.trial.groups)

    @property
    def threshold(self) -> Threshold | None:
        """The one to recommend."""
        return recommended(rows) if (rows := self.thresholds) else None

    def headline(self) -> str:
        """How good the model is, or that nobody knows."""
        if (trial := self.trial) is None:
            return "How good this model is has not been measured."
        accuracy = trial.accuracy()
        if not trial.is_fair_sample:
            return (
                f"Cross-validation on the labels gives {accuracy.value:.0f}%, but the accuracy on "
                "your other images has not been measured."
            )
        return (
            f"The model is right on {accuracy.value:.1f}% of {trial.images}. Its true accuracy is "
            f"very likely between {accuracy.low:.1f}% and {accuracy.high:.1f}%."
        )

    def verdict(self) -> str:
        """Whether the pool helped."""
        if self.why_labels_only:
            return self.why_labels_only
        if self.trial is None:
            return self.why_no_trial
        if (gain := self.trial.gain()) is None:
            if not self.uses_pool:
                return "This run used the labels alone."
            return "Add --compare to learn whether the pool helped."
        change = gain.as_change()
        if gain.low > 0:
            return f"The pool helped: {change}."
        if gain.high < 0:
            return f"The unlabelled images hurt: {change}. The run in labels_only is better."
        return f"Too close to tell whether the pool helped: {change}."

    def summary(self) -> str:
        if (trial := self.trial) is None:
            return self.verdict()
        line = f"Accuracy on {trial.images}: {trial.accuracy()}"
        if trial.labels_only is not None:
            line += f"; labels only: {trial.accuracy(trial.labels_only)}"
        for title, own, alone in trial.measures() if self.reports_recall or trial.unknown else []:
            line += f"\n{title[0].upper()}{title[1:]}: {own:.1f}%"
            line += "" if alone is None else f"; labels only: {alone:.1f}%"
        if not trial.is_fair_sample:
            line += (
                "\nThat holds for your other images only if the labelled ones are a random sample."
            )
        return f"{line}\n{self.verdict()}"


def collapse_warning(names: Sequence[str], labels: np.ndarray, guesses: np.ndarray) -> list[str]:
    """From each class's count among the labels, and among the guesses for the pool."""
    if guesses.sum() < _FEWEST_GUESSES_PER_CLASS * len(names):
        return []
    expected, found = (np.exp(scipy.stats.entropy(counts)) for counts in (labels, guesses))
    starved = np.flatnonzero(guesses / guesses.sum() < 0.1 * labels / labels.sum())
    if not len(starved) and found >= _COLLAPSED_BELOW * expected:
        return []
    listed = ", ".join(names[number] for number in starved[:5]) + (
        ", …" if starved[5:].size else ""
    )
    missed = f", and almost none to {listed}" if listed else ""
    return [
        f"Predictions have collapsed onto few classes: {guesses.max() / guesses.sum():.0%} of the "
        f"pool goes to {names[int(guesses.argmax())]}{missed}. "
        "Unless the pool really is so unequal, label more images, or check --p_unlabeled if the "
        "algorithm has it."
    ]
