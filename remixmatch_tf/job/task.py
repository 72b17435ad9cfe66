"""A classifier together with what it learns from."""

import dataclasses
import functools
from typing import Self

import keras
import numpy as np

from remixmatch_tf.backbones.classifiers import build_classifier
from remixmatch_tf.config.config import Config
from remixmatch_tf.datasets.arrays import Data
from remixmatch_tf.datasets.survey.survey import Survey, survey_pool
from remixmatch_tf.graph.labels_alone import head_moments
from remixmatch_tf.judging.outcome import Pool
from remixmatch_tf.networks.classifier import Classifier, ModelMaker
from remixmatch_tf.networks.own_architecture import OwnArchitecture
from remixmatch_tf.photos.fit import Fit
from remixmatch_tf.runs import resume
from remixmatch_tf.runs.teacher_labels import TeacherLabels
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
    """The user's code made the model."""
    features: Features | None = None
    """The data's features, once they are computed, if the classifier is a head that reads them."""
    teacher_labels: TeacherLabels | None = None
    graph: Fit | None = None
    """With --algorithm=graph, the teacher that made those labels."""

    @classmethod
    def of(cls, config: Config, data: Data, network: keras.Model | ModelMaker | None) -> Self:
        task = data.image_shape, len(data.class_names), config.algorithm.head_plan()
        seed, crop = config.run.seed, config.augmentation.crop
        if network is not None:
            return cls(Classifier(network, *task, seed, crop=crop), data, is_own_network=True)
        architecture, revision = config.architecture, resume.backbone_revision(config)
        classifier = build_classifier(
            architecture, config.transfer, *task, seed, crop, revision, config.run.precision
        )
        is_own = isinstance(architecture, OwnArchitecture) and not config.transfer.backbone
        return cls(classifier, data, is_own)

    @property
    def inputs(self) -> Data:
        """The data in the form that the classifier scores fastest: features if it has them."""
        return self.features.plain if self.features else self.data

    @property
    def taught_images(self) -> int:
        """How many pool images the classifier learns a teacher's label for."""
        return len(np.unique(self.teacher_labels.rows)) if self.teacher_labels else 0

    @functools.cached_property
    def survey(self) -> Survey:
        """It follows from the data alone, so a resume and every worker make the same one."""
        return survey_pool(self.inputs)

    def pool(self, config: Config) -> Pool:
        if self.graph:
            return dataclasses.replace(self.graph.pool, places=self.graph.pool_rows)
        places = np.arange(len(self.inputs.unlabeled))
        rows = self.features.pool_rows if self.features else places
        return Pool(rows, places, survey=self.survey if config.surveys_pool else None)

    def feed(self, config: Config, replicas: int) -> Feed:
        features, backbone = self.features, self.classifier.backbone
        if features and backbone and not config.plan.views:
            labeled = features.labeled[:, 0], self.data.labeled.labels
            moments = head_moments(*labeled, backbone.reading_widths)
            features = dataclasses.replace(features, moments=moments)
        feed: Feed
        if features:
            feed = FeatureFeed(config, features, replicas)
        else:
            feed = ImageFeed(config, self.data, replicas)
        if self.teacher_labels:
            share = self.graph.estimator.guesses_.teacher_share if self.graph else None
            feed = TaughtFeed(config, feed, self.teacher_labels, replicas, share)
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

    def taught_by(self, graph: Fit) -> Self:
        """With the graph's guesses as a teacher's labels, unless they would do harm."""
        labels = graph.teacher_labels() if graph.estimator.uses_pool_ else None
        return dataclasses.replace(self, graph=graph, teacher_labels=labels)

    def with_labeled(self, rows: np.ndarray) -> Self:
        """With only these rows of the labelled images, as a fold of a cross-validation has."""
        features = self.features.with_labeled(rows) if self.features else None
        task = dataclasses.replace(self, data=self.data.with_labeled(rows), features=features)
        return task.taught_by(self.graph.with_labeled(rows)) if self.graph else task

    def labels_only(self) -> Self:
        """The same model, from the same initial weights, with no extra heads and no teacher."""
        classifier = self.classifier.without_heads()
        return dataclasses.replace(self, classifier=classifier, teacher_labels=None, graph=None)
