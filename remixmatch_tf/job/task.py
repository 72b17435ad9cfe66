"""A classifier together with what it learns from."""

import dataclasses
from typing import Self

import keras
import numpy as np

from remixmatch_tf.config.config import Config
from remixmatch_tf.data.arrays import Data
from remixmatch_tf.errors import UserError
from remixmatch_tf.networks.classifier import Classifier, ModelMaker
from remixmatch_tf.pretrained.classifiers import build_classifier
from remixmatch_tf.runs.teacher_labels import TeacherLabels
from remixmatch_tf.training.distributed.devices import Devices
from remixmatch_tf.training.distributed.workers import Orders
from remixmatch_tf.training.feeds.base import Feed
from remixmatch_tf.training.feeds.features import FeatureFeed, Features
from remixmatch_tf.training.feeds.images import ImageFeed
from remixmatch_tf.training.feeds.taught import TaughtFeed
from remixmatch_tf.training.trainer import Trainer


@dataclasses.dataclass(frozen=True)
class Task:
    classifier: Classifier
    data: Data
    features: Features | None = None
    """Of `data`, once computed, if the classifier has a front."""
    lesson: TeacherLabels | None = None

    @classmethod
    def of(cls, config: Config, data: Data, network: keras.Model | ModelMaker | None) -> Self:
        task = (
            data.image_shape,
            len(data.class_names),
            config.algorithm.head_plan(),
            config.run.seed,
        )
        crop = config.augmentation.crop
        if network is not None:
            return cls(Classifier(network, *task, crop=crop), data)
        return cls(build_classifier(config.architecture, config.transfer, *task, crop), data)

    @property
    def inputs(self) -> Data:
        """What the classifier is fastest to score."""
        return self.features.plain if self.features else self.data

    def trainer(self, config: Config, devices: Devices, orders: Orders | None = None) -> Trainer:
        fitted = config.fitted(self.data.image_shape)
        return Trainer(
            fitted, self.feed(fitted, devices.replicas), self.classifier, devices, orders
        )

    def feed(self, config: Config, replicas: int) -> Feed:
        feed: Feed
        if self.features:
            feed = FeatureFeed(config, self.features, replicas)
        else:
            feed = ImageFeed(config, self.data, replicas)
        if self.lesson and config.self_training.is_student:
            return TaughtFeed(config, feed, self.lesson, replicas)
        return feed

    def with_labeled(self, rows: np.ndarray) -> Self:
        features = self.features.with_labeled(rows) if self.features else None
        return dataclasses.replace(self, data=self.data.with_labeled(rows), features=features)

    def without_heads(self) -> Self:
        return dataclasses.replace(self, classifier=self.classifier.without_heads())


def check_usable(config: Config, data: Data) -> None:
    """Refuses data that the algorithm cannot train on, before any work is spent on it."""
    if config.plan.views and not len(data.unlabeled):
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
