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
from remixmatch_tf.training.evaluation import Evaluator
from remixmatch_tf.training.feeds.base import Feed
from remixmatch_tf.training.feeds.features import FeatureFeed, Features
from remixmatch_tf.training.feeds.images import ImageFeed
from remixmatch_tf.training.feeds.taught import TaughtFeed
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

    @classmethod
    def of(cls, config: Config, data: Data, network: keras.Model | ModelMaker | None) -> Self:
        _check_usable(config, data)
        task = (data.image_shape, len(data.class_names), config.algorithm.head_plan(), config.run.seed)
        crop = config.augmentation.crop
        if network is not None:
            return cls(Classifier(network, *task, crop=crop), data, is_own_network=True)
        return cls(build_classifier(config.architecture, config.transfer, *task, crop), data)

    @property
    def inputs(self) -> Data:
        """The data in the form that the classifier scores fastest: features if it has them."""
        return self.features.plain if self.features else self.data

    def feed(self, config: Config, replicas: int) -> Feed:
        feed: Feed
        if self.features:
            feed = FeatureFeed(config, self.features, replicas)
        else:
            feed = ImageFeed(config, self.data, replicas)
        if self.teacher_labels:
            return TaughtFeed(config, feed, self.teacher_labels, replicas)
        return feed

    def trainer(self, config: Config, devices: Devices, orders: Orders | None = None) -> Trainer:
        feed = self.feed(config, devices.replicas)
        return Trainer(config, feed, self.classifier, devices, orders)

    def evaluator(self) -> Evaluator:
        return Evaluator(self.classifier, self.inputs)

    def with_labeled(self, rows: np.ndarray) -> Self:
        """With only these rows of the labelled images, as a fold of a cross-validation has."""
        features = self.features.with_labeled(rows) if self.features else None
        return dataclasses.replace(self, data=self.data.with_labeled(rows), features=features)

    def labels_only(self) -> Self:
        """The same model, from the same initial weights, with no extra heads and no teacher."""
        classifier = self.classifier.without_heads()
        return dataclasses.replace(self, classifier=classifier, teacher_labels=None)


def _check_usable(config: Config, data: Data) -> None:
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
