"""A classifier together with what it learns from."""

import dataclasses
import functools
from typing import Self

import keras
import numpy as np

from remixmatch_tf.backbones.classifiers import build_classifier
from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.datasets.screening import Screening, Verdicts
from remixmatch_tf.datasets.survey.survey import Survey, survey_pool
from remixmatch_tf.job.backbone_choice import settle_revision
from remixmatch_tf.job.graph_teacher import GraphTeacher
from remixmatch_tf.networks.classifier import Classifier, ModelMaker
from remixmatch_tf.photos.graph.labels_alone import head_moments
from remixmatch_tf.runs.teacher_labels import TeacherLabels
from remixmatch_tf.support.errors import UserError
from remixmatch_tf.training.distributed.devices import Devices
from remixmatch_tf.training.distributed.workers import Orders
from remixmatch_tf.training.evaluation import Evaluator
from remixmatch_tf.training.feeds.base import Feed
from remixmatch_tf.training.feeds.features import FeatureFeed, Features
from remixmatch_tf.training.feeds.images import ImageFeed
from remixmatch_tf.training.feeds.taught import TaughtFeed
from remixmatch_tf.training.feeds.weighted import WeightedFeed
from remixmatch_tf.training.trainer import Trainer


@dataclasses.dataclass(frozen=True)
class Task:
    """A classifier with its initial weights, and the data that it is to learn from."""

    classifier: Classifier
    data: Data
    is_own_network: bool = False
    """A Python program supplied the model, in place of --arch."""
    features: Features | None = None
    """The data's features, once they are computed, if the classifier is a head that reads them."""
    teacher_labels: TeacherLabels | None = None
    graph: GraphTeacher | None = None
    screening: Screening | None = None
    """What was left out of the held-out parts of `data`; None for a named data set."""
    given: Data | None = None
    """The data before that, whose fingerprint is the run's: no verdict makes a run start again."""

    @classmethod
    def of(cls, config: Config, data: Data, network: keras.Model | ModelMaker | None) -> Self:
        _check_usable(config, data)
        screening = None if data.is_named else Screening.of(data)
        task = (
            data.image_shape,
            len(data.class_names),
            config.algorithm.head_plan(),
            config.run.seed,
        )
        crop = config.augmentation.crop
        if network is not None:
            classifier = Classifier(network, *task, crop=crop)
        else:
            revision = settle_revision(config)
            classifier = build_classifier(
                config.architecture, config.transfer, *task, crop, revision
            )
        kept = screening.applied_to(data) if screening else data
        return cls(classifier, kept, network is not None, screening=screening, given=data)

    def fingerprint(self) -> str:
        return (self.given or self.data).fingerprint()

    def verdicts(self, part: str) -> Verdicts:
        """For a part of the data as it was given."""
        if self.screening:
            return self.screening.verdicts[part]
        count = len(getattr(self.data, part))
        return Verdicts(np.arange(count), np.zeros(count, bool), np.zeros(count, bool))

    @property
    def inputs(self) -> Data:
        """The data in the form that the classifier scores fastest: features if it has them."""
        return self.features.plain if self.features else self.data

    @property
    def taught_images(self) -> int:
        """How many pool images the classifier learns a teacher's label for."""
        taught = self.graph.for_images() if self.graph and self.graph.teaches else None
        taught = taught or self.teacher_labels
        return len(np.unique(taught.rows)) if taught else 0

    @functools.cached_property
    def survey(self) -> Survey:
        """It follows from the data alone, so a resume and every worker make the same one."""
        return survey_pool(self.inputs)

    def read_pool(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each pool image's row in the inputs and in the data, and whether it was judged foreign.

        A time budget may have left some images without features, and those are left out.
        """
        features = self.graph.features if self.graph else self.features
        rows = features.pool_rows if features else np.arange(len(self.data.unlabeled))
        is_foreign = self.graph.guesses.foreign if self.graph else np.zeros(len(rows), bool)
        places = np.arange(len(rows)) if self.features else rows
        # A labels-only run may record the rows of a pool whose features it doesn't hold.
        is_held = places < len(self.inputs.unlabeled)
        return places[is_held], rows[is_held], is_foreign[is_held]

    def feed(self, config: Config, replicas: int) -> Feed:
        features, taught, share = self.features, self.teacher_labels, None
        if self.graph and self.graph.teaches:
            features, taught = (
                self.graph.for_head() if features else (None, self.graph.for_images())
            )
            share = self.graph.guesses.teacher_share
        elif features and not config.plan.views and (backbone := self.classifier.backbone):
            labeled = features.labeled[:, 0], self.data.labeled.labels
            moments = head_moments(*labeled, backbone.reading_widths)
            features = dataclasses.replace(features, moments=moments)
        feed: Feed
        if features:
            feed = FeatureFeed(config, features, replicas)
        else:
            feed = ImageFeed(config, self.data, replicas)
        if taught:
            feed = TaughtFeed(config, feed, taught, replicas, share)
        if config.surveys_pool and self.survey.rows is not None:
            feed = WeightedFeed(config, feed, self.survey.rows, replicas)
        return feed

    def trainer(self, config: Config, devices: Devices, orders: Orders | None = None) -> Trainer:
        feed = self.feed(config, devices.replicas)
        if config.surveys_pool and self.survey.rows is not None:
            shares = ",".join(map(str, self.survey.shares))
            config = config.unaligned() if self.survey.is_easy else config.with_prior(shares)
        return Trainer(config, feed, self.classifier, devices, orders)

    def evaluator(self) -> Evaluator:
        return Evaluator(self.classifier, self.inputs)

    def with_labeled(self, rows: np.ndarray) -> Self:
        """With only these rows of the labelled images, as a fold of a cross-validation has."""
        features = self.features.with_labeled(rows) if self.features else None
        graph = self.graph.with_labeled(rows) if self.graph and self.graph.teaches else None
        data = self.data.with_labeled(rows)
        return dataclasses.replace(self, data=data, features=features, graph=graph)

    def labels_only(self) -> Self:
        """The same model, from the same initial weights, with no extra heads and no teacher."""
        classifier = self.classifier.without_heads()
        return dataclasses.replace(self, classifier=classifier, teacher_labels=None, graph=None)


def _check_usable(config: Config, data: Data) -> None:
    """Refuses data that the algorithm cannot train on, before any work is spent on it."""
    if (config.plan.views or config.has_graph_teacher) and not len(data.unlabeled):
        raise UserError(
            f"{config.algorithm_name} needs unlabelled images, and there are none. "
            "Add some, or use --algorithm=supervised."
        )
    if config.self_training.is_student and not len(data.unlabeled):
        raise UserError(
            "A teacher labels the unlabelled images, and there are none. Add some, or drop "
            "--teacher and --rounds."
        )
    config.algorithm.fitted(data.label_counts()).initial_state(len(data.class_names))
