"""The estimator fitted to a job's features, and what the rest of the job takes from it."""

import dataclasses
from typing import Self

import numpy as np

from remixmatch_tf.backbones.backbone import Backbone
from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.graph.estimator import OTHER, UNLABELED, GraphClassifier
from remixmatch_tf.graph.guide import Guide
from remixmatch_tf.judging.folds import Folds
from remixmatch_tf.judging.outcome import Pool
from remixmatch_tf.networks.classifier import Classifier
from remixmatch_tf.runs.teacher_labels import TeacherLabels
from remixmatch_tf.support.console import counted
from remixmatch_tf.support.opinions import Opinions

_LOGIT_WITHOUT_LABELS = -10.0  # an empty class folder is still a class
_NOTABLE_NAME_WEIGHT = 0.1


@dataclasses.dataclass(frozen=True)
class Fit:
    """`features` and `pool_rows` are what `read_features` returns."""

    features: Data
    pool_rows: np.ndarray
    backbone: Backbone
    has_graph: bool
    """Otherwise it was fitted to the labels alone."""
    guide: Guide | None
    estimator: GraphClassifier

    @classmethod
    def of(
        cls,
        features: Data,
        pool_rows: np.ndarray,
        backbone: Backbone,
        has_graph: bool,
        guide: Guide | None = None,
    ) -> Self:
        pool = features.unlabeled.images[: None if has_graph else 0]
        other = features.other if has_graph and features.other is not None else pool[:0]
        rows = np.concatenate([features.labeled.images, other, pool])[:, 0, 0]
        marks = np.repeat([OTHER, UNLABELED], [len(other), len(pool)])
        valid = features.valid.images[:, 0, 0], features.valid.labels
        estimator = GraphClassifier(backbone.reading_widths)
        estimator.fit(rows, np.append(features.labeled.labels, marks), valid, guide)
        return cls(features, pool_rows, backbone, has_graph, guide, estimator)

    def with_labeled(self, rows: np.ndarray) -> Self:
        """Fitted again with only these labels, so that a fold learns nothing of the others."""
        features = self.features.with_labeled(rows)
        return self.of(features, self.pool_rows, self.backbone, self.has_graph, self.guide)

    def labels_only(self) -> Self:
        return self.of(self.features, self.pool_rows, self.backbone, has_graph=False)

    def out_of_fold(self, folds: Folds) -> Opinions | None:
        """For each labelled image, the opinion of a fit that didn't see its label."""
        return folds.joined([self._held_out_opinions(each) for each in folds.held_out()])

    def _held_out_opinions(self, is_held_out: np.ndarray) -> Opinions:
        estimator, labeled = self.with_labeled(~is_held_out).estimator, self.features.labeled
        odds = np.zeros((is_held_out.sum(), len(self.features.class_names)))
        odds[:, estimator.classes_] = estimator.predict_proba(labeled.images[is_held_out][:, 0, 0])
        return Opinions.of(odds, labeled.labels[is_held_out])

    @property
    def pool(self) -> Pool:
        places, own = np.arange(len(self.pool_rows)), self.estimator
        if not self.has_graph:
            return Pool(self.pool_rows, places)
        start = len(own.transduction_) - len(places)
        found = own.transduction_[start:], own.is_foreign_[start:], own.is_other_[start:]
        return Pool(self.pool_rows, places, *found)

    def teacher_labels(self) -> TeacherLabels:
        """The graph's guesses for a trainer, by the rows of the data's pool."""
        guesses = self.estimator.guesses_
        rows, labels = guesses.drawn_lessons()
        example_count = len(guesses.guesses) - len(self.pool_rows)  # they precede its pool
        rows = rows - example_count
        return TeacherLabels(self.pool_rows[rows], self.estimator.classes_[labels].astype("int64"))

    @property
    def pool_used(self) -> int:
        return len(self.pool_rows) if self.estimator.uses_pool_ else 0

    def state(self, classifier: Classifier) -> dict[str, np.ndarray]:
        """The head as the weights of a network, which is what evaluation and the export take."""
        estimator = self.estimator
        kernel = np.zeros((self.backbone.width, classifier.class_count))
        bias = np.full(classifier.class_count, _LOGIT_WITHOUT_LABELS)
        kernel[:, estimator.classes_] = estimator.coef_.T
        bias[estimator.classes_] = estimator.intercept_
        return classifier.inference_state() | {
            "ema": classifier.weights.pack([kernel, bias]).numpy(),
            "input_mean": estimator.mean_,
            "input_std": estimator.scale_,
        }

    def summary(self) -> str:
        foreign = self.estimator.is_foreign_[-len(self.pool_rows) :].sum()
        line = f"Guessed {counted(len(self.pool_rows), 'pool image')}; "
        line += f"{foreign:,} seem to belong to no labelled class."
        return f"{line}\nThe classes' names {names}." if (names := self._about_names()) else line

    def facts(self) -> dict[str, str]:
        """Lines for the report."""
        if not self.estimator.uses_pool_:
            return {}
        readings = [*self.backbone.reading_names, "the guide"]
        pairs = zip(readings, self.estimator.guesses_.reading_weights, strict=False)
        facts = {"Images compared by": ", ".join(f"{name} ({share:.0%})" for name, share in pairs)}
        return facts | ({"The classes' names": names} if (names := self._about_names()) else {})

    def _about_names(self) -> str:
        if not ((names := self.estimator.guesses_.names) and self.estimator.uses_pool_):
            return ""
        if names.weight < _NOTABLE_NAME_WEIGHT:
            return "hardly counted, as they don't tell the labelled images apart"
        text = f"counted with {names.weight:.0%} of their full weight"
        odd = [self.features.class_names[n] for n in self.estimator.classes_[~names.is_fitting]]
        listed = ", ".join(f"“{name}”" for name in odd[:5]) + (", …" if odd[5:] else "")
        return f"{text}, except {listed}, which the labelled images don't fit" if odd else text

    def why_labels_only(self) -> str:
        """Empty unless the graph was asked, and its guesses are not used."""
        if self.estimator.uses_pool_ or not self.has_graph:
            return ""
        if not (check := self.estimator.guesses_.evidence).hurts:
            return (
                "The pool had no new images of these classes, so the model learnt the labels alone."
            )
        return (
            "The unlabelled images hurt, so the exported model learnt the labels alone. Of "
            f"{check.tested:,} images whose labels were hidden in a check, using the pool turned "
            f"{check.lost:,} from right to wrong, and {check.won:,} from wrong to right."
        )
