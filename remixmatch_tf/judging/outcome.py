"""What either job hands over to be judged, exported and reported."""

import dataclasses
from typing import Self

import numpy as np

from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.datasets.screening import Screening
from remixmatch_tf.datasets.survey.survey import Survey
from remixmatch_tf.judging.folds import Folds
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.runs import weights
from remixmatch_tf.runs.checkpoints import Checkpoint
from remixmatch_tf.runs.folder import RunFolder
from remixmatch_tf.support.opinions import Opinions
from remixmatch_tf.training.evaluation import Evaluator


@dataclasses.dataclass(frozen=True)
class Model:
    """A finished run's network with its weights."""

    folder: RunFolder
    classifier: Classifier
    checkpoint: Checkpoint
    evaluator: Evaluator
    out_of_fold: Opinions | None = None
    """For each labelled image, the opinion of a model like this one that didn't see its label."""

    @classmethod
    def load(
        cls, folder: RunFolder, classifier: Classifier, inputs: Data, out_of_fold: Opinions | None
    ) -> Self:
        checkpoint = weights.own(folder).for_classifier(classifier)
        return cls(folder, classifier, checkpoint, Evaluator(classifier, inputs), out_of_fold)


@dataclasses.dataclass(frozen=True)
class Pool:
    """The pool images that a job has read, which a time budget may have made a sample."""

    rows: np.ndarray
    """Each one's row in the data."""
    places: np.ndarray
    """Each one's row in the inputs, where features lie in the order in which they were read."""
    guesses: np.ndarray | None = None
    """The graph's, if there was one."""
    is_foreign: np.ndarray | None = None
    is_other: np.ndarray | None = None
    """Those of the foreign images that resemble the examples of "none of these"."""
    survey: Survey | None = None

    def graph_counts(self, class_count: int) -> np.ndarray | None:
        """The graph's guesses by class, without the foreign images."""
        if self.guesses is None or self.is_foreign is None:
            return None
        return np.bincount(self.guesses[~self.is_foreign], None, class_count)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Outcome:
    """A job's models, and the images to judge them by."""

    config: Config
    screening: Screening
    inputs: Data
    """The data in the form that the models read: features in place of images, if it has them."""
    pool: Pool
    folds: Folds
    model: Model
    labels_only: Model | None
    pool_used: int
    """How many pool images the model has learnt from."""
    facts: dict[str, str]
    """Further lines for the report, on how the model was made."""
    why_labels_only: str = ""
    """Says so if the model was meant to use the pool, and does not."""

    @property
    def has_report(self) -> bool:
        """A named data set gets no report, unless it was compared with the labels alone."""
        return not self.config.data.dataset or self.labels_only is not None
